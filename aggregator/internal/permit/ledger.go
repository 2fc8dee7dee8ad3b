package permit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodecast/nodecast/common/wire"
)

// State says why a permit counts against the limits.
type State string

// The states.
const (
	Held    State = "held"    // its node is at work
	Overdue State = "overdue" // its lease ran out, and its node has not been heard from
	Down    State = "down"    // its node finished, and failed the health check
)

// Permit is one node's leave to rejuvenate.
type Permit struct {
	Node    string      `json:"node"`
	ID      string      `json:"id" doc:"The action's ID"`
	Boot    string      `json:"boot" doc:"The only boot of the node in which it may act"`
	State   State       `json:"state" enum:"held,overdue,down"`
	Remedy  wire.Remedy `json:"remedy"`
	Unit    string      `json:"unit,omitempty"`
	Granted time.Time   `json:"granted"`
	Expires time.Time   `json:"expires"`
	// Groups pins the labels, so that relabelling a node that is down frees no permit.
	Groups map[string]string `json:"groups,omitempty" doc:"The node's limited labels when it was granted"`
	// Unwell marks a node that was down when its present action was granted.
	Unwell bool `json:"-" cbor:"unwell,omitempty"`
}

// Stop is a halt to granting that lasts until an operator lifts it.
type Stop struct {
	Since  time.Time `json:"since"`
	Reason string    `json:"reason,omitempty"`
}

// ledger is all that granting depends on. It is one record, changed only by
// compare-and-set, so each grant is ordered with every other and with a pause.
type ledger struct {
	Term    uint64 // of the leader that may grant
	Permits []Permit
	Paused  *Stop
	Tripped *Stop
	// Failing are the nodes on which remedies have failed since one last helped.
	Failing []string
	// Doubt is when the last permit expires that may have been granted and is not listed.
	Doubt time.Time
	// Restored is the latest restore from a backup that Doubt allows for.
	Restored time.Time
}

func (l *ledger) find(node string) *Permit {
	if i := slices.IndexFunc(l.Permits, func(p Permit) bool { return p.Node == node }); i >= 0 {
		return &l.Permits[i]
	}
	return nil
}

func (l *ledger) remove(node string) {
	l.Permits = slices.DeleteFunc(l.Permits, func(p Permit) bool { return p.Node == node })
}

func (l *ledger) clone() *ledger {
	c := *l
	c.Permits, c.Failing = slices.Clone(l.Permits), slices.Clone(l.Failing)
	return &c
}

// hold says what forbids every node to act.
func (l *ledger) hold() string {
	switch {
	case l.Paused != nil:
		return strings.TrimSuffix("the fleet is paused: "+l.Paused.Reason, ": ")
	case l.Tripped != nil:
		return "the breaker has tripped: " + l.Tripped.Reason
	}
	return ""
}

// fail counts a failure, and returns an entry for the audit trail if it trips
// the breaker. A node counts once, so one bad host cannot stop the fleet.
func (l *ledger) fail(node string, breaker int, now time.Time) []Entry {
	if l.Tripped != nil || slices.Contains(l.Failing, node) {
		return nil
	}
	if l.Failing = append(l.Failing, node); len(l.Failing) < breaker {
		return nil
	}
	const named = 5
	l.Tripped = &Stop{now, fmt.Sprintf("remedies failed on %d nodes in a row, lately %s",
		len(l.Failing), strings.Join(l.Failing[max(0, len(l.Failing)-named):], ", "))}
	return []Entry{{Time: now, Event: EventTripped, Reason: l.Tripped.Reason}}
}

// done takes a node's word that its action has ended.
func (l *ledger) done(p *Permit, r *wire.PermitRequest, breaker int, now time.Time) (entries []Entry) {
	node := p.Node
	switch {
	case r.Down || r.Outcome == wire.OutcomeFailed || r.Outcome == wire.OutcomeNoHelp:
		entries = l.fail(node, breaker, now)
	case r.Outcome == wire.OutcomeHelped:
		l.Failing = nil
	}
	if r.Down || p.Unwell && r.Outcome == "" {
		p.State, p.Unwell = Down, true
	} else {
		l.remove(node)
	}
	return entries
}

// expire marks the permits whose leases have run out. They keep counting.
func (l *ledger) expire(breaker int, now time.Time) (entries []Entry) {
	for i := range l.Permits {
		if p := &l.Permits[i]; p.State == Held && now.After(p.Expires) {
			p.State = Overdue
			entries = append(entries, p.entry(now, EventOverdue, "the node has not come back, and counts until it does or its permit is released"))
			entries = append(entries, l.fail(p.Node, breaker, now)...)
		}
	}
	return entries
}

// releaseRetired drops the permits of the nodes that an operator has retired, once they are no longer at work.
func (l *ledger) releaseRetired(retired func(node string) bool, now time.Time) (entries []Entry) {
	l.Permits = slices.DeleteFunc(l.Permits, func(p Permit) bool {
		gone := p.State != Held && retired(p.Node)
		if gone {
			entries = append(entries, p.entry(now, EventReleased, "the node was retired while "+string(p.State)))
		}
		return gone
	})
	return entries
}

func (p *Permit) entry(now time.Time, event Event, reason string) Entry {
	return Entry{Time: now, Node: p.Node, Action: p.ID, Event: event, Remedy: p.Remedy, Unit: p.Unit, Permit: p.ID, Reason: reason}
}
