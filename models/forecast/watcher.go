package forecast

import (
	"math"
	"time"
)

// maxAmount is above any real resource, even a limit of "none" written as 2^64.
const maxAmount = 1e20

// Watcher follows one resource against its limit, in a few kilobytes. The zero value is ready.
type Watcher struct{ s watcherState }

type watcherState struct {
	Clock clock
	Limit float64
	Trend trend
}

// Observe takes a reading and gives the outlook. An impossible reading gives unknown.
// Times from time.Now carry the monotonic clock, so steps of the wall clock do no harm.
func (w *Watcher) Observe(now time.Time, used, limit float64) Hint {
	if !(used >= 0 && used < maxAmount && limit > 0 && limit < maxAmount) {
		return Hint{Time: now}
	}
	s := &w.s
	dt, _ := s.Clock.advance(now, 0)
	if resized(s.Limit, limit) {
		s.Trend.forget()
	}
	s.Limit = limit
	r := room{left: max(limit-used, 0), limit: limit}
	return s.Trend.hint(now, s.Trend.observe(dt, r), r)
}

// resized reports whether a limit moved so far that the past no longer compares.
// Smaller moves are usual where the limit is derived, as on ZFS and XFS.
func resized(before, after float64) bool { return math.Abs(after-before) > 0.005*after }

// Reset forgets the past, as after the watched unit was restarted.
func (w *Watcher) Reset() { *w = Watcher{} }
