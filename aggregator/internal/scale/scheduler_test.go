//go:build e2e

package scale

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// BenchmarkExtender times kube-scheduler's call while the built aggregator trains, then while it only serves.
func BenchmarkExtender(tb *testing.B) {
	b := startFleet(tb)
	defer b.load.run(b.B, float64(*nodes)/60)()
	var args struct{ NodeNames []string }
	for i, asked := 0, min(candidates, *nodes); i < asked; i++ {
		args.NodeNames = append(args.NodeNames, b.load.names[i**nodes/asked])
	}
	request, err := json.Marshal(args)
	harness.Must(b, err)
	ask := func() time.Duration {
		start := time.Now()
		resp, err := http.Post(b.server.URL+"/kubernetes/prioritize", "application/json", bytes.NewReader(request))
		harness.Must(b, err)
		_, err = io.Copy(io.Discard, resp.Body)
		if harness.Must(b, errors.Join(err, resp.Body.Close())); resp.StatusCode != http.StatusOK {
			b.Fatal(resp.Status)
		}
		return time.Since(start)
	}
	measure := func(while string, done func(calls int) bool) {
		var took []time.Duration
		for ; len(took) == 0 || !done(len(took)); time.Sleep(20 * time.Millisecond) {
			took = append(took, ask())
		}
		slices.Sort(took)
		b.figure(while+"-extender-p50-ms", took[len(took)/2].Seconds()*1000)
		b.figure(while+"-extender-p99-ms", took[len(took)*99/100].Seconds()*1000)
	}
	b.figure("first-call-ms", ask().Seconds()*1000) // which indexes the names
	program, trained := harness.Binary(b, "nodecast"), make(chan error, 1)
	go func() {
		_, err := harness.Try(program, "models", "train", "--state", b.server.State)
		trained <- err
	}()
	measure("training", func(int) bool { return len(trained) > 0 })
	harness.Must(b, <-trained)
	measure("serving", func(calls int) bool { return calls == 500 })
	b.ReportMetric(0, "ns/op")
}

// startFleet starts an aggregator that has the fleet's history, and no model yet.
func startFleet(tb *testing.B) *bench {
	config := harness.WriteFile(tb, filepath.Join(tb.TempDir(), "nodecast.toml"), "[ranking]\nretrain_every = \"0s\"\n")
	b := &bench{B: tb, server: harness.Serve(tb, "--config", config)}
	harness.Must(b, b.server.Stop(syscall.SIGTERM))
	harness.Must(b, os.RemoveAll(b.server.State))
	b.load = &generator{madeUp: makeUp(*nodes, *days), state: b.server.State}
	b.load.store(tb, b.server.State)
	debug.FreeOSMemory()
	b.server.Restart(b)
	return b
}
