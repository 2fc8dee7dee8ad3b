package forecast

import (
	"time"

	"github.com/nodecast/nodecast/common/hint"
)

// Watcher follows one resource against its limit, in a few kilobytes. The zero
// value is ready, and Reset or assigning the zero value starts it afresh.
type Watcher struct{ s watcherState }

type watcherState struct {
	Last   time.Time
	Now    float64
	Limit  float64
	Ladder ladder
}

// Observe takes a reading and gives the outlook. An impossible reading gives unknown.
func (w *Watcher) Observe(now time.Time, used, limit float64) Hint {
	s := &w.s
	if !(used >= 0 && limit > 0) {
		return Hint{Time: now}
	}
	if limit != s.Limit {
		*s = watcherState{Limit: limit, Last: now}
	}
	dt := max(now.Sub(s.Last).Seconds(), 1e-3)
	s.Last, s.Now = now, s.Now+dt
	left := max(limit-used, 0)
	v := float32(left)
	for k := range s.Ladder.add(bucket{At: s.Now, High: v, Low: v, Mean: v, Span: float32(dt)}) {
		s.Ladder[k].Fall = findFall(s.Ladder[k].Buckets)
	}
	h := Hint{State: hint.OK, Time: now, Left: left, Limit: limit}
	if len(s.Ladder[0].Buckets) < 3 {
		h.State = hint.Unknown
	}
	for _, r := range s.Ladder {
		f := r.Fall
		if f.Rate <= 0 || left >= f.Top {
			continue
		}
		age, rest, state := s.Now-f.Onset, left/f.Rate, hint.OK
		switch {
		case rest <= min(age/2, 4*hour):
			state = hint.Critical
		case rest <= min(age, day):
			state = hint.Warning
		case age >= day/2 && rest < year:
			state = hint.Aging
		}
		if state > h.State {
			h.State, h.Onset, h.Exhaustion, h.Lost, h.Rate = state, now.Add(-duration(age)), now.Add(duration(rest)), f.Top-left, f.Rate
		}
	}
	return h
}

// Reset forgets the past, as after the watched unit was restarted.
func (w *Watcher) Reset() { *w = Watcher{} }

// MarshalBinary saves the watcher whole.
func (w *Watcher) MarshalBinary() ([]byte, error) { return watcherFormat.Encode(&w.s) }

// UnmarshalBinary restores what MarshalBinary saved, or leaves the watcher as it was.
func (w *Watcher) UnmarshalBinary(data []byte) error {
	s, err := watcherFormat.Decode(data)
	if err == nil {
		w.s = *s
	}
	return err
}
