package placement

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/fleet/fleettest"
)

func named(names ...string) *fleet.Snapshot {
	nodes := make([]fleettest.Node, len(names))
	for i, name := range names {
		nodes[i].Name = name
	}
	return fleettest.Snapshot(now, nodes...)
}

func TestNamesMatchWithoutGuessing(t *testing.T) {
	finder := new(Names).In(named("a", "b.east.example", "twin.east", "twin.west", "GPU1", "Mixed.Example", "10.0.0.1", "7", "both", "both.east"))
	for theirs, ours := range map[string]string{
		"a": "a", "A": "a", "a.example": "a", "b": "b.east.example", "B.East.Example": "b.east.example", "b.west.example": "",
		"twin": "", "twin.west": "twin.west", "gpu1": "GPU1", "gpu1.example": "GPU1", "mixed": "Mixed.Example", "mixed.example": "Mixed.Example",
		"10": "", "7.0.0.1": "", "both": "both", "both.east": "both.east", "": "", ".": "",
	} {
		got := ""
		if n := finder.FindAll([]string{theirs})[0]; n.Known() {
			got = n.Name()
		}
		if got != ours {
			t.Errorf("%q matches %q, not %q", theirs, got, ours)
		}
	}
}

func TestNamesFollowTheFleet(t *testing.T) {
	var names Names
	for _, size := range []int{3, 3000} {
		all := make([]string, size)
		for i := range all {
			all[i] = fmt.Sprintf("n%d.example", i)
		}
		names.In(named(all...))
		grown := named(append(all, "new.example")...)
		if !names.Promptly(grown).FindAll([]string{"n1"})[0].Known() {
			t.Errorf("%d nodes: an old node is lost while a new one is indexed", size)
		}
		if !names.In(grown).FindAll([]string{"new"})[0].Known() {
			t.Errorf("%d nodes: the new node is unknown", size)
		}
	}
}

func TestOldAliasesNeverGiveAnotherNode(t *testing.T) {
	old := new(Names).In(named("a.example", "b.example"))
	got := Finder{named("b.example", "a.example", "c"), old.aliases}.FindAll([]string{"a", "a.example", "c"})
	if got[0].Known() || got[1].Name() != "a.example" || got[2].Name() != "c" {
		t.Errorf("%+v", got)
	}
}

func TestPlaceAnswersInTheCallersNames(t *testing.T) {
	ranking := fleettest.Snapshot(now, fleettest.Node{Name: "good.example"}, fleettest.Node{Name: "bad.example", Score: 1, Faulty: true})
	got, err := new(Names).In(ranking).Advise(now).Place(Request{Count: new(3), Candidates: []string{"bad", "good", "good.example"}}, rand.New(rand.NewPCG(1, 1)))
	if err != nil || len(got) != 1 || got[0].Node != "good" || got[0].Rank != 2 {
		t.Errorf("%+v, %v", got, err)
	}
}
