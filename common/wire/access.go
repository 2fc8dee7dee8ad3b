package wire

import (
	"encoding/base64"
	"errors"
	"hash/crc32"
	"strings"
)

// The requests about a node's credential.
const (
	VerbJoin    Verb = "join"    // JoinRequest, answered by Access
	VerbRefresh Verb = "refresh" // RefreshRequest, answered by Access
)

// JoinUser is the NATS user name of a host that is joining. A node's user name is NodeUser.
const JoinUser, NodeUser = "join", "node"

// JoinRequest asks to enrol the sender's public key under a name.
type JoinRequest struct {
	Node   string `cbor:"0,keyasint"`
	Secret string `cbor:"1,keyasint"` // the token's
}

// RefreshRequest asks where the servers are and whom to trust, and offers a
// new public key in case the credential is due for renewal.
type RefreshRequest struct {
	Credential string `cbor:"0,keyasint"`
	NextKey    string `cbor:"1,keyasint"`
}

// Access is what a node needs in order to connect.
type Access struct {
	// Credential binds a name to a key, and is of no use without that key. It is
	// empty in the answer to a refresh unless the offered key was taken.
	Credential string   `cbor:"0,keyasint,omitempty"`
	Roots      [][]byte `cbor:"1,keyasint"` // CA certificates, in DER
	Servers    []string `cbor:"2,keyasint"` // host:port
}

// Token lets hosts join until it expires.
type Token struct {
	Servers []string `cbor:"0,keyasint"`
	Pin     []byte   `cbor:"1,keyasint"` // SHA-256 of the CA's public key
	Secret  string   `cbor:"2,keyasint"`
	Expires Millis   `cbor:"3,keyasint"`
}

const tokenPrefix = "nodecast1_"

// sealedToken has a checksum so that a slip in copying is not blamed on the server.
type sealedToken struct {
	_     struct{} `cbor:",toarray"`
	Token []byte
	Sum   uint32
}

// Text writes the token as one word that needs no quoting in a shell.
func (t *Token) Text() (string, error) {
	data, err := Encode(t)
	if err != nil {
		return "", err
	}
	data, err = Encode(&sealedToken{Token: data, Sum: crc32.ChecksumIEEE(data)})
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(data), err
}

// ParseToken reads what Text wrote, in spite of the quotes, line breaks and
// byte-order mark that copying may add. Its errors never quote the text.
func ParseToken(text string) (*Token, error) {
	text = strings.Trim(strings.Join(strings.Fields(text), ""), "\ufeff\"'")
	text, ok := strings.CutPrefix(text, tokenPrefix)
	if !ok {
		return nil, errors.New("this is not a join token, which starts with " + tokenPrefix + "; get one from `nodecast token`")
	}
	var sealed sealedToken
	t := new(Token)
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || Decode(data, &sealed) != nil || crc32.ChecksumIEEE(sealed.Token) != sealed.Sum ||
		Decode(sealed.Token, t) != nil || len(t.Servers) == 0 {
		return nil, errors.New("the join token is cut short or mistyped; copy it again")
	}
	return t, nil
}
