package rejuvenate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/journal"
	"github.com/nodecast/nodecast/agent/internal/policy"
	"github.com/nodecast/nodecast/agent/internal/systemd"
	"github.com/nodecast/nodecast/common/wire"
)

// begin takes a step, if a new look still calls for it. This is the only path
// to a remedy: an action that is found in the journal is only ever finished.
func (r *Runner) begin(ctx context.Context, id string, step policy.Step) {
	look, err := r.look(ctx)
	if err != nil {
		r.sayWaiting(policy.Decision{Step: step}, err.Error())
		r.standBy(ctx)
		return
	}
	d := r.decide(look, r.blocked())
	if d.Verdict != policy.Act || d.Step != step {
		r.standBy(ctx)
		return
	}
	a := &journal.Action{ID: id, Phase: journal.Draining, Attempt: policy.Attempt{Step: step, At: policy.StampOf(look), Finding: d.Finding}}
	if r.journal.Action = a; !r.save() {
		r.journal.Action = nil
		return
	}
	r.deps.Log.Warn().Str("action", a.ID).Str("evidence", d.Finding.Reason).Msgf("rejuvenation: about to %s for %s", step, step.Resource)
	// From here on the aggregator knows that what happens to the node is planned.
	r.record(a, wire.OutcomeStarted, d.Finding.Reason)
	stop := r.keep(ctx, a)
	if r.drain(ctx, a) {
		r.apply(ctx, a)
	}
	stop()
	if ctx.Err() == nil {
		r.finish(ctx)
	}
}

// drain runs the hook before, looks once more, and reports whether the remedy is to be applied.
func (r *Runner) drain(ctx context.Context, a *journal.Action) bool {
	if hook := r.config.Load().Before; len(hook) > 0 {
		r.say(zerolog.InfoLevel, "running the hook before, to "+a.String())
		if err := r.run(ctx, a, "before", hook); err != nil {
			a.Outcome, a.Detail = wire.OutcomeVetoed, "the hook before failed: "+err.Error()
			return false
		}
	}
	why := r.reconfirm(ctx, a)
	if why == "" {
		why = r.recheck(ctx, a)
	}
	if why != "" {
		a.Outcome, a.Detail = wire.OutcomeCancelled, why
	}
	return why == ""
}

func (r *Runner) recheck(ctx context.Context, a *journal.Action) string {
	evidence, err := r.evidence(ctx, a)
	if err != nil {
		return err.Error()
	}
	obstacle := r.obstacle(ctx, a.Step)
	return cmp.Or(policy.Confirm(r.config.Load(), &a.Attempt, evidence, r.blocked()), obstacle)
}

// apply puts the intent on disk, then applies the remedy.
func (r *Runner) apply(ctx context.Context, a *journal.Action) {
	if ctx.Err() != nil {
		return
	}
	if a.Phase, a.Acted = journal.Acting, true; !r.save() {
		a.Acted, a.Outcome, a.Detail = false, wire.OutcomeCancelled, r.unsaved.Error()
		return
	}
	r.say(zerolog.WarnLevel, "acting now: "+a.String())
	config := r.config.Load()
	limited, cancel := limit(ctx, config)
	defer cancel()
	var err error
	switch a.Remedy {
	case wire.RemedyRestart:
		err = r.host.Restart(limited, a.Unit)
	case wire.RemedyCommand:
		err = r.run(ctx, a, "command", config.Command)
	case wire.RemedyReboot:
		if err = r.host.Reboot(limited); err != nil {
			sleep(ctx, retry) // the shutdown itself may have cut the answer off
		}
	}
	switch {
	case errors.Is(err, systemd.ErrNotRunning), errors.Is(err, systemd.ErrNoAnswer):
		a.Acted, a.Outcome, a.Detail = false, wire.OutcomeCancelled, err.Error()
	case err != nil:
		a.Outcome, a.Detail = wire.OutcomeFailed, err.Error()
	}
}

// finish takes the journal's action from whatever phase it is in to its end.
// If ctx ends first, the journal keeps the phase that was under way.
func (r *Runner) finish(ctx context.Context) {
	a := r.journal.Action
	stop := r.keep(ctx, a)
	defer stop()
	if a.Phase == journal.Draining && a.Outcome == "" {
		a.Outcome, a.Detail = wire.OutcomeCancelled, "the agent stopped before the remedy"
	}
	if a.Phase == journal.Acting && a.Outcome == "" && a.Remedy == wire.RemedyReboot {
		r.awaitReboot(ctx, a)
	}
	if a.Phase != journal.Checking && r.enter(ctx, a, journal.Restoring) {
		r.restore(ctx, a)
	}
	if r.enter(ctx, a, journal.Checking) && a.Outcome == "" {
		r.check(ctx, a)
	}
	if ctx.Err() != nil {
		return
	}
	stop()
	r.end(a)
	r.standBy(ctx)
}

// enter goes on even if the journal cannot be written, since a drained host must be put back.
func (r *Runner) enter(ctx context.Context, a *journal.Action, phase journal.Phase) bool {
	if ctx.Err() != nil {
		return false
	}
	a.Phase = phase
	r.save()
	return true
}

