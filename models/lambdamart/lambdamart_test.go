package lambdamart

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/models/eval"
	"github.com/nodecast/nodecast/models/tree"
)

func small() Options {
	o := Defaults()
	o.Trees, o.Leaves = 30, 12
	return o
}

func predict(m *Model, x tree.Table) []float32 {
	out := make([]float32, x.Rows)
	m.Predict(x, out)
	return out
}

// TestGradientsByFiniteDifferences holds each objective against its loss, written out plainly.
func TestGradientsByFiniteDifferences(t *testing.T) {
	const rows, truncation = 40, 12
	random := rand.New(rand.NewPCG(1, 1))
	d, scores := Data{Table: tree.Table{Rows: rows}}, make([]float32, rows)
	for row := range rows { // the rows are in order of score, so a row's rank is its number
		d.Relevance, d.Weight = append(d.Relevance, uint8(max(0, random.IntN(7)-3))), append(d.Weight, 0.5+random.Float32())
		scores[row] = 2 - float32(row)/10
	}
	discount := func(rank int) float64 { return 1 / math.Log2(float64(rank+2)) }
	ideal := 0.0
	for rank, grade := range slices.Backward(slices.Sorted(slices.Values(d.Relevance))[rows-truncation:]) {
		ideal += float64(gain(grade)) * discount(truncation-1-rank)
	}
	ranking := func(s []float64) (loss float64) {
		for i := range rows {
			for j := range rows {
				if d.Relevance[i] > d.Relevance[j] && min(i, j) < truncation {
					swap := float64(gain(d.Relevance[i])-gain(d.Relevance[j])) * math.Abs(discount(i)-discount(j)) / ideal
					loss += float64(d.Weight[i]*d.Weight[j]) * swap * math.Log1p(math.Exp(s[j]-s[i]))
				}
			}
		}
		return loss
	}
	logistic := func(s []float64) (loss float64) {
		for i, score := range s {
			loss += float64(d.Weight[i]) * (math.Log1p(math.Exp(score)) - float64(min(d.Relevance[i], 1))*score)
		}
		return loss
	}
	for name, c := range map[string]struct {
		loss          func([]float64) float64
		differentiate func([]float32, tree.Targets)
	}{
		"ranking":  {ranking, newPairs(d, Options{Objective: FastTree, Truncation: truncation}, random).differentiate},
		"logistic": {logistic, d.differentiateLogistic},
	} {
		got := tree.Targets{Pull: make([]float32, rows), Curvature: make([]float32, rows)}
		c.differentiate(scores, got)
		for row := range rows {
			const h = 1e-3
			at := func(shift float64) float64 {
				var s []float64
				for _, v := range scores {
					s = append(s, float64(v))
				}
				s[row] += shift
				return c.loss(s)
			}
			pull, curvature := (at(-h)-at(h))/(2*h), (at(h)-2*at(0)+at(-h))/(h*h)
			if math.Abs(float64(got.Pull[row])-pull) > 1e-4 || math.Abs(float64(got.Curvature[row])-curvature) > 1e-4 {
				t.Errorf("%s, row %d: got %v and %v, want %v and %v", name, row, got.Pull[row], got.Curvature[row], pull, curvature)
			}
		}
	}
}

func TestEveryObjectiveRanksRowsItDidNotSee(t *testing.T) {
	d := joined(9000, 32)
	for i := 0; i < len(d.Numbers); i += 37 {
		d.Numbers[i] = float32(math.NaN())
	}
	var failed []bool
	for _, grade := range d.Relevance[6000:] {
		failed = append(failed, grade > 0)
	}
	for _, objective := range []Objective{LambdaRank, Logistic, FastTree} {
		o := small()
		o.Objective, o.RowShare, o.FeatureShare = objective, 0.7, 0.5
		m := fit(t, Data{Table: d.Slice(0, 6000), Relevance: d.Relevance[:6000], Queries: d.Queries[:20]}, o)
		if auc := eval.NewCurve(predict(m, d.Slice(6000, d.Rows)), failed, nil).AUC(); auc < 0.8 {
			t.Errorf("objective %d: AUC %.3f", objective, auc)
		}
	}
}

// graded has one feature, which is the grade, except that it is missing for grade 3.
func graded() Data {
	d := Data{Table: tree.Table{Rows: 400}}
	for row := range d.Rows {
		d.Relevance = append(d.Relevance, uint8(row%4))
		d.Numbers = append(d.Numbers, []float32{0, 1, 2, float32(math.NaN())}[row%4])
	}
	return d
}

func TestHigherGradesScoreHigher(t *testing.T) {
	d, o := graded(), small()
	o.Truncation = 0
	if s := predict(fit(t, d, o), d.Slice(0, 4)); !(s[0] < s[1] && s[1] < s[2] && s[2] < s[3]) {
		t.Errorf("scores %v", s)
	}
}

