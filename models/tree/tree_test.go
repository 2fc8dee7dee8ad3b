package tree

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var nan = float32(math.NaN())

// portably runs f with the kernels' portable twins.
func portably(f func()) {
	was := avx2
	defer func() { avx2 = was }()
	avx2 = false
	f()
}

// noisy draws a table with missing, infinite and repeated values, and targets that depend on it.
func noisy(rows int, s Shape, seed uint64) (Table, Targets) {
	random := rand.New(rand.NewPCG(seed, 0))
	x := Table{Rows: rows}
	targets := Targets{Weight: Weights(nil, rows)}
	for range rows {
		pull := random.NormFloat64()
		for f := range s.Numbers {
			v := random.NormFloat64()
			pull += v * float64(f%3-1)
			v = []float64{v, math.Round(v)}[f%2]
			x.Numbers = append(x.Numbers, float32([]float64{math.NaN(), math.Inf(1), math.Inf(-1), v}[min(random.IntN(30), 3)]))
		}
		for label := range s.Labels {
			code := random.Int32N(int32(3+40*label)) - 1
			pull += float64(2 * (code%3 - 1))
			x.Labels = append(x.Labels, code)
		}
		targets.Pull, targets.Curvature = append(targets.Pull, float32(pull)), append(targets.Curvature, 0.5+random.Float32())
	}
	targets.Mass = targets.Curvature
	return x, targets
}

func upTo[T int | uint32](n int) (out []T) {
	for i := range n {
		out = append(out, T(i))
	}
	return out
}

func regress(x Table, targets Targets, limits Limits, features []int) (Tree, []float32) {
	scores, rows := make([]float32, x.Rows), upTo[uint32](x.Rows)
	drawn := min(x.Rows, 2500) // any others are scored, but not learnt from
	return NewRegressor(Bin(x, MaxBins), limits, Steps{Rate: 1, L2: 2}).Grow(rows[:drawn], rows[drawn:], features, targets, scores), scores
}

func TestKeysSortAsNumbersDo(t *testing.T) {
	x, _ := noisy(1000, Shape{Numbers: 2}, 1)
	for _, n := range []int{0, 10, len(x.Numbers)} {
		var items []uint64
		for i, v := range x.Numbers[:n] {
			items = append(items, uint64(Key(v))<<32|uint64(i))
		}
		want := slices.Sorted(slices.Values(x.Numbers[:n]))
		for i, item := range SortHigh(items, make([]uint64, n)) {
			if got := value(uint32(item >> 32)); got != want[i] && want[i] == want[i] {
				t.Fatalf("place %d holds %v, want %v", i, got, want[i])
			}
		}
		if !slices.IsSorted(items) {
			t.Error("equal keys changed order")
		}
	}
}

func TestRareValuesKeepTheirBins(t *testing.T) {
	x := Table{Rows: 200_000, Numbers: make([]float32, 200_000)}
	for i := range 2000 {
		x.Numbers[100*i+1] = float32(1 + i)
	}
	if edges := Bin(x, MaxBins).edges[0]; len(edges) < 30 || edges[0] > 100 {
		t.Errorf("a counter that is nearly always 0 has the edges %v", edges)
	}
}

func TestPackedSumsAreClose(t *testing.T) {
	_, targets := noisy(5000, Shape{Numbers: 1}, 1)
	var p packing
	each := make([]sums, 5000)
	p.pack(each, upTo[uint32](5000), targets.Pull, targets.Mass)
	for _, sign := range []float32{1, -1} { // the subsets nearest to overflowing
		var total sums
		var a, b float64
		n := 0
		for row, v := range targets.Pull {
			if v*sign > 0 {
				total, a, b, n = total+each[row], a+float64(v), b+float64(targets.Mass[row]), n+1
			}
		}
		if p.count(total) != n || math.Abs(p.a(total)/a-1) > 1e-4 || math.Abs(p.b(total)/b-1) > 1e-4 {
			t.Errorf("got %v, %v and %d, want %v, %v and %d", p.a(total), p.b(total), p.count(total), a, b, n)
		}
	}
}

