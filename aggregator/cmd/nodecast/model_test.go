package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func runOffline(t *testing.T, args ...string) (stdout, stderr string, err error) {
	var out, said bytes.Buffer
	root := newRoot()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&said)
	err = root.ExecuteContext(t.Context())
	return out.String(), said.String(), err
}

func TestTrainRankAndBacktest(t *testing.T) {
	dir := t.TempDir()
	fleet, model, scores := filepath.Join(dir, "fleet"), filepath.Join(dir, "model"), filepath.Join(dir, "scores.csv")
	run := func(args ...string) string {
		out, said, err := runOffline(t, args...)
		if err != nil || !strings.Contains(said, "simulated") {
			t.Fatalf("%v: error %v, having said %q", args, err, said)
		}
		return out
	}
	run("simulate", fleet, "--nodes", "40", "--days", "12")
	run("train", fleet, "--out", model)
	ranked := run("rank", fleet, "--format", "csv", "--top-share", "0.1")
	if !strings.HasPrefix(ranked, "rank,node,score,risk,faulty\n1,") || strings.Count(ranked, "\n") != 41 || strings.Count(ranked, "true") != 4 {
		t.Errorf("the ranking is\n%s", ranked)
	}
	if saved := run("rank", fleet, "--format", "csv", "--top-share", "0.1", "--model", model); saved != ranked {
		t.Errorf("the saved model ranks otherwise:\n%s", saved)
	}

	// A backtest's cut is the ranking that rank gives at that time, and the last cut cannot be judged.
	run("backtest", fleet, "--from", "2026-01-08", "--to", "2026-01-13", "--every", "120h", "--horizon", "24h", "--scores", scores)
	written, err := os.ReadFile(scores)
	first := strings.Split(strings.Split(run("rank", fleet, "--at", "2026-01-08", "--format", "csv", "--limit", "1"), "\n")[1], ",")
	if want := "time,node,score\n2026-01-08T00:00:00Z," + first[1] + "," + first[2] + "\n"; err != nil || !bytes.HasPrefix(written, []byte(want)) || bytes.Count(written, []byte("\n")) != 81 {
		t.Errorf("want 80 scores that begin %q, got %.80q and error %v", want, written, err)
	}

	for want, args := range map[string][]string{
		"2 cuts could not be judged": {"backtest", fleet, "--from", "2025-12-01", "--to", "2025-12-08"},
		"rests on old data":          {"rank", fleet, "--model", model, "--at", "2027-01-08"},
	} {
		if _, said, err := runOffline(t, args...); err != nil || !strings.Contains(said, want) {
			t.Errorf("%v: want %q, got %q and error %v", args, want, said, err)
		}
	}

	for want, args := range map[string][]string{
		"nodes.csv: line 1: damaged, or not a nodecast model": {"rank", fleet, "--model", filepath.Join(fleet, "nodes.csv")},
		"--horizon is fixed by the model":                     {"rank", fleet, "--model", model, "--horizon", "2h"},
		"--at needs a recorded fleet":                         {"rank", "--at", "2026-01-08"},
		"MING needs at least 20 failures":                     {"rank", fleet, "--at", "2026-01-02", "--ranker", "ming"},
		"begins at 2026-01-01T01:00:00Z":                      {"rank", fleet, "--at", "2020-01-01"},
		"is not a regular file":                               {"train", fleet, "--out", dir},
		"--to is before --from":                               {"backtest", fleet, "--from", "2026-01-08", "--to", "2026-01-07"},
	} {
		if _, _, err := runOffline(t, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: want %q, got %v", args, want, err)
		}
	}
}
