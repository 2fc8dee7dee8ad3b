package live

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/broker/brokertest"
	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/aggregator/internal/trainer"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

func TestOnlyWitnessedSilenceIsAFailure(t *testing.T) {
	t.Parallel()
	r := start(t, brokertest.Start(t))
	cfg := *r.config.Load()
	cfg.Failures.SilentAfter.Duration = 300 * time.Millisecond
	r.Reload(cfg)
	for _, node := range []string{"dead", "doubted", "cut-off", "stopped", "firewalled"} {
		last := report(1, time.Now())
		if node == "stopped" {
			last.Events = []wire.Event{{Kind: wire.EventStop, Time: last.Time}}
		}
		r.send(node, last)
	}
	r.settle()
	since, seq := wire.At(time.Now()), uint64(0)
	seen := func(nodes ...string) (all []wire.Sighting) {
		for _, node := range nodes {
			sighting := wire.Sighting{Node: node, Since: since}
			if node == "firewalled" {
				sighting.Since -= wire.Millis(time.Hour.Milliseconds())
			}
			all = append(all, sighting)
		}
		return all
	}
	r.eventually("the death to be recorded", func() bool {
		seq++
		for i, w := range []wire.Witness{
			{Reached: 3, Dead: seen("dead", "doubted", "cut-off", "stopped", "firewalled")},
			{Reached: 3, Dead: seen("dead", "cut-off", "stopped", "firewalled")},
			{Reached: 3, CutOff: seen("cut-off")},
			{Peers: 3, Dead: seen("doubted")}, // behind a firewall
			{Reached: 3},
		} {
			testimony := report(seq, time.Now())
			testimony.Witness = &w
			r.send(fmt.Sprint("peer", i), testimony)
		}
		r.check(r.publisher.Flush(t.Context()))
		return r.flags("dead") == fleet.Silent|fleet.Down && r.flags("cut-off") == fleet.Silent|fleet.CutOff && r.flags("peer3").Has(fleet.NoGossip)
	})
	if failures := r.failures(); len(failures) != 1 || failures[0].Node != "dead" || failures[0].Evidence != "no report, and found dead by peer0, peer1" {
		t.Fatalf("failures: %+v", failures)
	}
	r.send("dead", report(2, time.Now()))
	r.eventually("the record to be withdrawn, since it is the same boot", func() bool { return len(r.failures()) == 0 })
}

func TestOurOwnOutageMakesNoNodeSilent(t *testing.T) {
	const overdue = 3 * time.Minute
	stopped := time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	started := stopped.Add(time.Hour)
	var h hearing
	h.lose(stopped.Add(-2*time.Minute), started)
	h.hear(store.Batch{Reports: []store.Delivery{{Received: stopped}}}, started)
	h.hear(store.Batch{CaughtUp: true}, started)
	if got := h.horizon(started.Add(2*time.Minute), overdue); !got.Equal(stopped) {
		t.Errorf("while nodes reconnect, silence counts up to %v", got)
	}
	now := started.Add(10 * time.Minute)
	if got := h.horizon(now, overdue); !got.Equal(now) {
		t.Errorf("afterwards, silence counts up to %v", got)
	}
	h.hear(store.Batch{CaughtUp: true, Reports: []store.Delivery{{Received: now.Add(-5 * time.Minute)}}}, now)
	if got := h.horizon(now, overdue); !got.Equal(now.Add(-5 * time.Minute)) {
		t.Errorf("with a backlog, silence counts up to %v", got)
	}
}