// awaitReboot returns at once in a later boot. In the same one, the shutdown should end it.
func (r *Runner) awaitReboot(ctx context.Context, a *journal.Action) {
	if boot := r.latest.Load().Boot; boot != a.At.Boot && boot != "" {
		return
	}
	r.say(zerolog.WarnLevel, "waiting for the reboot")
	timeout := r.config.Load().Timeout.Duration
	sleep(ctx, timeout)
	a.Outcome, a.Detail = wire.OutcomeFailed, fmt.Sprintf("the host did not reboot within %s", timeout)
}

// restore runs the hook after until it passes, however the action has gone: a failed drain may be half done.
func (r *Runner) restore(ctx context.Context, a *journal.Action) {
	config := r.config.Load()
	if len(config.After) == 0 {
		return
	}
	r.say(zerolog.InfoLevel, "running the hook after")
	limited, cancel := limit(ctx, config)
	defer cancel()
	err := r.run(limited, a, "after", config.After)
	for err != nil && sleep(limited, retry) {
		err = r.run(limited, a, "after", config.After)
	}
	if err != nil {
		a.Down, a.Detail = true, join(a.Detail, "the hook after did not pass: "+err.Error())
		a.Outcome = cmp.Or(a.Outcome, wire.OutcomeFailed)
	}
}

// check judges whether the remedy helped. A resource that cannot be measured gets until the timeout.
func (r *Runner) check(ctx context.Context, a *journal.Action) {
	config := r.config.Load()
	r.say(zerolog.InfoLevel, "checking whether it helped to "+a.String())
	deadline := time.Now().Add(config.Settle.Duration + config.Timeout.Duration)
	for wait := config.Settle.Duration; a.Outcome == "" && sleep(ctx, wait); wait = retry {
		evidence, err := r.evidence(ctx, a)
		if err == nil && a.Remedy == wire.RemedyRestart {
			limited, cancel := context.WithTimeout(ctx, callLimit)
			err = r.host.Running(limited, a.Unit) // a service that has died holds no memory either
			cancel()
		}
		if err != nil {
			a.Detail = err.Error()
		} else {
			a.Outcome, a.Detail = policy.Judge(&a.Attempt, evidence)
		}
		if a.Outcome == "" && time.Now().After(deadline) {
			a.Outcome = wire.OutcomeFailed
		}
	}
}

// end moves an action into the history.
func (r *Runner) end(a *journal.Action) {
	look := r.latest.Load()
	if r.permitted(a) {
		r.journal.Ticket.Outcome, r.journal.Ticket.Down = a.Outcome, a.Down
	}
	a.At = policy.StampOf(look) // cool-downs run from the end
	r.journal.History = r.journal.History.Add(a.Attempt, r.config.Load(), look)
	r.journal.Action, r.intended = nil, policy.Step{}
	level := zerolog.InfoLevel
	if a.Outcome != wire.OutcomeHelped {
		level = zerolog.ErrorLevel
	}
	r.say(level, fmt.Sprintf("%s: %s: %s", a.Step, a.Outcome, a.Detail))
	r.record(a, a.Outcome, a.Detail)
}

// run runs one of the operator's programs. What was reported reaches it only as environment variables.
func (r *Runner) run(ctx context.Context, a *journal.Action, phase string, argv []string) error {
	if len(argv) == 0 {
		return fmt.Errorf("rejuvenation.%s is no longer set", phase)
	}
	ctx, cancel := limit(ctx, r.config.Load())
	defer cancel()
	return r.host.Run(ctx, argv, []string{
		"NODECAST_PHASE=" + phase,
		"NODECAST_ACTION=" + a.ID,
		"NODECAST_NODE=" + r.deps.Uplink.Status().Node,
		"NODECAST_REMEDY=" + string(a.Remedy),
		"NODECAST_UNIT=" + a.Unit,
		"NODECAST_RESOURCE=" + a.Resource.String(),
		"NODECAST_HINT=" + a.Finding.State.String(),
		"NODECAST_CULPRIT=" + a.Finding.Culprit.String(),
		"NODECAST_REASON=" + a.Finding.Reason,
		"NODECAST_OUTCOME=" + string(a.Outcome),
	})
}

func limit(ctx context.Context, c *policy.Config) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, c.Timeout.Duration, fmt.Errorf("timed out after %s", c.Timeout))
}

func (r *Runner) look(ctx context.Context) (*finding.Look, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	look, err := r.deps.Look(ctx)
	if err != nil {
		return nil, fmt.Errorf("the host could not be sampled: %w", err)
	}
	return &look, nil
}

func (r *Runner) evidence(ctx context.Context, a *journal.Action) (e policy.Evidence, err error) {
	if e.Look, err = r.look(ctx); err != nil {
		return e, err
	}
	kind, culprit := a.Resource.Kind, a.Finding.Culprit
	if r.deps.Holds != nil && culprit.Kind != finding.None && (kind == finding.Memory || kind == finding.UnitMemory) {
		holds, err := r.deps.Holds(culprit)
		e.Holds, e.HoldsKnown = holds, err == nil
	}
	return e, nil
}

func join(first, second string) string {
	if first == "" {
		return second
	}
	return first + "; " + second
}
