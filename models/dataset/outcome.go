package dataset

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Failure is a time that a node was down. A zero End means that the repair time
// is unknown, and the node is still ranked.
type Failure struct {
	Start, End time.Time
	Cause      string
}

// EventKind is what was done to a node.
type EventKind string

// The kinds of event.
const (
	Maintenance  EventKind = "maintenance"
	Rejuvenation EventKind = "rejuvenation"
	Drain        EventKind = "drain"
	Retirement   EventKind = "retirement"
)

// Event is an intervention. It censors the node: nobody knows whether it would
// have failed, so it counts as neither healthy nor faulty. A zero End means that
// the event still goes on, except that a rejuvenation is then an instant.
type Event struct {
	Start, End time.Time
	Kind       EventKind
}

// open is the end of what has no known end.
const open = math.MaxInt64

type failure struct {
	start, end int64
	cause      string
}

type event struct {
	start, end int64
	kind       EventKind
}

func endOf(t time.Time) int64 {
	if t.IsZero() {
		return open
	}
	return seconds(t)
}

// SetFailures replaces all of a node's failures.
func (s *State) SetFailures(id NodeID, failures []Failure) {
	list := make([]failure, len(failures))
	for i, f := range failures {
		list[i] = failure{seconds(f.Start), endOf(f.End), f.Cause}
	}
	slices.SortFunc(list, func(a, b failure) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.cause, b.cause)) })
	n := s.all()[id]
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failures = list
}

// SetEvents replaces all of a node's events.
func (s *State) SetEvents(id NodeID, events []Event) {
	list := make([]event, len(events))
	for i, e := range events {
		list[i] = event{seconds(e.Start), endOf(e.End), e.Kind}
	}
	slices.SortFunc(list, func(a, b event) int { return cmp.Compare(a.start, b.start) })
	n := s.all()[id]
	n.mu.Lock()
	defer n.mu.Unlock()
	n.events = list
}

// failuresIn gives the failures that start in [from, until).
func (n *node) failuresIn(from, until int64) []failure {
	if len(n.failures) == 0 {
		return nil
	}
	byStart := func(f failure, t int64) int { return cmp.Compare(f.start, t) }
	i, _ := slices.BinarySearchFunc(n.failures, from, byStart)
	j, _ := slices.BinarySearchFunc(n.failures, until, byStart)
	return n.failures[i:max(i, j)]
}

// past gives the failures that start at or before t.
func (n *node) past(t int64) []failure { return n.failuresIn(math.MinInt64, t+1) }

func (n *node) retired(t int64) bool {
	return slices.ContainsFunc(n.events, func(e event) bool { return e.kind == Retirement && e.start <= t && t < e.end })
}

// Outcome is what became of a node after a cut.
type Outcome struct {
	Failed bool
	// Judged is false if the node was down or out of service at the cut, if it
	// was censored without failing, or if the data ends before the horizon does.
	Judged bool
}

// Outcomes tells what became of nodes after a cut, given records that are complete until a time.
func (s *State) Outcomes(ids []NodeID, cut, until time.Time) []Outcome {
	outcomes, nodes := make([]Outcome, len(ids)), s.all()
	t, now := seconds(cut), seconds(until)
	closes := t + gapSeconds + s.grid.horizon
	for i, id := range ids {
		n := nodes[id]
		n.mu.Lock()
		grade, counts := n.outcome(t, closes, now)
		n.mu.Unlock()
		outcomes[i] = Outcome{Failed: grade > 0, Judged: counts && closes <= now}
	}
	return outcomes
}

const (
	// longOutage earns a failure one more grade: it outlasted a reboot and a call-out.
	longOutage = 4 * 3600
	// topGrade keeps a node in a crash loop from outweighing many that fail once.
	topGrade = 3
)

// outcome grades the failures in [cut+Gap, closes) by frequency and duration,
// as known at now; zero is healthy. It reports whether the node counts at all.
func (n *node) outcome(cut, closes, now int64) (grade int, counts bool) {
	if n.born > cut || slices.ContainsFunc(n.past(cut), func(f failure) bool { return f.end > cut && f.end <= now }) {
		return 0, false
	}
	var down int64
	for _, f := range n.failuresIn(cut+gapSeconds, min(closes, now+1)) {
		grade++
		if f.end <= now {
			down += f.end - f.start
		}
	}
	if down >= longOutage {
		grade++
	}
	for _, e := range n.events {
		end := e.end
		if end > now && e.kind == Rejuvenation {
			end = e.start
		}
		if e.start <= now && end > cut && (e.start <= cut || e.start < closes && grade == 0) {
			return 0, false
		}
	}
	return min(grade, topGrade), true
}