func TestHintsMaintenanceAndRetirementShowInTheRanking(t *testing.T) {
	t.Parallel()
	r, rack := start(t, brokertest.Start(t)), wire.Label{Name: "rack", Value: "r1"}
	for _, node := range []string{"a", "b", "c"} {
		r.send(node, report(1, time.Now(), rack))
	}
	critical, malformed := report(2, time.Now(), rack), report(0, time.Now())
	critical.Hint = wire.Hint{State: hint.Critical, Culprit: "leak.service"}
	r.send("c", critical, malformed)
	r.settle()
	page := must(PageOf(r.Snapshot(), Query{Limit: 2, Labels: []string{"rack=r1"}}))
	if top := page.Nodes[0]; top.Node != "c" || top.Culprit != "leak.service" || page.Total != 3 || page.Next != 2 || r.Vitals().Malformed != 1 {
		t.Errorf("%+v; %+v", page, r.Vitals())
	}

	must(r.AddRecord(t.Context(), outcome.Record{Node: "a", Kind: outcome.Maintenance}))
	must(r.AddRecord(t.Context(), outcome.Record{Node: "b", Kind: outcome.Retirement}))
	r.eventually("the marks", func() bool {
		return r.flags("a") == fleet.Maintenance && r.flags("b") == fleet.Retired && r.Snapshot().GroupSize("rack", "r1") == 2
	})
	must(r.EndRecords(t.Context(), "a", outcome.Maintenance))
	must(r.EndRecords(t.Context(), "b", outcome.Retirement))
	r.eventually("their ends", func() bool { return r.flags("a")|r.flags("b") == 0 && r.Snapshot().GroupSize("rack", "r1") == 3 })

	for _, drained := range []bool{true, true, false, false} {
		r.check(r.Drained(t.Context(), "c", "slurm", drained))
		if drains := must(r.Records(RecordQuery{Limit: 9}, outcome.Drain)).Records; len(drains) != 1 || drains[0].End.IsZero() != drained {
			t.Errorf("drained %v: %+v", drained, drains)
		}
	}

	if _, err := r.AddRecord(t.Context(), outcome.Record{Node: "d", Kind: outcome.Failure}); !errors.Is(err, fleet.ErrNoNode) {
		t.Errorf("a failure of an unknown node: %v", err)
	}
	added := must(r.AddRecord(t.Context(), outcome.Record{Node: "a", Kind: outcome.Failure}))
	if _, err := r.CorrectRecord(t.Context(), added.ID, Correction{End: new(added.Start.Add(-time.Hour))}); !errors.As(err, new(InvalidError)) {
		t.Errorf("an end before the start: %v", err)
	}
	if must(r.CorrectRecord(t.Context(), added.ID, Correction{Removed: new(true)})); len(r.failures()) != 0 {
		t.Errorf("failures: %v", r.failures())
	}
}

// The nodes of a bad build fail one by one, and are then given the good build.
func TestLearningFromABadBuild(t *testing.T) {
	t.Parallel()
	const nodes, bad, days = 60, 10, 12
	b := brokertest.Start(t)
	r, first := start(t, b), time.Now().AddDate(0, 0, -days)
	for node := range nodes {
		for day := range days + 1 {
			at, build := first.AddDate(0, 0, day), wire.Label{Name: "build", Value: "good"}
			if node < bad && (day <= node+2 || node == bad-1) {
				build.Value = "bad"
			}
			daily := report(uint64(day+1), at, build)
			if node < bad-1 && day == node+2 {
				daily.Events = []wire.Event{{Kind: wire.EventOOM, Time: daily.Time}}
			}
			r.send(fmt.Sprint("n", node), daily)
		}
	}
	r.settle()
	if g := must(r.Groups(GroupQuery{Days: 30, Limit: 9})).Groups; len(g) != 1 || g[0].Value != "bad" || g[0].Nodes != 1 || g[0].FailedNodes != bad-1 {
		t.Errorf("groups: %+v", g)
	}
	if m := must(r.Train(t.Context())); m.Serving != 1 || m.Models[0].Failures != bad-1 {
		t.Fatalf("models: %+v", m)
	}
	// Only the nodes that have failed may stand above it. On a tie its name would put it last.
	if e := must(r.Explain("n9")); e.Rank > bad || e.Model.Version != 1 || e.Reasons[0].Name != "build" {
		t.Errorf("the last node on the bad build: %+v", e)
	}
	if replica := start(t, b); replica.Snapshot().Model.Version != 1 {
		t.Errorf("a new replica ranks by %+v", replica.Snapshot().Model)
	}
	if _, err := r.Rollback(t.Context(), 7); !errors.Is(err, trainer.ErrNoModel) {
		t.Errorf("rolling back to a model that is not there: %v", err)
	}
	if must(r.Rollback(t.Context(), 0)); r.Snapshot().Model.Version != 0 {
		t.Errorf("after the rollback: %+v", r.Snapshot().Model)
	}
}
