package ming

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodecast/nodecast/models/dataset"
)

const (
	// defaultRetrainEvery keeps a backtest over years to minutes; the live system retrains daily.
	defaultRetrainEvery = 4 * 7 * 24 * time.Hour
	// historyGrowth brings retraining forward while history is short: it is due once that has grown by a fifth.
	historyGrowth = 5
	// mostCuts is hourly for a year, and more.
	mostCuts = 10_000
)

// Plan is a backtest's cuts, From to To inclusive.
type Plan struct {
	From, To     time.Time
	Every        time.Duration
	RetrainEvery time.Duration // zero for four weeks, and sooner while history is short
	Options
}

// Cut is the ranking at one time of a backtest, and what came of it.
type Cut struct {
	Time      time.Time
	Model     *Model
	Retrained bool             // the policy ran at this cut, whether or not it changed the model
	Why       string           // its reason, if so
	Nodes     []dataset.NodeID // most failure-prone first
	Scores    []Score
	Outcomes  []dataset.Outcome
	Faulty    int // by the cost-sensitive cut
}

// Backtest ranks a state that keeps all its samples at each cut, retraining by
// the policy of the live system. Nothing but a cut's Outcomes depends on later data.
func Backtest(ctx context.Context, state *dataset.State, plan Plan, visit func(*Cut) error) error {
	if plan.Every <= 0 || plan.To.Before(plan.From) {
		return errors.New("a backtest needs a positive time between cuts, and a last cut no earlier than its first")
	}
	cuts := int(plan.To.Sub(plan.From)/plan.Every) + 1
	if cuts > mostCuts {
		return fmt.Errorf("%d cuts are more than the limit of %d", cuts, mostCuts)
	}
	began, ended := state.Span()
	var model *Model
	var due time.Time
	for i := range cuts {
		cut := &Cut{Time: plan.From.Add(time.Duration(i) * plan.Every)}
		opt := plan.Options
		opt.Progress = func(stage string, _, _ int) { plan.stage(stage+" for cut")(i+1, cuts) }
		if cut.Retrained = model == nil || !cut.Time.Before(due); cut.Retrained {
			decision, err := Retrain(ctx, state, cut.Time, model, opt)
			if err != nil {
				return fmt.Errorf("training for %s: %w", cut.Time.Format(time.RFC3339), err)
			}
			model, cut.Why, due = decision.Model, decision.Why, cut.Time.Add(plan.RetrainEvery)
			if plan.RetrainEvery == 0 && model.Info.Failures > 0 {
				due = cut.Time.Add(min(defaultRetrainEvery, cut.Time.Sub(began)/historyGrowth))
			}
		}
		opt.stage("ranking")(0, 0)
		ranker := &Ranker{model: model, state: state, frame: state.Past(cut.Time, model.Schema), now: cut.Time}
		var err error
		if cut.Nodes, cut.Scores, err = ranker.Ranking(ctx); err != nil {
			return err
		}
		cut.Model, cut.Faulty, cut.Outcomes = model, model.Faulty(len(cut.Nodes), 0), state.Outcomes(cut.Nodes, cut.Time, ended)
		if cut.Time.Before(began) { // no record of a failure is not a record of health
			clear(cut.Outcomes)
		}
		if err := visit(cut); err != nil {
			return err
		}
	}
	return nil
}
