package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/fleet/fleettest"
	"github.com/nodecast/nodecast/aggregator/internal/kube"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
)

// BenchmarkCandidates asks about 5,000 of 500,000 nodes over HTTP. The same, from
// the built server while it trains, is in aggregator/internal/scale.
func BenchmarkCandidates(b *testing.B) {
	const size, asked, domain = 500_000, 5000, ".example.com"
	nodes, rng := make([]fleettest.Node, size), rand.New(rand.NewPCG(1, 1))
	for i := range nodes {
		risk := rng.ExpFloat64() / 1000
		nodes[i] = fleettest.Node{Name: fmt.Sprintf("node-%06d%s", i, domain), Score: risk, Risk: risk}
	}
	ranking := fleettest.Snapshot(time.Now().Add(time.Hour), nodes...)
	snapshot, names, s := func() *fleet.Snapshot { return ranking }, new(placement.Names), New(Options{})
	names.In(ranking)
	Placement(s, snapshot, names)
	Kubernetes(s, kube.NewExtender(snapshot, names))
	server := httptest.NewServer(s)
	defer server.Close()

	for _, call := range []struct{ name, path, format string }{
		{"prioritize", "/kubernetes/prioritize", `{"Pod":{},"Nodes":null,"NodeNames":%s}`},
		{"filter", "/kubernetes/filter", `{"Pod":{},"Nodes":null,"NodeNames":%s}`},
		{"placement", "/api/v1/placement", `{"count":10,"candidates":%s}`},
	} {
		for _, suffix := range []string{domain, ""} {
			var bodies [][]byte
			for range 20 { // more than stay in the processor's cache
				candidates := make([]string, asked)
				for i := range candidates {
					candidates[i] = fmt.Sprintf("node-%06d%s", rng.IntN(size), suffix)
				}
				list, err := json.Marshal(candidates)
				if err != nil {
					b.Fatal(err)
				}
				bodies = append(bodies, fmt.Appendf(nil, call.format, list))
			}
			b.Run(fmt.Sprintf("%s/short=%t", call.name, suffix == ""), func(b *testing.B) { timeCalls(b, server.URL+call.path, bodies) })
		}
	}
}

func timeCalls(b *testing.B, url string, bodies [][]byte) {
	var took []time.Duration
	cpu := func() float64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	before := cpu()
	for b.Loop() {
		began := time.Now()
		resp, err := http.Post(url, "application/json", bytes.NewReader(bodies[len(took)%len(bodies)]))
		if err != nil {
			b.Fatal(err)
		}
		if _, err = io.Copy(io.Discard, resp.Body); err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
			b.Fatal(resp.Status, err)
		}
		took = append(took, time.Since(began))
	}
	b.ReportMetric((cpu()-before)*1000/float64(len(took)), "CPU-ms/op")
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}
