// Package migration keeps the list of nodes that work should be moved off,
// and tells a webhook or command when a node enters or leaves it.
package migration

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/common/hint"
)

// Entry is a node on the list, or one that left it and whose hook is still to be told.
type Entry struct {
	Node    string    `json:"node"`
	Listed  bool      `json:"listed" doc:"False for a node that has left, until the hook has been told"`
	Since   time.Time `json:"since" doc:"When it entered or left"`
	Reason  string    `json:"reason"`
	Told    bool      `json:"told" doc:"The hook has accepted this change"`
	Problem string    `json:"problem,omitempty" doc:"Why the hook has not"`
}

// List is the stored state.
type List struct {
	Entries []Entry `json:"nodes" nullable:"false"`
	Waiting int     `json:"waiting" doc:"Nodes that are due but do not fit the budget"`
}

// timers holds since when each node has stood on the other side of the cut
// from its place on the list. A new leader starts them again, which only delays.
type timers map[string]time.Time

// advance returns the list as it should be now. A stale ranking changes nothing.
func advance(old List, since timers, advice placement.Advice, c Config, now time.Time) (List, timers) {
	if advice.Stale != "" {
		return old, nil
	}
	next, running := List{Entries: slices.Clone(old.Entries)}, timers{}
	held := func(node string, span time.Duration) bool {
		running[node] = cmp.Or(since[node], now)
		return now.Sub(running[node]) >= span
	}
	listed := map[string]bool{}
	for i, e := range next.Entries {
		if !e.Listed {
			continue
		}
		// A node that went down or silent has not recovered: work must not be sent back to it.
		n, known := advice.Find(e.Node)
		if known && (pastCut(n) || n.Flags().Has(fleet.Unavailable)) || !held(e.Node, c.LeaveAfter.Duration) {
			listed[e.Node] = true
			continue
		}
		delete(running, e.Node)
		next.Entries[i] = Entry{Node: e.Node, Since: now, Reason: "no longer past the cut"}
		if !known {
			next.Entries[i].Reason = "no longer in the fleet"
		}
	}

	var due []fleet.Node
	for n := range advice.Unordered() {
		if pastCut(n) && !n.Flags().Has(fleet.Unavailable) && !listed[n.Name()] &&
			(held(n.Name(), c.EnterAfter.Duration) || n.State() == hint.Critical) {
			due = append(due, n)
		}
	}
	urgency := func(n fleet.Node) hint.State { return max(n.State(), hint.Warning) }
	slices.SortFunc(due, func(a, b fleet.Node) int { return cmp.Or(cmp.Compare(urgency(b), urgency(a)), a.Rank()-b.Rank()) })
	room := min(len(due), max(0, c.Budget(advice.Len())-len(listed)))
	for _, n := range due[:room] {
		delete(running, n.Name())
		next.Entries = slices.DeleteFunc(next.Entries, func(e Entry) bool { return e.Node == n.Name() })
		next.Entries = append(next.Entries, Entry{Node: n.Name(), Listed: true, Since: now, Reason: advice.Reason(n.Name())})
	}
	next.Waiting = len(due) - room

	// Departures wait for a hook that is down, but only so many: the record must stay storable.
	excess := len(next.Entries) - 2*maxListed
	next.Entries = slices.DeleteFunc(next.Entries, func(e Entry) bool {
		gone := !e.Listed && (e.Told || !c.hasHook() || excess > 0)
		if gone {
			excess--
		}
		return gone
	})
	return next, running
}

func pastCut(n fleet.Node) bool { return n.Faulty() || n.State() == hint.Critical }
