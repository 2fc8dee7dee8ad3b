package live

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/aggregator/internal/track"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/dataset"
)

const (
	// A snapshot is published at least every publishEvery, and at once for urgent
	// news, but with rests that keep publishing to a tenth of a core.
	publishEvery, publishRest, longestRest = 2 * time.Second, 10, 500 * time.Millisecond
	// rescoreAtOnce keeps a flood of new nodes from delaying an urgent hint by more than a tenth of a second.
	rescoreAtOnce = 4096
)

// publisher makes snapshots from the latest pass and what has changed since. Only its own goroutine uses it.
type publisher struct {
	*session
	pass    *pass
	ranking *fleet.Ranking
	// waiting are the nodes to score again, the most recent last; rescored says when others were.
	waiting  []fleet.ID
	rescored map[fleet.ID]time.Time
	// untaught are the nodes whose records the features lack, since no report has named them yet.
	untaught map[string]bool
	// ongoing are the records that have not ended.
	ongoing map[fleet.ID][]outcome.Record
	retired map[fleet.ID]bool
}

func newPublisher(n *session) *publisher {
	p := &publisher{session: n, rescored: map[fleet.ID]time.Time{}, untaught: map[string]bool{},
		ongoing: map[fleet.ID][]outcome.Record{}, retired: map[fleet.ID]bool{}}
	n.book.TakeChanged()
	for node := range n.book.All() {
		p.untaught[node] = true
	}
	p.teach(time.Now())
	p.waiting = nil // the first pass scores all
	return p
}

func (p *publisher) run(ctx context.Context) error {
	for {
		fresh := false
		select {
		case <-ctx.Done():
			return ctx.Err()
		case pass := <-p.passes:
			p.take(pass)
			fresh = true
		case <-p.publish:
		case <-time.After(publishEvery):
		}
		began := time.Now()
		if p.teach(began); p.pass == nil {
			continue
		}
		if err := p.publishNow(ctx, began); err != nil {
			return err
		}
		if fresh {
			p.remember()
			v := p.view.Load()
			p.groups.warm(DefaultDays, v.began, func() (Groups, error) { return v.compareGroups(DefaultDays) })
			p.influences.warm(v.snapshot.Model.Version, v.began, func() (Influences, error) { return v.influences(ctx) })
		}
		bus.Sleep(ctx, min(publishRest*time.Since(began), longestRest))
	}
}

// take starts from a new pass, which may have scored some nodes before their latest news.
func (p *publisher) take(pass *pass) {
	p.waiting = slices.DeleteFunc(p.waiting, func(id fleet.ID) bool { return pass.ranking.Has(id) && (p.ranking == nil || !p.ranking.Has(id)) })
	p.pass, p.ranking = pass, pass.ranking
	for id, at := range p.rescored {
		if at.After(pass.began) {
			p.waiting = append(p.waiting, id)
		}
	}
	clear(p.rescored)
}

// teach gives the features the records that changed.
func (p *publisher) teach(now time.Time) {
	maps.Copy(p.untaught, p.book.TakeChanged())
	for name := range p.untaught {
		node, known := p.ledger.Features.Find(name)
		if !known {
			continue
		}
		delete(p.untaught, name)
		records := p.book.Of(name)
		outcome.Teach(p.ledger.Features, node, records)
		id := fleet.ID(node)
		p.waiting = append(p.waiting, id)
		p.ongoing[id] = slices.DeleteFunc(slices.Clone(records), func(r outcome.Record) bool { return r.Over(now) })
	}
}

func (p *publisher) publishNow(ctx context.Context, now time.Time) error {
	directory, status := p.observe(now)
	var removed []fleet.ID
	for id := range p.retired {
		if p.ranking.Has(id) {
			removed = append(removed, id)
		}
	}
	batch := slices.Clone(p.waiting[max(0, len(p.waiting)-rescoreAtOnce):])
	if p.waiting = p.waiting[:len(p.waiting)-len(batch)]; len(p.waiting) > 0 {
		p.publish.ring()
	}
	slices.Sort(batch)
	var ids []dataset.NodeID
	for _, id := range slices.Compact(batch) {
		if !p.retired[id] {
			ids, p.rescored[id] = append(ids, dataset.NodeID(id)), now
		}
	}
	scored := make([]fleet.Scored, len(ids))
	if len(ids) > 0 {
		scores, err := p.pass.ranker.Score(ctx, ids)
		if err != nil {
			return err
		}
		for i, id := range ids {
			scored[i] = scoredAs(fleet.ID(id), scores[i])
		}
	}
	if len(scored)+len(removed) > 0 || p.ranking == p.pass.ranking {
		p.ranking = p.ranking.With(directory, scored, removed)
		p.ranking.Cut(p.pass.ranker.Model().Faulty(p.ranking.Len(), p.config.Load().Ranking.TopShare))
	}
	p.beat.Store(int64(wire.At(now)))
	p.view.Store(&view{snapshot: fleet.NewSnapshot(directory, p.ranking, status), session: p.session, ranker: p.pass.ranker, began: p.pass.began})
	p.onceOnly.Do(func() { close(p.ready) })
	return nil
}

