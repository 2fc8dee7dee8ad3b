package gate

import (
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"github.com/nodecast/nodecast/common/wire"
)

// verdict is what becomes of a message.
type verdict int

const (
	allowed   verdict = iota
	throttled         // refused, and the sender is told
	expelled          // refused, and the sender has just earned the loss of its connection
	ignored           // from a sender that is already being expelled
)

const (
	// refusalShare is the part of its cost that a refused message is still charged.
	// An agent that backs off pays its debt faster than that; one that does not, sinks.
	refusalShare = 8
	// penalty is how long an expelled sender is shut out.
	penalty = time.Minute
)

// allowance limits each sender's rate by the generic cell rate algorithm: a
// message costs time, and a sender may run up a debt of at most burst. Senders
// without debt take no memory, and the rest 16 bytes each.
type allowance struct {
	burst time.Duration

	mu      sync.Mutex
	seed    maphash.Seed
	origin  time.Time
	swept   time.Duration
	paidAt  map[uint64]time.Duration // since origin
	shutOut map[uint64]time.Duration // until when
}

func newAllowance(now time.Time, burst time.Duration) *allowance {
	return &allowance{burst: burst, seed: maphash.MakeSeed(), origin: now, paidAt: map[uint64]time.Duration{}, shutOut: map[uint64]time.Duration{}}
}

func (a *allowance) spend(now time.Time, sender wire.Sender, cost time.Duration) verdict {
	key, at := maphash.String(a.seed, string(sender)), now.Sub(a.origin)
	a.mu.Lock()
	defer a.mu.Unlock()
	if at-a.swept > 10*time.Second {
		past := func(_ uint64, until time.Duration) bool { return until <= at }
		maps.DeleteFunc(a.paidAt, past)
		maps.DeleteFunc(a.shutOut, past)
		a.swept = at
	}
	switch debt := max(a.paidAt[key]-at, 0); {
	case a.shutOut[key] > at:
		return ignored
	case debt+cost <= a.burst:
		a.paidAt[key] = at + debt + cost
		return allowed
	case debt <= 2*a.burst:
		a.paidAt[key] = at + debt + cost/refusalShare
		return throttled
	}
	a.paidAt[key], a.shutOut[key] = at+a.burst, at+penalty
	return expelled
}

func (a *allowance) barred(now time.Time, sender wire.Sender) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.shutOut[maphash.String(a.seed, string(sender))] > now.Sub(a.origin)
}

// refund takes back part of a charge, for a message that was put off through no fault of its sender.
func (a *allowance) refund(sender wire.Sender, cost time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.paidAt[maphash.String(a.seed, string(sender))] -= cost
}
