// Package scorecard judges a backtest: the MING paper's measures at the fleet's
// natural failure rate, with intervals, as a table or a page.
package scorecard

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/eval"
	"github.com/nodecast/nodecast/models/ming"
	"github.com/nodecast/nodecast/models/rivals"
)

// The places of the entrants in a card. The rivals follow.
const (
	own = iota
	pastFailures
	firstRival
)

// Card gathers the cuts of one backtest.
type Card struct {
	compare  bool
	training ming.Options // of the rivals
	entrants []entrant
	field    *rivals.Field // nil until needed, and again whenever nodecast retrains

	cuts      int
	judged    []time.Time // the cuts with outcomes; each entrant has a round for each
	byMING    int         // how many of those MING ranked, not the cold-start ranker
	model     *ming.Model // at the last cut
	horizon   time.Duration
	simulated bool
	risks     [riskBins]riskBin
}

// entrant is a ranker and its results.
type entrant struct {
	name      string
	rounds    []eval.Round
	ranked    int             // rounds in which it had a model; in the others all nodes tie
	estimates []eval.Estimate // by measure, once worked out
}

// riskBins are each half a power of ten wide, from certainty down.
const riskBins = 12

type riskBin struct{ nodes, expected, failed float64 }

// New starts a card. With compare, it trains and judges the paper's rivals too.
func New(compare bool, training ming.Options) *Card {
	c := &Card{compare: compare, training: training, entrants: []entrant{own: {name: "nodecast"}, pastFailures: {name: "past failures"}}}
	for r := rivals.Rival(0); compare && r < rivals.Count; r++ {
		c.entrants = append(c.entrants, entrant{name: r.String()})
	}
	return c
}

// judgement is the nodes of a cut whose outcomes are known.
type judgement struct {
	nodes  []dataset.NodeID
	failed []bool
}

func (e *entrant) add(j judgement, scores []float32, faulty int) {
	if scores == nil {
		scores = make([]float32, len(j.nodes))
	} else {
		e.ranked++
	}
	e.rounds, e.estimates = append(e.rounds, eval.NewRound(j.nodes, scores, j.failed, faulty)), nil
}

// Observe adds the next cut.
func (c *Card) Observe(ctx context.Context, state *dataset.State, cut *ming.Cut) error {
	c.cuts++
	c.model, c.horizon, c.simulated = cut.Model, state.Layout().Horizon, state.Simulated()
	if cut.Retrained {
		c.field = nil
	}
	var j judgement
	var scores, baseline []float32
	faulty := 0
	for i, outcome := range cut.Outcomes {
		if !outcome.Judged {
			continue
		}
		s := cut.Scores[i]
		j.nodes, j.failed = append(j.nodes, cut.Nodes[i]), append(j.failed, outcome.Failed)
		scores, baseline = append(scores, s.Score), append(baseline, s.Baseline)
		if i < cut.Faulty {
			faulty++
		}
		bin := &c.risks[int(min(-2*math.Log10(float64(s.Risk)), riskBins-1))]
		if bin.nodes, bin.expected = bin.nodes+1, bin.expected+float64(s.Risk); outcome.Failed {
			bin.failed++
		}
	}
	if len(j.nodes) == 0 {
		return nil
	}
	if c.judged = append(c.judged, cut.Time); cut.Model.Info.Kind == ming.MING {
		c.byMING++
	}
	c.entrants[own].add(j, scores, faulty)
	c.entrants[pastFailures].add(j, baseline, faulty) // it has no cut of its own
	if !c.compare {
		return nil
	}
	if err := c.observeRivals(ctx, state, cut, j); err != nil {
		return fmt.Errorf("comparing at %s: %w", cut.Time.Format(time.RFC3339), err)
	}
	return nil
}

