package nn

import (
	"math"
	"reflect"
	"slices"
	"testing"
)

func mustMLP(t testing.TB, batch int, sizes ...int) *MLP {
	t.Helper()
	m, err := NewMLP(sizes, batch, 1)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func plainMLP(sizes []int, weights, in []float64) []float64 {
	for l, size := range sizes[1:] {
		if in, weights = affine(weights, in, size); l < len(sizes)-2 {
			for j, v := range in {
				in[j] = math.Tanh(v)
			}
		}
	}
	return in
}

func TestMLPGradientsMatchFiniteDifferences(t *testing.T) {
	for _, sizes := range [][]int{{1, 1}, {5, 20, 20, 2}, {16, 32, 15, 17}} {
		const rows = 29
		m, in, out := mustMLP(t, rows, sizes...), sizes[0], sizes[len(sizes)-1]
		inputs, slopes := normals(rows*in, 1), normals(rows*out, 2)
		weights := widen(m.State().Weights)
		var got float64
		for _, span := range [][2]int{{0, 26}, {26, 27}, {27, 27}, {27, rows}} { // gradients add up
			for i, y := range m.Forward(inputs[span[0]*in : span[1]*in]) {
				got += float64(y * slopes[span[0]*out+i])
			}
			m.Backward(slopes[span[0]*out : span[1]*out])
		}
		loss := func() (sum float64) {
			for r := range rows {
				for j, y := range plainMLP(sizes, weights, widen(inputs[r*in:][:in])) {
					sum += y * float64(slopes[r*out+j])
				}
			}
			return sum
		}
		if math.Abs(got-loss()) > 1e-3 {
			t.Errorf("%v: loss %g, want %g", sizes, got, loss())
		}
		checkSlopes(t, m.plan.save(m.gradient), weights, 3, loss)
	}
}

func TestAdamMatchesItsDefinition(t *testing.T) {
	const n, rate, decay, clip = 16, 0.01, 0.1, 4
	weights, state := normals(n, 1), newMoments(n)
	want, mean, square := widen(weights), make([]float64, n), make([]float64, n)
	for step := 1.0; step <= 20; step++ {
		gradient := normals(n, uint64(step)+1)
		var norm float64
		for _, g := range widen(gradient) {
			norm = math.Hypot(norm, g)
		}
		for i, g := range widen(gradient) {
			g *= min(1, clip/norm)
			mean[i], square[i] = 0.9*mean[i]+0.1*g, 0.999*square[i]+0.001*g*g
			want[i] -= rate * (decay*want[i] + mean[i]/(1-math.Pow(0.9, step))/(math.Sqrt(square[i]/(1-math.Pow(0.999, step)))+1e-8))
		}
		state.step(Adam{Rate: rate, WeightDecay: decay, Clip: clip}, weights, gradient)
	}
	for i, w := range widen(weights) {
		if !(math.Abs(w-want[i]) < 1e-5) {
			t.Errorf("weight %d is %g, want %g", i, w, want[i])
		}
	}
}

// learn takes one step towards outputs of zero.
func learn(m *MLP, inputs []float32) bool {
	m.Backward(m.Forward(inputs))
	return m.Step(Adam{Clip: 1})
}

func TestRestoredMLPGoesOnExactly(t *testing.T) {
	m := mustMLP(t, 4, 3, 20, 20, 2)
	learn(m, normals(12, 1))
	restored, err := RestoreMLP(m.State(), 8)
	if err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(5) {
		learn(m, normals(9, seed))
		learn(restored, normals(9, seed))
	}
	if !reflect.DeepEqual(m.State(), restored.State()) {
		t.Error("the two networks have parted")
	}
}

func TestNaNShowsAndTeachesNothing(t *testing.T) {
	m := mustMLP(t, 1, 2, 4, 1)
	before, bad := m.State(), []float32{1, float32(math.NaN())}
	if out := m.Forward(bad)[0]; !math.IsNaN(float64(out)) {
		t.Errorf("NaN in gave %g out", out)
	}
	if learn(m, bad) || !reflect.DeepEqual(m.State(), before) {
		t.Error("learnt from NaN")
	}
	if !learn(m, []float32{1, 2}) {
		t.Error("cannot learn after NaN")
	}
}

func TestScaleOutput(t *testing.T) {
	m, in := mustMLP(t, 1, 2, 4, 1), []float32{1, 2}
	before := m.Forward(in)[0]
	m.ScaleOutput(0.5)
	if after := m.Forward(in)[0]; before == 0 || after != before/2 {
		t.Errorf("half of %g is %g", before, after)
	}
}

func TestMLPRowsDoNotDependOnTheirBatch(t *testing.T) {
	m, inputs := mustMLP(t, 31, 70, 20, 2), normals(31*70, 1)
	together := slices.Clone(m.Forward(inputs))
	for r := range 31 {
		if !slices.Equal(m.Forward(inputs[r*70:][:70]), together[r*2:][:2]) {
			t.Errorf("row %d differs alone", r)
		}
	}
}

func TestMLPDoesNotAllocate(t *testing.T) {
	m, inputs := mustMLP(t, 32, 30, 20, 20, 2), normals(32*30, 1)
	if n := testing.AllocsPerRun(10, func() { learn(m, inputs); learn(m, inputs[:30]) }); n != 0 {
		t.Errorf("%g allocations", n)
	}
}
