// Package ingest counts each report once, at its own time, whatever the order
// it arrives in and whatever its node's clock says. Its Ledger is a function
// of the stream of reports alone, so every aggregator arrives at the same one.
package ingest

import (
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/dataset"
)

const (
	// clockTolerance is far above the error of any synchronised clock and the delay of a busy broker.
	clockTolerance = time.Minute
	// MaxDays is how far back the models learn from, and so the oldest that a report may be.
	MaxDays = dataset.MostHorizons
	MaxAge  = MaxDays * 24 * time.Hour
	// A broker's clock that goes back by more than setBack had been wrong.
	setBack = 10 * time.Minute
	// A hint that arrives later than hintLife, or three reports if that is longer, is history and not the node's state.
	hintLife = 15 * time.Minute
	// cloneMemory keeps the flag up across a few missed reports of either host.
	cloneMemory = 10 * time.Minute
	// A node may send eventBurst events at once, then one every eventEvery. An
	// agent sends a few a day, or one a minute while the OOM killer rages.
	eventBurst, eventEvery = 1024, 10 * time.Second
)

// Arrival is a decoded report as the broker delivered it.
type Arrival struct {
	Node     string
	Position uint64      // in the stream of reports
	Received wire.Millis // by the broker's clock
	Sent     wire.Millis // by the node's clock; zero if it did not say
	Report   *wire.Report
}

// Notice is something that a report told, which may belong in the records.
type Notice struct {
	Position uint64
	Node     string
	Event    wire.Event // with its times by the broker's clock
}

// EventClone is the Notice that a second host has reported under a name since the event's time.
const EventClone wire.EventKind = "clone"

// Ledger holds what the reports have told, and feeds the models' features.
// It is not safe for concurrent use.
type Ledger struct {
	Roster   fleet.Roster
	Features *dataset.State
	Counters fleet.Counters
	// Position and Heard are the place in the stream, and the arrival, of the latest report.
	Position uint64
	Heard    wire.Millis
	// Urgent is set when a hint's state or a clone flag changes, for the reader to clear.
	Urgent bool
	// SetBack is set when the broker's clock went back. The features may then hold hours that are yet to come.
	SetBack bool
	// Rescore lists the nodes that are new or changed state, for the reader to take.
	Rescore []fleet.ID

	nodes    []*[ShardNodes]Node
	profiles []Tenure
	edits    []uint64 // by shard, the position of the latest change to a profile
	signals  signals
	closed   []closedRollup
	notices  []Notice
	words    map[string]string // one copy of each agent version and pool name

	testimony map[fleet.ID][]Testimony
	traces    map[fleet.ID][]TracePoint

	readings history.Means
	values   []float32
	labels   map[string]string
}

// closedRollup waits for a checkpoint to store it.
type closedRollup struct {
	position uint64
	rollup   history.Rollup
}

// New makes an empty ledger.
func New() *Ledger {
	l := &Ledger{
		Features: dataset.NewState(dataset.LiveLayout(), dataset.KeepWindow),
		words:    map[string]string{}, labels: map[string]string{},
		testimony: map[fleet.ID][]Testimony{}, traces: map[fleet.ID][]TracePoint{},
	}
	l.Signal(signal.Hint.String()) // so that it is history.HintSignal
	return l
}

// Node gives a node's entry, which the caller must not change.
func (l *Ledger) Node(id fleet.ID) *Node { return &l.nodes[id/ShardNodes][id%ShardNodes] }

// Enrol finds a node, or adds it as first seen at a time.
func (l *Ledger) Enrol(name string, first wire.Millis) fleet.ID {
	if id, ok := l.Roster.Find(name); ok {
		if p := &l.profiles[id]; first < p.First {
			p.First, l.edits[id/ShardNodes] = first, l.Position
			l.Features.AddNode(name, first.Time())
		}
		return id
	}
	id := l.Roster.Add(name)
	if id%ShardNodes == 0 {
		l.nodes, l.edits = append(l.nodes, new([ShardNodes]Node)), append(l.edits, 0)
	}
	l.profiles = append(l.profiles, Tenure{First: first})
	l.edits[id/ShardNodes] = l.Position
	l.Node(id).Open.Node, l.Node(id).Late.Node = id, id
	l.Features.AddNode(name, first.Time())
	l.Rescore = append(l.Rescore, id)
	return id
}

