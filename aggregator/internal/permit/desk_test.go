package permit

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/fleet/fleettest"
	"github.com/nodecast/nodecast/common/config"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

// racks makes nodes a0, a1, ... in rack a, and so on. Rack x stands for no label.
func racks(names string, size int) (nodes []fleettest.Node) {
	for _, rack := range strings.Split(names, "") {
		for i := range size {
			n := fleettest.Node{Name: fmt.Sprint(rack, i)}
			if rack != "x" {
				n.Labels = map[string]string{"rack": rack}
			}
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func parse(t testing.TB, text string) Config {
	t.Helper()
	c := DefaultConfig()
	must(t, config.Parse("test", []byte(text), &c))
	must(t, c.Validate())
	return c
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func asking(node string) *wire.PermitRequest {
	return &wire.PermitRequest{Op: wire.PermitAsk, ID: "id-" + node, Boot: "boot", Remedy: wire.RemedyReboot, State: hint.Warning, Left: 3600}
}

// office is a desk with its ledger and a clock that the test moves.
type office struct {
	testing.TB
	desk
	ledger
	question
}

func newOffice(t testing.TB, text string, nodes []fleettest.Node) *office {
	now := time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	return &office{TB: t, desk: desk{queue: newQueue()}, question: question{config: new(parse(t, text)), fleet: fleettest.Snapshot(now, nodes...), now: now}}
}

func (o *office) send(node string, r *wire.PermitRequest) answer {
	o.now = o.now.Add(time.Millisecond)
	o.node, o.PermitRequest = node, r
	return o.answer(&o.ledger, o.question)
}

func (o *office) grants(nodes ...string) {
	o.Helper()
	for _, node := range nodes {
		if a := o.send(node, asking(node)); !a.Granted {
			o.Fatalf("%s was refused: %s", node, a.Reason)
		}
	}
}

func (o *office) refuses(node string, r *wire.PermitRequest, why string) {
	o.Helper()
	if a := o.send(node, r); a.Granted || !strings.Contains(a.Reason, why) {
		o.Fatalf("%s: granted %v, %q; want refusal %q", node, a.Granted, a.Reason, why)
	}
}

func (o *office) finish(node string, outcome wire.Outcome) {
	o.send(node, &wire.PermitRequest{Op: wire.PermitDone, ID: "id-" + node, Outcome: outcome})
}

func TestTheLowerOfCountAndShareHolds(t *testing.T) {
	for size, want := range map[int]int{1: 1, 19: 1, 20: 2, 99: 9, 500_000: 10} {
		if got := DefaultConfig().Fleet.of(size); got != want {
			t.Errorf("%d nodes: a limit of %d, want %d", size, got, want)
		}
	}
}

func TestLimits(t *testing.T) {
	o := newOffice(t, "fleet.count = 5", racks("abcx", 20))
	o.grants("a0", "a1", "a1")
	o.refuses("a2", asking("a2"), "rack a is at its limit")
	o.grants("x0", "x1")
	o.refuses("x2", asking("x2"), "the group with no rack")
	o.grants("b0")
	o.refuses("c0", asking("c0"), "the fleet is at its limit")
	o.refuses("stranger", asking("stranger"), "not ranked")
}

func TestEveryLabelsLimitHolds(t *testing.T) {
	o := newOffice(t, "groups.zone.count = 3", racks("abc", 20))
	o.grants("a0", "a1")
	o.refuses("a2", asking("a2"), "rack a")
	o.grants("b0")
	o.refuses("c0", asking("c0"), "no zone")
}

func TestTheMostUrgentGoesFirstButDoesNotBlockOtherRacks(t *testing.T) {
	o := newOffice(t, "fleet = {count = 2, percent = 100}", racks("abc", 5))
	o.grants("a0", "b0")
	urgent := func(node string) *wire.PermitRequest {
		r := asking(node)
		r.State, r.Left = hint.Critical, 9000
		return r
	}
	o.refuses("a1", urgent("a1"), "limit")
	o.refuses("c0", asking("c0"), "limit")
	o.refuses("c1", urgent("c1"), "limit")
	o.finish("b0", wire.OutcomeHelped)
	o.refuses("c0", asking("c0"), "more urgent")
	if a := o.send("c1", urgent("c1")); !a.Granted {
		t.Fatalf("c1 waits behind a1, whose rack is full: %s", a.Reason)
	}
	o.finish("a0", wire.OutcomeHelped)
	o.refuses("b1", asking("b1"), "more urgent")
	o.now = o.now.Add(time.Minute) // a1 has stopped asking
	o.grants("b1")
}

func TestEquallyUrgentNodesAreServedInTurn(t *testing.T) {
	o := newOffice(t, "", racks("a", 5))
	o.grants("a0")
	for _, node := range []string{"a3", "a1", "a2"} {
		o.refuses(node, asking(node), "limit")
	}
	o.finish("a0", wire.OutcomeHelped)
	o.refuses("a1", asking("a1"), "more urgent")
	o.grants("a3")
}

func TestANodeThatDoesNotComeBackKeepsCounting(t *testing.T) {
	nodes := racks("ab", 10)
	o := newOffice(t, "", nodes)
	o.grants("a0")
	o.now = o.now.Add(10 * time.Minute)
	o.send("a0", &wire.PermitRequest{Op: wire.PermitKeep, ID: "id-a0"})
	if len(o.expire(3, o.now.Add(10*time.Minute))) != 0 {
		t.Error("a renewed lease expired")
	}
	o.now = o.now.Add(time.Hour)
	if entries := o.expire(3, o.now); len(entries) != 1 || o.Permits[0].State != Overdue {
		t.Errorf("got %+v", entries)
	}
	nodes[0].Labels = map[string]string{"rack": "elsewhere"}
	for _, fleet := range [][]fleettest.Node{nodes, append(nodes[1:], racks("c", 10)...)} {
		o.fleet = fleettest.Snapshot(o.now, fleet...)
		o.refuses("a1", asking("a1"), "rack a")
	}
	o.finish("a0", wire.OutcomeHelped)
	o.grants("a1")
}

func TestAPermitIsBoundToItsBootAndAction(t *testing.T) {
	o := newOffice(t, "", racks("a", 5))
	o.grants("a0")
	r := asking("a0")
	r.Boot = "next"
	o.refuses("a0", r, "another boot")
	r = asking("a0")
	r.ID = "other"
	o.refuses("a0", r, "another action")
	o.send("a0", &wire.PermitRequest{Op: wire.PermitDone, ID: "other"})
	o.send("a1", &wire.PermitRequest{Op: wire.PermitDone, ID: "id-a0"})
	if len(o.Permits) != 1 {
		t.Error("a stranger returned the permit")
	}
}

func TestANodeThatIsDownCountsUntilARemedyMendsIt(t *testing.T) {
	o := newOffice(t, "", racks("a", 5))
	o.grants("a0")
	o.send("a0", &wire.PermitRequest{Op: wire.PermitDone, ID: "id-a0", Outcome: wire.OutcomeFailed, Down: true})
	for i, outcome := range []wire.Outcome{"", wire.OutcomeHelped} {
		o.refuses("a1", asking("a1"), "limit")
		next := asking("a0")
		next.ID = fmt.Sprint("next", i)
		if a := o.send("a0", next); !a.Granted {
			t.Fatal(a.Reason)
		}
		o.send("a0", &wire.PermitRequest{Op: wire.PermitDone, ID: next.ID, Outcome: outcome})
	}
	o.grants("a1")
}

func TestClonesGetNoPermit(t *testing.T) {
	nodes := racks("a", 5)
	o := newOffice(t, "", nodes)
	o.grants("a0")
	nodes[0].Flags, nodes[1].Flags = fleet.Clone, fleet.Clone
	o.fleet = fleettest.Snapshot(o.now, nodes...)
	o.refuses("a0", asking("a0"), "two live hosts")
	o.finish("a0", wire.OutcomeCancelled)
	o.refuses("a1", asking("a1"), "two live hosts")
	o.grants("a2")
}

func TestARunOfFailuresTripsTheBreakerButLetsNodesRecover(t *testing.T) {
	o := newOffice(t, "", racks("ab", 20))
	try := func(node string, outcome wire.Outcome) { o.grants(node); o.finish(node, outcome) }
	for range 3 {
		try("a0", wire.OutcomeNoHelp)
	}
	try("a1", wire.OutcomeFailed)
	try("a2", wire.OutcomeHelped)
	try("a3", wire.OutcomeFailed)
	try("a4", wire.OutcomeVetoed)
	try("a5", wire.OutcomeNoHelp)
	o.grants("b0")
	try("a6", wire.OutcomeFailed)
	o.refuses("a7", asking("a7"), "a3, a5, a6")
	if o.finish("b0", wire.OutcomeHelped); len(o.Permits) != 0 {
		t.Error("a tripped breaker kept a node from finishing")
	}
	if a := o.send("a7", &wire.PermitRequest{Op: wire.PermitPoll}); !strings.Contains(a.Hold, "breaker") {
		t.Errorf("the hold is %q", a.Hold)
	}
}

func TestALostPermitThatIsStillInUseCountsAgain(t *testing.T) {
	o := newOffice(t, "", racks("a", 5))
	o.Doubt = o.now.Add(time.Minute)
	o.refuses("a1", asking("a1"), "lost")
	o.send("a0", &wire.PermitRequest{Op: wire.PermitKeep, ID: "id-a0", Boot: "boot"})
	o.now = o.now.Add(2 * time.Minute)
	o.refuses("a1", asking("a1"), "limit")
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"fleet.count = 0": "nodecast pause", "groups.zone.percent = 150": "permits.groups.zone.percent",
		"[groups.zone]": "give a count", "lease = '0s'": "permits.lease", "breaker = 0": "permits.breaker",
	} {
		c := DefaultConfig()
		must(t, config.Parse("test", []byte(text), &c))
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// BenchmarkPermitRequest is a request while a fleet of 100,000 nodes all wait.
func BenchmarkPermitRequest(b *testing.B) {
	nodes := racks("abcdefghijklmnopqrst", 5000)
	o := newOffice(b, "", nodes)
	for _, n := range nodes {
		o.send(n.Name, asking(n.Name))
	}
	for i := 0; b.Loop(); i++ {
		name := nodes[i%len(nodes)].Name
		if o.send(name, asking(name)).Granted {
			o.finish(name, wire.OutcomeHelped)
		}
	}
}
