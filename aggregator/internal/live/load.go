package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/common/wire"
)

// Recorded is a recorded fleet, or a part of one that has whole hours of its nodes.
type Recorded struct {
	Signals []string
	Nodes   []ingest.Profile
	// Rollups index Nodes and Signals. Several of one node and hour are averaged, so each may be one sample.
	Rollups []history.Rollup
	Records []outcome.Record
}

// Loaded counts what a load added.
type Loaded struct {
	Nodes   int `json:"nodes" doc:"New, or with earlier labels"`
	Hours   int `json:"hours" doc:"Hourly roll-ups of one node each"`
	Records int `json:"records"`
}

// ErrNotLeader is the answer of a replica to what only the leader does.
var ErrNotLeader = errors.New("this aggregator is not the leader; send this to the one whose /api/v1/status says it is")

// Load adds a recorded fleet to the history. An hour of a node that is already
// there stands, so loading twice changes nothing. It reorders and changes r.Rollups.
func (s *Service) Load(ctx context.Context, r Recorded) (Loaded, error) {
	v, err := s.current()
	if err != nil {
		return Loaded{}, err
	}
	if err := r.check(time.Now()); err != nil {
		return Loaded{}, InvalidError{err}
	}
	if !s.broker.Leading() {
		return Loaded{}, ErrNotLeader
	}
	loaded, err := v.session.load(ctx, r)
	for _, record := range r.Records {
		if err != nil {
			break
		}
		var added bool
		record.Source = outcome.FromImport
		if _, added, err = s.book.Add(ctx, record); added {
			loaded.Records++
		}
	}
	s.rank.ring()
	return loaded, err
}

func (r Recorded) check(now time.Time) error {
	names := map[string]bool{}
	for _, p := range r.Nodes {
		if err := wire.CheckName(p.Name); err != nil {
			return err
		}
		names[p.Name] = true
		for i, set := range p.Labels {
			if set.Since <= 0 || i > 0 && set.Since <= p.Labels[i-1].Since {
				return fmt.Errorf("the labels of %s need times after 1970, in order", p.Name)
			}
		}
	}
	for _, rollup := range r.Rollups {
		if rollup.Node < 0 || int(rollup.Node) >= len(r.Nodes) || slices.ContainsFunc(rollup.Means, func(m history.Mean) bool {
			return int(m.Signal) >= len(r.Signals) || m.Count == 0 || !(math.Abs(float64(m.Value)) <= math.MaxFloat32)
		}) {
			return fmt.Errorf("a sample at %s has an unknown node or signal, or is not a finite number", rollup.Time.Time().Format(time.RFC3339))
		}
		if at := rollup.Time.Time(); at.After(now) || now.Sub(at) > ingest.MaxAge {
			return fmt.Errorf("the sample of %s at %s is not of the last %.0f days, which are all that the live models learn from",
				r.Nodes[rollup.Node].Name, at.Format(time.RFC3339), ingest.MaxAge.Hours()/24)
		}
	}
	for _, record := range r.Records {
		if !names[record.Node] {
			return fmt.Errorf("a %s is of %q, which is not among the nodes", record.Kind, record.Node)
		}
		if err := record.Check(now); err != nil {
			return fmt.Errorf("a %s of %s: %w", record.Kind, record.Node, err)
		}
	}
	return nil
}

func (n *session) load(ctx context.Context, r Recorded) (loaded Loaded, err error) {
	n.saving.Lock()
	defer n.saving.Unlock()
	if _, err := n.reach(ctx); err != nil {
		return loaded, err
	}
	var known fleet.ID
	if loaded.Nodes, known, err = n.adopt(r); err != nil {
		return loaded, err
	}
	rollups, err := n.missing(ctx, r.Rollups, known)
	if err != nil {
		return loaded, err
	}
	n.mu.Lock()
	n.imported = n.imported || len(rollups) > 0
	imported := n.imported
	n.mu.Unlock()
	if !imported {
		return loaded, nil
	}
	if err := n.save(ctx, rollups); err != nil {
		return loaded, err
	}
	loaded.Hours = len(rollups)
	window := history.HourOf(wire.At(time.Now())) - ingest.WindowHours
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, rollup := range rollups {
		if rollup.Hour() > window {
			n.ledger.Put(rollup)
		}
	}
	return loaded, nil
}

// adopt adds the nodes and signals, and gives the roll-ups the ledger's numbers for them.
// The nodes numbered below known were there before.
func (n *session) adopt(r Recorded) (changed int, known fleet.ID, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	known = fleet.ID(n.ledger.Roster.Len())
	signals, before := make([]uint16, len(r.Signals)), len(n.ledger.Signals())
	defer func() { n.imported = n.imported || changed > 0 || len(n.ledger.Signals()) > before }()
	for i, name := range r.Signals {
		var ok bool
		if signals[i], ok = n.ledger.Signal(name); !ok {
			return 0, 0, InvalidError{fmt.Errorf("signal %q is past the limit of %d that are not built in", name, ingest.MaxExtraSignals)}
		}
	}
	ids := make([]fleet.ID, len(r.Nodes))
	for i, p := range r.Nodes {
		var isNew bool
		if ids[i], isNew = n.ledger.Adopt(p); isNew {
			changed++
		}
	}
	for i := range r.Rollups {
		rollup := &r.Rollups[i]
		rollup.Node = ids[rollup.Node]
		for j := range rollup.Means {
			rollup.Means[j].Signal = signals[rollup.Means[j].Signal]
		}
		slices.SortFunc(rollup.Means, func(a, b history.Mean) int { return cmp.Compare(a.Signal, b.Signal) })
	}
	return changed, known, nil
}

// missing gives one roll-up for each node and hour that the history lacks.
func (n *session) missing(ctx context.Context, rollups []history.Rollup, known fleet.ID) ([]history.Rollup, error) {
	rollups = history.Consolidate(slices.DeleteFunc(rollups, func(r history.Rollup) bool { return len(r.Means) == 0 }))
	// New nodes have no history. Looking for it would read every earlier part of a load again.
	if !slices.ContainsFunc(rollups, func(r history.Rollup) bool { return r.Node < known }) {
		return rollups, nil
	}
	// The filter sees each stored roll-up, and accepts none, so that no values are unpacked.
	stored := make([]bool, len(rollups))
	note := func(id fleet.ID, t wire.Millis) bool {
		if i, found := slices.BinarySearchFunc(rollups, history.Rollup{Node: id, Time: t}, history.ByHourAndNode); found {
			stored[i] = true
		}
		return false
	}
	hours := history.Range{First: rollups[0].Hour(), Last: rollups[len(rollups)-1].Hour()}
	err := n.past().Scan(ctx, hours, note, func([]history.Rollup) error { return nil })
	kept := rollups[:0]
	for i, r := range rollups {
		if !stored[i] {
			kept = append(kept, r)
		}
	}
	return kept, err
}