func (c *Card) observeRivals(ctx context.Context, state *dataset.State, cut *ming.Cut, j judgement) (err error) {
	if c.field == nil {
		opt := ming.Options{Seed: c.training.Seed, CostRatio: cut.Model.Info.CostRatio}
		if c.training.Progress != nil {
			opt.Progress = func(stage string, done, total int) { c.training.Progress("rivals: "+stage, done, total) }
		}
		if c.field, err = rivals.Fit(ctx, state, cut.Time, opt); err != nil {
			return err
		}
	}
	scores, err := c.field.Score(ctx, state, cut.Time, j.nodes)
	if err != nil {
		return err
	}
	for r := range rivals.Count {
		c.entrants[firstRival+r].add(j, scores[r], c.field.Faulty(r, len(j.nodes)))
	}
	return nil
}

// shown lists those of the given entrants, or of all, that belong in the results, with their estimates.
func (c *Card) shown(places ...int) (out []*entrant) {
	for i := range c.entrants {
		e := &c.entrants[i]
		if len(places) > 0 && !slices.Contains(places, i) || i >= firstRival && e.ranked == 0 {
			continue
		}
		if e.estimates == nil {
			e.estimates = estimate(e.rounds)
		}
		out = append(out, e)
	}
	return out
}

// totals adds up the judged cuts.
func (c *Card) totals() (nodes, failures, faulty int) {
	for _, r := range c.entrants[own].rounds {
		nodes, failures, faulty = nodes+int(r.Nodes()), failures+int(r.Failures()), faulty+r.Faulty
	}
	return nodes, failures, faulty
}

// Summary says in a few sentences what was judged.
func (c *Card) Summary() string {
	if len(c.judged) == 0 {
		return fmt.Sprintf("Ranked at %s.", english.Plural(c.cuts, "cut", ""))
	}
	nodes, failures, _ := c.totals()
	return fmt.Sprintf("Judged %s from %s to %s, of about %s nodes each, looking %g hours ahead: %s, a rate of %s. MING ranked at %d of them, and the cold-start ranker at %d.",
		english.Plural(len(c.judged), "cut", ""), c.judged[0].Format(time.DateOnly), c.judged[len(c.judged)-1].Format(time.DateOnly),
		humanize.Comma(int64(nodes/len(c.judged))), c.horizon.Hours(), english.Plural(failures, "failure", ""),
		percent(float64(failures)/float64(nodes)), c.byMING, len(c.judged)-c.byMING)
}

// fewFailures is the count below which resampling understates the doubt.
const fewFailures = 20

// Notices lists what a reader of the results must know.
func (c *Card) Notices() (notices []string) {
	say := func(when bool, format string, args ...any) {
		if when {
			notices = append(notices, fmt.Sprintf(format, args...))
		}
	}
	_, failures, faulty := c.totals()
	say(c.simulated, "This fleet is simulated: the figures say nothing about real ones.")
	say(c.cuts > len(c.judged), "%s could not be judged: the data begins after the cut or ends before the horizon does, or no node was in service.",
		english.Plural(c.cuts-len(c.judged), "cut", ""))
	if len(c.judged) == 0 {
		return notices
	}
	say(failures == 0, "No node failed after any judged cut, so most measures are undefined.")
	say(failures > 0 && failures < fewFailures, "With so few failures, even the intervals are rough.")
	say(faulty == 0, "No node was called faulty: at a cost ratio of %g no cut paid, or there were too few failures to choose one. Precision at k shows what a fixed number would catch.",
		c.model.Info.CostRatio)
	var absent, late []string
	for _, e := range c.entrants[firstRival:] {
		if e.ranked == 0 {
			absent = append(absent, e.name)
		} else if e.ranked < len(c.judged) {
			late = append(late, e.name)
		}
	}
	say(len(absent) > 0, "Left out, for want of signals, labels or failures to learn from: %s.", english.OxfordWordSeries(absent, "and"))
	say(len(late) > 0, "Ranked by chance at cuts with nothing yet to learn from: %s.", english.OxfordWordSeries(late, "and"))
	return notices
}
