package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/agent/internal/history"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// maxWaiting is an hour of reports. If the disk hangs for longer, only those with events are kept.
	maxWaiting = 60
	// maxHeldEvents bounds the events kept for a spool that cannot be written.
	maxHeldEvents = 256
)

// parcel is what one step has to put on disk. Any part may be absent.
type parcel struct {
	report  *wire.Report
	events  []wire.Event // for the report
	life    *history.Life
	history []byte
	done    chan error // buffered; gets the outcome of spooling
}

// outbox does the agent's writing, in order, so that a slow or hung disk never holds up sampling.
type outbox struct {
	dir  string
	send func(*wire.Report) error
	log  zerolog.Logger

	mu      sync.Mutex
	waiting []parcel
	wake    chan struct{}
	fault   atomic.Pointer[string]
	// What could not be spooled goes with the next report, and a mark waits for it.
	events  []wire.Event
	profile *wire.Profile
	life    *history.Life
}

func newOutbox(dir string, send func(*wire.Report) error, log zerolog.Logger) *outbox {
	return &outbox{dir: dir, send: send, log: log, wake: make(chan struct{}, 1)}
}

// post never blocks.
func (o *outbox) post(p parcel) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.waiting) >= maxWaiting {
		if p.history = nil; len(p.events) == 0 && p.life == nil && p.done == nil {
			return
		}
	}
	o.waiting = append(o.waiting, p)
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *outbox) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.wake:
			o.drain()
		}
	}
}

func (o *outbox) drain() {
	o.mu.Lock()
	parcels := o.waiting
	o.waiting = nil
	o.mu.Unlock()
	for _, p := range parcels {
		spoolErr := o.spool(p)
		o.note(errors.Join(spoolErr, o.save(p)))
		if p.done != nil {
			p.done <- spoolErr
		}
	}
}

func (o *outbox) spool(p parcel) error {
	if p.report == nil {
		return nil
	}
	if p.report.Profile != nil {
		o.profile = p.report.Profile
	}
	n := min(len(o.events), wire.MaxEvents-len(p.events))
	p.report.Profile, p.report.Events = o.profile, append(o.events[:n:n], p.events...)
	if err := o.send(p.report); err != nil {
		if p.done == nil && len(o.events) < maxHeldEvents { // else the sender hears of it
			o.events = append(o.events, p.events...)
		}
		return fmt.Errorf("spooling a report: %w", err)
	}
	o.events, o.profile = o.events[n:], nil
	return nil
}

// save writes the rest. A mark follows the events that the one before gave rise
// to, so that a crash in between repeats them rather than losing them.
func (o *outbox) save(p parcel) error {
	var errs []error
	if p.life != nil {
		o.life = p.life
	}
	if o.life != nil && (len(o.events) == 0 || o.life.Stopped) {
		if err := o.life.Save(o.dir); err != nil {
			errs = append(errs, err)
		} else {
			o.life = nil
		}
	}
	if p.report != nil && o.life == nil {
		if err := history.StillAlive(o.dir, p.report.Time.Time()); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	if p.history != nil {
		errs = append(errs, durable.WriteFile(history.Path(o.dir), p.history, 0o600))
	}
	return errors.Join(errs...)
}

// note logs the first of a run of faults, and its end.
func (o *outbox) note(err error) {
	if err == nil {
		if o.fault.Swap(nil) != nil {
			o.log.Info().Msg("the state folder can be written again")
		}
	} else if o.fault.Swap(new(err.Error())) == nil {
		o.log.Error().Err(err).Msg("the state folder cannot be written; still watching the host")
	}
}

// problem is the present fault, if any.
func (o *outbox) problem() string {
	if fault := o.fault.Load(); fault != nil {
		return *fault
	}
	return ""
}
