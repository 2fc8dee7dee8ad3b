package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/fleet/fleettest"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func node(name string, risk float64, rack string) fleettest.Node {
	return fleettest.Node{Name: name, Score: risk, Risk: risk, Labels: map[string]string{"rack": rack}}
}

// mixed is 24 typical nodes in racks r0 to r2, and one of every other kind in rack odd.
func mixed() *fleet.Snapshot {
	nodes := []fleettest.Node{node("low", 0.001, "odd"), node("elevated", 0.04, "odd"), node("high", 0.2, "odd")}
	for name, change := range map[string]func(*fleettest.Node){
		"faulty":      func(n *fleettest.Node) { n.Faulty = true },
		"aging":       func(n *fleettest.Node) { n.Hint = wire.Hint{State: hint.Aging} },
		"warning":     func(n *fleettest.Node) { n.Hint = wire.Hint{State: hint.Warning} },
		"silent":      func(n *fleettest.Node) { n.Flags = fleet.Silent },
		"down":        func(n *fleettest.Node) { n.Flags = fleet.Down },
		"maintenance": func(n *fleettest.Node) { n.Flags = fleet.Maintenance },
	} {
		nodes = append(nodes, node(name, 0.01, "odd"))
		change(&nodes[len(nodes)-1])
	}
	for i := range 24 {
		nodes = append(nodes, node(fmt.Sprint("n", i), 0.01, fmt.Sprint("r", i%3)))
	}
	return fleettest.Snapshot(now, nodes...)
}

func place(t *testing.T, a Advice, seed uint64, count int, req Request) (names []string) {
	t.Helper()
	req.Count = &count
	choices, err := a.Place(req, rand.New(rand.NewPCG(seed, 0)))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range choices {
		names = append(names, c.Node)
	}
	return names
}

func TestARetiredNodeGetsNoWorkEvenFromAStaleRanking(t *testing.T) {
	s := fleettest.Snapshot(now, fleettest.Node{Name: "old", Flags: fleet.Retired}, fleettest.Node{Name: "new"})
	for _, at := range []time.Time{now, now.Add(time.Hour)} {
		a := new(Names).In(s).Advise(at)
		if got := place(t, a, 1, 2, Request{Candidates: List{"old", "new"}}); !slices.Equal(got, []string{"new"}) || a.BandOf("old") != Avoid || a.Reason("old") != "retired" {
			t.Errorf("chose %v; the retired node is %s: %s", got, a.BandOf("old"), a.Reason("old"))
		}
	}
}

func TestAMistypedLabelIsNamed(t *testing.T) {
	for _, req := range []Request{{Spread: "rakc"}, {Selector: map[string]string{"rakc": "r1"}}} {
		if _, err := Advise(mixed(), now).Place(req, nil); err == nil || !strings.Contains(err.Error(), `"rakc"`) {
			t.Errorf("%+v: got %v", req, err)
		}
	}
}

func TestBands(t *testing.T) {
	fresh, stale := Advise(mixed(), now), Advise(mixed(), now.Add(time.Hour))
	for name, want := range map[string]Band{
		"low": Low, "n1": Typical, "stranger": Typical, "elevated": Elevated, "aging": Elevated, "silent": Elevated,
		"high": High, "faulty": Avoid, "warning": Avoid, "down": Avoid, "maintenance": Avoid,
	} {
		if got := fresh.BandOf(name); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
		if name != "maintenance" && (stale.BandOf(name) != Typical || !strings.Contains(stale.Reason(name), "1h0m0s old")) {
			t.Errorf("in a stale ranking %s is %s: %s", name, stale.BandOf(name), stale.Reason(name))
		}
	}
}

func TestAFleetOutOfContactIsStale(t *testing.T) {
	a, b := node("a", 0.5, ""), node("b", 0.1, "")
	a.Flags, b.Flags = fleet.Silent, fleet.Silent
	if Advise(fleettest.Snapshot(now, a, b, node("c", 0.1, "")), now).Stale == "" || Advise(fleet.Empty(), now).Stale == "" {
		t.Error("want both stale")
	}
}

func TestCallersScatterOverHealthyNodesOnly(t *testing.T) {
	a, first := Advise(mixed(), now), map[string]int{}
	for seed := range uint64(1000) {
		first[place(t, a, seed, 1, Request{})[0]]++
	}
	for name, times := range first {
		if a.BandOf(name) > Typical || times > 400 {
			t.Errorf("%s (%s) came first %d times in 1000", name, a.BandOf(name), times)
		}
	}
	if len(first) < 20 || first["low"] <= first["n0"] {
		t.Errorf("first choices: %v", first)
	}
}

func TestRiskyNodesComeLastAndUnfitOnesNever(t *testing.T) {
	for _, spread := range []string{"", "rack"} {
		all := place(t, Advise(mixed(), now), 1, 100, Request{Spread: spread})
		if len(all) != 29 || !slices.Equal(all[27:], []string{"silent", "high"}) {
			t.Errorf("spread %q: %v", spread, all)
		}
	}
}

func TestCandidatesSelectorAndSpread(t *testing.T) {
	a := Advise(mixed(), now)
	for _, c := range []struct {
		req  Request
		want []string
	}{
		{Request{Candidates: []string{"high", "stranger", "faulty", "stranger"}}, []string{"stranger", "high"}},
		{Request{Candidates: []string{"n0", "n1", "stranger"}, Selector: map[string]string{"rack": "r1"}}, []string{"n1"}},
		{Request{Candidates: []string{}}, nil},
		{Request{Selector: map[string]string{"rack": "none"}}, nil},
	} {
		if got := place(t, a, 1, 5, c.req); !slices.Equal(got, c.want) {
			t.Errorf("%+v gave %v, want %v", c.req, got, c.want)
		}
	}
	for seed := range uint64(50) {
		racks := map[string]int{}
		for _, name := range place(t, a, seed, 8, Request{Spread: "rack"}) {
			n, _ := a.Find(name)
			racks[n.Label("rack")]++
		}
		if racks["r0"] != 2 || racks["r1"] != 2 || racks["r2"] != 2 || racks["odd"] != 2 {
			t.Fatalf("eight nodes fell on %v", racks)
		}
	}
	if _, err := a.Place(Request{Spread: "rakc"}, nil); err == nil {
		t.Error("spreading over a label that no node has is no error")
	}
}

func BenchmarkPlace(b *testing.B) {
	for _, size := range []int{100, 10_000, 100_000, 500_000} {
		nodes, rng := make([]fleettest.Node, size), rand.New(rand.NewPCG(1, 1))
		for i := range nodes {
			nodes[i] = node(fmt.Sprint("n", i), rng.ExpFloat64()/1000, fmt.Sprint("r", i/40))
		}
		a := Advise(fleettest.Snapshot(now, nodes...), now)
		for _, spread := range []string{"", "rack"} {
			b.Run(fmt.Sprintf("nodes=%d/spread=%s", size, spread), func(b *testing.B) {
				for b.Loop() {
					if _, err := a.Place(Request{Count: new(10), Spread: spread}, rng); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
