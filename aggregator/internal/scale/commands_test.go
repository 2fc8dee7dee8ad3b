//go:build e2e

package scale

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// BenchmarkCommands times each command and each read of the API once, on fleets from `nodecast simulate`.
func BenchmarkCommands(b *testing.B) {
	for _, size := range []struct{ nodes, days int }{{100, 7}, {10_000, 7}, {100_000, 7}, {10_000, 70}} {
		b.Run(fmt.Sprintf("%dx%dd", size.nodes, size.days), func(b *testing.B) {
			dir := b.TempDir()
			fleet, model := filepath.Join(dir, "fleet"), filepath.Join(dir, "model")
			start := time.Now().AddDate(0, 0, -size.days).Truncate(time.Hour)
			timeCommand(b, "simulate", fleet, "--nodes", strconv.Itoa(size.nodes), "--days", strconv.Itoa(size.days), "--seed", "77", "--start", start.Format(time.RFC3339))
			timeCommand(b, "train", fleet, "--out", model)
			timeCommand(b, "rank DIR --model", fleet, "--model", model)
			timeCommand(b, "backtest", fleet, "--horizon", "24h")
			timeLive(b, fleet)
			b.ReportMetric(0, "ns/op")
		})
	}
}

func timeLive(b *testing.B, fleet string) {
	server, dir := harness.Serve(b), b.TempDir()
	ask := func(name string, args ...string) { timeCommand(b, name, append(args, "--state", server.State)...) }
	ask("load", fleet)
	ask("models train")
	top, err := harness.GetJSON[live.Page](server.URL + "/api/v1/ranking?limit=1")
	harness.Must(b, err)
	node := top.Nodes[0].Node
	for _, path := range []string{"/metrics", "status", "ranking", "ranking?search=n07", "overview", "overview/heat?by=rack", "overview/nodes?show=at_risk",
		"groups", "influences", "failures", "models", "migrations", "permits", "actions", "nodes/NODE", "nodes/NODE/history", "nodes/NODE/explanation"} {
		url, start := strings.Replace(path, "NODE", node, 1), time.Now()
		if url[0] != '/' {
			url = "/api/v1/" + url
		}
		_, err := harness.Get(server.URL + url)
		harness.Must(b, err)
		fmt.Printf("%s simulated\tGET %s\t%.3f s\n", b.Name(), path, time.Since(start).Seconds())
	}
	for _, name := range []string{"rank", "groups", "explain", "failures", "models", "models record", "migrations", "permits", "actions", "credentials", "token", "pause", "resume"} {
		ask(name)
	}
	ask("place", "--count", "100", "--spread", "rack")
	ask("node", node)
	ask("explain NODE", node)
	ask("failures add", node, "--cause", "disk")
	ask("maintenance start", node)
	ask("retire", node)
	ask("export", filepath.Join(dir, "csv"))
	ask("export --format parquet", filepath.Join(dir, "parquet"), "--format", "parquet")
	ask("backup", filepath.Join(dir, "backup"))
	timeCommand(b, "restore", filepath.Join(dir, "backup"), "--state", filepath.Join(dir, "restored"))
}

// timeCommand runs the command that a name's lower-case words begin, and prints its time and peak memory.
func timeCommand(b *testing.B, name string, args ...string) {
	words := strings.Fields(name)
	for i, word := range words {
		if word[0] < 'a' {
			words = words[:i]
			break
		}
	}
	var stderr bytes.Buffer
	cmd := exec.Command(harness.Binary(b, "nodecast"), append(words, args...)...)
	cmd.Stderr = &stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		b.Fatalf("%s: %v\n%s", name, err, &stderr)
	}
	fmt.Printf("%s simulated\t%s\t%.3f s\t%d MiB\n", b.Name(), name, time.Since(start).Seconds(), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)
}
