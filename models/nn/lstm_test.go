package nn

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nodecast/nodecast/models/nn/internal/kernel"
)

func normals(n int, seed uint64) []float32 {
	random, values := rand.New(rand.NewPCG(seed, 7)), make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func widen(values []float32) []float64 {
	wide := make([]float64, len(values))
	for i, v := range values {
		wide[i] = float64(v)
	}
	return wide
}

func fillFrom(windows []float32) Fill {
	return func(row int, window []float32) { copy(window, windows[row*len(window):]) }
}

func mustLSTM(t testing.TB, shape Shape) *LSTM {
	t.Helper()
	net, err := NewLSTM(shape, 1)
	if err != nil {
		t.Fatal(err)
	}
	return net
}

// affine applies the layer at the start of weights, and returns the weights after it.
func affine(weights, in []float64, size int) (out, rest []float64) {
	out = make([]float64, size)
	for _, x := range append(slices.Clone(in), 1) {
		for j := range out {
			out[j] += x * weights[j]
		}
		weights = weights[size:]
	}
	return out, weights
}

// plainLSTM is the textbook network in float64, on weights as LSTMState describes them.
func plainLSTM(s Shape, weights, window []float64) (vector []float64, logit float64) {
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	var both, z, rest []float64
	for d := range 2 {
		steps := make([][]float64, s.Steps)
		for i := range steps {
			steps[i] = window[i*s.Signals:][:s.Signals]
		}
		if d == 1 {
			slices.Reverse(steps)
		}
		h, c, n := make([]float64, s.Cells), make([]float64, s.Cells), s.Cells
		for _, x := range steps {
			z, rest = affine(weights, slices.Concat(x, h), 4*n)
			for j := range h {
				c[j] = sigmoid(z[n+j])*c[j] + sigmoid(z[j])*math.Tanh(z[2*n+j])
				h[j] = sigmoid(z[3*n+j]) * math.Tanh(c[j])
			}
		}
		both, weights = append(both, h...), rest
	}
	vector, weights = affine(weights, both, s.Dense)
	for j, v := range vector {
		vector[j] = max(v, 0)
	}
	z, _ = affine(weights, vector, 1)
	return vector, z[0]
}

// checkSlopes compares every stride-th gradient with a central difference of f over x.
func checkSlopes(t *testing.T, gradient []float32, x []float64, stride int, f func() float64) {
	t.Helper()
	const h = 1e-6
	for i := 0; i < len(x); i += stride {
		at := x[i]
		x[i] = at + h
		above := f()
		x[i] = at - h
		want := (above - f()) / (2 * h)
		x[i] = at
		if !(math.Abs(float64(gradient[i])-want) <= 2e-5+1e-3*math.Abs(want)) {
			t.Fatalf("gradient %d is %g, but the slope is %g", i, gradient[i], want)
		}
	}
}

func TestScoresMatchTheTextbook(t *testing.T) {
	for _, shape := range []Shape{{0, 3, 16, 8}, {1, 1, 1, 1}, {5, 7, 20, 33}, {32, 24, 0, 0}, {137, 4, 32, 16}, {300, 2, 16, 16}} {
		t.Run(fmt.Sprint(shape), func(t *testing.T) {
			const rows = 37
			net := mustLSTM(t, shape)
			s, windows, weights := net.Shape(), normals(rows*shape.window(), 2), widen(net.State().Weights)
			for _, fixed := range []bool{false, kernel.FixedIsFaster()} {
				tolerance := 2e-5
				if fixed { // the more signals share a 32-bit sum, the coarser their weights
					tolerance = 1e-3 + 2e-5*float64(s.Signals)
				}
				vectors, logits := net.newScorer(fixed).Score(0, rows, fillFrom(windows))
				for r := 0; r < rows; r += 12 {
					vector, logit := plainLSTM(s, weights, widen(windows[r*s.window():][:s.window()]))
					got := append(widen(vectors[r*s.Dense:][:s.Dense]), float64(logits[r]))
					for j, want := range append(vector, logit) {
						if !(math.Abs(got[j]-want) <= tolerance) {
							t.Fatalf("fixed %v, row %d, output %d: got %g, want %g", fixed, r, j, got[j], want)
						}
					}
				}
			}
		})
	}
}

func TestLSTMGradientsMatchFiniteDifferences(t *testing.T) {
	const rows = tapeRows + 3 // a whole shard and a short one
	s := Shape{Signals: 3, Steps: 4, Cells: 16, Dense: 5}
	net, windows := mustLSTM(t, s), normals(rows*s.window(), 3)
	examples := Examples{Fill: fillFrom(windows)}
	for r := range rows {
		examples.Failed, examples.Weights = append(examples.Failed, r%3 == 0), append(examples.Weights, float32(r%5))
	}
	weights, inputs := widen(net.State().Weights), widen(windows)
	logit := func(r int) float64 { _, z := plainLSTM(s, weights, inputs[r*s.window():]); return z }
	loss := func() (sum float64) {
		for r, failed := range examples.Failed {
			p := 1 / (1 + math.Exp(-logit(r)))
			if !failed {
				p = 1 - p
			}
			sum -= float64(examples.Weights[r]) * math.Log(p)
		}
		return sum
	}
	trainer := net.NewTrainer(TrainOptions{})
	var got shard
	for range 2 { // the second time on used tapes
		var err error
		if got, err = trainer.gradient(t.Context(), examples, trainer.random.Perm(rows), 1); err != nil {
			t.Fatal(err)
		}
	}
	if math.Abs(got.loss-loss()) > 1e-3 {
		t.Errorf("loss is %g, want %g", got.loss, loss())
	}
	checkSlopes(t, s.plan().save(got.gradient.flat), weights, 13, loss)
	checkSlopes(t, net.NewExplainer().Gradients(0, 2, examples.Fill), inputs[:2*s.window()], 1, func() float64 { return logit(0) + logit(1) })
}

// rising labels the windows whose first signal ends above where it began.
func rising(s Shape, rows int, seed uint64) Examples {
	windows := normals(rows*s.window(), seed)
	e := Examples{Fill: fillFrom(windows)}
	for window := range slices.Chunk(windows, s.window()) {
		e.Failed = append(e.Failed, window[len(window)-s.Signals] > window[0])
	}
	return e
}

var small = Shape{Signals: 3, Steps: 5, Cells: 16, Dense: 16}

func trained(t *testing.T, rows, epochs, cores int) *LSTM {
	t.Helper()
	net, examples := mustLSTM(t, small), rising(small, rows, 4)
	trainer := net.NewTrainer(TrainOptions{Batch: 100, Adam: Adam{Rate: 0.02, WeightDecay: 0.01, Clip: 1}})
	trainer.cores = cores
	for range epochs {
		if _, err := trainer.Epoch(t.Context(), examples); err != nil {
			t.Fatal(err)
		}
	}
	return net
}

func predict(t testing.TB, net *LSTM, rows int, fill Fill) []float32 {
	t.Helper()
	all := make([]float32, rows)
	if err := net.Predict(t.Context(), rows, fill, func(first int, _, logits []float32) { copy(all[first:], logits) }); err != nil {
		t.Fatal(err)
	}
	return all
}

func TestLSTMLearnsAndIsRestored(t *testing.T) {
	const rows = 400
	net, unseen := trained(t, 2950, 5, 2), rising(small, rows, 5)
	logits, right := predict(t, net, rows, unseen.Fill), 0
	for r, logit := range logits {
		if logit > 0 == unseen.Failed[r] {
			right++
		}
	}
	if right < rows*95/100 {
		t.Errorf("%d of %d right", right, rows)
	}
	_, exact := net.newScorer(false).Score(0, BlockRows, unseen.Fill)
	for r, want := range exact {
		if math.Abs(float64(logits[r]-want)) > 0.02 {
			t.Errorf("row %d: logit %g, but %g in float32", r, logits[r], want)
		}
	}
	restored, err := RestoreLSTM(net.State())
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(predict(t, restored, rows, unseen.Fill), logits) {
		t.Error("the restored network scores differently")
	}
}

func TestTrainingDoesNotDependOnCores(t *testing.T) {
	want := trained(t, 250, 2, 1).State().Weights
	for _, cores := range []int{2, 3, 8} {
		if !slices.Equal(trained(t, 250, 2, cores).State().Weights, want) {
			t.Errorf("%d cores give other weights than one", cores)
		}
	}
}

func TestRowsDoNotDependOnTheirBlock(t *testing.T) {
	net := mustLSTM(t, Shape{Signals: 5, Steps: 3, Cells: 16})
	fill := fillFrom(normals(BlockRows*net.shape.window(), 6))
	for _, fixed := range []bool{false, kernel.FixedIsFaster()} {
		vectors, logits := net.newScorer(fixed).Score(0, BlockRows, fill)
		scorer := net.newScorer(fixed)
		for _, span := range [][2]int{{95, 1}, {3, 50}, {7, 0}, {40, 7}, {1, 95}} {
			first, n := span[0], span[1]
			v, l := scorer.Score(first, n, fill)
			if !slices.Equal(l, logits[first:][:n]) || !slices.Equal(v, vectors[first*defaultDense:][:n*defaultDense]) {
				t.Errorf("fixed %v: %d rows from %d score differently alone", fixed, n, first)
			}
		}
	}
}

func TestWildInputsAreClamped(t *testing.T) {
	net, inf := mustLSTM(t, Shape{Signals: 5, Steps: 5, Cells: 16}), float32(math.Inf(1))
	wild := slices.Repeat([]float32{inf - inf, inf, -inf, 1e30, -17}, 5)
	tame := slices.Repeat([]float32{0, InputLimit, -InputLimit, InputLimit, -InputLimit}, 5)
	for _, fixed := range []bool{false, kernel.FixedIsFaster()} {
		if _, logits := net.newScorer(fixed).Score(0, 2, fillFrom(slices.Concat(wild, tame))); logits[0] != logits[1] {
			t.Errorf("fixed %v: logits %v differ", fixed, logits)
		}
	}
}

func TestWithoutSignalsItLearnsTheWeightedRate(t *testing.T) {
	net := mustLSTM(t, Shape{Steps: 2, Cells: 16, Dense: 4})
	examples := Examples{Fill: fillFrom(nil), Failed: []bool{true, false}, Weights: []float32{100, 300}}
	trainer := net.NewTrainer(TrainOptions{Adam: Adam{Rate: 0.02}})
	for range 400 {
		if _, err := trainer.Epoch(t.Context(), examples); err != nil {
			t.Fatal(err)
		}
	}
	if odds := math.Exp(float64(predict(t, net, 1, examples.Fill)[0])); math.Abs(odds-1.0/3) > 0.01 {
		t.Errorf("odds %g, want 1 to 3", odds)
	}
	if got := net.NewExplainer().Gradients(0, 1, examples.Fill); len(got) != 0 {
		t.Errorf("gradients %v of no inputs", got)
	}
}

func TestCancellingStopsAfterTheBatch(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var seen []int
	net, examples := mustLSTM(t, small), rising(small, 100, 1)
	trainer := net.NewTrainer(TrainOptions{Batch: 10, Progress: func(done, rows int) {
		if seen = append(seen, done, rows); done == 20 {
			cancel()
		}
	}})
	if _, err := trainer.Epoch(ctx, examples); !errors.Is(err, context.Canceled) || !slices.Equal(seen, []int{10, 100, 20, 100}) {
		t.Errorf("error %v after progress %v", err, seen)
	}
	err := net.Predict(ctx, 100, examples.Fill, func(int, []float32, []float32) { t.Error("scored after cancelling") })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Predict returned %v", err)
	}
}

func TestBadExamplesAreRefused(t *testing.T) {
	for name, e := range map[string]Examples{
		"no rows":         {},
		"too few weights": {Failed: []bool{true, false}, Weights: []float32{1}},
		"negative weight": {Failed: []bool{true, false}, Weights: []float32{2, -1}},
		"NaN weight":      {Failed: []bool{true}, Weights: []float32{float32(math.NaN())}},
		"no weight":       {Failed: []bool{true}, Weights: []float32{0}},
	} {
		if _, err := mustLSTM(t, small).NewTrainer(TrainOptions{}).Epoch(t.Context(), e); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