// Count takes in a report. It keeps none of the report's slices.
func (l *Ledger) Count(a Arrival) {
	l.Position, l.Heard = a.Position, max(l.Heard, a.Received)
	r, clock := a.Report, clockOf(a)
	at, timely := clock.place(r.Time)
	id := l.Enrol(a.Node, at)
	n := l.Node(id)
	n.LastSeen = max(n.LastSeen, a.Received)
	current := timely && between(at, a.Received) < clockTolerance
	replaced := r.Epoch != n.Epoch && r.Boot != n.Boot && n.Seen.hasEpoch(r.Epoch)
	isNew := n.Seen.add(r.Epoch, r.Seq)
	// Two things can only come from a second host: a boot that runs on after
	// another replaced it, and two reports with one number, as from a copy of
	// a running machine.
	runsOn := replaced && isNew && at > n.BootSince
	renumbered := !isNew && r.Epoch == n.Epoch && r.Seq == n.Seq && r.Time != n.Stamp
	if current && (runsOn || renumbered) {
		l.flagClone(n, a)
	}
	if !isNew {
		l.Counters.Repeated++
		return
	}
	if between(a.Received, n.LastSeen) > setBack {
		l.rewind(id, a.Received)
	}
	n.Counted++
	l.Counters.Counted++
	if timely && !current {
		l.Counters.Late++
	}
	if n.WrongClock = clock.skew != 0 || !timely; n.WrongClock {
		l.Counters.WrongClock++
	}
	l.noteEvents(n, a, clock)
	// A report that is stamped far from its own sending has waited, and only seems to be of now.
	if !timely && a.Sent != 0 && r.Epoch != n.Epoch && n.Latest != 0 {
		return
	}
	if r.Profile != nil && at >= n.ProfileAt {
		l.setProfile(id, r.Profile, at, a.Received)
	}
	if n.isNewest(r, at) {
		l.advance(id, r, at, clock)
		if current {
			l.hearWitness(id, r.Witness, at, clock)
		}
	}
	if timely {
		l.addSignals(id, r, at)
	}
}

// rewind forgets what a wrong clock of ours stamped in the future, which would hold the present back.
func (l *Ledger) rewind(id fleet.ID, now wire.Millis) {
	n := l.Node(id)
	*n = Node{Counted: n.Counted, Seen: n.Seen, LastSeen: now, Interval: n.Interval, Simulated: n.Simulated,
		NewSignals: n.NewSignals, NewLabels: n.NewLabels, Open: history.Rollup{Node: id}, Late: history.Rollup{Node: id}}
	l.profiles[id].Since = min(l.profiles[id].Since, now)
	l.Heard, l.SetBack = now, true
}

func (n *Node) isNewest(r *wire.Report, at wire.Millis) bool {
	if r.Epoch == n.Epoch && n.Latest != 0 {
		return r.Seq > n.Seq
	}
	return at >= n.Latest
}

func (l *Ledger) flagClone(n *Node, a Arrival) {
	if !n.Clone(a.Received) {
		l.notices = append(l.notices, Notice{a.Position, a.Node, wire.Event{Kind: EventClone, Time: n.BootSince}})
		l.Urgent = true
	}
	n.CloneSeen = a.Received
}

func (l *Ledger) noteEvents(n *Node, a Arrival, clock clock) {
	for _, e := range a.Report.Events {
		if !n.Events.take(a.Received, eventEvery, eventBurst) {
			l.Counters.RefusedEvents++
			continue
		}
		e.Time, _ = clock.place(e.Time)
		if e.Kind == wire.EventUncleanBoot {
			// The host was alive for its last report, whatever its clock or its disk remember.
			since, known := clock.place(e.Since)
			if n.Latest != 0 && n.Latest < e.Time && n.Boot != a.Report.Boot && (!known || since < n.Latest) {
				since = n.Latest
			}
			e.Since = min(since, e.Time)
		}
		if e.Action != nil {
			e.Action = new(*e.Action)
		}
		l.notices = append(l.notices, Notice{a.Position, a.Node, e})
	}
}

