package nn

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestDamagedStateIsRefused(t *testing.T) {
	check := func(want string, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
	for want, spoil := range map[string]func(*LSTMState){
		"shape needs":       func(s *LSTMState) { s.Weights = s.Weights[1:] },
		"weights[3] is NaN": func(s *LSTMState) { s.Weights[3] = float32(math.NaN()) },
		"weights[0] is 1e":  func(s *LSTMState) { s.Weights[0] = 1e30 },
		"signals is -1":     func(s *LSTMState) { s.Shape.Signals = -1 },
		"number of steps":   func(s *LSTMState) { s.Shape.Steps = math.MaxInt },
		"not a multiple":    func(s *LSTMState) { s.Shape.Cells++ },
		"cells x steps":     func(s *LSTMState) { s.Shape.Cells, s.Shape.Steps = maxCells, maxSteps },
	} {
		state := mustLSTM(t, small).State()
		spoil(&state)
		_, err := RestoreLSTM(state)
		check(want, err)
	}
	for want, spoil := range map[string]func(*MLPState){
		"0 layer sizes":    func(s *MLPState) { s.Sizes = nil },
		"smallest layer":   func(s *MLPState) { s.Sizes[1] = 0 },
		"largest layer":    func(s *MLPState) { s.Sizes[1] = math.MaxInt },
		"shape needs":      func(s *MLPState) { s.Sizes[1]++ },
		"0 means":          func(s *MLPState) { s.Mean = nil },
		"squares[2] is -1": func(s *MLPState) { s.Square[2] = -1 },
	} {
		state := mustMLP(t, 1, 2, 3, 1).State()
		spoil(&state)
		_, err := RestoreMLP(state, 1)
		check(want, err)
	}
}

// FuzzRestore checks that whatever is accepted can be used, and gives finite
// results. It makes as many weights as the sizes ask for, give or take extra,
// because a fuzzer would seldom get past that check by itself.
func FuzzRestore(f *testing.F) {
	f.Add(3, 4, 16, 5, int8(0), float32(0.1), float32(-2))
	f.Add(0, 1, 32, 1, int8(0), float32(0), float32(1e-44))
	f.Add(33, 2, 16, 17, int8(0), float32(maxWeight), float32(-maxWeight))
	f.Add(3, 4, 16, 5, int8(-1), float32(1), float32(math.Inf(1)))
	f.Add(-1, math.MaxInt, math.MinInt, 0, int8(0), float32(1), float32(1))
	f.Fuzz(func(t *testing.T, a, b, c, d int, extra int8, w0, w1 float32) {
		weights := func(p plan) []float32 {
			n := min(max(p.count()+int(extra), 0), 30_000)
			return slices.Repeat([]float32{w0, w0, w1}, n/3+1)[:n]
		}
		finite := func(values []float32) {
			if slices.ContainsFunc(values, func(v float32) bool { return !within(v, -math.MaxFloat32, math.MaxFloat32) }) {
				t.Errorf("results %v", values)
			}
		}
		shape := Shape{Signals: a, Steps: b, Cells: c, Dense: d}
		if net, err := RestoreLSTM(LSTMState{shape, weights(shape.plan())}); err == nil {
			fill := fillFrom(normals(2*shape.window(), 1))
			finite(predict(t, net, 2, fill))
			net.NewExplainer().Gradients(0, 2, fill)
		}
		sizes := []int{a, b, c, d}
		saved := weights(plan{}.withLayers(sizes))
		if m, err := RestoreMLP(MLPState{sizes, saved, saved, make([]float32, len(saved)), uint64(extra)}, 2); err == nil {
			finite(m.Forward(normals(2*a, 1)))
			learn(m, normals(a, 2))
		}
	})
}
