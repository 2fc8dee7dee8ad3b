package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

// Situation is all that a decision rests on.
type Situation struct {
	Look    *finding.Look
	History History
	// Blocked says what forbids any action, such as a pause or a damaged journal.
	Blocked string
	// Intended is the step last decided on, and Announced how long it has stood.
	Intended  Step
	Announced time.Duration
}

// Verdict is the kind of a decision. Later ones take precedence among a host's resources.
type Verdict uint8

// The verdicts.
const (
	Idle    Verdict = iota // nothing is wrong
	Alert                  // something is, and the agent has no remedy for it
	Wait                   // the step is intended, but not now
	Observe                // tell what would have been done
	GiveUp                 // tell a person that no remedy is left
	Act                    // take the step now, given a permit where one is needed
)

// Decision is what to do next, and why.
type Decision struct {
	Verdict Verdict
	Step    Step
	Finding finding.Finding
	Reason  string
}

// Decide picks the smallest remedy for the most urgent finding that has one.
func Decide(c *Config, s Situation) Decision {
	var best Decision
	for _, f := range s.Look.Findings {
		if d := decideFor(c, s, f); d.Verdict > best.Verdict {
			best = d
		}
	}
	return best
}

func decideFor(c *Config, s Situation, f finding.Finding) Decision {
	if !f.State.Alarm() && (f.State != hint.Aging || !c.lastChance(s.Look.Time, f)) {
		return Decision{}
	}
	d := Decision{Finding: f}
	possible := remedies(f)
	allowed := slices.DeleteFunc(slices.Clone(possible), func(step Step) bool { return c.forbids(step, s.Look) != "" })
	if len(allowed) == 0 {
		return d.observe(c, s, possible)
	}
	next := slices.IndexFunc(allowed, func(step Step) bool {
		return s.History.last(func(a *Attempt) bool { return a.Step == step && a.Failed() }) == nil
	})
	gaveUp := s.History.last(func(a *Attempt) bool {
		return a.Resource == f.Resource && a.Outcome == wire.OutcomeGaveUp && !a.Settled
	})
	if next < 0 {
		d.Verdict, d.Step = GiveUp, allowed[len(allowed)-1]
		if gaveUp != nil {
			d.Verdict = Alert
		}
		d.Reason = fmt.Sprintf("no remedy for %s helped, so a person must look; nodecast-agent resume tries them again", f.Resource)
		return d
	}
	d.Verdict, d.Step = Wait, allowed[next]
	if d.Reason = cmp.Or(s.Blocked, c.limits(s, d), c.timing(s, d)); d.Reason == "" {
		d.Verdict, d.Reason = Act, f.Reason
	}
	return d
}

// remedies lists what could mend a finding, smallest first, whatever the operator allows.
func remedies(f finding.Finding) []Step {
	var steps []Step
	if f.Culprit.Kind == finding.Unit && f.Culprit.Share > finding.Enough && restartable(f.Culprit.Name) {
		steps = append(steps, Step{f.Resource, wire.RemedyRestart, f.Culprit.Name})
	}
	steps = append(steps, Step{Resource: f.Resource, Remedy: wire.RemedyCommand})
	// A reboot frees no disk, lifts no unit's limit, and cannot take back memory that a hypervisor holds.
	kind := f.Resource.Kind
	if kind == finding.FileHandles || kind == finding.PIDs || kind == finding.Memory && f.Culprit.Kind != finding.None {
		steps = append(steps, Step{Resource: f.Resource, Remedy: wire.RemedyReboot})
	}
	return steps
}

// restartable rules out all but services, and those that the agent acts through or that hold a user's whole session.
func restartable(unit string) bool {
	name, isService := strings.CutSuffix(unit, ".service")
	return isService && !strings.HasPrefix(name, "user@") &&
		!slices.Contains([]string{"nodecast-agent", "nodecast-hook", "dbus", "dbus-broker"}, name)
}

