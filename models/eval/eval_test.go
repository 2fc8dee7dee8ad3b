package eval

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// outcomes reads a ranking written as x for a failure and . for a healthy node, with falling scores.
func outcomes(text string) (scores []float32, failed []bool) {
	for i, c := range text {
		scores, failed = append(scores, float32(len(text)-i)), append(failed, c == 'x')
	}
	return scores, failed
}

func curve(text string) Curve {
	scores, failed := outcomes(text)
	return NewCurve(scores, failed, nil)
}

func near(t *testing.T, name string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %v, want %v", name, got, want)
	}
}

func TestMeasuresWorkedByHand(t *testing.T) {
	c := curve("x.xx....x.")
	near(t, "average precision", c.AveragePrecision(), (1+2.0/3+3.0/4+4.0/9)/4, 1e-12)
	near(t, "AUC", c.AUC(), (6+5+5+1)/24.0, 1e-12)
	near(t, "precision at 3", c.Top(3).Precision(), 2.0/3, 1e-12)
	near(t, "recall at 3", c.Top(3).Recall(), 0.5, 1e-12)
	near(t, "precision past the end", c.Top(50).Precision(), 0.4, 1e-12)
	near(t, "capture in 60%", c.Capture(0.6), 0.75, 1e-12)
	near(t, "healthy gain", c.HealthyGain(), 1-0.2/0.4, 1e-12)
}

func TestTiesAreShared(t *testing.T) {
	for _, failed := range [][]bool{{true, true, false, false, false, false}, {true, false, false, false, true, false}} {
		c := NewCurve([]float32{9, 5, 5, 5, 5, float32(math.NaN())}, failed, nil)
		near(t, "average precision", c.AveragePrecision(), (1+2.0/5)/2, 1e-12)
		near(t, "AUC", c.AUC(), (4+1.5+1)/8, 1e-12)
		near(t, "caught in the top 3", c.Top(3).Caught, 1.5, 1e-12)
		near(t, "the cut", c.Cut(0.1).Rank, 5, 0)
	}
}

func TestAWeightIsSoManyRows(t *testing.T) {
	weighted := NewCurve([]float32{4, 3, 2, 1, 9}, []bool{true, false, true, false, true}, []float32{1, 3, 2, 2, 0})
	repeated := NewCurve([]float32{4, 3, 3, 3, 2, 2, 1, 1}, []bool{true, false, false, false, true, true, false, false}, nil)
	if !slices.Equal(weighted.points, repeated.points) {
		t.Errorf("got %v, want %v", weighted, repeated)
	}
}

func TestCutWorkedByHand(t *testing.T) {
	// By r from 0, 2FP+FN is 6 5 4 6 5 4 3 5 7 9 8 10, and FP/4+FN is least at 10.
	c := curve("xx.xxx...x.")
	for ratio, want := range map[float64]Cut{2: {6, 6.0 / 11, 6, true}, 3: {2, 2.0 / 11, 10, true}, 0.25: {10, 10.0 / 11, 2, true}} {
		if got := c.Cut(ratio); got != want {
			t.Errorf("cost ratio %v: got %+v, want %+v", ratio, got, want)
		}
	}
	for _, text := range []string{".xx.", "...", ""} {
		if got := curve(text).Cut(2); got != (Cut{Score: float32(math.Inf(1))}) {
			t.Errorf("%q: got %+v, but no cut pays", text, got)
		}
	}
	if c := curve(""); !math.IsNaN(c.AveragePrecision()) || !math.IsNaN(c.AUC()) || !math.IsNaN(c.HealthyGain()) {
		t.Error("an empty ranking has a measure")
	}
}

func TestCalibrationFindsTheTrueRateFromASample(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var scores, weight []float32
	var failed []bool
	for i := range 200_000 {
		score := 100 + 10*random.NormFloat64()
		if fails := random.Float64() < logistic(0.15*score-20); fails {
			scores, failed, weight = append(scores, float32(score)), append(failed, true), append(weight, 1)
		} else if i%10 == 0 {
			scores, failed, weight = append(scores, float32(score)), append(failed, false), append(weight, 10)
		}
	}
	c := Calibrate(scores, failed, weight)
	for _, score := range []float32{90, 110, 130} {
		near(t, "risk over the truth", c.Risk(score)/logistic(0.15*float64(score)-20), 1, 0.15)
	}
}

func TestCalibrationStaysModest(t *testing.T) {
	for _, text := range []string{"x.........", ".........x", "..........", "xxx", ""} {
		scores, failed := outcomes(text)
		if c := Calibrate(scores, failed, nil); !(c.Slope >= 0 && c.Risk(1) > 0.001 && c.Risk(10) < 0.9) {
			t.Errorf("%q: risks from %v to %v", text, c.Risk(1), c.Risk(10))
		}
	}
	near(t, "the risk of equal scores", Calibrate([]float32{3, 3, 3, 3}, []bool{true, false, false, false}, nil).Risk(3), 0.25, 1e-9)
}

func numbered(n int) (nodes []int32) {
	for i := range int32(n) {
		nodes = append(nodes, i)
	}
	return nodes
}

func round(text string, faulty int) Round {
	scores, failed := outcomes(text)
	return NewRound(numbered(len(text)), scores, failed, faulty)
}

func TestEstimatesWorkedByHand(t *testing.T) {
	rounds := []Round{round("x.x.", 1), round(".x..", 2), round("....", 0)}
	got := Estimates(rounds, []Measure{Mean(Curve.AveragePrecision), PrecisionAt(0), CapturedIn(0), F1AtCut(), PrecisionAt(2), CapturedIn(0.25)})
	for i, want := range []float64{(5.0/6 + 0.5) / 2, 2.0 / 3, 2.0 / 3, 2.0 / 3, 2.0 / 6, 1.0 / 3} {
		near(t, "a measure", got[i].Value, want, 1e-12)
	}
	near(t, "the low end of 3 in 3", Proportion(3, 3).Low, 0.4385, 1e-4)
	if e := Estimates(rounds[2:], []Measure{PrecisionAt(0)})[0]; !math.IsNaN(e.Value) || !math.IsNaN(e.Low) {
		t.Errorf("the precision of nothing is %v", e)
	}
}

func TestIntervalsCoverTheTruth(t *testing.T) {
	const fleets, nodes, truth = 60, 2000, 0.760250 // the AUC of normals one deviation apart
	covered, width := 0, 0.0
	for seed := range uint64(fleets) {
		random := rand.New(rand.NewPCG(seed, 1))
		scores, failed := make([]float32, nodes), make([]bool, nodes)
		for i := range scores {
			if scores[i], failed[i] = float32(random.NormFloat64()), i%25 == 0; failed[i] {
				scores[i]++
			}
		}
		// The same nodes failing again are no new evidence, and must not narrow the interval.
		r := NewRound(numbered(nodes), scores, failed, 0)
		e := Estimates([]Round{r, r, r}, []Measure{Mean(Curve.AUC)})[0]
		if width += (e.High - e.Low) / fleets; e.Low <= truth && truth <= e.High {
			covered++
		}
	}
	if covered < fleets*85/100 || width > 0.13 {
		t.Errorf("%d of %d intervals, %.3f wide on average, held the truth", covered, fleets, width)
	}
}
