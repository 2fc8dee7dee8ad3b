package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/placement"
)

// callLimit bounds a call to the aggregator, which answers within a second.
const callLimit = 30 * time.Second

// Change is one thing that a reconciler does to a node.
type Change struct{ Node, What, From, To, Reason string }

// Plan is the changes that bring a scheduler in step.
type Plan struct {
	Changes []Change
	// Notes say what is left undone, and why.
	Notes []string
	// Apply makes the changes. It goes on past a node that refuses.
	Apply func(context.Context) error
}

// Survey is a scheduler's nodes at one moment.
type Survey interface {
	Names() []string
	// Follow plans for an answer about Names.
	Follow(Answer) Plan
	// Remove plans to undo all that nodecast has done.
	Remove() Plan
}

// Reconciler keeps a scheduler in step with the aggregator's advice. All that
// it must remember is written on the scheduler's own nodes.
type Reconciler struct {
	Survey func(context.Context) (Survey, error)
	Ask    func(context.Context, Question) (Answer, error)
	DryRun bool
	// Hold is how long a node must deserve a better band before it gets one.
	Hold time.Duration
	Log  zerolog.Logger

	answered time.Time
	held     map[string]held
	said     map[string]bool
}

// held is a node's verdict, and when the node last deserved it.
type held struct {
	Verdict
	at time.Time
}

// Once follows the advice as it stands. Without advice it changes nothing.
func (r *Reconciler) Once(ctx context.Context) (Plan, error) { return r.pass(ctx, time.Now(), false) }

// Remove undoes all that any reconciler has done. It does not need the aggregator.
func (r *Reconciler) Remove(ctx context.Context) (Plan, error) {
	survey, err := r.Survey(ctx)
	if err != nil {
		return Plan{}, err
	}
	return r.apply(ctx, survey.Remove())
}

// Run makes a pass at every interval until ctx ends. It logs what differs from the pass before.
func (r *Reconciler) Run(ctx context.Context, interval time.Duration) {
	for ticks := time.Tick(interval); ; {
		plan, err := r.pass(ctx, time.Now(), true)
		if ctx.Err() != nil {
			return
		}
		r.tell(plan, err)
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// pass, if patient, turns neutral once the aggregator has not answered for as long as makes a ranking stale.
func (r *Reconciler) pass(ctx context.Context, now time.Time, patient bool) (Plan, error) {
	if r.answered.IsZero() {
		r.answered = now
	}
	survey, err := r.Survey(ctx)
	if err != nil {
		return Plan{}, err
	}
	names := survey.Names()
	answer, err := r.ask(ctx, names)
	switch {
	case err == nil:
		r.answered = now
	case patient && now.Sub(r.answered) > placement.StaleAfter:
		answer = neutral(len(names), err.Error())
	default:
		return Plan{}, err
	}
	r.steady(names, answer, now)
	plan := survey.Follow(answer)
	if answer.Stale != "" {
		plan.Notes = append(plan.Notes, "the advice is neutral: "+answer.Stale)
	} else if note := strangers(names, answer); note != "" {
		plan.Notes = append(plan.Notes, note)
	}
	return r.apply(ctx, plan)
}

func (r *Reconciler) ask(ctx context.Context, names []string) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	answer, err := r.Ask(ctx, Question{Nodes: append([]string{}, names...)})
	if err == nil && len(answer.Nodes) != len(names) {
		err = fmt.Errorf("the aggregator answered for %d nodes, not the %d asked about", len(answer.Nodes), len(names))
	}
	return answer, err
}

func (r *Reconciler) apply(ctx context.Context, plan Plan) (Plan, error) {
	if r.DryRun {
		return plan, nil
	}
	return plan, plan.Apply(ctx)
}

// steady lets bands worsen at once and improve late, so that a node near a boundary is not rewritten at every pass.
func (r *Reconciler) steady(names []string, answer Answer, now time.Time) {
	next := make(map[string]held, len(names))
	for i, name := range names {
		v := &answer.Nodes[i]
		next[name] = held{*v, now}
		if last := r.held[name]; answer.Stale == "" && v.Band < last.Band && now.Sub(last.at) < r.Hold {
			next[name], v.Band = last, last.Band
		}
	}
	r.held = next
}

func strangers(names []string, answer Answer) string {
	unknown := 0
	for _, v := range answer.Nodes {
		if !v.Known {
			unknown++
		}
	}
	if unknown == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d nodes, such as %q, are unknown to nodecast and count as typical",
		unknown, len(names), names[slices.IndexFunc(answer.Nodes, func(v Verdict) bool { return !v.Known })])
}

func (r *Reconciler) tell(plan Plan, err error) {
	said := map[string]bool{}
	isNew := func(line string) bool {
		said[line] = true
		return !r.said[line]
	}
	verb := "changed"
	if r.DryRun {
		verb = "would change"
	} else if err != nil {
		verb = "tried to change"
	}
	for _, c := range plan.Changes {
		if isNew(verb+c.Node+c.What+c.To) || !r.DryRun && err == nil {
			r.Log.Info().Str("node", c.Node).Str("from", c.From).Str("to", c.To).Str("reason", c.Reason).Msg(verb + " " + c.What)
		}
	}
	for _, note := range plan.Notes {
		if isNew(note) {
			r.Log.Warn().Msg(note)
		}
	}
	if err != nil {
		r.Log.Error().Err(err).Msg("the pass failed; trying again")
	}
	r.said = said
}
