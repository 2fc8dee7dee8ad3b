// Package track keeps past rankings: each node's rank over time, and how each
// day's ranking came true beside a simple baseline.
package track

import (
	"math"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/eval"
)

const (
	day = 24 * time.Hour
	// Ranks are kept for a week, or for as little as a day where they would pass mostRanks.
	longestRanks, mostRanks = 7 * day, 12 << 20
	// A day's scores are kept for a while after they can be judged, so that late and corrected records count.
	scoresKept  = 3 * day
	mostVerdict = 365
	// TopShare is the share of the fleet whose catch a Verdict gives.
	TopShare = 0.05
)

// Cut is the first ranking of an hour. Its lists are by node, and never change.
type Cut struct {
	Time  time.Time
	Model int
	Nodes int
	Ranks []int32 // 0 for a node that was not ranked
	// Scores and Baseline are kept for the first ranking of a day.
	Scores, Baseline []float32
}

// Result is how well one way of ranking did.
type Result struct {
	AveragePrecision float64 `json:"average_precision"`
	Caught           float64 `json:"caught" doc:"Failed nodes among the top 5%; ties share theirs"`
	HealthyGain      float64 `json:"healthy_gain" doc:"How much less often the healthiest half failed than the fleet"`
}

// Verdict is how one day's ranking came true.
type Verdict struct {
	Time     time.Time `json:"time"`
	Version  int       `json:"version" doc:"Of the model"`
	Nodes    int       `json:"nodes" doc:"Those in service throughout"`
	Failed   int       `json:"failed"`
	Model    *Result   `json:"model,omitempty" doc:"Absent if no node failed, or all did"`
	Baseline *Result   `json:"baseline,omitempty" doc:"Ranking by past failures alone"`
}

// Record is the past rankings, oldest first. It never changes; the zero value has none.
type Record struct {
	Cuts     []*Cut
	Verdicts []Verdict
}

// Wants reports whether a ranking at a time would be the first of its hour.
func (r *Record) Wants(at time.Time) bool {
	return len(r.Cuts) == 0 || at.Truncate(time.Hour).After(r.Cuts[len(r.Cuts)-1].Time)
}

// With adds a cut, judges the days whose horizon has passed, and forgets what is old.
func (r *Record) With(cut Cut, features *dataset.State) *Record {
	now := cut.Time
	if slices.ContainsFunc(r.Cuts, func(c *Cut) bool { return c.Scores != nil && !c.Time.Before(now.Truncate(day)) }) {
		cut.Scores, cut.Baseline = nil, nil
	}
	ranksKept := min(max(mostRanks/time.Duration(max(len(cut.Ranks), 1)), 24), longestRanks/time.Hour) * time.Hour
	next := &Record{Verdicts: slices.Clone(r.Verdicts)}
	for _, c := range r.Cuts {
		age := now.Sub(c.Time)
		if c.Scores != nil && age <= scoresKept && !now.Before(c.Due()) {
			next.Verdicts = slices.DeleteFunc(next.Verdicts, func(v Verdict) bool { return v.Time.Equal(c.Time) })
			next.Verdicts = append(next.Verdicts, c.judge(features, now))
		}
		if age <= ranksKept || c.Scores != nil && age <= scoresKept {
			next.Cuts = append(next.Cuts, c)
		}
	}
	next.Cuts, next.Verdicts = append(next.Cuts, &cut), next.Verdicts[max(0, len(next.Verdicts)-mostVerdict):]
	return next
}

// Due is when a cut can be judged.
func (c *Cut) Due() time.Time { return c.Time.Add(dataset.Gap + dataset.LiveHorizon) }

func (c *Cut) judge(features *dataset.State, now time.Time) Verdict {
	var ids []dataset.NodeID
	for id := range min(len(c.Ranks), len(c.Scores), len(c.Baseline), features.Len()) {
		if c.Ranks[id] > 0 {
			ids = append(ids, dataset.NodeID(id))
		}
	}
	v := Verdict{Time: c.Time, Version: c.Model}
	var scores, baseline []float32
	var failed []bool
	for i, outcome := range features.Outcomes(ids, c.Time, now) {
		if outcome.Judged {
			scores, baseline, failed = append(scores, c.Scores[ids[i]]), append(baseline, c.Baseline[ids[i]]), append(failed, outcome.Failed)
			if v.Nodes++; outcome.Failed {
				v.Failed++
			}
		}
	}
	if v.Failed > 0 && v.Failed < v.Nodes {
		v.Model, v.Baseline = measure(scores, failed), measure(baseline, failed)
	}
	return v
}

func measure(scores []float32, failed []bool) *Result {
	curve := eval.NewCurve(scores, failed, nil)
	return &Result{curve.AveragePrecision(), curve.Top(math.Ceil(TopShare * curve.Nodes())).Caught, curve.HealthyGain()}
}

// Rank is a node's place at a past time.
type Rank struct {
	Time time.Time `json:"time"`
	Rank int       `json:"rank"`
	Of   int       `json:"of"`
}

// Ranks gives a node's rank at each cut that had it.
func (r *Record) Ranks(id fleet.ID) []Rank {
	var ranks []Rank
	for _, c := range r.Cuts {
		if int(id) < len(c.Ranks) && c.Ranks[id] > 0 {
			ranks = append(ranks, Rank{c.Time, int(c.Ranks[id]), c.Nodes})
		}
	}
	return ranks
}

// NextVerdict is when the next day's ranking can be judged; zero if none is waiting.
func (r *Record) NextVerdict(now time.Time) time.Time {
	for _, c := range r.Cuts {
		if c.Scores != nil && c.Due().After(now) {
			return c.Due()
		}
	}
	return time.Time{}
}