// observe reads how every node stands, and takes the ledger's news.
func (p *publisher) observe(now time.Time) (*fleet.Directory, []fleet.Status) {
	silentAfter := p.config.Load().Failures.SilentAfter.Duration
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.ledger
	p.waiting, l.Rescore, l.Urgent = append(p.waiting, l.Rescore...), nil, false
	status := make([]fleet.Status, l.Roster.Len())
	var overdue time.Duration
	var heardSince wire.Millis
	for id := range status {
		n := l.Node(fleet.ID(id))
		if o := n.Overdue(silentAfter); o != overdue {
			overdue, heardSince = o, wire.At(p.hearing.horizon(now, o).Add(-o))
		}
		status[id] = fleet.Status{LastSeen: n.LastSeen, Hint: n.Hint, State: n.State, Flags: fleet.Flags(0).
			With(fleet.Silent, n.LastSeen == 0 || n.LastSeen < heardSince).With(fleet.Stopped, n.Stopped).With(fleet.Clone, n.Clone(l.Heard)).
			With(fleet.WrongClock, n.WrongClock).With(fleet.Simulated, n.Simulated).With(fleet.NoGossip, n.NoGossip)}
		if n.LastSeen == 0 {
			p.retire(fleet.ID(id), p.retired[fleet.ID(id)] || ingest.Lost(l.Roster.Name(fleet.ID(id))))
		}
	}
	for id, testimony := range l.Testimony() {
		if s := &status[id]; s.Flags.Has(fleet.Silent) {
			s.Flags = s.Flags.With(fleet.CutOff, slices.ContainsFunc(testimony, func(t ingest.Testimony) bool { return !t.Dead && !t.Left }))
		}
	}
	for id, records := range p.ongoing {
		s := &status[id]
		s.Flags |= conditions(records, s.Flags.Has(fleet.Silent), now)
		p.retire(id, s.Flags.Has(fleet.Retired))
		if !slices.ContainsFunc(records, func(r outcome.Record) bool { return !r.Over(now) }) {
			delete(p.ongoing, id)
		}
	}
	return l.Roster.Freeze(), status
}

func (p *publisher) retire(id fleet.ID, retired bool) {
	if retired == p.retired[id] {
		return
	}
	p.ledger.Roster.Retire(id, retired)
	if retired {
		p.retired[id] = true
	} else {
		delete(p.retired, id)
		p.waiting = append(p.waiting, id)
	}
}

// conditions are those that a node's records put it in.
func conditions(records []outcome.Record, silent bool, now time.Time) (flags fleet.Flags) {
	for _, r := range records {
		if !r.Covers(now) {
			continue
		}
		switch r.Kind {
		case outcome.Failure:
			// With no end, the repair time may just be unknown: a node that reports is up.
			flags |= fleet.Flags(0).With(fleet.Down, silent || !r.End.IsZero())
		case outcome.Drain: // no flag: the ranking is what ends a drain, so a drain must not change it
		case outcome.Maintenance:
			flags |= fleet.Maintenance
		case outcome.Rejuvenation:
			flags |= fleet.Rejuvenating
		case outcome.Retirement:
			flags |= fleet.Retired
		}
	}
	return flags
}

// remember keeps the first whole ranking of each hour.
func (p *publisher) remember() {
	past, r := p.track.Load(), p.ranking
	if r.Len() == 0 || !past.Wants(r.Time) || !p.heard().caughtUp {
		return
	}
	cut := track.Cut{Time: r.Time, Model: r.Model.Version, Nodes: r.Len(), Ranks: r.Ranks(),
		Scores: make([]float32, len(p.pass.scores)), Baseline: make([]float32, len(p.pass.scores))}
	for id, s := range p.pass.scores {
		cut.Scores[id], cut.Baseline[id] = s.Score, s.Baseline
	}
	p.track.Store(past.With(cut, p.ledger.Features))
}
