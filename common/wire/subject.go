package wire

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Verb names a kind of request from a node. It is one lower-case word.
type Verb string

// The roots of the subjects that nodes use. Each is followed by the sender's
// escaped name, which is what a connection's permissions are bound to.
const (
	reportRoot = "nodecast.report."
	askRoot    = "nodecast.ask."
	inboxRoot  = "nodecast.inbox."
)

// Sender is an escaped node name: one token of a subject.
type Sender string

// AnySender matches every sender in a subscription, and AnyVerb every verb.
const (
	AnySender Sender = "*"
	AnyVerb   Verb   = "*"
)

// SenderOf is the sender that speaks for an enrolled node.
func SenderOf(node string) Sender { return Sender(Escape(node)) }

// Applicant is the sender that speaks for a host that is joining, named after
// its public key. Escape never writes a plus sign, so no node has this name.
func Applicant(publicKey string) Sender { return Sender("+" + publicKey) }

// Reports is the subject of the sender's reports.
func (s Sender) Reports() string { return reportRoot + string(s) }

// Asks is the subject of the sender's requests of one kind.
func (s Sender) Asks(verb Verb) string { return askRoot + string(verb) + "." + string(s) }

// Inbox is the prefix of the subjects on which the sender is answered.
func (s Sender) Inbox() string { return inboxRoot + string(s) }

// Node is the name of the node that the sender speaks for.
func (s Sender) Node() (string, error) {
	node, err := Unescape(string(s))
	if err != nil {
		return "", err
	}
	return node, CheckName(node)
}

// Origin returns the sender of a report or request. It reports false if the
// reply subject is outside that sender's inbox: NATS lets a client name any,
// and answering there would lend it the aggregator's permissions.
func Origin(subject, reply string) (Sender, bool) {
	sender := subject[strings.LastIndexByte(subject, '.')+1:]
	rest, inInbox := strings.CutPrefix(reply, inboxRoot)
	owner, _, more := strings.Cut(rest, ".")
	return Sender(sender), inInbox && more && owner == sender
}

// CheckName says why a node cannot have this name, if it cannot.
func CheckName(node string) error {
	switch {
	case node == "":
		return errors.New("the node's name is empty")
	case len(node) > MaxName:
		return fmt.Errorf("the node's name has %d bytes; the limit is %d", len(node), MaxName)
	case !utf8.ValidString(node) || strings.ContainsFunc(node, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Errorf("the node's name %q has a character that cannot be printed", node)
	case strings.TrimSpace(node) != node:
		return fmt.Errorf("the node's name %q starts or ends with a space", node)
	}
	return nil
}

func plain(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

// Escape turns any text into one token of a subject. Each byte other than a
// letter, digit, hyphen or underscore becomes "=" and two hexadecimal digits.
func Escape(text string) string {
	const digits = "0123456789ABCDEF"
	out := make([]byte, 0, 64)
	for _, c := range []byte(text) {
		if plain(c) {
			out = append(out, c)
		} else {
			out = append(out, '=', digits[c>>4], digits[c&0xf])
		}
	}
	if len(out) == len(text) {
		return text
	}
	return string(out)
}

// Unescape undoes Escape, and refuses any token that Escape would not write.
func Unescape(token string) (string, error) {
	text := token
	if strings.Contains(token, "=") {
		out := make([]byte, 0, len(token))
		for i := 0; i < len(token); i++ {
			c := token[i]
			if c == '=' && i+2 < len(token) {
				if n, err := strconv.ParseUint(token[i+1:i+3], 16, 8); err == nil {
					c, i = byte(n), i+2
				}
			}
			out = append(out, c)
		}
		text = string(out)
	}
	if Escape(text) != token {
		return "", fmt.Errorf("%.80q is not an escaped name", token)
	}
	return text, nil
}
