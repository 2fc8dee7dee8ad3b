package live

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/broker/brokertest"
	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/common/wire"
)

// wholeHalfDay checks that a node's halfDay is counted once, in the history and in the features.
func (r *running) wholeHalfDay(node string) {
	r.t.Helper()
	hours := slices.DeleteFunc(r.stored(), func(s string) bool {
		return !strings.HasPrefix(s, node+" ") || !strings.Contains(s, "mem_available 3 ")
	})
	series := must(r.History(node, "rack")).Signals
	i := slices.IndexFunc(series, func(s SignalSeries) bool { return s.Name == "mem_available" })
	var means []float32
	for _, x := range series[i].Values {
		if x != nil {
			means = append(means, *x)
		}
	}
	want := []float32{12, 30, 48, 66, 84, 102, 120, 138, 156, 174, 192, 210}
	if d := must(r.Node(node)); d.Reports.Counted != 36 || d.Labels["rack"] != "r1" || len(hours) != 12 || !slices.Equal(means, want) {
		r.t.Fatalf("%s: %+v\nhistory %q\nfeatures %v", node, d, r.stored(), means)
	}
}

func TestARestartLosesNothingAndCountsNothingTwice(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	r, reports := start(t, b), halfDay(time.Now().Truncate(time.Hour))
	reports[30].Events = []wire.Event{{Kind: wire.EventOOM, Time: reports[30].Time}}
	r.send("a", reports[:10]...)
	r.send("a", reports[35])
	r.send("a", reports[10:20]...)
	r.settle()
	r.check(r.session().checkpoint(t.Context()))
	r.send("a", reports[15:]...)
	r.check(r.publisher.Flush(t.Context()))
	r.check(b.Close()) // as if killed: nothing more can be written
	r.stop()

	for _, start := range []func(){
		func() { b = brokertest.Restart(t, b.State()); r = start(t, b) },
		func() { r.stop(); r.check(b.Store.Trim(t.Context(), r.session().manifest.Position)); r = start(t, b) }, // from its last checkpoint alone
	} {
		start()
		r.send("a", reports...)
		r.settle()
		if r.wholeHalfDay("a"); len(r.failures()) != 1 {
			t.Fatalf("failures: %v", r.failures())
		}
	}
}

// On one embedded broker both services believe that they lead, as a paused leader and its successor would.
func TestTwoAggregatorsAgreeWhicheverWrites(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	pair, reports := []*running{start(t, b), start(t, b)}, halfDay(time.Now().Truncate(time.Hour))
	reports[3].Events = []wire.Event{{Kind: wire.EventOOM, Time: reports[3].Time}}
	for part := range slices.Chunk(reports, 8) {
		pair[0].send("a", part...)
		pair[0].settle()
		pair[1].settle()
		results := make(chan error)
		for _, r := range pair {
			go func() { results <- r.session().checkpoint(t.Context()) }()
		}
		if first, second := <-results, <-results; first != nil && second != nil {
			t.Fatal(errors.Join(first, second))
		}
	}
	for _, r := range append(pair, start(t, b)) {
		r.check(r.session().checkpoint(t.Context()))
		r.settle()
		if r.wholeHalfDay("a"); len(r.failures()) != 1 {
			t.Fatalf("failures: %v", r.failures())
		}
	}
	if blobs := must(b.Store.Blobs(t.Context(), "fleet/1/tallies")); len(blobs) > 0 {
		t.Errorf("old checkpoints are kept: %v", blobs)
	}
}

func TestADamagedCheckpointKeepsWhatIsWhole(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	r := start(t, b)
	r.send("a", halfDay(time.Now().Truncate(time.Hour))...)
	r.settle()
	whole := r.stored()
	r.stop()
	r.check(b.Store.PutBlob(t.Context(), r.session().manifest.Shards[0].Tallies, strings.NewReader("damaged")))
	r = start(t, b)
	const signals = 2
	if got := r.stored(); !slices.Equal(got, whole[:len(whole)-signals]) || must(r.Node("a")).Labels["rack"] != "r1" {
		t.Errorf("all but the open hour should be left of\n%q, not\n%q", whole, got)
	}
}

func TestLoadingTwiceChangesNothingAndReplicasFollow(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	r, replica, now := start(t, b), start(t, b), time.Now().Truncate(time.Hour)
	r.send("a", halfDay(now)...)
	r.settle()
	recorded := func() Recorded {
		first := wire.At(now.Add(-100 * time.Hour))
		labels := []ingest.LabelSet{{Since: first, Labels: []wire.Label{{Name: "rack", Value: "r0"}}}}
		fleet := Recorded{Signals: []string{"smart_5"}, Nodes: []ingest.Profile{{Name: "b", First: first, Labels: labels}, {Name: "a", First: first, Labels: labels}},
			Records: []outcome.Record{{Node: "b", Kind: outcome.Failure, Start: now.Add(-50 * time.Hour), Cause: "disk"}}}
		for sample := range int32(80) {
			at := wire.At(now.Add(-time.Duration(sample/2) * 30 * time.Minute))
			fleet.Rollups = append(fleet.Rollups, history.Rollup{Node: sample % 2, Time: at, Means: history.Means{{Count: 1, Value: 5}}})
		}
		return fleet
	}
	// Of each node's 20 hours, a has reported 12 itself.
	if loaded := must(r.Load(t.Context(), recorded())); loaded != (Loaded{Nodes: 2, Hours: 28, Records: 1}) {
		t.Errorf("loaded %+v", loaded)
	}
	once := r.stored()
	if loaded := must(r.Load(t.Context(), recorded())); loaded != (Loaded{}) || !slices.Equal(r.stored(), once) {
		t.Errorf("the second time, loaded %+v", loaded)
	}
	replica.eventually("the loaded node", func() bool { return replica.Snapshot().Len() == 2 })
	if replica.wholeHalfDay("a"); !slices.Equal(replica.stored(), once) {
		t.Errorf("the replica has %q, not %q", replica.stored(), once)
	}
}

func TestLoadingNewNodesReadsNoHistory(t *testing.T) {
	t.Parallel()
	r, now := start(t, brokertest.Start(t)), time.Now().Truncate(time.Hour)
	r.send("a", halfDay(now)...)
	r.settle()
	ended, cancel := context.WithCancel(t.Context())
	cancel() // so that reading fails
	sample := func() []history.Rollup {
		return []history.Rollup{{Time: wire.At(now), Means: history.Means{{Count: 1, Value: 5}}}}
	}
	if kept, err := r.session().missing(ended, sample(), 0); err != nil || len(kept) != 1 {
		t.Errorf("a new node: %v, %v", kept, err)
	}
	if kept, err := r.session().missing(t.Context(), sample(), 1); err != nil || len(kept) != 0 {
		t.Errorf("a known node: %v, %v", kept, err)
	}
}
