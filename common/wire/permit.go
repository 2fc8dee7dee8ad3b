package wire

import (
	"errors"
	"fmt"

	"github.com/nodecast/nodecast/common/hint"
)

// VerbPermit carries a PermitRequest, which the leading aggregator answers with a PermitReply.
const VerbPermit Verb = "permit"

// PermitOp says what a node wants of the aggregator. Each may be repeated safely.
type PermitOp string

// The operations.
const (
	PermitAsk  PermitOp = "ask"  // may I act now? Asking again renews the lease
	PermitKeep PermitOp = "keep" // I am still busy: renew the lease, without leave to act
	PermitDone PermitOp = "done" // I have finished, or no longer want to act
	PermitPoll PermitOp = "poll" // is anything holding me back? For nodes that may act out of contact
)

// PermitRequest is about the one permit that its sender may hold.
type PermitRequest struct {
	Op PermitOp `cbor:"0,keyasint"`
	// ID is the action's, and names the permit too.
	ID     string `cbor:"1,keyasint,omitempty"`
	Boot   string `cbor:"2,keyasint,omitempty"`
	Remedy Remedy `cbor:"3,keyasint,omitempty"`
	Unit   string `cbor:"4,keyasint,omitempty"`
	// State and Left, the seconds until exhaustion, order the waiting nodes.
	// Spans are sent in place of times so that a wrong clock does no harm.
	State hint.State `cbor:"5,keyasint,omitempty"`
	Left  uint32     `cbor:"6,keyasint,omitempty"`
	// Outcome and Down come with PermitDone. A node that is down has not
	// passed its health check, and keeps counting against the limits.
	Outcome Outcome `cbor:"7,keyasint,omitempty"`
	Down    bool    `cbor:"8,keyasint,omitempty"`
}

// Validate refuses a request that is incomplete or too large to store.
func (r *PermitRequest) Validate() error {
	const maxWord, maxUnit = 64, 255 // a boot ID has 36 bytes; systemd allows a unit's name 255
	switch {
	case r.Op != PermitAsk && r.Op != PermitKeep && r.Op != PermitDone && r.Op != PermitPoll:
		return fmt.Errorf("%.20q is not an operation on permits", r.Op)
	case r.Op != PermitPoll && r.ID == "", r.Op == PermitAsk && r.Boot == "":
		return errors.New("a request for a permit must name its action and boot")
	case max(len(r.ID), len(r.Boot), len(r.Remedy), len(r.Outcome)) > maxWord, len(r.Unit) > maxUnit:
		return fmt.Errorf("a request for a permit may have %d bytes in its unit and %d in any other field", maxUnit, maxWord)
	}
	return nil
}

// PermitReply answers a PermitRequest. Spans are in milliseconds.
type PermitReply struct {
	Granted bool `cbor:"0,keyasint,omitempty"`
	// Lease is how long the permit lasts, from when the request was sent.
	Lease int64 `cbor:"1,keyasint,omitempty"`
	// Reason says why no permit was granted, and Retry when to ask again.
	Reason string `cbor:"2,keyasint,omitempty"`
	Retry  int64  `cbor:"3,keyasint,omitempty"`
	// Hold says what forbids the node to act even out of contact, such as a pause.
	Hold string `cbor:"4,keyasint,omitempty"`
}
