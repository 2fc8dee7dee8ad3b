package policy

import (
	"slices"
	"time"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

// Stamp is a moment on a host whose wall clock may step.
type Stamp struct {
	Time   time.Time
	Boot   string
	Uptime time.Duration
}

// StampOf is the moment of a look.
func StampOf(look *finding.Look) Stamp { return Stamp{look.Time, look.Boot, look.Uptime} }

// Age is the time from s to a look. Within a boot the wall clock plays no
// part, and across boots at least the uptime has passed.
func (s Stamp) Age(look *finding.Look) time.Duration {
	switch s.Boot {
	case "":
		return look.Time.Sub(s.Time)
	case look.Boot:
		return max(0, look.Uptime-s.Uptime)
	}
	return max(look.Time.Sub(s.Time), look.Uptime)
}

// Step is one remedy for one resource.
type Step struct {
	Resource finding.Resource
	Remedy   wire.Remedy
	Unit     string // the one to restart
}

// String is the step as something to do, such as "restart web.service".
func (s Step) String() string {
	switch s.Remedy {
	case wire.RemedyRestart:
		return "restart " + s.Unit
	case wire.RemedyCommand:
		return "run the command"
	default:
		return string(s.Remedy)
	}
}

// Attempt is a step that was begun, or only told of.
type Attempt struct {
	Step
	At      Stamp
	Finding finding.Finding // the evidence, as it stood then
	Acted   bool            // the remedy may have been applied
	Outcome wire.Outcome
	// Settled marks a failure that no longer rules its remedy out.
	Settled bool
}

// Failed reports whether the attempt rules its remedy out.
func (a *Attempt) Failed() bool {
	return !a.Settled && (a.Outcome == wire.OutcomeNoHelp || a.Outcome == wire.OutcomeFailed)
}

// History is a host's ended attempts, oldest first.
type History []Attempt

func (h History) last(match func(*Attempt) bool) *Attempt {
	for i := len(h) - 1; i >= 0; i-- {
		if match(&h[i]) {
			return &h[i]
		}
	}
	return nil
}

// Settle forgives the failures on each resource that passes a test. It reports whether there were any.
func (h History) Settle(forgive func(*Attempt) bool) (changed bool) {
	for i := range h {
		if a := &h[i]; (a.Failed() || a.Outcome == wire.OutcomeGaveUp && !a.Settled) && forgive(a) {
			a.Settled, changed = true, true
		}
	}
	return changed
}

// Heal settles the failures of over a day ago on resources that are well again.
func (h History) Heal(look *finding.Look) (changed bool) {
	return h.Settle(func(a *Attempt) bool { return a.At.Age(look) > day && look.Find(a.Resource).State == hint.OK })
}

// Add appends an attempt, and drops those that no rule looks at any more. A
// remedy that helped settles the failures of the smaller ones before it.
func (h History) Add(a Attempt, c *Config, look *finding.Look) History {
	if a.Outcome == wire.OutcomeHelped {
		h.Settle(func(old *Attempt) bool { return old.Resource == a.Resource })
	}
	return append(slices.DeleteFunc(h, func(old Attempt) bool {
		switch {
		case old.Failed(), old.Outcome == wire.OutcomeGaveUp && !old.Settled:
			return false
		case old.Outcome == wire.OutcomeVetoed || old.Outcome == wire.OutcomeCancelled:
			return !old.Acted && a.tried() || old.At.Age(look) > week
		}
		return old.At.Age(look) > max(week, c.Cooldown.Duration, c.RebootCooldown.Duration)
	}), a)
}

// tried reports whether the attempt was begun, rather than only told of.
func (a *Attempt) tried() bool {
	return a.Outcome != wire.OutcomeObserved && a.Outcome != wire.OutcomeGaveUp
}
