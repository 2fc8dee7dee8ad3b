// Package live is the running aggregator. It counts the stream of reports,
// ranks the fleet and publishes snapshots; on the leader it also writes
// failure records and checkpoints, and trains.
package live

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/checkpoint"
	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/aggregator/internal/trainer"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/ming"
)

// Service is one aggregator. It is safe for concurrent use.
type Service struct {
	// OnEvent, if set before Run, is given each event of a counted report, on the
	// leader. It must be idempotent: after an error or a restart it is called again.
	OnEvent func(ctx context.Context, node string, e wire.Event) error

	broker *broker.Broker
	log    zerolog.Logger
	config atomic.Pointer[Config]
	book   *outcome.Book
	models *trainer.Trainer
	keeper *checkpoint.Keeper

	view       atomic.Pointer[view]
	ready      chan struct{}
	onceOnly   sync.Once
	groups     memo[Groups]
	influences memo[Influences]
	// Each wakes the loop of its name.
	publish, rank bell
}

// view is what readers see: a snapshot, and what made it.
type view struct {
	snapshot *fleet.Snapshot
	session  *session // nil before the first ranking
	ranker   *ming.Ranker
	began    time.Time // when its pass began to gather what it scored
}

// bell wakes a loop. Ringing it never blocks.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// wait reports whether the bell rang, or a time passed, before ctx ended.
func (b bell) wait(ctx context.Context, most time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-b:
	case <-time.After(most):
	}
	return ctx.Err() == nil
}

// await polls until a condition holds.
func await(ctx context.Context, done func() bool) error {
	const pollEvery = 10 * time.Millisecond
	for !done() {
		if !bus.Sleep(ctx, pollEvery) {
			return ctx.Err()
		}
	}
	return nil
}

// New makes a service, which does nothing until Run.
func New(b *broker.Broker, cfg Config, log zerolog.Logger) *Service {
	s := &Service{broker: b, log: log, keeper: checkpoint.NewKeeper(b.Store, log), ready: make(chan struct{}),
		publish: make(bell, 1), rank: make(bell, 1)}
	s.book, s.models = outcome.NewBook(b.Store, s.publish.ring), trainer.New(b.Store, log, s.rank.ring)
	s.config.Store(&cfg)
	s.view.Store(&view{snapshot: fleet.Empty()})
	return s
}

// Reload applies a valid configuration.
func (s *Service) Reload(cfg Config) {
	s.config.Store(&cfg)
	s.rank.ring()
}

// Snapshot is the latest ranking.
func (s *Service) Snapshot() *fleet.Snapshot { return s.view.Load().snapshot }

// Ready is closed once the stored fleet is ranked.
func (s *Service) Ready() <-chan struct{} { return s.ready }

// ErrStarting is the answer of a service that is still reading its stored state.
var ErrStarting = errors.New("the aggregator is still reading its stored state; try again in a moment")

func (s *Service) current() (*view, error) {
	if v := s.view.Load(); v.session != nil {
		return v, nil
	}
	return nil, ErrStarting
}

// Run serves until ctx ends. The broker must stay open until it returns, for a last checkpoint.
func (s *Service) Run(ctx context.Context) error {
	group, running := errgroup.WithContext(ctx)
	var records, models atomic.Bool
	group.Go(func() error { return s.book.Follow(running, func() { records.Store(true) }) })
	group.Go(func() error { return s.models.Follow(running, func() { models.Store(true) }) })
	group.Go(func() error {
		err := await(running, func() bool { return records.Load() && models.Load() })
		for err == nil {
			if err = s.runSession(running); errors.Is(err, errDiverged) {
				s.log.Info().Msg(err.Error())
				err = nil
			}
		}
		return err
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// Vitals are the service's own health.
func (s *Service) Vitals() fleet.Vitals {
	v := fleet.Vitals{Leader: s.broker.Leading(), Failures: s.book.Failures()}
	if n := s.view.Load().session; n != nil {
		n.mu.RLock()
		defer n.mu.RUnlock()
		v.Counters, v.RankTook = n.ledger.Counters, time.Duration(n.rankTook.Load())
		v.Checkpoint, v.HistoryBytes = n.manifest.Time, n.manifest.Index.Bytes()
		v.CaughtUp, v.Lag = n.hearing.caughtUp, n.hearing.lag(time.Now())
	}
	return v
}

// Beat is when a snapshot was last published, which stops if the service hangs.
func (s *Service) Beat() time.Time {
	if n := s.view.Load().session; n != nil && !n.ended.Load() {
		return wire.Millis(n.beat.Load()).Time()
	}
	return time.Now() // loading, which takes as long as the broker does
}
