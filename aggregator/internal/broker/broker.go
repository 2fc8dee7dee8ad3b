// Package broker joins an aggregator to NATS: the embedded server or a cluster,
// with the same code above either. It opens the store and the gate, admits
// nodes, follows the fleet's secrets and elects the leader.
package broker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/embedded"
	"github.com/nodecast/nodecast/aggregator/internal/gate"
	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	clusterReplicas = 3
	tidyInterval    = 15 * time.Minute
)

// ErrInUse marks a state folder on which another nodecast is running.
var ErrInUse = errors.New("another nodecast is using this state folder")

// Broker is an aggregator's side of NATS.
type Broker struct {
	*Link

	state      string
	lock       *os.File
	embedded   *embedded.Server // nil with a cluster
	nodes      *nats.Conn
	gate       *gate.Gate
	election   election
	complaints zerolog.Logger // for what can repeat without end

	stop    context.CancelFunc
	done    <-chan struct{}
	running sync.WaitGroup
}

// Open starts or connects to NATS, and takes nodes' reports until Close. A new
// state folder gets the secrets of a new fleet. ctx bounds only the opening.
func Open(ctx context.Context, o Options) (*Broker, error) {
	b, err := open(&o, findSecrets)
	if err != nil {
		return nil, err
	}
	if err := b.serve(ctx, &o); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// open gets as far as a connection to the store, and admits no node.
func open(o *Options, find func(*Options) (*secrets.Secrets, error)) (*Broker, error) {
	if err := o.settle(); err != nil {
		return nil, err
	}
	lock, err := lockFolder(o.State)
	if err != nil {
		return nil, err
	}
	s, err := find(o)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	b := &Broker{Link: newLink(s, o.Log), state: o.State, lock: lock, complaints: sampled(o.Log), stop: func() {}}
	b.election.begun = make(chan struct{})
	if err := b.openStore(o); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func lockFolder(state string) (*os.File, error) {
	if err := os.MkdirAll(state, 0o700); err != nil {
		return nil, fmt.Errorf("making the state folder (--state names another): %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(state, "lock"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrInUse
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", state, err), lock.Close())
	}
	return lock, nil
}

func (b *Broker) openStore(o *Options) (err error) {
	opt := store.Options{Replicas: clusterReplicas, ReportAge: o.ReportAge, ReportBytes: o.ReportBytes}
	if o.NATS != "" {
		b.endpoint, err = o.clusterEndpoint()
	} else {
		opt.Replicas, opt.Room = 1, roomIn(o.State)
		err = b.startEmbedded(o)
	}
	if err != nil {
		return err
	}
	if err := b.connect(opt); err != nil || b.embedded == nil || !b.embedded.LostRecords {
		return err
	}
	ctx := context.Background()
	if _, err = b.Store.RestoredAt(ctx); errors.Is(err, store.ErrHalfRestored) {
		return nil // it must stay so
	}
	return b.Store.MarkRestored(ctx)
}

func (b *Broker) startEmbedded(o *Options) (err error) {
	certificate := b.natsCertificate(o)
	if _, err := certificate(nil); err != nil {
		return err
	}
	keys, err := serverKeys(b.Secrets())
	if err != nil {
		return err
	}
	b.embedded, err = embedded.Start(embedded.Options{Listen: o.Listen, State: o.State, Keys: keys, Certificate: certificate, Log: sampled(o.Log)})
	if err != nil {
		return err
	}
	b.endpoint, err = o.embeddedEndpoint(b.embedded.Addr)
	return err
}

func (b *Broker) serve(opening context.Context, o *Options) (err error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(opening))
	b.stop, b.done = stop, ctx.Done()
	if b.nodes, err = b.dial(secrets.RoleGate); err != nil {
		return err
	}
	if err := b.Store.Prepare(opening); err != nil {
		return err
	}
	if _, err := b.Store.RestoredAt(opening); err != nil {
		return err
	}
	if err := b.adoptSecrets(opening, o); err != nil {
		return err
	}
	b.gate = gate.New(b.nodes, sampled(o.Log), func(sender wire.Sender) { go b.disconnectNode(ctx, sender) })
	err = errors.Join(
		b.gate.TakeReports(),
		gate.Service[wire.JoinRequest, wire.Access]{Verb: wire.VerbJoin, Handle: b.join}.Start(ctx, b.gate),
		Serve(ctx, b, wire.VerbRefresh, b.refresh),
		b.answerLogins(ctx), b.store.Flush())
	if err != nil {
		return err
	}
	_, elected := b.election.latest()
	b.running.Go(func() { b.gate.Commit(ctx, b.Store) })
	b.running.Go(func() { b.campaign(ctx) })
	b.running.Go(func() { b.Lead(ctx, b.tidy) })
	b.background(ctx, "following the secrets", b.followSecrets)
	if b.Clustered() {
		b.background(ctx, "watching the other aggregators", b.watchPeers)
		return nil
	}
	b.running.Go(func() { b.embedded.Tend(ctx) })
	select { // The only aggregator leads from the start, unless its disk is full.
	case <-elected:
	case <-time.After(leaseLength):
	}
	return nil
}

func (b *Broker) background(ctx context.Context, what string, run func(context.Context) error) {
	b.running.Go(func() {
		if err := run(ctx); err != nil && ctx.Err() == nil {
			b.log.Error().Err(err).Msg("stopped " + what)
		}
	})
}

// sampled keeps a whole fleet's worth of one complaint from flooding the log.
func sampled(log zerolog.Logger) zerolog.Logger {
	return log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute})
}

// tidy is the leader's housekeeping.
func (b *Broker) tidy(term *Term) {
	ctx := term.Context()
	for wait := time.Minute; bus.Sleep(ctx, wait); wait = tidyInterval {
		now := time.Now()
		if err := errors.Join(b.Store.Sweep(ctx, now), b.Registry.ForgetTokens(ctx, now)); err != nil && ctx.Err() == nil {
			b.log.Warn().Err(err).Msg("cannot tidy the store")
		}
	}
}

// State returns the state folder.
func (b *Broker) State() string { return b.state }

// Stats counts what nodes have sent to this aggregator.
func (b *Broker) Stats() gate.Stats { return b.gate.Stats() }

// Connected reports whether this aggregator can reach NATS.
func (b *Broker) Connected() bool { return b.store.IsConnected() && b.nodes.IsConnected() }

// Close gives up the leadership, disconnects, and stops the embedded server.
// Closing twice is harmless.
func (b *Broker) Close() error {
	b.nodes.Close()
	b.stop()
	b.running.Wait()
	b.closeStore()
	if err := b.lock.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

func (b *Broker) closeStore() {
	b.Link.Close()
	if b.embedded != nil {
		b.embedded.Stop()
	}
}
