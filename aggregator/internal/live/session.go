package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/checkpoint"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/aggregator/internal/track"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// followEvery is how often a replica looks for the leader's latest checkpoint.
	followEvery = 2 * time.Second
	// farBehind a checkpoint, loading it is quicker than counting up to it, and the reports between may be gone.
	farBehind = 10 * time.Minute
	// lastCheckpoint bounds the wait at shutdown. Without it, the next start only takes longer.
	lastCheckpoint = 20 * time.Second
	// retryEvery follows a fault of the broker.
	retryEvery = 2 * time.Second
)

var errDiverged = errors.New("the latest checkpoint holds what this aggregator has not counted; loading it")

// session is a ledger loaded from a checkpoint and kept up to date from the
// stream. A new one replaces it only if it falls out of step with the leader's.
type session struct {
	*Service

	mu       sync.RWMutex
	ledger   *ingest.Ledger
	manifest *checkpoint.Manifest // the latest that the ledger has reached
	hearing  hearing
	imported bool // since the manifest

	saving   sync.Mutex // held from reading the latest manifest to writing the next
	judging  sync.Mutex // held while notices become records
	track    atomic.Pointer[track.Record]
	passes   chan *pass
	rankTook atomic.Int64 // a time.Duration
	beat     atomic.Int64 // a wire.Millis
	ended    atomic.Bool
	faults   zerolog.Logger // sampled, since a fault tends to repeat
}

func (s *Service) runSession(ctx context.Context) error {
	state, err := s.keeper.Load(ctx, time.Now())
	if err != nil {
		if errors.Is(err, durable.ErrDamaged) || ctx.Err() != nil {
			return err
		}
		s.log.Warn().Err(err).Msg("cannot read the stored state yet")
		bus.Sleep(ctx, retryEvery)
		return ctx.Err()
	}
	n := &session{Service: s, ledger: state.Ledger, manifest: state.Manifest, passes: make(chan *pass),
		faults: s.log.Sample(&zerolog.BurstSampler{Burst: 5, Period: time.Minute})}
	n.track.Store(state.Track)
	n.hearing.lose(state.Ledger.Heard.Time(), time.Now())
	defer n.ended.Store(true)
	publisher := newPublisher(n)

	var leading atomic.Bool
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return s.broker.Store.Consume(running, state.Manifest.Position, n.counter(running)) })
	group.Go(func() error { return publisher.run(running) })
	group.Go(func() error { return n.rankAlways(running) })
	group.Go(func() error { return n.follow(running) })
	group.Go(func() error {
		s.broker.Lead(running, func(term *broker.Term) {
			n.lead(term.Context())
			leading.Store(running.Err() != nil)
		})
		return running.Err()
	})
	err = group.Wait()
	if ctx.Err() == nil {
		return err
	}
	if leading.Load() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCheckpoint)
		defer cancel()
		if err := n.checkpoint(last); err != nil {
			s.log.Warn().Err(err).Msg("stopping without a last checkpoint; the next start counts the latest reports again")
		}
	}
	return ctx.Err()
}

// counter gives the function that counts each batch of the stream.
func (n *session) counter(ctx context.Context) func(store.Batch) error {
	position := n.ledger.Position
	var reports []wire.Report
	var arrivals []ingest.Arrival
	return func(b store.Batch) error {
		if b.Lost > 0 {
			if m, err := n.keeper.Latest(ctx); err == nil && m.Position > position {
				return fmt.Errorf("checkpoint %d: %w", m.Serial, errDiverged)
			}
			n.faults.Error().Uint64("batches", b.Lost).Msg("some reports had expired or were damaged before they could be counted")
		}
		position = b.Position
		reports, arrivals = slices.Grow(reports[:0], len(b.Reports))[:len(b.Reports)], arrivals[:0]
		for i, d := range b.Reports {
			if err := wire.DecodeReport(d.Data, &reports[i]); err != nil {
				n.faults.Warn().Err(err).Str("node", d.Node).Msg("refused a report")
				continue
			}
			arrivals = append(arrivals, ingest.Arrival{Node: d.Node, Position: b.Position,
				Received: wire.At(d.Received), Sent: wire.At(d.Sent), Report: &reports[i]})
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		l := n.ledger
		for _, a := range arrivals {
			l.Count(a)
		}
		l.Position = max(l.Position, b.Position)
		l.Counters.Malformed += uint64(len(b.Reports) - len(arrivals))
		n.hearing.hear(b, time.Now())
		if l.SetBack {
			l.SetBack = false
			n.faults.Error().Msg("an aggregator's clock went back by over ten minutes; once all are right, restart this one so that it ranks by the present")
		}
		if l.Urgent || len(l.Rescore) > 0 {
			n.publish.ring()
		}
		return nil
	}
}

// follow keeps step with the checkpoints of whichever aggregator leads.
func (n *session) follow(ctx context.Context) error {
	for bus.Sleep(ctx, followEvery) {
		if !n.saving.TryLock() {
			continue
		}
		_, err := n.reach(ctx)
		n.saving.Unlock()
		if errors.Is(err, errDiverged) {
			return err
		}
		if err != nil && !errors.Is(err, errBehind) && ctx.Err() == nil {
			n.faults.Warn().Err(err).Msg("cannot reach the store")
		}
	}
	return ctx.Err()
}

var errBehind = errors.New("this aggregator is still counting the reports of the latest checkpoint")

// reach adopts the latest checkpoint: what it stored, the ledger may forget.
func (n *session) reach(ctx context.Context) (*checkpoint.Manifest, error) {
	m, err := n.keeper.Latest(ctx)
	n.mu.Lock()
	defer n.mu.Unlock()
	if err != nil {
		n.hearing.lose(n.ledger.Heard.Time(), time.Now())
		n.hearing.cutOff = true
		return nil, err
	}
	n.hearing.cutOff = false
	if m.Serial != n.manifest.Serial {
		if err := n.agrees(m); err != nil {
			return nil, err
		}
		n.ledger.Stored(m.Position)
	}
	n.manifest = m
	return m, nil
}

// agrees checks that the ledger holds all that another's checkpoint does, under the same numbers.
func (n *session) agrees(m *checkpoint.Manifest) error {
	l := n.ledger
	if l.Position < m.Position && m.Heard.Time().Sub(l.Heard.Time()) < farBehind {
		return errBehind
	}
	signals := l.Signals()
	if l.Position < m.Position || m.Imports != n.manifest.Imports || l.Counted() < m.Counted ||
		l.Roster.Len() < m.Nodes || checkpoint.Fingerprint(&l.Roster.Directory, m.Nodes) != m.Names ||
		!slices.Equal(signals[:min(len(signals), len(m.Signals))], m.Signals) {
		return fmt.Errorf("checkpoint %d: %w", m.Serial, errDiverged)
	}
	return nil
}
