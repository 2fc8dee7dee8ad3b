package broker

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/access"
	"github.com/nodecast/nodecast/aggregator/internal/embedded"
	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// secretsKey is the key of the one record of secrets.
const secretsKey = "fleet"

// attachPatience lets a script run a command straight after starting `serve`.
const attachPatience = 5 * time.Second

// endpoint is what `serve` leaves in its state folder to say where NATS is.
type endpoint struct {
	Servers    []string // for this machine
	Advertised []string // for nodes
	Clustered  bool
}

var endpointFormat = durable.Format[endpoint]{Name: "nats-endpoint", Version: 1}

func endpointPath(state string) string { return filepath.Join(state, "nats-endpoint") }

// Link is a connection to a fleet's NATS with an aggregator's rights.
type Link struct {
	Store    *store.Store
	Registry *access.Registry

	name          string // of its connections; unique to this process
	log           zerolog.Logger
	endpoint      endpoint
	secrets       atomic.Pointer[secrets.Secrets]
	store, system *nats.Conn
}

func newLink(s *secrets.Secrets, log zerolog.Logger) *Link {
	l := &Link{name: "nodecast-" + rand.Text()[:10], log: log}
	l.secrets.Store(s)
	return l
}

// Attach connects a local command to the NATS that `serve` uses on a state folder.
func Attach(ctx context.Context, state string) (*Link, error) {
	for deadline := time.Now().Add(attachPatience); ; {
		l, err := attach(state)
		switch {
		case err == nil:
			return l, nil
		case errors.Is(err, fs.ErrPermission):
			return nil, fmt.Errorf("%w; run this as root, or as the aggregator's user", err)
		case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, nats.ErrNoServers) && !errors.Is(err, syscall.ECONNREFUSED):
			return nil, err
		case time.Now().After(deadline) || !bus.Sleep(ctx, 100*time.Millisecond):
			return nil, fmt.Errorf("no aggregator is running on %s; start one with: nodecast serve --state %[1]s (%w)", state, err)
		}
	}
}

func attach(state string) (*Link, error) {
	e, err := endpointFormat.Load(endpointPath(state))
	if err != nil {
		return nil, err
	}
	s, err := secrets.Load(state)
	if err != nil {
		return nil, err
	}
	l := newLink(s, zerolog.Nop())
	l.endpoint = *e
	var opt store.Options
	if !e.Clustered {
		opt.Room = roomIn(state)
	}
	if err := l.connect(opt); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func roomIn(state string) func(uint64) error {
	return func(need uint64) error { return embedded.Room(state, need) }
}

func (l *Link) trust(s *secrets.Secrets) bus.Trust {
	return bus.Trust{Roots: s.Roots(), Servers: slices.Concat(l.endpoint.Servers, l.endpoint.Advertised)}
}

func (l *Link) dial(role secrets.Role, more ...nats.Option) (*nats.Conn, error) {
	key, err := l.Secrets().Key(role)
	if err != nil {
		return nil, err
	}
	trust := func() bus.Trust { return l.trust(l.Secrets()) }
	conn, err := bus.Dial(l.endpoint.Servers, trust, bus.Identity{Key: key}, append(more, bus.AsAggregator, nats.Name(l.name))...)
	if l.endpoint.Clustered && (bus.Refused(err) || errors.Is(err, bus.ErrUntrusted) || errors.Is(err, nats.ErrSecureConnWanted) || errors.Is(err, nats.ErrNkeysNotSupported)) {
		err = fmt.Errorf("%w; the servers need the accounts and TLS that `nodecast cluster-config` writes from these same secrets", err)
	}
	return conn, err
}

func (l *Link) connect(opt store.Options) (err error) {
	l.store, err = l.dial(secrets.RoleStore,
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { l.log.Warn().Err(err).Msg("lost the connection to NATS") }),
		nats.ReconnectHandler(func(c *nats.Conn) { l.log.Info().Str("server", c.ConnectedAddr()).Msg("connected to NATS again") }))
	if err != nil {
		return err
	}
	if l.system, err = l.dial(secrets.RoleSystem); err != nil {
		return err
	}
	l.Store, err = store.New(l.store, opt)
	l.Registry = access.NewRegistry(l.Store, l.Secrets())
	return err
}

// Close ends the link's connections.
func (l *Link) Close() {
	l.store.Close()
	l.system.Close()
}

// Secrets returns the fleet's secrets as they are now. The result must not be changed.
func (l *Link) Secrets() *secrets.Secrets { return l.secrets.Load() }

// Clustered reports whether NATS is a cluster rather than the embedded server.
func (l *Link) Clustered() bool { return l.endpoint.Clustered }

// Advertised returns the addresses that nodes are told to use.
func (l *Link) Advertised() []string { return l.endpoint.Advertised }

// ChangeSecrets edits the fleet's secrets. Every aggregator follows within a second.
func (l *Link) ChangeSecrets(ctx context.Context, edit func(*secrets.Secrets) error) error {
	var changed *secrets.Secrets
	err := store.NewTable(l.Store, secrets.Format).Change(ctx, secretsKey, func(s *secrets.Secrets) error {
		if changed = s; s.Seed == nil {
			*s = *l.Secrets()
		}
		return edit(s)
	})
	if err == nil {
		l.secrets.Store(changed)
	}
	return err
}

// NewToken makes a join token. If replaces names an enrolled node, the token lets one host take that name over.
func (l *Link) NewToken(ctx context.Context, life time.Duration, replaces string) (*wire.Token, error) {
	connection, err := l.store.TLSConnectionState()
	if err != nil {
		return nil, err
	}
	now := time.Now()
	secret, err := l.Registry.NewToken(ctx, now, life, replaces)
	return &wire.Token{
		Servers: l.Advertised(), Pin: pinIn(connection.PeerCertificates, l.Secrets().Roots()),
		Secret: secret, Expires: wire.At(now.Add(life)),
	}, err
}

// pinIn chooses what a token pins in the chain that a server shows: the oldest
// trusted root that signed any of it, which during a rotation every server has,
// or else the top of the chain.
func pinIn(chain []*x509.Certificate, roots [][]byte) []byte {
	for _, der := range roots {
		root, err := x509.ParseCertificate(der)
		shown := func(c *x509.Certificate) bool { return bytes.Equal(bus.Pin(c), bus.Pin(root)) }
		signed := func(c *x509.Certificate) bool { return c.CheckSignatureFrom(root) == nil }
		if err == nil && slices.ContainsFunc(chain, shown) && slices.ContainsFunc(chain, signed) {
			return bus.Pin(root)
		}
	}
	return bus.Pin(chain[len(chain)-1])
}

// Revoke ends a node's credential and closes its connections.
func (l *Link) Revoke(ctx context.Context, node string) error {
	if err := l.Registry.Revoke(ctx, node); err != nil {
		return err
	}
	if err := l.disconnect(ctx, string(wire.SenderOf(node)), ""); err != nil {
		return fmt.Errorf("%q is revoked, but may still be connected; run this again: %w", node, err)
	}
	return nil
}
