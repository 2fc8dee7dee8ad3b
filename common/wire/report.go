// Package wire defines what agents and aggregators say to each other: the
// messages, their subjects and their limits.
//
// Messages are CBOR maps with integer keys. They grow by adding keys, which
// older readers ignore; a key is never reused.
package wire

import (
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
)

// ReportVersion changes only if a field's meaning must change.
const ReportVersion = 1

// Report is what a node sends every minute, and at once when its state changes
// or something happens. The sender's name is in the subject, where the broker
// has checked it.
type Report struct {
	Version uint8 `cbor:"0,keyasint"`
	// Epoch and Seq identify the report among its node's. The spool sets them:
	// Seq counts from 1 without gaps, and Epoch is drawn at random on each boot
	// and whenever the count was lost.
	Epoch uint64 `cbor:"1,keyasint"`
	Seq   uint64 `cbor:"2,keyasint"`
	Boot  string `cbor:"3,keyasint"` // the kernel's boot ID
	Time  Millis `cbor:"4,keyasint"` // by the node's clock
	// Signals holds means since the last report. Extra holds the signals that
	// are not built in, such as textfile metrics.
	Signals signal.Values `cbor:"5,keyasint"`
	Extra   []Reading     `cbor:"6,keyasint,omitempty"`
	Hint    Hint          `cbor:"7,keyasint"`
	// Profile comes with an agent's first report, when it changes, and hourly.
	Profile *Profile `cbor:"8,keyasint,omitempty"`
	Events  []Event  `cbor:"9,keyasint,omitempty"`
	// Witness is what the node's gossip pool shows; nil without gossip.
	Witness *Witness `cbor:"10,keyasint,omitempty"`
}

// Reading is the value of a signal that is not built in.
type Reading struct {
	_     struct{} `cbor:",toarray"`
	Name  string
	Value float32
}

// Profile is what seldom changes about a node.
type Profile struct {
	Labels []Label `cbor:"0,keyasint,omitempty"` // sorted by name
	Agent  string  `cbor:"1,keyasint,omitempty"` // the agent's version
	// Simulated marks a node that is not real, so that every view can say so.
	Simulated bool `cbor:"2,keyasint,omitempty"`
	// Interval is the time between reports, in seconds.
	Interval uint32 `cbor:"3,keyasint,omitempty"`
}

// Label is one spatial property of a node, such as its rack.
type Label struct {
	_     struct{} `cbor:",toarray"`
	Name  string
	Value string
}

// Hint is the node's outlook for the resource that is worst off.
type Hint struct {
	State hint.State `cbor:"0,keyasint"`
	// Resource is "memory", "file_handles", "pids", "space:MOUNT", "inodes:MOUNT" or "unit:NAME".
	Resource   string `cbor:"1,keyasint,omitempty"`
	Exhaustion Millis `cbor:"2,keyasint,omitempty"` // zero if none is foreseen
	Culprit    string `cbor:"3,keyasint,omitempty"`
	Reason     string `cbor:"4,keyasint,omitempty"` // a sentence for people
	// Forecast is of available memory, whichever resource is worst off.
	Forecast []Forecast `cbor:"5,keyasint,omitempty"`
}

// Forecast is the available memory expected some time after a report, in
// bytes, with its interval.
type Forecast struct {
	_                struct{} `cbor:",toarray"`
	Ahead            uint32   // seconds
	Value, Low, High float32
}

// Witness is a node's testimony about its gossip pool.
type Witness struct {
	Pool string `cbor:"0,keyasint,omitempty"`
	// Reached counts the peers that answer now, out of Peers supplied. Reaching
	// none of them suggests a firewall, and such a node testifies to nothing.
	Reached uint16 `cbor:"1,keyasint,omitempty"`
	Peers   uint16 `cbor:"2,keyasint,omitempty"`
	// Dead are peers that answered before, then stopped without a goodbye.
	Dead []Sighting `cbor:"3,keyasint,omitempty"`
	// CutOff are peers that answer, and say they cannot reach NATS.
	CutOff []Sighting `cbor:"4,keyasint,omitempty"`
	// Left are peers that said goodbye.
	Left []Sighting `cbor:"5,keyasint,omitempty"`
}

// Sighting says since when a peer has been seen in some condition.
type Sighting struct {
	_     struct{} `cbor:",toarray"`
	Node  string
	Since Millis
}
