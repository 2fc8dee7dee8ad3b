package gossip

import (
	"bytes"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

func TestTestimony(t *testing.T) {
	start, here := time.Unix(1e9, 0), poolID("r")
	now := start.Add(time.Hour)
	lose := func(v *view, name string, answers ...bool) {
		v.lose(name, now.Add(-time.Minute))
		for _, answered := range answers {
			v.knocked(name, answered, now)
		}
	}
	for name, c := range map[string]struct {
		happen func(*view)
		want   string // reached, dead, cut off, left, peers_aging, peers_dead
	}{
		"all well":           {func(*view) {}, "2 0 0 0 50 0"},
		"death":              {func(v *view) { lose(v, "a", false, false) }, "1 1 0 0 100 50"},
		"a rumour":           {func(v *view) { lose(v, "a", false) }, "1 0 0 0 100 0"},
		"never met":          {func(v *view) { lose(v, "c", false, false) }, "2 0 0 0 50 0"},
		"never probed":       {func(v *view) { v.alive("c", "", card{Pool: here}, now); lose(v, "c", false, false) }, "2 0 0 0 50 0"},
		"agent killed":       {func(v *view) { lose(v, "a", true, false, false) }, "1 0 0 1 100 0"},
		"goodbye":            {func(v *view) { v.goodbye("a", 1, now); lose(v, "a", false, false) }, "1 0 0 1 100 0"},
		"an old goodbye":     {func(v *view) { v.goodbye("a", 9, now); lose(v, "a", false, false) }, "1 1 0 0 100 50"},
		"cut off":            {func(v *view) { v.alive("a", "", card{Pool: here, CutOff: true}, now) }, "2 0 1 0 50 0"},
		"another pool's":     {func(v *view) { v.alive("x", "", card{Pool: 7}, now) }, "2 0 0 0 50 0"},
		"we are isolated":    {func(v *view) { lose(v, "a", false, false); lose(v, "b", false, false) }, "0 0 0 0 - -"},
		"isolation nears":    {func(v *view) { lose(v, "a", false, false); v.acked = now.Add(-61 * time.Second) }, "1 0 0 0 100 0"},
		"firewalled inbound": {func(v *view) { lose(v, "a", false, false); v.pinged = start }, "0 0 0 0 - -"},
	} {
		v := &view{peers: map[string]*peer{}, acked: now, pinged: now}
		v.assign(&wire.GossipPlan{Pool: "r", Peers: []wire.GossipPeer{{Node: "a"}, {Node: "b"}, {Node: "c"}}}, start)
		v.alive("a", "", card{Run: 1, Pool: here, State: hint.OK}, start)
		v.alive("b", "", card{Run: 2, Pool: here, State: hint.Warning}, start)
		v.answered("a", now)
		v.answered("b", now)
		c.happen(v)
		var signals signal.Values
		w := v.testify(now, slowestProbe, &signals)
		got := fmt.Sprint(w.Reached, len(w.Dead), len(w.CutOff), len(w.Left))
		for _, id := range []signal.ID{signal.PeersAging, signal.PeersDead} {
			if x, ok := signals.Get(id); ok {
				got += fmt.Sprint(" ", x)
			} else {
				got += " -"
			}
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestPeersAStageApartInARotationStillMeet(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	old, fresh := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	start := func(name string, port uint16) *list {
		g := New(nil, zerolog.Nop())
		tr, err := listen(netip.MustParseAddr("127.0.0.1"), int(port), &g.bytes, g.listLog)
		must(err)
		g.list, err = g.open(name, tr, [][]byte{old}, time.Hour)
		must(err)
		t.Cleanup(g.close)
		return g.list
	}
	a := start("a", 0)
	b, stale := start("b", a.addr.Port()), start("stale", 0) // b's port is taken
	for _, keys := range [][][]byte{{old, fresh}, {fresh, old}, {fresh}} {
		for _, l := range []*list{a, b} {
			must(l.rekey(keys))
			_, err := a.Join([]string{b.addr.String()})
			must(err)
		}
	}
	if _, err := stale.Join([]string{a.addr.String()}); err == nil {
		t.Error("the old key still works")
	}
}
