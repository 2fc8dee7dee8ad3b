package rivals

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/eval"
	"github.com/nodecast/nodecast/models/ming"
	"github.com/nodecast/nodecast/models/tree"
)

func day(n int) time.Time { return time.Date(2026, 1, 1+n, 0, 0, 0, 0, time.UTC) }

// planted is a fleet with two causes of failure. Each day half of one bad rack's
// nodes fail, and so do a few others, whose errors rise the day before.
func planted(t *testing.T, days int, signals, labels bool) *dataset.State {
	const nodes, rackSize = 120, 12
	random := rand.New(rand.NewPCG(1, 1))
	state := dataset.NewState(dataset.LiveLayout(), dataset.KeepAll)
	if _, err := state.Signal("errors"); err != nil {
		t.Fatal(err)
	}
	for n := range nodes {
		id := state.AddNode(fmt.Sprint("node", n), time.Time{})
		if labels {
			if err := state.SetLabels(id, time.Time{}, map[string]string{"rack": fmt.Sprint(n / rackSize)}); err != nil {
				t.Fatal(err)
			}
		}
		var failures []dataset.Failure
		for d := range days {
			sick := n >= rackSize && random.Float64() < 0.05
			if sick || n < rackSize && random.Float64() < 0.5 {
				start := day(d + 1).Add(12 * time.Hour)
				failures = append(failures, dataset.Failure{Start: start, End: start.Add(time.Minute)})
			}
			for hour := 1; signals && hour <= 24; hour++ {
				value := 1 + random.Float32()
				if sick {
					value *= float32(hour)
				}
				state.Put(id, day(d).Add(time.Duration(hour)*time.Hour), []float32{value})
			}
		}
		state.SetFailures(id, failures)
	}
	return state
}

// rank trains on one day, and pools the rankings from then to the last day.
func rank(t *testing.T, state *dataset.State, first, last int) (field *Field, pooled Scores, failed []bool) {
	t.Helper()
	field, err := Fit(t.Context(), state, day(first), ming.Options{CostRatio: 2})
	if err != nil {
		t.Fatal(err)
	}
	for d := first; d <= last; d++ {
		nodes := state.Present(day(d))
		scores, err := field.Score(t.Context(), state, day(d), nodes)
		if err != nil {
			t.Fatal(err)
		}
		for r := range Count {
			pooled[r] = append(pooled[r], scores[r]...)
		}
		for _, outcome := range state.Outcomes(nodes, day(d), day(1000)) {
			failed = append(failed, outcome.Failed)
		}
	}
	return field, pooled, failed
}

func TestEachRivalFindsTheCausesItCanSee(t *testing.T) {
	field, scores, failed := rank(t, planted(t, 20, true, true), 12, 20)
	for r := range Count {
		if scores[r] == nil {
			t.Fatalf("%s gave no scores", r)
		}
		auc := eval.NewCurve(scores[r], failed, nil).AUC()
		if alone := r == TemporalOnly || r == SpatialOnly; auc < 0.6 || (auc < 0.93) != alone {
			t.Errorf("%s: AUC %.2f; one cause should give over 0.6, and only both 0.93", r, auc)
		}
	}
	if n := field.Faulty(Forest, 120); n < 2 || n > 20 {
		t.Errorf("the forest calls %d nodes faulty, where about 5 are sure to fail", n)
	}
}

func TestRivalsWithoutInputsAreAbsent(t *testing.T) {
	_, scores, _ := rank(t, planted(t, 5, false, true), 4, 4)
	if scores[TemporalOnly] != nil || scores[SpatialOnly] == nil {
		t.Error("without signals there should be a spatial rival and no temporal one")
	}
	_, scores, _ = rank(t, planted(t, 2, true, true), 1, 1)
	for r, s := range scores {
		if s != nil {
			t.Errorf("%s ranked before any failure", Rival(r))
		}
	}
}

func TestLinearModelsFindTheDirection(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	x, failed := tree.Table{Rows: 20_000}, []bool(nil)
	for range x.Rows {
		a, b := random.NormFloat64(), random.NormFloat64()
		x.Numbers = append(x.Numbers, float32(a), float32(500+100*b), 7)
		failed = append(failed, random.Float64() < 1/(1+math.Exp(2-a+b)))
	}
	logistic, svm := fitLinear(x, failed, logisticLoss), fitLinear(x, failed, squaredHinge)
	for _, ratio := range []float32{logistic[0], -100 * logistic[1], -100 * svm[1] / svm[0], 1 + logistic[2]} {
		if ratio < 0.9 || ratio > 1.1 {
			t.Errorf("got %v and %v, want 1, -0.01 and 0, and a multiple of that", logistic, svm)
		}
	}
}
