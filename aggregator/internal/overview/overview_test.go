package overview

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/fleet/fleettest"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func small() *fleet.Snapshot {
	node := func(name, rack string, risk float64, state hint.State, left time.Duration, flags fleet.Flags) fleettest.Node {
		n := fleettest.Node{Name: name, Score: risk, Risk: risk, Flags: flags, Hint: wire.Hint{State: state}, Labels: map[string]string{"rack": rack}}
		if left > 0 {
			n.Hint.Exhaustion = wire.At(now.Add(left))
		}
		return n
	}
	return fleettest.Snapshot(now,
		node("risky", "r10", 0.8, hint.OK, 0, fleet.Simulated),
		node("stalled", "r10", 0.06, hint.Aging, 0, 0),
		node("aging", "r10", 0.05, hint.Aging, 50*time.Hour, 0),
		node("later", "r9", 0.04, hint.Warning, 9*time.Hour, 0),
		node("sooner", "r9", 0.03, hint.Warning, 2*time.Hour, fleet.WrongClock),
		node("critical", "r9", 0.02, hint.Critical, 3*time.Hour, 0),
		node("dead", "r9", 0, hint.Critical, time.Minute, fleet.Down|fleet.Silent),
		node("quiet", "", 0, hint.Warning, time.Minute, fleet.Silent),
		node("mended", "", 0, hint.OK, 0, fleet.Maintenance|fleet.Down),
		node("well", "", 0, hint.OK, 0, 0))
}

func TestSummary(t *testing.T) {
	want := Counts{Critical: 1, Warning: 2, Aging: 2, AtRisk: 1, Down: 1, Silent: 1, Suspect: 1, Maintenance: 1}
	if s := Summarize(small(), now); s.Counts != want || s.Stale != "" || s.Simulated != 1 || s.Nodes != 10 || float32(s.MeanRisk) != 0.1 {
		t.Errorf("got %+v", s)
	}
	if s := Summarize(small(), now.Add(time.Hour)); s.Counts != want || s.Stale == "" {
		t.Errorf("an old ranking must say so, and keep what it knew: %+v", s)
	}
	if _, err := json.Marshal(Summarize(fleet.Empty(), now)); err != nil {
		t.Errorf("without nodes: %v", err)
	}
}

func TestList(t *testing.T) {
	hints := []string{"critical", "warning", "aging"}
	for _, c := range []struct {
		query Query
		want  string
	}{
		{Query{Limit: 2}, "10 [risky stalled] []"},
		{Query{Limit: 9, Show: hints}, "5 [critical sooner later aging stalled] []"},
		{Query{Limit: 2, Offset: 1, Show: hints}, "5 [sooner later] []"},
		{Query{Limit: 2, Offset: 99}, "10 [] []"},
		{Query{Limit: 9, Show: []string{"at_risk"}}, "1 [risky] []"},
		{Query{Limit: 9, Show: []string{"down", "silent", "suspect"}}, "3 [sooner dead quiet] []"},
		{Query{Limit: 9, Show: hints, Labels: []string{"rack=r10"}}, "2 [aging stalled] []"},
		{Query{Limit: 9, Search: "RI"}, "2 [risky critical] []"},
		{Query{Limit: 9, Search: "Rack=R1"}, "0 [] [{rack r10 3}]"},
	} {
		list, err := ListOf(small(), c.query)
		var names []string
		for _, row := range list.Nodes {
			names = append(names, row.Node)
		}
		if got := fmt.Sprint(list.Total, names, list.Groups); got != c.want || err != nil {
			t.Errorf("%+v: got %s, %v; want %s", c.query, got, err, c.want)
		}
	}
}

func TestHeat(t *testing.T) {
	for _, c := range []struct {
		query HeatQuery
		want  string
	}{
		{HeatQuery{By: "rack"}, `["r9" "r10" ""] [4 3 3] [0.0225 0.303 0] [3 0 0] [1 0 1]`},
		{HeatQuery{By: "unknown", Labels: []string{"rack=r10"}}, `[""] [3] [0.303] [0] [0]`},
		{HeatQuery{By: "rack", Labels: []string{"rack=none"}}, `[] [] [] [] []`},
	} {
		s := small()
		h, err := HeatOf(s, c.query)
		if got := fmt.Sprintf("%q %v %.3g %v %v", h.Values, h.Nodes, h.Risk, h.RunningOut, h.Absent); got != c.want || err != nil {
			t.Errorf("%+v: got %s, %v; want %s", c.query, got, err, c.want)
		}
		seats := slices.Clone(h.Nodes)
		for _, m := range h.Members {
			if n, _ := s.Find(m.Node); n.Label(c.query.By) == h.Values[m.Cell] {
				seats[m.Cell]--
			}
		}
		if slices.ContainsFunc(seats, func(n int32) bool { return n != 0 }) {
			t.Errorf("%+v: the members %v do not fill their cells", c.query, h.Members)
		}
	}
}

func TestRiskiestKeepsExactlySoMany(t *testing.T) {
	var cells []cell
	for code, risk := range []float64{0.2, 0, 0.2, 0.1, 0.2, 0.9} {
		cells = append(cells, cell{risk: risk, code: int32(code)})
	}
	if got := riskiest(cells, 3); len(got) != 3 || got[0].code != 0 || got[1].code != 2 || got[2].code != 5 {
		t.Errorf("got %v", got)
	}
}

var benchNodes = flag.Int("nodes", 500_000, "size of the benchmark's fleet")

// BenchmarkOverview times each answer, encoded, with 20 nodes to a rack.
func BenchmarkOverview(b *testing.B) {
	rng, nodes := rand.New(rand.NewPCG(1, 1)), make([]fleettest.Node, *benchNodes)
	for i := range nodes {
		risk := rng.ExpFloat64() / 1000
		nodes[i] = fleettest.Node{Name: fmt.Sprintf("node-%d.example.com", i), Score: risk, Risk: risk, Hint: wire.Hint{State: hint.OK},
			Labels: map[string]string{"rack": fmt.Sprint("r", rng.IntN(len(nodes)/20)), "serial": fmt.Sprint("s", rng.Int())}}
		if rng.IntN(10) == 0 {
			nodes[i].Hint = wire.Hint{State: hint.Aging, Exhaustion: wire.At(now) + wire.Millis(rng.Int32())}
		}
	}
	s := fleettest.Snapshot(now, nodes...)
	timeAnswer(b, "summary", func() (Summary, error) { return Summarize(s, now), nil })
	timeAnswer(b, "running-out", func() (List, error) { return ListOf(s, Query{Show: []string{"aging"}, Limit: 25}) })
	timeAnswer(b, "search", func() (List, error) { return ListOf(s, Query{Search: "node-4711", Limit: 25}) })
	timeAnswer(b, "heat-by-rack", func() (Heat, error) { return HeatOf(s, HeatQuery{By: "rack"}) })
	timeAnswer(b, "heat-by-serial", func() (Heat, error) { return HeatOf(s, HeatQuery{By: "serial"}) })
}

func timeAnswer[T any](b *testing.B, name string, answer func() (T, error)) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			out, err := answer()
			if err != nil {
				b.Fatal(err)
			}
			encoded, err := json.Marshal(out)
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(len(encoded))/1000, "kB")
		}
	})
}
