package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

type source struct{ *rand.Rand }

func newSource() source { return source{rand.New(rand.NewPCG(1, 2))} }

func (s source) normals(n int, spread float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(spread * s.NormFloat64())
	}
	return values
}

// matrix leaves gaps between the rows, which a product must neither use nor change.
func (s source) matrix(rows, cols int) Matrix {
	stride := cols + s.IntN(3)
	return Matrix{Data: s.normals(rows*stride, 1), Rows: rows, Cols: cols, RowStride: stride, ColStride: 1}
}

func assertNear(t *testing.T, name string, got, want []float32, tolerance float64) {
	t.Helper()
	for i, w := range want {
		if !(math.Abs(float64(got[i]-w)) <= tolerance) {
			t.Fatalf("%s[%d] is %g, want %g", name, i, got[i], w)
		}
	}
}

func TestMulMatchesItsDefinition(t *testing.T) {
	s := newSource()
	for trial := range 320 {
		rows, depth, cols := 1+trial/8, 1+s.IntN(2*slabDepth+9), Lanes*(1+s.IntN(3))
		transposed, packed, add := trial&1 != 0, trial&2 != 0, trial&4 != 0
		a, b, c := s.matrix(rows, depth), s.matrix(depth, cols), s.matrix(rows, cols)
		if transposed {
			a = s.matrix(depth, rows).T()
		}
		want, portable := slices.Clone(c.Data), slices.Clone(c.Data)
		for i := range rows {
			for j := range cols {
				var sum float64
				if add {
					sum = float64(c.Row(i)[j])
				}
				for k := range depth {
					sum += float64(a.Data[i*a.RowStride+k*a.ColStride]) * float64(b.Row(k)[j])
				}
				want[i*c.RowStride+j] = float32(sum)
			}
		}
		for j := 0; j < cols; j += Lanes {
			mulPanelGo(portable[j:], a.Data, b.Data[j:], rows, depth, c.RowStride, a.RowStride, a.ColStride, b.RowStride, add)
		}
		if packed {
			var p Matrix
			p.Pack(b)
			b = p
		}
		Mul(&c, &a, &b, add)
		assertNear(t, fmt.Sprint("product ", trial), c.Data, want, 1e-4)
		assertNear(t, fmt.Sprint("portable product ", trial), portable, want, 1e-4)
	}
}

func TestMulRefusesWhatItCannotHold(t *testing.T) {
	for name, spoil := range map[string]func(a, b, c *Matrix){
		"short a":         func(a, _, _ *Matrix) { a.Data = a.Data[:5] },
		"short b":         func(_, b, _ *Matrix) { b.Data = b.Data[:2*Lanes] },
		"short c":         func(_, _, c *Matrix) { c.Data = c.Data[:Lanes+1] },
		"ragged b":        func(_, b, _ *Matrix) { b.Cols-- },
		"other depth":     func(a, _, _ *Matrix) { a.Cols-- },
		"negative stride": func(a, _, _ *Matrix) { a.RowStride = -1 },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSource()
			a, b, c := s.matrix(2, 3), s.matrix(3, Lanes), s.matrix(2, Lanes)
			spoil(&a, &b, &c)
			defer func() {
				if recover() == nil {
					t.Error("multiplied")
				}
			}()
			Mul(&c, &a, &b, false)
		})
	}
}

func TestCurves(t *testing.T) {
	xs := newSource().normals(1000*Lanes, 6)
	copy(xs, []float32{float32(math.NaN()), float32(math.Inf(1)), float32(math.Inf(-1)), 0, 1e30, -1e30, 1e-30})
	for c, exact := range map[*curve]func(float64) float64{tanh: math.Tanh, sigmoid: func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }} {
		want := make([]float32, len(xs))
		for i, x := range xs {
			want[i] = float32(exact(float64(x)))
		}
		for name, f := range map[string]func(*curve, []float32){"chosen": apply, "portable": applyGo} {
			got := slices.Clone(xs)
			f(c, got)
			assertNear(t, name, got[1:], want[1:], 2e-6)
			if !math.IsNaN(float64(got[0])) || slices.Max(got[1:]) > 1 {
				t.Errorf("%s: NaN gave %g, and the top is %g", name, got[0], slices.Max(got[1:]))
			}
		}
	}
}