func TestRegressorFindsTheBestSplit(t *testing.T) {
	for seed := range uint64(10) {
		x, targets := noisy(300, Shape{Numbers: 18}, seed)
		want := 0.0
		for f, edges := range Bin(x, MaxBins).edges {
			for i := range 2 * len(edges) {
				n := Node{Feature: int32(f), Threshold: edges[i/2], MissingLeft: i%2 == 0}
				var pull, mass, rows [2]float64
				for row := range x.Rows {
					side := n.child(x.Slice(row, row+1).Numbers, nil)
					pull[side], mass[side], rows[side] = pull[side]+float64(targets.Pull[row]), mass[side]+float64(targets.Mass[row]), rows[side]+1
				}
				if min(rows[0], rows[1]) >= 20 {
					want = max(want, pull[0]*pull[0]/(mass[0]+2)+pull[1]*pull[1]/(mass[1]+2)-(pull[0]+pull[1])*(pull[0]+pull[1])/(mass[0]+mass[1]+2))
				}
			}
		}
		if got, _ := regress(x, targets, Limits{Leaves: 2, MinLeaf: 20}, upTo[int](18)); math.Abs(float64(got[0].Gain)/want-1) > 1e-4 {
			t.Errorf("seed %d: gain %v, but trying every split gives %v", seed, got[0].Gain, want)
		}
	}
}

func TestClassifierFindsTheBestSubset(t *testing.T) {
	// Values 0 and 2 fail in 8 rows of 10, and 1, 3 and 4 in 1 of 10.
	x := Table{Rows: 50}
	failed, healthy := make([]float32, 50), make([]float32, 50)
	for row := range 50 {
		x.Labels = append(x.Labels, int32(row/10))
		failed[row] = float32(bit(row%10 < []int{8, 1, 8, 1, 1}[row/10]))
		healthy[row] = 1 - failed[row]
	}
	got := NewClassifier(Bin(x, MaxBins), Limits{Leaves: 2, MinLeaf: 1}, 1, 0, failed, healthy).Grow(upTo[uint32](50), rand.New(rand.NewPCG(1, 1)))
	const gain = 50*0.664064 - 20*0.500402 - 30*0.325083 // the entropies of 0.38, 0.8 and 0.1
	if len(got) != 3 || !slices.Equal(got[0].Right, []int32{0, 2}) || math.Abs(float64(got[0].Gain-gain)) > 1e-3 {
		t.Fatalf("got %+v, want values 0 and 2 set apart for a gain of %v", got, gain)
	}
	for code, want := range map[int32]float32{0: 0.8, 1: 0.1, Missing: 0.1, Unseen: 0.1} {
		if v := got.Value(nil, []int32{code}); math.Abs(float64(v-want)) > 1e-4 {
			t.Errorf("code %d gives %v, want %v", code, v, want)
		}
	}
}

func TestGrowthKeepsItsLimitsOnEitherKernel(t *testing.T) {
	x, targets := noisy(3000, Shape{Numbers: 39}, 1)
	for _, features := range [][]int{upTo[int](39), {0, 2, 3, 5, 9, 20}} {
		limits := Limits{Leaves: 40, Depth: 6, MinLeaf: 25}
		tree, scores := regress(x, targets, limits, features)
		portably(func() {
			if _, twin := regress(x, targets, limits, features); !slices.Equal(scores, twin) {
				t.Error("the portable twins grew another tree")
			}
		})
		rows := map[float32]int{}
		for row, score := range scores {
			rows[score]++
			if v := tree.Value(x.Slice(row, row+1).Numbers, nil); v != score {
				t.Fatalf("row %d was grown into a leaf of %v, but walks to %v", row, score, v)
			}
		}
		depth := make([]int, len(tree))
		for i, n := range tree {
			if n.Left != 0 {
				depth[n.Left], depth[n.Left+1] = depth[i]+1, depth[i]+1
			}
			if n.Left == 0 && rows[n.Value] < limits.MinLeaf || n.Left != 0 && !slices.Contains(features, int(n.Feature)) {
				t.Errorf("node %+v breaks a limit", n)
			}
		}
		if len(rows) != limits.Leaves || slices.Max(depth) != limits.Depth {
			t.Errorf("%d leaves, depth %d", len(rows), slices.Max(depth))
		}
	}
}

func TestScorerMatchesTheWalk(t *testing.T) {
	e := &Ensemble{Shape: Shape{Numbers: 9}, Trees: []Tree{{{Value: 3}}}}
	for seed, leaves := range []int{2, 31, 32, 33, 64, 5} {
		x, targets := noisy(1000, e.Shape, uint64(seed))
		tree, _ := regress(x, targets, Limits{Leaves: leaves, MinLeaf: 1}, upTo[int](9))
		e.Trees = append(e.Trees, tree)
	}
	s := NewScorer(e)
	for _, rows := range []int{0, 1, 5, 64, 66, 1001} {
		x, _ := noisy(rows, e.Shape, 9)
		got, want := slices.Repeat([]float32{nan}, rows), make([]float32, rows)
		s.Sum(x, got)
		portably(func() { s.Sum(x, want) })
		if !slices.Equal(got, want) {
			t.Errorf("%d rows: got %v, want %v", rows, got, want)
		}
	}
}