func TestLogisticLearnsWhatStartLeaves(t *testing.T) {
	d, o := graded(), small()
	clear(d.Numbers)
	o.Objective, o.Rate = Logistic, 0.5
	d.Start, d.Weight = slices.Repeat([]float32{2}, d.Rows), slices.Repeat([]float32{30, 1, 1, 1}, d.Rows/4)
	if got, want := predict(fit(t, d, o), d.Table)[0], math.Log(0.1)-2; math.Abs(float64(got)-want) > 1e-3 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMonotoneConstraintsHold(t *testing.T) {
	d, o := joined(3000, 4), small()
	o.Monotone = []int8{1, -1, 1, 0}
	m := fit(t, d, o)
	moved := false
	for f, direction := range o.Monotone[:3] {
		raised := tree.Table{Rows: d.Rows, Numbers: slices.Clone(d.Numbers)}
		for row := range d.Rows {
			raised.Numbers[4*row+f] += 0.1
		}
		before := predict(m, d.Table)
		for row, after := range predict(m, raised) {
			if moved = moved || after != before[row]; float32(direction)*(after-before[row]) < 0 {
				t.Fatalf("raising feature %d moved row %d from %v to %v", f, row, before[row], after)
			}
		}
	}
	if !moved {
		t.Error("no constrained feature was used")
	}
}

func TestAttributionsAddUpAndNameTheCause(t *testing.T) {
	d := joined(2000, 6)
	for row, grade := range d.Relevance {
		d.Numbers[6*row+4] += 0.6 * float32(grade)
	}
	m := fit(t, d, small())
	parts, totals := make([]float64, 6), make([]float64, 6)
	for row, want := range predict(m, d.Table) {
		sum := m.Attribute(d.Table, row, parts)
		for f, part := range parts {
			sum, totals[f] = sum+part, totals[f]+part*float64(d.Relevance[row])
		}
		if math.Abs(sum-float64(want)) > 1e-4 {
			t.Fatalf("row %d: the parts add up to %v, the score is %v", row, sum, want)
		}
	}
	if gain := m.Gain(); gain[4] != slices.Max(gain) || totals[4] != slices.Max(totals) {
		t.Errorf("feature 4 should lead both the gain %v and the relevant rows' attributions %v", gain, totals)
	}
}

func TestSameModelOnAnyCoresAndAfterRestoring(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	d, o := joined(5000, 70), small()
	o.Trees, o.RowShare, o.FeatureShare = 8, 0.9, 0.9
	m := fit(t, d, o)
	runtime.GOMAXPROCS(4)
	one, err1 := m.MarshalBinary()
	four, err4 := fit(t, d, o).MarshalBinary()
	if err := errors.Join(err1, err4); err != nil || !bytes.Equal(one, four) {
		t.Fatalf("more cores gave another model: %v", err)
	}
	var restored Model
	if err := restored.UnmarshalBinary(one); err != nil || !slices.Equal(predict(m, d.Table), predict(&restored, d.Table)) {
		t.Errorf("the restored model differs: %v", err)
	}
	loop, err := format.Encode(&tree.Ensemble{Shape: tree.Shape{Numbers: 1}, Trees: []tree.Tree{{{Left: 1}, {Left: 1}, {}}}})
	if err != nil {
		t.Fatal(err)
	}
	for _, data := range [][]byte{nil, one[:len(one)-9], loop} {
		if err := restored.UnmarshalBinary(data); !errors.Is(err, durable.ErrDamaged) {
			t.Errorf("damage gave %v", err)
		}
	}
}

func TestNothingToLearnGivesAConstant(t *testing.T) {
	healthy, weightless, featureless := graded(), graded(), graded()
	clear(healthy.Relevance)
	weightless.Weight, featureless.Numbers = make([]float32, weightless.Rows), nil
	for _, d := range []Data{healthy, weightless, featureless} {
		for _, objective := range []Objective{LambdaRank, Logistic, FastTree} {
			o := small()
			o.Objective = objective
			if s := predict(fit(t, d, o), d.Table); slices.Min(s) != slices.Max(s) {
				t.Errorf("objective %d: scores from %v to %v", objective, slices.Min(s), slices.Max(s))
			}
		}
	}
}

func TestBadInputIsNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Data, *Options){
		"queries hold 7 rows": func(d *Data, _ *Options) { d.Queries = []int{3, 4} },
		"relevance 31":        func(d *Data, _ *Options) { d.Relevance[0] = 31 },
		"row 3: the starting": func(d *Data, _ *Options) { d.Start = d.Numbers },
		"2 monotone":          func(_ *Data, o *Options) { o.Monotone = []int8{1, 1} },
		"rate 0":              func(_ *Data, o *Options) { o.Rate = 0 },
	} {
		d, o := graded(), small()
		spoil(&d, &o)
		if _, err := Fit(t.Context(), d, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestProgressAndCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o, last := small(), 0
	o.Progress = func(done, _ int) {
		if last = done; done == 3 {
			cancel()
		}
	}
	if _, err := Fit(ctx, graded(), o); !errors.Is(err, context.Canceled) || last != 3 {
		t.Errorf("got %v after %d trees", err, last)
	}
}
