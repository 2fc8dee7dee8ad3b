//go:build e2e

package scale

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

var (
	nodes  = flag.Int("nodes", 20_000, "size of the simulated fleet")
	days   = flag.Int("days", 4, "days of stored history")
	steady = flag.Duration("steady", 230*time.Second, "how long each node reports once a minute before the kill; the default ends just short of a second checkpoint")
	flood  = flag.Duration("flood", 30*time.Second, "how long reports are sent as fast as they are taken")
)

const (
	patience   = 30 * time.Minute
	candidates = 5000
	gib, gb    = 1 << 30, 1e9
)

// bench is the aggregator under load.
type bench struct {
	*testing.B
	server *harness.Aggregator
	load   *generator
}

// BenchmarkFleet takes minutes, and runs once whatever b.N is.
func BenchmarkFleet(tb *testing.B) {
	b := startFleet(tb)
	b.train()
	models, err := harness.GetJSON[live.Models](b.server.URL + "/api/v1/models")
	if harness.Must(b, err); len(models.Models) == 0 || models.Models[0].Kind != "ming" {
		b.Fatalf("the figures are to be MING's, but: %s", models.Last.Why)
	}
	harness.Must(b, b.server.Stop(syscall.SIGTERM))
	b.restart("clean-restart")
	b.serve()
	b.figure("serving-GiB", b.peakMemory())
	_ = b.server.Stop(syscall.SIGKILL) // its error is that it was killed
	b.restart("killed-restart")
	b.flood()
	b.figure("flooded-GiB", b.peakMemory())
	b.figure("disk-GB", b.disk())
	b.ReportMetric(0, "ns/op")
}

// BenchmarkRetrain is the first part of BenchmarkFleet, for a history so long that either kind of model may win.
func BenchmarkRetrain(tb *testing.B) {
	b := startFleet(tb)
	b.train()
	b.figure("disk-GB", b.disk())
	b.ReportMetric(0, "ns/op")
}

// figure also prints at once, since the whole run is long.
func (b *bench) figure(unit string, value float64) {
	b.ReportMetric(value, unit)
	fmt.Printf("%d simulated nodes: %s %.4g (aggregator's CPU so far %.1f s)\n", *nodes, unit, value, b.cpu())
}

func (b *bench) status() fleet.Vitals {
	v, err := harness.GetJSON[fleet.Vitals](b.server.URL + "/api/v1/status")
	harness.Must(b, err)
	return v
}

func (b *bench) process() procfs.Proc {
	p, err := procfs.NewProc(b.server.Pid)
	harness.Must(b, err)
	return p
}

func (b *bench) cpu() float64 {
	stat, err := b.process().Stat()
	harness.Must(b, err)
	return stat.CPUTime()
}

func (b *bench) peakMemory() float64 {
	status, err := b.process().NewStatus()
	harness.Must(b, err)
	return float64(status.VmHWM) / gib
}

func (b *bench) disk() (total float64) {
	harness.Must(b, filepath.WalkDir(b.server.State, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil {
			total += float64(info.Size()) / gb
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}))
	return total
}

func (b *bench) restart(name string) {
	start := time.Now()
	b.server.Restart(b)
	b.figure(name+"-s", time.Since(start).Seconds())
	harness.Eventually(b, patience, func() error {
		if !b.status().CaughtUp {
			return errors.New("still counting")
		}
		return nil
	})
	b.figure(name+"-caught-up-s", time.Since(start).Seconds())
}

// train trains while every node reports once a minute and a scheduler asks for placement.
func (b *bench) train() {
	defer b.load.run(b.B, float64(*nodes)/60)()
	start, done := time.Now(), make(chan error, 1)
	go func() {
		_, err := harness.Try(harness.Binary(b, "nodecast"), "models", "train", "--state", b.server.State)
		done <- err
	}()
	b.timePlacement("training", func() bool { return len(done) > 0 })
	harness.Must(b, <-done)
	b.figure("train-s", time.Since(start).Seconds())
	b.figure("training-GiB", b.peakMemory())
}

