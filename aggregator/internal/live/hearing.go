package live

import (
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/store"
)

// hearing is how well this aggregator hears the fleet. A node is not silent
// for the time that we were not listening, or have not yet counted.
type hearing struct {
	caughtUp bool      // with what the stream held at the start
	cutOff   bool      // from the store
	counted  time.Time // when the latest batch was counted
	arrived  time.Time // when that batch had reached the broker
	// The latest outage of ours lasted from deafFrom to deafUntil.
	deafFrom, deafUntil time.Time
}

// busyWithin is far above the time between two batches of a backlog.
const busyWithin = 5 * time.Second

func (h *hearing) hear(b store.Batch, now time.Time) {
	if len(b.Reports) > 0 {
		h.counted, h.arrived = now, b.Reports[len(b.Reports)-1].Received
	}
	if !h.caughtUp {
		h.caughtUp, h.deafUntil = b.CaughtUp, now
		if h.arrived.After(h.deafFrom) {
			h.deafFrom = h.arrived
		}
	}
}

// lose notes that we could not hear from a time until now.
func (h *hearing) lose(from, now time.Time) {
	if !h.cutOff {
		h.deafFrom = from
	}
	h.deafUntil = now
}

// lag is how long reports now wait to be counted.
func (h *hearing) lag(now time.Time) time.Duration {
	if now.Sub(h.counted) > busyWithin {
		return 0
	}
	return max(0, h.counted.Sub(h.arrived))
}

// horizon is the time up to which silence counts, for a node that may go
// unheard for so long. After an outage, each node gets that long to reconnect.
func (h *hearing) horizon(now time.Time, overdue time.Duration) time.Time {
	if !h.caughtUp || h.cutOff || now.Sub(h.deafUntil) < overdue {
		return h.deafFrom
	}
	return now.Add(-h.lag(now))
}
