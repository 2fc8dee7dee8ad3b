// Package rejuvenate carries out the policy's decisions: it gets a permit,
// runs the hooks and the remedy, and checks the result, with each step in the
// journal before it begins.
package rejuvenate

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/journal"
	"github.com/nodecast/nodecast/agent/internal/policy"
	"github.com/nodecast/nodecast/agent/internal/systemd"
	"github.com/nodecast/nodecast/common/wire"
)

// Deps is what a Runner needs from the rest of the agent. It calls them from its own goroutines.
type Deps struct {
	State string // the state folder
	// Look samples the host now.
	Look func(context.Context) (finding.Look, error)
	// Holds measures the memory that a culprit holds now. It may be nil.
	Holds func(finding.Culprit) (float64, error)
	// Emit returns once an event is in the spool.
	Emit   func(wire.Event) error
	Uplink Uplink
	Log    zerolog.Logger
}

// host is what systemd.Host does to a real one.
type host interface {
	Running(ctx context.Context, unit string) error
	Restart(ctx context.Context, unit string) error
	Inhibited(ctx context.Context) error
	Reboot(ctx context.Context) error
	Run(ctx context.Context, argv, env []string) error
}

// Runner rejuvenates one host, one action at a time.
type Runner struct {
	deps   Deps
	host   host
	config atomic.Pointer[policy.Config]
	status atomic.Pointer[string]
	latest atomic.Pointer[finding.Look]
	wake   chan struct{}

	// The rest belongs to Run's goroutine.
	journal *journal.Journal // nil until it has been read
	unsaved error            // why the journal on disk is behind
	// intended is the step that is waiting for its moment or its permit, and since when.
	intended policy.Step
	since    time.Time
	contact  contact
}

// New makes a runner, which does nothing until Run is called.
func New(config policy.Config, deps Deps) *Runner {
	r := &Runner{deps: deps, host: systemd.Host{}, wake: make(chan struct{}, 1)}
	r.config.Store(&config)
	r.status.Store(new("starting"))
	return r
}

// Observe hands over the newest look, which the caller must not change afterwards. It never blocks.
func (r *Runner) Observe(look finding.Look) {
	r.latest.Store(&look)
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Reload replaces the configuration. An action under way follows it from its next step.
func (r *Runner) Reload(config policy.Config) { r.config.Store(&config) }

// Status says in a line what the runner is doing, or why it is not.
func (r *Runner) Status() string { return *r.status.Load() }

// Run works until ctx ends. It then stops at once, and the journal lets the next run finish the job.
func (r *Runner) Run(ctx context.Context) {
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-again:
		}
		r.step(ctx, r.latest.Load())
		again = nil
		if wait := time.Until(r.contact.next); wait > 0 {
			again = time.After(wait)
		}
	}
}

func (r *Runner) step(ctx context.Context, look *finding.Look) {
	if r.journal == nil {
		var err error
		if r.journal, err = journal.Load(r.deps.State); err != nil {
			r.say(zerolog.ErrorLevel, "blocked: "+err.Error())
			return
		}
	}
	if r.journal.History.Heal(look) || r.unsaved != nil {
		r.save()
	}
	r.flush()
	if r.journal.Action != nil {
		r.finish(ctx)
		return
	}
	blocked := r.blocked()
	d := r.decide(look, blocked)
	if intends := d.Verdict == policy.Wait || d.Verdict == policy.Act; !intends || blocked != "" {
		r.intended = policy.Step{}
	} else if d.Step != r.intended {
		r.intended, r.since = d.Step, time.Now()
	}
	if d.Verdict == policy.Act {
		if d.Reason = r.obstacle(ctx, d.Step); d.Reason == "" {
			r.pursue(ctx, d, look)
			return
		}
		d.Verdict = policy.Wait
	}
	r.report(d, look, blocked)
	r.standBy(ctx)
}

func (r *Runner) decide(look *finding.Look, blocked string) policy.Decision {
	return policy.Decide(r.config.Load(), policy.Situation{
		Look: look, History: r.journal.History, Blocked: blocked, Intended: r.intended, Announced: time.Since(r.since),
	})
}