// serve measures the steady state.
func (b *bench) serve() {
	defer b.load.run(b.B, float64(*nodes)/60)()
	start := time.Now()
	publisher, err := broker.NewPublisher(b.Context(), b.server.State, 1)
	harness.Must(b, err)
	defer publisher.Close()
	const rounds = 40
	var slowestRank, slowestHint time.Duration
	var placements []time.Duration
	views := map[string]time.Duration{}
	for round := range rounds {
		placements = append(placements, b.placeUntil(func() bool { return time.Since(start) > *steady*time.Duration(round+1)/rounds })...)
		slowestRank, slowestHint = max(slowestRank, b.status().RankTook), max(slowestHint, b.timeCritical(publisher))
		node := "nodes/" + b.load.names[round]
		for name, path := range map[string]string{"ranking": "ranking?limit=100&search=n07", "groups": "groups", "failures": "failures",
			"overview": "overview", "heat": "overview/heat?by=rack", "attention": "overview/nodes?show=at_risk", "search": "overview/nodes?search=n07",
			"models": "models", "influences": "influences", "history": node + "/history", "explanation": node + "/explanation"} {
			asked := time.Now()
			_, err := harness.Get(b.server.URL + "/api/v1/" + path)
			harness.Must(b, err)
			views[name] = max(views[name], time.Since(asked))
		}
	}
	b.figure("slowest-rank-s", slowestRank.Seconds())
	b.figure("slowest-critical-s", slowestHint.Seconds())
	b.latency("serving", placements)
	for name, took := range views {
		b.figure("slowest-"+name+"-ms", took.Seconds()*1000)
	}
}

// timeCritical is how long placement goes on offering a node that has turned critical.
func (b *bench) timeCritical(publisher *broker.Publisher) time.Duration {
	// The node's own next report, which says that it is well, is half a minute away.
	node := (int(b.load.sent.Load()) + *nodes/2) % *nodes
	offered := func() bool {
		return bytes.Contains(b.place(b.request(b.load.names[node:node+1])), []byte(b.load.names[node]))
	}
	for !offered() {
		node = (node + 1) % *nodes
	}
	start := time.Now()
	for b.load.turnCritical(b.B, publisher, node); offered(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			b.Fatalf("%s is still offered", b.load.names[node])
		}
	}
	return time.Since(start)
}

func (b *bench) request(names []string) []byte {
	body, err := json.Marshal(placement.Request{Candidates: names})
	harness.Must(b, err)
	return body
}

func (b *bench) place(request []byte) []byte {
	resp, err := http.Post(b.server.URL+"/api/v1/placement", "application/json", bytes.NewReader(request))
	harness.Must(b, err)
	answer, err := io.ReadAll(resp.Body)
	if harness.Must(b, errors.Join(err, resp.Body.Close())); resp.StatusCode != http.StatusOK {
		b.Fatalf("placement: %s", answer)
	}
	return answer
}

// placeUntil asks twenty times a second, for candidates from all over the fleet.
func (b *bench) placeUntil(done func() bool) (took []time.Duration) {
	names := make([]string, min(candidates, *nodes))
	for i := range names {
		names[i] = b.load.names[i**nodes/len(names)]
	}
	for request := b.request(names); len(took) == 0 || !done(); time.Sleep(50 * time.Millisecond) {
		start := time.Now()
		b.place(request)
		took = append(took, time.Since(start))
	}
	return took
}

func (b *bench) timePlacement(while string, done func() bool) { b.latency(while, b.placeUntil(done)) }

func (b *bench) latency(while string, took []time.Duration) {
	slices.Sort(took)
	b.figure(while+"-placement-p50-ms", took[len(took)/2].Seconds()*1000)
	b.figure(while+"-placement-p99-ms", took[len(took)*99/100].Seconds()*1000)
}

// flood measures reports from being sent to being counted.
func (b *bench) flood() {
	start, cpu, counted, sent := time.Now(), b.cpu(), b.status().Counted, b.load.sent.Load()
	stop := b.load.run(b.B, 0)
	time.Sleep(*flood)
	stop()
	sent = b.load.sent.Load() - sent
	harness.Eventually(b, patience, func() error {
		if n := b.status().Counted - counted; n < uint64(sent) {
			return fmt.Errorf("%d of %d reports are counted", n, sent)
		}
		return nil
	})
	b.figure("reports/s", float64(sent)/time.Since(start).Seconds())
	b.figure("CPU-µs/report", (b.cpu()-cpu)*1e6/float64(sent))
}
