package groups_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nodecast/nodecast/models/groups"
)

const rack, row, build = 0, 1, 2

// fleet has racks of 25, rows of 100 and five builds. Each node fails with the chance that risk gives.
func fleet(nodes int, seed uint64, risk func(node int) float64) groups.Fleet {
	random := rand.New(rand.NewPCG(seed, 0))
	f := groups.Fleet{Exposure: make([]float64, nodes), Failures: make([]int, nodes), Labels: make([][]int32, 3)}
	for node := range nodes {
		f.Exposure[node] = 30
		for label, value := range []int{rack: node / 25, row: node / 100, build: node % 5} {
			f.Labels[label] = append(f.Labels[label], int32(value))
		}
		if random.Float64() < risk(node) {
			f.Failures[node] = 1
		}
	}
	return f
}

func standingOut(t testing.TB, f groups.Fleet) (out []*groups.Group) {
	t.Helper()
	all, err := groups.Compare(f)
	if err != nil {
		t.Fatal(err)
	}
	for _, g := range all {
		if g.StandsOut {
			out = append(out, g)
		}
	}
	return out
}

func TestWorkedByHand(t *testing.T) {
	// Half of the nodes hold 9 of the 10 that failed: P = (10+1)/2^10, doubled for two groups.
	f := groups.Fleet{Labels: make([][]int32, 1)}
	for node := range 100 {
		f.Exposure, f.Failures, f.Labels[0] = append(f.Exposure, 1), append(f.Failures, 0), append(f.Labels[0], int32(node/50))
		if node > 40 && node <= 50 {
			f.Failures[node] = 2
		}
	}
	g := standingOut(t, f)[0]
	// The Clopper-Pearson interval of 9 in 10 is 0.55498 to 0.99747.
	want := []float64{50, 9, 18, 5, 9, 22.0 / 1024, 0.55498 / 0.44502, 0.997471 / 0.002529}
	for i, got := range []float64{float64(g.Nodes), float64(g.FailedNodes), float64(g.Failures), g.Expected, g.Ratio, g.Chance, g.Low, g.High} {
		if math.Abs(got/want[i]-1) > 1e-3 {
			t.Errorf("figure %d is %v, want %v", i, got, want[i])
		}
	}
}

func TestQuietOnNoise(t *testing.T) {
	alarms := 0
	for seed := range uint64(100) {
		f := fleet(5000, seed, func(int) float64 { return 0.03 })
		f.Failures[7] = 200 // a bad node is not a bad rack
		alarms += min(len(standingOut(t, f)), 1)
	}
	if alarms > 5 {
		t.Errorf("%d of 100 fleets of noise had a group that stood out", alarms)
	}
}

func TestLongerServiceIsNotAFault(t *testing.T) {
	f := fleet(10_000, 1, func(node int) float64 { return -math.Expm1(-0.02 * float64(1+9*min(node%5, 1))) })
	for node := range f.Exposure {
		f.Exposure[node] = float64(1 + 9*min(node%5, 1))
	}
	if found := standingOut(t, f); len(found) > 0 {
		t.Errorf("%+v stood out", *found[0])
	}
}

func TestFindsCausesAndExplainsTheirEchoes(t *testing.T) {
	found := standingOut(t, fleet(20_000, 1, func(node int) float64 {
		switch {
		case node/25 == 9:
			return 0.8
		case node%5 == 3:
			return 0.03
		}
		return 0.01
	}))
	if len(found) != 3 {
		t.Fatalf("%d groups stood out, want a rack, its row and a build", len(found))
	}
	for _, g := range found {
		echo := g.ExplainedBy != nil && g.ExplainedBy.Label == rack
		if g.Value != []int32{rack: 9, row: 2, build: 3}[g.Label] || echo != (g.Label == row) || g.Low <= 1 {
			t.Errorf("unexpected %+v", *g)
		}
	}
}

func TestASmallOverlapExplainsNothing(t *testing.T) {
	// A whole rack fails. A rare build only just stands out, with under half of its excess in that rack.
	f := fleet(1000, 1, func(int) float64 { return 0 })
	for node := range f.Failures {
		if node < 25 || node%10 == 0 || node > 900 && node%10 == 1 {
			f.Failures[node] = 1
		}
		if f.Labels[build][node] = int32(node / 2 % 2); node < 5 || node >= 930 {
			f.Labels[build][node] = 2
		}
	}
	found := standingOut(t, f)
	i := slices.IndexFunc(found, func(g *groups.Group) bool { return g.Label == build })
	if i < 0 || found[i].ExplainedBy != nil {
		t.Errorf("the build should stand out by itself; it is at %d of %d", i, len(found))
	}
}

func TestNothingToCompare(t *testing.T) {
	for name, f := range map[string]groups.Fleet{
		"no nodes":    {Labels: make([][]int32, 2)},
		"no failures": fleet(200, 1, func(int) float64 { return 0 }),
		"all failed":  fleet(200, 1, func(int) float64 { return 1 }),
		"no exposure": {Exposure: []float64{0, 0}, Failures: []int{1, 0}, Labels: [][]int32{{0, 1}, {-1, -1}}},
	} {
		if found := standingOut(t, f); len(found) > 0 {
			t.Errorf("%s: %+v stood out", name, *found[0])
		}
	}
	if _, err := groups.Compare(groups.Fleet{Exposure: []float64{math.NaN()}, Failures: []int{0}}); err == nil {
		t.Error("an exposure of NaN was accepted")
	}
}

func BenchmarkCompareGroups(b *testing.B) {
	f := fleet(500_000, 1, func(node int) float64 { return 0.02 + 0.01*float64(node%5) })
	for len(f.Labels) < 24 {
		f.Labels = append(f.Labels, f.Labels[len(f.Labels)%3])
	}
	for b.Loop() {
		standingOut(b, f)
	}
}
