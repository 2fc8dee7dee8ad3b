package live

import (
	"context"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/aggregator/internal/trainer"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/dataset"
)

// Past is the stored history at one moment, readable for an hour while the service goes on.
type Past struct {
	// Profiles gives the signals' names, and each node's name and labels by ID.
	// Skip the names that are ingest.Lost.
	ingest.Profiles
	Records map[string][]outcome.Record // by node, removed ones included

	archive  history.Archive
	index    history.Index
	unstored []history.Rollup
}

// Past freezes the stored history, for export or training.
func (s *Service) Past() (*Past, error) {
	v, err := s.current()
	if err != nil {
		return nil, err
	}
	return v.session.past(), nil
}

func (n *session) past() *Past {
	records := n.book.All()
	n.mu.Lock()
	defer n.mu.Unlock()
	return &Past{Profiles: n.ledger.Profiles(), Records: records,
		archive: n.keeper.Archive(), index: n.manifest.Index, unstored: n.ledger.Unstored(history.All)}
}

// Scan yields the roll-ups that keep accepts, an hour at a time and oldest first, with one for each node.
func (p *Past) Scan(ctx context.Context, hours history.Range, keep history.Filter, yield func([]history.Rollup) error) error {
	known := func(id fleet.ID, t wire.Millis) bool { return int(id) < p.Len() && keep(id, t) }
	return p.archive.Scan(ctx, p.index, p.unstored, hours, known, yield)
}

// source is the fleet as the trainer sees it.
type source struct{ *session }

func (s source) Policy() trainer.Policy {
	r := s.config.Load().Ranking
	return trainer.Policy{Every: r.RetrainEvery.Duration, CostRatio: r.CostRatio, Seed: r.Seed}
}

func (s source) Failures() int { return s.book.Failures() }

func (s source) Examples(ctx context.Context, progress func(stage string, done, total int)) (*dataset.State, error) {
	progress("counting the latest reports", 0, 0)
	if err := s.settle(ctx); err != nil {
		return nil, err
	}
	past, state := s.past(), dataset.NewState(dataset.LiveLayout(), dataset.KeepExamples)
	if err := past.Teach(state); err != nil {
		return nil, err
	}
	for name, records := range past.Records {
		if node, ok := state.Find(name); ok {
			outcome.Teach(state, node, records)
		}
	}
	var values []float32
	var first history.Hour
	last := history.HourOf(wire.At(time.Now()))
	wanted := func(id fleet.ID, t wire.Millis) bool { return state.Wanted(dataset.NodeID(id), t.Time()) }
	return state, past.Scan(ctx, history.Range{Last: last}, wanted, func(hour []history.Rollup) error {
		if first == 0 {
			first = hour[0].Hour()
		}
		progress("reading hours of history", int(hour[0].Hour()-first), int(last-first))
		for _, r := range hour {
			values = r.Means.Spread(values)
			state.Put(dataset.NodeID(r.Node), r.Time.Time(), values)
		}
		return nil
	})
}

// settle waits until the reports that have been acknowledged are counted, and their events recorded.
func (n *session) settle(ctx context.Context) error {
	last, err := n.broker.Store.LastPosition(ctx)
	if err != nil {
		return err
	}
	err = await(ctx, func() bool {
		n.mu.RLock()
		defer n.mu.RUnlock()
		return n.ledger.Position >= last
	})
	if err != nil {
		return err
	}
	return n.judgeNotices(ctx, last)
}
