package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/nodecast/nodecast/common/wire"
)

// asNode is the policy of a node. It does not reconnect: the node dials again
// after a Backoff, with whatever credential and addresses it has by then.
func asNode(sender wire.Sender) nats.Option {
	return func(o *nats.Options) error {
		o.AllowReconnect = false
		o.InboxPrefix = sender.Inbox()
		o.Timeout = 10 * time.Second // a server that the whole fleet is dialling is slow
		o.FlusherTimeout = 10 * time.Second
		o.SubChanLen = 16 // the default is half a megabyte a subscription
		return nil
	}
}

// NodeBackoff spaces out a node's attempts. After a restart a whole fleet has
// dialled within the longest wait, with time for a second try within the minute.
func NodeBackoff() Backoff { return Backoff{First: 2 * time.Second, Longest: 25 * time.Second} }

// DialNode connects as an enrolled node.
func DialNode(access *wire.Access, sender wire.Sender, key nkeys.KeyPair, more ...nats.Option) (*nats.Conn, error) {
	trust := Trust{Roots: access.Roots, Servers: access.Servers}
	id := Identity{Key: key, User: wire.NodeUser, Password: access.Credential}
	return Dial(access.Servers, func() Trust { return trust }, id, append([]nats.Option{asNode(sender)}, more...)...)
}

// Join asks for a name for the holder of a key. Nothing is sent to a server
// that does not match the token's pin.
func Join(ctx context.Context, token *wire.Token, node string, key nkeys.KeyPair) (*wire.Access, error) {
	const attempts = 3 // asking twice with one key is harmless
	for attempt, wait := 1, NodeBackoff(); ; attempt++ {
		granted, err := join(ctx, token, node, key)
		_, answered := errors.AsType[wire.Refusal](err)
		final := err == nil || answered || Refused(err) || errors.Is(err, ErrUntrusted) || errors.Is(err, nats.ErrNoServers)
		if final || attempt == attempts || !Sleep(ctx, wait.Next()) {
			return granted, err
		}
	}
}

func join(ctx context.Context, token *wire.Token, node string, key nkeys.KeyPair) (*wire.Access, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second) // an election in the cluster takes up to nine
	defer cancel()
	public, err := key.PublicKey()
	if err != nil {
		return nil, err
	}
	sender, trust := wire.Applicant(public), Trust{Pin: token.Pin, Servers: token.Servers}
	conn, err := Dial(token.Servers, func() Trust { return trust }, Identity{Key: key, User: wire.JoinUser, Password: token.Secret}, asNode(sender))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	granted := new(wire.Access)
	return granted, Ask(ctx, conn, sender.Asks(wire.VerbJoin), &wire.JoinRequest{Node: node, Secret: token.Secret}, granted)
}