func TestGatesMatchPortable(t *testing.T) {
	const rows, cells, stride = 5, 3 * Lanes, 3*Lanes + 7
	run := func(forward func(*Step, []float32, []float32, int), backward func(*Step, []float32, []float32, []float32)) []float32 {
		s, n := newSource(), rows*cells
		step := &Step{Rows: rows, Cells: cells, Gates: s.normals(Gates*n, 3), Before: s.normals(n, 2), After: make([]float32, n), Squashed: make([]float32, n)}
		hidden, dCell, dBias := s.normals(rows*stride, 1), s.normals(n, 1), s.normals(Gates*cells, 1)
		forward(step, s.normals(Gates*cells, 1), hidden, stride)
		activations := slices.Clone(step.Gates)
		backward(step, s.normals(n, 1), dCell, dBias)
		return slices.Concat(activations, step.After, step.Squashed, hidden, step.Gates, dCell, dBias)
	}
	assertNear(t, "results", run((*Step).Forward, (*Step).Backward), run(forwardGo, backwardGo), 1e-5)
}

func TestAdamMatchesPortableAndLeavesNoSubnormals(t *testing.T) {
	const n = 2 * Lanes
	factors := &Adam{Scale: 0.5, MeanRate: 0.3, SquareRate: 0.2, Keep: 0.99, Rate: 0.01, Epsilon: 1e-8}
	run := func(step func(*Adam, []float32, []float32, []float32, []float32)) []float32 {
		s := newSource()
		weight, gradient, mean, square := s.normals(n, 1), s.normals(n, 1), make([]float32, n), make([]float32, n)
		step(factors, weight, s.normals(n, 1), mean, square)
		step(factors, weight, gradient, mean, square)
		early := slices.Concat(weight, gradient, mean, square)
		for range 1000 {
			step(factors, weight, gradient, mean, square)
		}
		for _, v := range slices.Concat(mean, square) {
			if v != 0 && math.Abs(float64(v)) < 0x1p-126 {
				t.Fatalf("a moment decayed to %g", v)
			}
		}
		return early
	}
	assertNear(t, "results", run((*Adam).Apply), run(adamGo), 1e-6)
}

func TestQuantiseMatchesPortable(t *testing.T) {
	values := newSource().normals(5*Lanes+3, 10)
	copy(values, []float32{float32(math.NaN()), float32(math.Inf(1)), float32(math.Inf(-1)), InputLimit, 0.5, -1.5})
	got, want := make([]int16, len(values)), make([]int16, len(values))
	quantise(got, values)
	quantiseGo(want, values)
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFixedStepMatchesPortable(t *testing.T) {
	const cells = 2 * Lanes
	for _, signals := range []int{0, 1, 8, 137} {
		for _, rows := range []int{1, 7, FixedRows} {
			run := func(step func(*FixedLSTM, *FixedBatch, []int16, int, int)) (cell, hidden []float32) {
				s := newSource()
				f, b := NewFixedLSTM(s.matrix(signals+cells, Gates*cells), s.normals(Gates*cells, 1)), NewFixedBatch(1, signals, cells)
				hidden = make([]float32, rows*cells)
				for r := range rows {
					b.SetWindow(r, s.normals(signals, 0.2))
				}
				quantiseGo(b.hidden, s.normals(len(b.hidden), 0.3))
				copy(b.cell, s.normals(len(b.cell), 1))
				step(f, b, b.windows, rows, cells)
				for r := range rows {
					b.Hidden(r, hidden[r*cells:])
				}
				return b.cell, hidden
			}
			cell, hidden := run(fixedStep)
			wantCell, wantHidden := run(fixedStepGo)
			assertNear(t, "cell", cell, wantCell, 1e-5)
			assertNear(t, "hidden", hidden, wantHidden, 1.1/fixedOne)
		}
	}
}

// With every weight and input at its largest, a sum that wrapped would close the gates.
func TestFixedSumsCannotOverflow(t *testing.T) {
	for _, signals := range []int{1, 2, 3, 32, 300, 4096} {
		const cols = Gates * Lanes
		weights := Matrix{Data: slices.Repeat([]float32{50}, (signals+Lanes)*cols), Rows: signals + Lanes, Cols: cols, RowStride: cols, ColStride: 1}
		b, hidden := NewFixedBatch(8, signals, Lanes), make([]float32, Lanes)
		b.SetWindow(0, slices.Repeat([]float32{InputLimit}, 8*signals))
		NewFixedLSTM(weights, make([]float32, cols)).Run(b, 1, false)
		b.Hidden(0, hidden)
		assertNear(t, fmt.Sprint(signals, " signals"), hidden, slices.Repeat([]float32{1}, Lanes), 1e-3)
	}
}