// report tells of a decision not to act.
func (r *Runner) report(d policy.Decision, look *finding.Look, blocked string) {
	switch d.Verdict {
	case policy.Wait:
		r.sayWaiting(d, d.Reason)
	case policy.Alert:
		r.say(zerolog.WarnLevel, d.Reason)
	case policy.Observe:
		r.say(zerolog.WarnLevel, d.Reason)
		r.note(d, look, wire.OutcomeObserved)
	case policy.GiveUp:
		r.say(zerolog.ErrorLevel, d.Reason)
		r.note(d, look, wire.OutcomeGaveUp)
	default:
		r.say(zerolog.InfoLevel, idle(r.config.Load(), blocked))
	}
}

func idle(c *policy.Config, blocked string) string {
	switch {
	case blocked != "":
		return blocked
	case !c.Acts():
		return "observing only: no remedy is switched on"
	}
	return "nothing to do"
}

// note records a decision that does nothing to the host.
func (r *Runner) note(d policy.Decision, look *finding.Look, outcome wire.Outcome) {
	a := journal.Action{ID: newID(), Attempt: policy.Attempt{Step: d.Step, At: policy.StampOf(look), Finding: d.Finding, Outcome: outcome}}
	r.journal.History = r.journal.History.Add(a.Attempt, r.config.Load(), look)
	r.record(&a, outcome, d.Reason+". "+d.Finding.Reason)
}

// blocked says what forbids any action, and takes in the operator's `resume`.
func (r *Runner) blocked() string {
	control, err := journal.LoadControl(r.deps.State)
	if err != nil {
		return fmt.Sprintf("blocked, as this host may be paused (%v); run nodecast-agent pause or resume", err)
	}
	if !control.Resumed.IsZero() && !control.Resumed.Equal(r.journal.Resumed) {
		r.journal.Resumed = control.Resumed
		r.journal.History.Settle(func(*policy.Attempt) bool { return true })
		r.save()
	}
	switch {
	case control.Paused:
		return strings.TrimSuffix("paused on this host: "+control.Reason, ": ")
	case r.unsaved != nil:
		return fmt.Sprintf("blocked: %v", r.unsaved)
	}
	return ""
}

// obstacle says what on the host stands in a step's way. Not knowing is an obstacle too.
func (r *Runner) obstacle(ctx context.Context, step policy.Step) string {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	var err error
	switch step.Remedy {
	case wire.RemedyRestart:
		err = r.host.Running(ctx, step.Unit)
	case wire.RemedyReboot:
		err = r.host.Inhibited(ctx)
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

// save writes the journal, and reports whether it is on disk.
func (r *Runner) save() bool {
	r.unsaved = r.journal.Save(r.deps.State)
	return r.unsaved == nil
}

// record saves the journal with an entry for the audit trail, then sends the
// entry. A crash in between sends it twice, and the aggregator keeps one.
func (r *Runner) record(a *journal.Action, outcome wire.Outcome, reason string) {
	const maxOutbox = 100 // weeks of actions
	entry := &wire.Action{ID: a.ID, Remedy: a.Remedy, Unit: a.Unit, Outcome: outcome, Reason: reason}
	if r.permitted(a) {
		entry.Permit = a.ID
	}
	before := r.journal.Outbox
	r.journal.Outbox = append(before[max(0, len(before)-maxOutbox):], wire.Event{Kind: wire.EventAction, Time: wire.At(time.Now()), Action: entry})
	r.save()
	r.flush()
}

func (r *Runner) flush() {
	for len(r.journal.Outbox) > 0 {
		if err := r.deps.Emit(r.journal.Outbox[0]); err != nil {
			r.deps.Log.Debug().Err(err).Msg("an action is not yet in the spool")
			return
		}
		r.journal.Outbox = r.journal.Outbox[1:]
		r.save()
	}
}

// say sets the status, and logs it if it has changed.
func (r *Runner) say(level zerolog.Level, status string) {
	if *r.status.Swap(&status) != status {
		r.deps.Log.WithLevel(level).Msg("rejuvenation: " + status)
	}
}

func (r *Runner) sayWaiting(d policy.Decision, why string) {
	r.say(zerolog.WarnLevel, fmt.Sprintf("waiting to %s for %s: %s", d.Step, d.Step.Resource, why))
}

// newID names an action in 60 random bits.
func newID() string { return strings.ToLower(rand.Text()[:12]) }
