package uplink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// identity is a host's membership of a fleet.
type identity struct {
	Node   string
	Seed   []byte // the private key, which never leaves the host
	Access wire.Access
	// JoinedAt are the addresses in the token. They are kept beside those
	// that the aggregator advertises, which may not work from this host.
	JoinedAt []string
}

var identityFormat = durable.Format[identity]{Name: "credential", Version: 1}

func identityPath(state string) string { return filepath.Join(state, "credential") }

// loadIdentity returns ErrNotJoined if the host has never joined.
func loadIdentity(state string) (*identity, error) {
	id, err := identityFormat.Load(identityPath(state))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, ErrNotJoined
	case errors.Is(err, durable.ErrDamaged):
		return nil, fmt.Errorf("%w; join again, with a token from `nodecast token --replace NAME`", err)
	}
	return id, err
}

func (id *identity) sender() wire.Sender { return wire.SenderOf(id.Node) }

// dial connects, and gives up at once when ctx ends.
func (id *identity) dial(ctx context.Context, more ...nats.Option) (*nats.Conn, error) {
	key, err := nkeys.FromSeed(id.Seed)
	if err != nil {
		return nil, err
	}
	access := id.Access
	access.Servers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(access.Servers, id.JoinedAt))))
	type result struct {
		conn *nats.Conn
		err  error
	}
	dialled := make(chan result)
	go func() {
		conn, err := bus.DialNode(&access, id.sender(), key, more...)
		select {
		case dialled <- result{conn, err}:
		case <-ctx.Done():
			conn.Close()
		}
	}()
	select {
	case r := <-dialled:
		return r.conn, explain(r.err, "the credential of this node was revoked or replaced (join again, with a token from `nodecast token --replace NAME`)")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// explain adds what to try to an error from connecting. NATS gives no reason for a refusal.
func explain(err error, ifRefused string) error {
	switch {
	case err == nil:
		return nil
	case bus.Refused(err):
		return fmt.Errorf("%w: either no aggregator is running, or %s", err, ifRefused)
	case errors.Is(err, bus.ErrUntrusted):
		return fmt.Errorf("%w; is that the address of another fleet?", err)
	}
	return fmt.Errorf("%w; check that `nodecast serve` runs, that its --nats-listen and --advertise can be reached from here, and the firewall", err)
}

// refresh asks what has changed, and returns the identity as it should now be.
func (id *identity) refresh(ctx context.Context, conn *nats.Conn) (*identity, error) {
	seed, public, err := newKey()
	if err != nil {
		return nil, err
	}
	next := &identity{Node: id.Node, Seed: seed, JoinedAt: id.JoinedAt}
	request := &wire.RefreshRequest{Credential: id.Access.Credential, NextKey: public}
	if err := bus.Ask(ctx, conn, id.sender().Asks(wire.VerbRefresh), request, &next.Access); err != nil {
		return nil, err
	}
	if len(next.Access.Roots) == 0 {
		return nil, errors.New("the aggregator named no CA")
	}
	if next.Access.Credential == "" {
		next.Seed, next.Access.Credential = id.Seed, id.Access.Credential
	}
	return next, nil
}

func newKey() (seed []byte, public string, err error) {
	key, err := nkeys.CreateUser()
	if err != nil {
		return nil, "", err
	}
	if seed, err = key.Seed(); err != nil {
		return nil, "", err
	}
	public, err = key.PublicKey()
	return seed, public, err
}

// Check tests the credential and the connection, as far as an aggregator's
// answer. It changes nothing, and can run beside the agent. A host that has
// never joined gives no error, and a Status that says so.
func Check(ctx context.Context, state string) (Status, error) {
	id, err := loadIdentity(state)
	if errors.Is(err, ErrNotJoined) {
		return Status{}, nil
	}
	status := Status{Joined: true}
	if err == nil {
		status.Node, err = id.Node, id.check(ctx)
	}
	if status.Connected = err == nil; err != nil {
		status.Problem = err.Error()
	}
	return status, err
}

func (id *identity) check(ctx context.Context) error {
	conn, err := id.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if _, err := id.refresh(ctx, conn); err != nil {
		return fmt.Errorf("NATS at %s works, but no aggregator answers: %w", conn.ConnectedAddr(), err)
	}
	return nil
}

// removeFile is os.Remove for a file that need not exist.
func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
