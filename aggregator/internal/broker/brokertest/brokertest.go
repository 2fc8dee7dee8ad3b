// Package brokertest starts real brokers, and joins real clients to them, for tests.
package brokertest

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Start opens a broker on an embedded server, in a new state folder.
func Start(t testing.TB) *broker.Broker { return Restart(t, t.TempDir()) }

// Restart opens a broker on a state folder whose last broker has been closed. It listens on a new port.
func Restart(t testing.TB, state string) *broker.Broker {
	t.Helper()
	return Open(t, broker.Options{State: state, Listen: "127.0.0.1:0"})
}

// Open opens a broker that is closed when the test ends.
func Open(t testing.TB, o broker.Options) *broker.Broker {
	t.Helper()
	b, err := broker.Open(t.Context(), o)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

// Publish stores reports as if a node had sent them.
func Publish(t testing.TB, b *broker.Broker, node string, reports ...*wire.Report) {
	t.Helper()
	p, err := broker.NewPublisher(t.Context(), b.State(), 1)
	must(t, err)
	defer p.Close()
	for _, r := range reports {
		must(t, p.Publish(t.Context(), node, r))
	}
	must(t, p.Flush(t.Context()))
}

// Node is a client with a node's credential and nothing more.
type Node struct {
	wire.Access
	Sender wire.Sender
	Key    nkeys.KeyPair
	Conn   *nats.Conn
}

// Enrol joins with a token as `nodecast-agent join` does, and does not connect.
func Enrol(ctx context.Context, token *wire.Token, name string) (*Node, error) {
	key, err := nkeys.CreateUser()
	if err != nil {
		return nil, err
	}
	granted, err := bus.Join(ctx, token, name, key)
	if err != nil {
		return nil, err
	}
	return &Node{Access: *granted, Sender: wire.SenderOf(name), Key: key}, nil
}

// Join enrols a node and connects it.
func Join(t testing.TB, b *broker.Broker, name string) *Node {
	t.Helper()
	token, err := b.NewToken(t.Context(), time.Hour, "")
	must(t, err)
	n, err := Enrol(t.Context(), token, name)
	must(t, err)
	n.Conn, err = n.Dial()
	must(t, err)
	t.Cleanup(n.Conn.Close)
	return n
}

// Dial opens a connection with the node's credential.
func (n *Node) Dial(more ...nats.Option) (*nats.Conn, error) {
	return bus.DialNode(&n.Access, n.Sender, n.Key, more...)
}

// Ask makes a request as the node. An aggregator's refusal is a wire.Refusal.
func (n *Node) Ask(ctx context.Context, verb wire.Verb, request, reply any) error {
	return bus.Ask(ctx, n.Conn, n.Sender.Asks(verb), request, reply)
}
