package dataset

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nodecast/nodecast/models/internal/cores"
)

// The training window is the last leastHorizons, widened until it holds
// enoughFailures or reaches MostHorizons.
const (
	leastHorizons  = 45
	MostHorizons   = 120
	enoughFailures = 2000
)

// Budgets of a training set, which bound its time and memory at any fleet size.
const (
	mostCuts        = 128
	mostHealthyRows = 120_000
	mostFailedRows  = 40_000
)

// Examples are past cuts' rows with what followed them.
type Examples struct {
	Schema   *Schema
	Rows     []Row     // oldest cut first
	Since    time.Time // the first cut
	Failures int       // that the rows foretell
}

// Examples takes the rows to learn from at a time: at each recent cut, the
// nodes that went on to fail and a sample of those that did not. A cut whose
// horizon is still open counts for the part that has passed, so the newest
// failures teach at once.
func (s *State) Examples(ctx context.Context, now time.Time) (*Examples, error) {
	cuts, overlap, failures := s.trainingCuts(now.Unix())
	ex := &Examples{Failures: failures}
	drawn := make([][]Row, len(cuts))
	err := cores.Until(ctx, cores.Count(), len(cuts), func(_, i int) { drawn[i] = s.draw(cuts[i], now.Unix(), len(cuts), overlap) })
	if err != nil {
		return nil, err
	}
	var picks []pick
	starts := make([]int, len(cuts))
	for i, rows := range drawn {
		starts[i] = len(picks)
		for _, row := range rows {
			picks = append(picks, pick{row.Node, cuts[i]})
		}
	}
	panel := s.panelAt(floorDiv(s.grid.stepOf(now.Unix()+1)-1, s.grid.cutSteps) * s.grid.cutSteps)
	ex.Schema = s.survey(slices.Concat(picks, panel), panel, now.Unix())
	if len(cuts) > 0 {
		ex.Since = s.layout.End(cuts[0])
	}
	ex.Rows = ex.Schema.NewRows(len(picks))
	return ex, cores.Until(ctx, cores.Count(), len(cuts), func(_, i int) {
		frame := s.Past(s.layout.End(cuts[i]), ex.Schema)
		for k, d := range drawn[i] {
			row := &ex.Rows[starts[i]+k]
			frame.Fill(d.Node, row)
			row.Cut, row.Failed, row.Grade, row.Weight = d.Cut, d.Failed, d.Grade, d.Weight
		}
	})
}

// trainingCuts chooses the cuts to learn from, oldest first. It also gives how
// many of them foretell any one moment, and the failures that they foretell.
func (s *State) trainingCuts(now int64) (cuts []int32, overlap float64, failures int) {
	var starts []int64
	for _, n := range s.all() {
		n.mu.Lock()
		for _, f := range n.past(now) {
			starts = append(starts, f.start)
		}
		n.mu.Unlock()
	}
	if len(starts) == 0 {
		return nil, 1, 0
	}
	slices.Sort(starts)
	g := s.grid
	from := min(now-leastHorizons*g.horizon, starts[max(0, len(starts)-enoughFailures)]-gapSeconds-g.horizon)
	began, _ := s.Span()
	from = max(from, now-MostHorizons*g.horizon, began.Unix())
	first, last := g.cutFrom(g.stepOf(from)), g.cutFrom(g.stepOf(now-gapSeconds))-g.cutSteps
	stride := g.cutSteps * ((last-first)/g.cutSteps/mostCuts + 1)
	for cut := last; cut >= first; cut -= stride {
		cuts = append(cuts, cut)
	}
	if len(cuts) == 0 {
		return nil, 1, 0
	}
	slices.Reverse(cuts)
	before, _ := slices.BinarySearch(starts, g.end(cuts[0])+gapSeconds)
	return cuts, max(1, float64(g.horizon)/float64(int64(stride)*g.step)), len(starts) - before
}

// The top of a ranking is made of nodes to which something has lately happened.
// They are few, so they are drawn notableOdds times as often as the rest.
const notableOdds, notableHorizons = 16, 4

// notable reports whether a node has lately failed, or sent one of a sparse fleet's rare samples.
func (s *State) notable(n *node, cut int32) bool {
	t := s.grid.end(cut)
	lately := t - notableHorizons*s.grid.horizon
	if len(n.failuresIn(lately, t+1)) > 0 {
		return true
	}
	if !s.layout.Sparse {
		return false
	}
	rows := n.series.upTo(cut)
	return rows > 0 && s.grid.end(n.series.steps[rows-1]) > lately
}

// draw picks one cut's rows, without their features. The order depends only on the nodes' names.
func (s *State) draw(cut int32, now int64, cuts int, overlap float64) []Row {
	t := s.grid.end(cut)
	closes := min(t+gapSeconds+s.grid.horizon, now+1)
	passed := float64(closes-t-gapSeconds) / float64(s.grid.horizon)
	usual := s.panelShare(min(s.grid.panel, mostHealthyRows/cuts), t)
	raised := s.panelShare(min(s.grid.panel, notableOdds*mostHealthyRows/cuts), t)
	var healthy, failed []Row
	for id, n := range s.all() {
		n.mu.Lock()
		share, drew := usual, lot(n.hash, cut)
		if drew < raised && s.notable(n, cut) {
			share = raised
		}
		sampled := drew < share
		if sampled || len(n.failures) > 0 {
			row := Row{Node: NodeID(id), Cut: s.layout.End(cut), name: n.hash}
			switch grade, counts := n.outcome(t, closes, now); {
			case counts && grade > 0:
				row.Failed, row.Grade = true, grade
				failed = append(failed, row)
			case counts && sampled:
				row.Weight = float32(passed / share / overlap)
				healthy = append(healthy, row)
			}
		}
		n.mu.Unlock()
	}
	byLot := func(a, b Row) int { return cmp.Compare(lot(a.name, cut), lot(b.name, cut)) }
	slices.SortFunc(failed, byLot)
	kept := failed[:min(len(failed), mostFailedRows/cuts)]
	for i := range kept {
		kept[i].Weight = float32(float64(len(failed)) / float64(len(kept)) / overlap)
	}
	slices.SortFunc(healthy, byLot)
	return append(healthy, kept...)
}