// advance makes a report the node's newest.
func (l *Ledger) advance(id fleet.ID, r *wire.Report, at wire.Millis, clock clock) {
	n := l.Node(id)
	if r.Boot != n.Boot || n.BootSince == 0 {
		n.Boot, n.BootSince = r.Boot, at
	}
	n.Epoch, n.Seq, n.Stamp, n.Latest = r.Epoch, r.Seq, r.Time, at
	n.Stopped = slices.ContainsFunc(r.Events, func(e wire.Event) bool { return e.Kind == wire.EventStop })
	h := r.Hint
	if between(at, clock.now) > n.Overdue(hintLife) {
		h = wire.Hint{}
	}
	if h.State != n.State && max(h.State, n.State) > hint.OK {
		l.Urgent, l.Rescore = true, append(l.Rescore, id)
	}
	n.State, n.Hint, n.Forecast = h.State, nil, append(n.Forecast[:0], h.Forecast...)
	if h.State > hint.OK {
		h.Forecast = nil
		if h.Exhaustion != 0 {
			h.Exhaustion -= clock.skew
		}
		n.Hint = new(h)
	}
	l.trace(id, r, at)
}

// addSignals folds a report into the roll-up of its own hour, and into the features.
func (l *Ledger) addSignals(id fleet.ID, r *wire.Report, at wire.Millis) {
	n := l.Node(id)
	reading := history.Rollup{Node: id, Time: at, Means: l.read(n, r)}
	hour, open := reading.Hour(), n.Open.Hour()
	weight := &n.Weights[hour%WindowHours]
	if hour > open {
		l.close(&n.Open)
		l.close(&n.Late)
		for h := max(open+1, hour-WindowHours+1); h <= hour; h++ {
			n.Weights[h%WindowHours] = 0
		}
	}
	if hour >= open {
		n.Open.Merge(reading)
		l.Put(n.Open)
	} else {
		if n.Late.Hour() != hour {
			l.close(&n.Late)
		}
		if n.Late.Merge(reading); open-hour >= WindowHours {
			return
		}
		l.values = l.Features.Get(dataset.NodeID(id), at.Time(), l.values)
		known := history.Rollup{Node: id, Time: hour.End(), Means: history.Gather(nil, l.values, uint16(max(*weight, 1)))}
		known.Merge(reading)
		l.Put(known)
	}
	*weight = min(*weight, 254) + 1
}

// close hands a roll-up to the next checkpoint, and empties it.
func (l *Ledger) close(r *history.Rollup) {
	if len(r.Means) > 0 {
		l.closed = append(l.closed, closedRollup{l.Position, *r})
	}
	*r = history.Rollup{Node: r.Node}
}

// Put gives the features a whole hour's roll-up.
func (l *Ledger) Put(r history.Rollup) {
	if len(r.Means) > 0 {
		l.values = r.Means.Spread(l.values)
		l.Features.Put(dataset.NodeID(r.Node), r.Time.Time(), l.values)
	}
}

// Notices are those that no checkpoint or call of Settle has covered yet, oldest first.
func (l *Ledger) Notices() []Notice { return slices.Clone(l.notices) }

// Settle forgets the notices up to a position, which are now in the records.
func (l *Ledger) Settle(position uint64) {
	l.notices = slices.DeleteFunc(l.notices, func(n Notice) bool { return n.Position <= position })
}

// Stored forgets the notices and closed roll-ups that a checkpoint at a position covers.
func (l *Ledger) Stored(position uint64) {
	l.Settle(position)
	l.closed = slices.Clone(slices.DeleteFunc(l.closed, func(c closedRollup) bool { return c.position <= position }))
}

// Unstored copies the roll-ups that are not in the archive yet, of the nodes that keep picks.
func (l *Ledger) Unstored(keep history.Filter) []history.Rollup {
	var all []history.Rollup
	for _, c := range l.closed {
		if keep(c.rollup.Node, c.rollup.Time) {
			all = append(all, c.rollup)
		}
	}
	for id := range fleet.ID(l.Roster.Len()) {
		for _, r := range [...]history.Rollup{l.Node(id).Open, l.Node(id).Late} {
			if len(r.Means) > 0 && keep(id, r.Time) {
				r.Means = slices.Clone(r.Means)
				all = append(all, r)
			}
		}
	}
	return all
}
