package sim

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nodecast/nodecast/common/signal"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestMoreDaysOnlyAddHistory(t *testing.T) {
	short, long := New(Config{200, start, 10, 7}), New(Config{200, start, 20, 7})
	if len(short.Failures) == 0 || !slices.Equal(short.Failures, long.Failures[:len(short.Failures)]) {
		t.Errorf("the first %d failures differ", len(short.Failures))
	}
	if other := New(Config{200, start, 10, 8}); slices.Equal(short.Failures, other.Failures) {
		t.Error("the seed changes nothing")
	}
}

func TestCausesLeaveTheirMarks(t *testing.T) {
	f := New(Config{400, start, 30, 1})
	seen := map[Cause]int{}
	for _, x := range f.Failures {
		n := &f.Nodes[x.Node]
		seen[x.Cause]++
		if _, up := n.Sample(x.Start); up {
			t.Errorf("%s reports while down", n.Name)
		}
		before, _ := n.Sample(x.Start.Add(-time.Minute))
		available, _ := before.Get(signal.MemAvailable)
		if exhausted := available < n.memory/100; exhausted != (x.Cause == Leak) {
			t.Errorf("%s had %g bytes left before a failure by %s", n.Name, available, x.Cause)
		}
		if x.Cause == Rack && !n.BadRack || x.Cause == Build && !slices.Contains(n.Labels, BadBuild) {
			t.Errorf("%s %v failed by %s", n.Name, n.Labels, x.Cause)
		}
	}
	if len(seen) != len(hazards) {
		t.Errorf("only these causes struck: %v", seen)
	}
}

func TestWriteOverwritesNothing(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "samples.csv"), []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := New(Config{2, start, 1, 1}).Write(t.Context(), dir, time.Hour, nil)
	left, _ := os.ReadDir(dir)
	if kept, _ := os.ReadFile(filepath.Join(dir, "samples.csv")); err == nil || len(left) != 1 || string(kept) != "mine" {
		t.Errorf("error %v, files %v, content %q", err, left, kept)
	}
}
