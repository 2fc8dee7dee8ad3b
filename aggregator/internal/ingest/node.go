package ingest

import (
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

// Node is what a node's reports have told. Times are by the broker's clock.
type Node struct {
	_       struct{} `cbor:",toarray"`
	Counted uint64   // reports, each once
	Seen    seen
	// Epoch, Seq and Stamp, the time by the node's own clock, are those of the newest report.
	Epoch, Seq uint64
	Stamp      wire.Millis
	Boot       string
	BootSince  wire.Millis // the time of the boot's first report
	Latest     wire.Millis // the time of the newest report
	LastSeen   wire.Millis // when a report last arrived
	CloneSeen  wire.Millis // when two hosts last showed under this name
	ProfileAt  wire.Millis

	State    hint.State
	Hint     *wire.Hint // nil where the state says all; never changed in place
	Forecast []wire.Forecast
	Agent    string
	Pool     string
	Interval uint32 // seconds between reports; zero if unknown

	Simulated, Stopped, WrongClock, NoGossip bool

	// Open is the roll-up of the node's latest hour, and Late that of the earlier
	// hour to which reports last came, as they do from a spool.
	Open, Late history.Rollup
	// Weights count the reports of each recent hour, by hour modulo their
	// length, so that a late one moves its hour's mean by the right share.
	Weights [WindowHours]byte

	NewSignals, NewLabels uint16 // names that this node brought to the fleet
	Events, Relabels      allowance
}

// WindowHours is how many hours of roll-ups rebuild the features: the model's
// 24 steps, the hour in progress and one to spare.
const WindowHours = 26

// allowance is a token bucket, kept as the time at which it will be full again.
type allowance wire.Millis

func (a *allowance) take(now wire.Millis, every time.Duration, burst int) bool {
	step := wire.Millis(every.Milliseconds())
	full := max(wire.Millis(*a), now) + step
	if full > now+step*wire.Millis(burst) {
		return false
	}
	*a = allowance(full)
	return true
}

// Overdue is how long the node may go unheard before it is silent: three
// missed reports, and at least the given time.
func (n *Node) Overdue(least time.Duration) time.Duration {
	const missed, longestInterval = 3, 3600
	return max(least, missed*time.Duration(min(n.Interval, longestInterval))*time.Second)
}

// Clone reports whether two hosts have lately reported under the node's name.
func (n *Node) Clone(now wire.Millis) bool {
	return n.CloneSeen != 0 && between(n.CloneSeen, now) < n.Overdue(cloneMemory)
}

func between(from, to wire.Millis) time.Duration { return time.Duration(to-from) * time.Millisecond }
