// Package pool puts nodes into gossip pools, and tells each its peers and the
// keys. Nodes' addresses are in the store, so every aggregator gives the same answer.
package pool

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// A listing is renewed seldom, as each write is synced, and lapses once two renewals are missed.
	renewAfter, lapseAfter = 24 * time.Hour, 72 * time.Hour
	// rest times as long as arranging took passes before the next, which bounds its share of a core.
	rest = 50
	// sweepEvery is long enough for every live node to have asked since an outage.
	sweepEvery = time.Hour
)

// listing is where a node gossips.
type listing struct {
	Addr, Rack string
	Renewed    time.Time
}

var format = durable.Format[listing]{Name: "gossip", Version: 1}

type service struct {
	broker  *broker.Broker
	table   *store.Table[listing]
	layout  atomic.Pointer[layout]
	changed chan struct{}

	mu       sync.Mutex
	listings map[string]listing
}

// Run answers nodes until ctx ends.
func Run(ctx context.Context, b *broker.Broker) error {
	s := &service{broker: b, table: store.NewTable(b.Store, format), changed: make(chan struct{}, 1), listings: map[string]listing{}}
	ctx, stop := context.WithCancel(ctx)
	var serveErr, watchErr error
	var serving sync.WaitGroup
	start := sync.OnceFunc(func() {
		serving.Go(func() {
			defer stop()
			serveErr = s.serve(ctx)
		})
	})
	if err := s.table.Watch(ctx, s.note, start); ctx.Err() == nil {
		watchErr = err
	}
	stop()
	if serving.Wait(); serveErr != nil {
		return serveErr
	}
	return watchErr
}

func (s *service) serve(ctx context.Context) error {
	s.rearrange()
	if err := broker.Serve(ctx, s.broker, wire.VerbGossip, s.answer); err != nil && ctx.Err() == nil {
		return err
	}
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	sweeping.Go(func() {
		s.broker.Lead(ctx, func(term *broker.Term) {
			for bus.Sleep(term.Context(), sweepEvery) {
				_ = sweep(term.Context(), s.table, time.Now()) // the next takes what this leaves
			}
		})
	})
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.changed:
			start := time.Now()
			s.rearrange()
			bus.Sleep(ctx, rest*time.Since(start))
		}
	}
}

// sweep deletes the listings that have lapsed, and those dated so far ahead that they make the rest seem to have.
func sweep(ctx context.Context, table *store.Table[listing], now time.Time) error {
	entries, err := table.List(ctx)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if age := now.Sub(e.Value.Renewed); age > lapseAfter || age < -renewAfter {
			if _, err := table.Swap(ctx, e.Key, nil, e.Revision); err != nil && !errors.Is(err, store.ErrConflict) {
				return err
			}
		}
	}
	return nil
}

func (s *service) note(e store.Entry[listing]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Value == nil {
		delete(s.listings, e.Key)
	} else {
		s.listings[e.Key] = *e.Value
	}
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// rearrange dates listings by the newest, not by a clock, so that replicas agree.
func (s *service) rearrange() {
	s.mu.Lock()
	listings := maps.Clone(s.listings)
	s.mu.Unlock()
	var newest time.Time
	for _, l := range listings {
		if l.Renewed.After(newest) {
			newest = l.Renewed
		}
	}
	maps.DeleteFunc(listings, func(_ string, l listing) bool { return newest.Sub(l.Renewed) > lapseAfter })
	s.layout.Store(new(arrange(listings)))
}

func (s *service) answer(ctx context.Context, node string, request *wire.GossipRequest) (*wire.GossipPlan, error) {
	if err := request.Check(); err != nil {
		return nil, err
	}
	now := time.Now()
	s.mu.Lock()
	listed := s.listings[node]
	s.mu.Unlock()
	plan := s.layout.Load().plan(node)
	if listed.Addr != request.Addr || listed.Rack != request.Rack || now.Sub(listed.Renewed).Abs() > renewAfter {
		if _, err := s.table.Put(ctx, node, &listing{request.Addr, request.Rack, now}); err != nil {
			return nil, err
		}
	}
	plan.Keys = s.broker.Secrets().Gossip.Keys(now)
	return plan, nil
}