func TestLookupMatchesTheWalk(t *testing.T) {
	e := &Ensemble{Shape: Shape{Numbers: 3, Labels: 4}}
	x, targets := noisy(3000, e.Shape, 1)
	failed, healthy := make([]float32, x.Rows), make([]float32, x.Rows)
	for row, pull := range targets.Pull {
		failed[row], healthy[row] = float32(bit(pull > 0)), float32(bit(pull <= 0))
	}
	c := NewClassifier(Bin(x, MaxBins), Limits{Leaves: MaxLeaves, MinLeaf: 1}, 2, 0, failed, healthy)
	for seed := range uint64(5) {
		e.Trees = append(e.Trees, c.Grow(upTo[uint32](x.Rows), rand.New(rand.NewPCG(seed, 0))))
	}
	l, err := NewLookup(e)
	if err != nil {
		t.Fatal(err)
	}
	x, _ = noisy(500, e.Shape, 2)
	copy(x.Labels, []int32{Unseen, 9999, -7})
	got := make([]float32, 7*x.Rows)
	l.Outputs(x, got, 7)
	for row := range x.Rows {
		for i, tree := range e.Trees {
			if one := x.Slice(row, row+1); got[7*row+i] != tree.Value(one.Numbers, one.Labels) {
				t.Fatalf("row %d, tree %d: got %v, want %v", row, i, got[7*row+i], tree.Value(one.Numbers, one.Labels))
			}
		}
	}
}

func TestMeetAllMatchesItsTwin(t *testing.T) {
	meet := func() (out []float32) {
		random := rand.New(rand.NewPCG(1, 1))
		var r Ranking
		r.Reset(45)
		for i := range r.Score {
			r.Score[i], r.Odds[i] = -float32(i)/9, float32(math.Exp(-float64(i)/9))
			r.Gain[i], r.Discount[i], r.Weight[i] = float32(random.IntN(3)), 1/float32(i+1), random.Float32()
		}
		for upper := range r.Score {
			out = append(out, r.MeetAll(upper, 0.01, 1))
		}
		return slices.Concat(out, r.Pull, r.Curvature)
	}
	got := meet()
	portably(func() {
		for i, want := range meet() {
			if math.Abs(float64(got[i]-want)) > 1e-5 {
				t.Errorf("figure %d is %v, want %v", i, got[i], want)
			}
		}
	})
}

// FuzzEnsemble holds that whatever passes Check can be predicted with, and by every path alike.
func FuzzEnsemble(f *testing.F) {
	f.Add([]byte{1, 0, 3, 0, 0, 1, 3, 1, 9, 0, 0, 2, 0, 0, 4})
	f.Add([]byte{1, 2, 3, 0, 0, 1, 0, 0, 2})
	f.Add([]byte{1, 0, 0, 1, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		e := &Ensemble{Shape: Shape{Numbers: 2}, Trees: []Tree{nil}}
		for b := range slices.Chunk(data[:len(data)/3*3], 3) {
			v := int8(b[2])
			e.Trees[0] = append(e.Trees[0], Node{
				Left: b[0], Feature: int32(int8(b[1])), Threshold: float32(v) / 8, MissingLeft: v%2 == 0, Value: float32(v), Right: []int32{int32(v) / 8},
			})
			e.Shape.Labels |= bit(b[1] == 2)
		}
		if e.Check() != nil {
			return
		}
		x, _ := noisy(20, e.Shape, 1)
		l, err := NewLookup(e)
		if err != nil {
			t.Fatal(err)
		}
		outputs, parts := make([]float32, x.Rows), make([]float64, 3)
		l.Outputs(x, outputs, 1)
		totals := slices.Clone(outputs)
		if e.Shape.Labels == 0 {
			NewScorer(e).Sum(x, totals)
		}
		for row, got := range outputs {
			if base := e.Attribute(x, row, parts); float64(got) != base+parts[0]+parts[1]+parts[2] || got != totals[row] {
				t.Fatalf("row %d: lookup %v, scorer %v, attributions %v + %v", row, got, totals[row], base, parts)
			}
		}
	})
}
