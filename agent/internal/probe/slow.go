package probe

import (
	"context"
	"errors"
	"time"
)

// errHung marks a source whose reading has not come back.
var errHung = errors.New("not answering")

// slowTimeout ends a slow source's call, where it can be ended at all.
const slowTimeout = 10 * time.Second

// slow reads a source that can hang in the kernel, such as a sensor or a mount.
// At most one reading is under way, so a hung source costs one thread and is
// waited for once. Between readings its signals keep their values.
type slow struct {
	inner   source
	pending chan slowResult
	last    slowResult
}

type slowResult struct {
	sample *Sample
	err    error
}

func (w *slow) read(ctx context.Context, s *Sample) error {
	if w.pending == nil && isThorough(ctx) {
		done, own := make(chan slowResult, 1), &Sample{Time: s.Time, Uptime: s.Uptime}
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), slowTimeout)
			defer cancel()
			done <- slowResult{own, w.inner.read(ctx, own)}
		}()
		select {
		case w.last = <-done:
			s.Levels = append(s.Levels, own.Levels...)
		case <-ctx.Done():
			w.pending = done // it may only be late, or another may have used up the time
		}
	} else if w.pending != nil {
		select {
		case w.last = <-w.pending:
			w.pending = nil
			s.Levels = append(s.Levels, w.last.sample.Levels...)
		default:
			w.last = slowResult{err: errHung}
		}
	}
	if held := w.last.sample; held != nil {
		s.Extra = append(s.Extra, held.Extra...)
		for id, x := range held.Signals.All() {
			// Several mounts give the same signal, and the fullest counts.
			if other, ok := s.Signals.Get(id); !ok || float64(x) > other {
				s.Signals.Set(id, float64(x))
			}
		}
	}
	return w.last.err
}
