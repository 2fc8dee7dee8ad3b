package ming

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/eval"
)

// DefaultCostRatio is the paper's: a false alarm costs twice a missed failure.
const DefaultCostRatio = 2

const (
	// trialShare of the failures, the latest, are held back to judge new models.
	trialShare = 0.25
	// leastForTrial failures leave five to judge by.
	leastForTrial = 20
	// leastForMING failures leave about 15 to each phase, and ten to the trial.
	leastForMING = 40
	// leastToDropTrees failures must be held back to show that trees only fit noise; on fewer, chance decides.
	leastToDropTrees = 50
	// leastForContest failures, unseen by the model in service, can unseat it.
	leastForContest = 10
)

// Options steer training. The zero value is the default.
type Options struct {
	Seed      uint64
	CostRatio float64 // of a false alarm to a missed failure; zero means DefaultCostRatio
	Kind      Kind    // if set, this kind serves without a contest
	// Progress, if set, is told how far a stage has come; total is zero if unknown.
	Progress func(stage string, done, total int)
}

func (o Options) stage(name string) func(done, total int) {
	return func(done, total int) {
		if o.Progress != nil {
			o.Progress(name, done, total)
		}
	}
}

// Decision is the result of retraining.
type Decision struct {
	Model   *Model // to serve from now on
	Changed bool   // it is not the one that was in service
	Why     string // a sentence for people
}

// untrained is the cold-start ranker with nothing but its prior.
func untrained(state *dataset.State, schema *dataset.Schema, now time.Time) *Model {
	m := &Model{
		Info:   Info{Kind: ColdStart, Trained: now.UTC(), Simulated: state.Simulated(), CostRatio: DefaultCostRatio},
		Layout: state.Layout(), Schema: schema, Hazard: priorHazard(schema),
	}
	rate := assumedRate(m.Layout)
	m.Calibration = eval.Calibration{Slope: 1, Intercept: math.Log(rate / (1 - rate))}
	return m
}

// Retrain decides which model should serve from now on, given the one that
// does, which may be nil. The result depends only on that, the options, and the
// state's data up to now.
//
// The latest failures are held back, and both the cold-start ranker and MING
// train on the rest. MING must beat the cold-start ranker on those held back,
// and the winner must beat a MING in service on those that it has not seen either.
// Then the cold-start parts are refitted on everything; MING's two phases stay frozen.
func Retrain(ctx context.Context, state *dataset.State, now time.Time, serving *Model, opt Options) (Decision, error) {
	opt.stage("taking examples")(0, 0)
	ex, err := state.Examples(ctx, now)
	if err != nil {
		return Decision{}, err
	}
	m := untrained(state, ex.Schema, now)
	m.Info.CostRatio = cmp.Or(opt.CostRatio, DefaultCostRatio)
	if dataset.Failures(ex.Rows) > 0 {
		m.Info.Since, m.Info.Failures, m.Info.Examples = ex.Since, ex.Failures, len(ex.Rows)
	}
	kept, held := dataset.Split(ex.Rows, m.Layout, trialShare)
	canTry := m.Info.Failures >= leastForTrial && dataset.Failures(kept) > 0 && dataset.Failures(held) > 0
	if opt.Kind == MING && !canTry {
		return Decision{}, fmt.Errorf("MING needs at least %d failures to learn from, on several nodes, and there are %d", leastForTrial, m.Info.Failures)
	}
	defending := opt.Kind == "" && serving != nil && serving.Info.Kind == MING
	var unseen []dataset.Row
	if defending {
		unseen = dataset.From(held, serving.Info.Trained.Add(-dataset.Gap))
		if failures := dataset.Failures(unseen); !canTry || failures < leastForContest {
			return Decision{serving, false, fmt.Sprintf("The model in service stays: only %.0f failures are new to it, and a contest takes %d.", failures, leastForContest)}, nil
		}
	}
	why := fmt.Sprintf("The cold-start ranker serves: with %s, there are too few to try MING.", count(m.Info.Failures, "failure"))
	if canTry {
		if m, why, err = m.challenger(ctx, kept, held, opt); err != nil {
			return Decision{}, err
		}
		if defending {
			ours, theirs, failures, err := m.contest(ctx, state, serving, ex.Rows, unseen, opt)
			if err != nil {
				return Decision{}, err
			}
			versus := fmt.Sprintf("a lift of %.3g against %.3g on %.0f failures that neither had seen", max(ours, theirs), min(ours, theirs), failures)
			if ours <= theirs {
				return Decision{serving, false, "The model in service stays, with " + versus + "."}, ctx.Err()
			}
			why += " It replaces the model in service, with " + versus + "."
		}
	}
	if m.Info.Failures > 0 {
		if err := m.fitColdStart(ctx, ex.Rows, m.Trees != nil, opt); err != nil {
			return Decision{}, err
		}
		if !canTry {
			held = ex.Rows
		}
		m.level(held)
	}
	return Decision{m, true, why}, ctx.Err()
}