// forbids says why a step is not allowed on this host, if it is not.
func (c *Config) forbids(step Step, look *finding.Look) string {
	switch {
	case step.Remedy == wire.RemedyCommand && len(c.Command) == 0:
		return "rejuvenation.command is not set"
	case step.Remedy == wire.RemedyCommand:
		return ""
	case look.ObserveOnly != "":
		return look.ObserveOnly
	case step.Remedy == wire.RemedyRestart && !c.optedIn(step.Unit):
		return "it is not in rejuvenation.units"
	case step.Remedy == wire.RemedyReboot && !c.Reboot:
		return "rejuvenation.reboot is off"
	}
	return ""
}

// observe tells, once a day for each state, what would have been done had it been allowed.
func (d Decision) observe(c *Config, s Situation, possible []Step) Decision {
	d.Verdict = Alert
	i := slices.IndexFunc(possible, func(step Step) bool { return step.Remedy != wire.RemedyCommand })
	if i < 0 {
		d.Reason = fmt.Sprintf("only alerting: no service explains the loss of %s, and a reboot might not help", d.Finding.Resource)
		return d
	}
	d.Step = possible[i]
	d.Reason = fmt.Sprintf("would %s, but %s", d.Step, c.forbids(d.Step, s.Look))
	if s.History.last(func(a *Attempt) bool {
		return a.Step == d.Step && a.Outcome == wire.OutcomeObserved && a.Finding.State >= d.Finding.State && a.At.Age(s.Look) < day
	}) == nil {
		d.Verdict = Observe
	}
	return d
}

// limits says which of the host's own limits holds a step back, if any.
func (c *Config) limits(s Situation, d Decision) string {
	look := s.Look
	spent := 0
	for _, a := range s.History {
		if a.Acted && a.At.Age(look) < day {
			spent++
		}
	}
	last := s.History.last((*Attempt).tried)
	escalating := last != nil && last.Failed() && last.Resource == d.Step.Resource
	reboot := s.History.last(func(a *Attempt) bool { return a.Acted && a.Remedy == wire.RemedyReboot })
	helped := s.History.last(func(a *Attempt) bool { return a.Resource == d.Step.Resource && a.Outcome == wire.OutcomeHelped })
	switch {
	case look.Boot == "":
		return "the boot ID is unreadable"
	case look.Uptime < c.MinUptime.Duration:
		return fmt.Sprintf("the host has been up for less than %s", c.MinUptime)
	case spent >= c.DailyBudget:
		return fmt.Sprintf("the daily budget of %d is spent", c.DailyBudget)
	case last != nil && !escalating && last.At.Age(look) < c.rest(last):
		return fmt.Sprintf("cooling down for %s after the last attempt", c.rest(last))
	case d.Step.Remedy == wire.RemedyReboot && reboot != nil && reboot.At.Age(look) < c.RebootCooldown.Duration:
		return fmt.Sprintf("the last reboot was less than %s ago", c.RebootCooldown)
	case helped != nil && d.Finding.Onset.Before(helped.At.Time) && helped.recovered(d.Finding):
		return "the alarm dates from before the last remedy, which helped"
	}
	return ""
}

// rest is the cool-down after an attempt. One that was called off did nothing to recover from.
func (c *Config) rest(a *Attempt) time.Duration {
	const afterCancel = 5 * time.Minute // keeps a host from being drained over and over
	if a.Outcome == wire.OutcomeCancelled {
		return min(c.Cooldown.Duration, afterCancel)
	}
	return c.Cooldown.Duration
}

// timing says why this is not the moment, if it is not.
func (c *Config) timing(s Situation, d Decision) string {
	switch at, why := c.moment(s.Look, d.Finding); {
	case at.IsZero():
		return why
	case at.After(s.Look.Time):
		return "planned for " + at.UTC().Truncate(time.Minute).Format(time.RFC3339) + ", the quietest time allowed"
	case d.Finding.State != hint.Critical && c.Notice.Duration > 0 && (s.Intended != d.Step || s.Announced < c.Notice.Duration):
		return fmt.Sprintf("giving %s of notice; nodecast-agent pause stops it", c.Notice)
	}
	return ""
}