// challenger trains both kinds on kept, and returns the one that is better on held.
func (m *Model) challenger(ctx context.Context, kept, held []dataset.Row, opt Options) (winner *Model, why string, err error) {
	winner = new(*m)
	if err := winner.fitColdStart(ctx, kept, true, opt); err != nil {
		return nil, "", err
	}
	scores := winner.scoreRows(held)
	plain := new(*winner)
	plain.Trees = nil
	if plainScores := plain.scoreRows(held); dataset.Failures(held) >= leastToDropTrees && lift(held, plainScores) > lift(held, scores) {
		winner, scores = plain, plainScores
	}
	switch {
	case opt.Kind == ColdStart:
		why = "The cold-start ranker serves, as asked."
	case opt.Kind == "" && m.Info.Failures < leastForMING:
		why = fmt.Sprintf("The cold-start ranker serves: with %d failures, there are too few to try MING.", m.Info.Failures)
	default:
		ming := new(*winner)
		ming.Info.Kind = MING
		if err := ming.fitRanker(ctx, kept, opt); errors.Is(err, errTooAlike) && opt.Kind == "" {
			why = fmt.Sprintf("The cold-start ranker serves: %v.", err)
			break
		} else if err != nil {
			return nil, "", err
		}
		mingScores := ming.scoreRows(held)
		ours, theirs := lift(held, mingScores), lift(held, scores)
		verdict := "The cold-start ranker serves"
		if ours > theirs || opt.Kind == MING {
			winner, scores, verdict = ming, mingScores, "MING serves"
		}
		why = fmt.Sprintf("%s: on %.0f failures held back, MING's lift was %.3g and the cold-start ranker's %.3g.", verdict, dataset.Failures(held), ours, theirs)
	}
	winner.judge(held, scores)
	return winner, why, nil
}

// contest gives the lifts of a challenger and of the model in service, on the
// later half of the failures that are unseen by both. The challenger's cold-start
// parts first learn from all before those, or it would lose for being the staler.
func (m *Model) contest(ctx context.Context, state *dataset.State, serving *Model, rows, unseen []dataset.Row, opt Options) (ours, theirs, failures float64, err error) {
	_, unseen = dataset.SplitByTime(unseen, m.Layout, max(leastForContest, dataset.Failures(unseen)/2))
	fresh := new(*m)
	if before := dataset.Before(rows, m.Layout, unseen[0].Cut); dataset.Failures(before) >= leastForTrial {
		if err := fresh.fitColdStart(ctx, before, m.Trees != nil, opt); err != nil {
			return 0, 0, 0, err
		}
	}
	return lift(unseen, fresh.scoreRows(unseen)), lift(unseen, serving.rescore(state, unseen)), dataset.Failures(unseen), nil
}

// fitColdStart trains the parts of a model that read only features.
func (m *Model) fitColdStart(ctx context.Context, rows []dataset.Row, trees bool, opt Options) (err error) {
	opt.stage("fitting the cold-start ranker")(0, 0)
	rows = fade(rows, m.Layout)
	if m.Hazard, err = fitHazard(ctx, m.Schema, rows); err != nil || !trees {
		return err
	}
	return m.fitTrees(ctx, rows, opt)
}

// rescore scores the nodes and cuts of rows that were built for another schema.
func (m *Model) rescore(state *dataset.State, rows []dataset.Row) (scores []float32) {
	for cut := range dataset.Cuts(rows) {
		frame, own := state.Past(cut[0].Cut, m.Schema), m.Schema.NewRows(len(cut))
		for i := range cut {
			frame.Fill(cut[i].Node, &own[i])
		}
		scores = append(scores, m.scoreRows(own)...)
	}
	return scores
}
