//go:build e2e

// Package faults kills, pauses and cuts off real agents, NATS servers and
// aggregators, and checks the guarantees of docs/operating.md.
package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

var seed = flag.Uint64("seed", 1, "chooses the faults, their order and their lengths")

const (
	patience      = 2 * time.Minute
	failoverLimit = 15 * time.Second
	agents        = 6
	askers        = 6
	// With the outages, which last until the service is back, these make 210 faults.
	faultsPerAgent, blips = 29, 21
)

// run is one fault run.
type run struct {
	*world
	agents []*agent
	askers []*asker
}

// failover waits until a report and a request for a permit, both sent after a time, have succeeded.
func (r *run) failover(since time.Time) time.Duration {
	harness.Eventually(r.t, 3*failoverLimit, func() error {
		stored := slices.ContainsFunc(r.askers, func(a *asker) bool { return a.stored.Load() > since.UnixNano() })
		granted := slices.ContainsFunc(r.askers, func(a *asker) bool { return a.granted.Load() > since.UnixNano() })
		if !stored || !granted {
			return fmt.Errorf("reports stored: %v; permits granted: %v (%v)", stored, granted, r.askers[0].refusal.Load())
		}
		return nil
	})
	return time.Since(since)
}

// settle waits until the cluster could bear another fault.
func (r *run) settle() {
	r.awaitServers()
	r.awaitAggregators()
	r.failover(time.Now())
}

// failures lists the failure records, without the heading.
func failures(t *testing.T, state string) []string {
	return slices.Collect(strings.Lines(harness.Run(t, harness.Binary(t, "nodecast"), "failures", "--state", state, "--format", "csv")))[1:]
}

// shakeTheCluster brings each kind of fault on each server, and twice on the leading
// aggregator, until the service is back without it. Brief faults come in between.
func (r *run) shakeTheCluster(random *rand.Rand) (count int) {
	type step struct {
		fault  fault
		target int // a server, or past them the leader
		length time.Duration
	}
	var plan []step
	for target := range len(r.servers) + 2 {
		plan = append(plan, step{kill, target, 0}, step{pause, target, 0}, step{partition, target, 0})
	}
	for range blips {
		plan = append(plan, step{anyFault(random), random.IntN(len(r.servers) + 2), between(random, 50*time.Millisecond, time.Second)})
	}
	random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	for _, s := range plan {
		victim := &r.leader().member
		if s.target < len(r.servers) {
			victim = &r.servers[s.target].member
		}
		victim.suffer(r.t, s.fault, func() {
			if time.Sleep(s.length); s.length > 0 {
				return
			}
			took := r.failover(time.Now())
			if r.t.Logf("%s of %s: failover in %.1f s", s.fault, victim.name, took.Seconds()); took > failoverLimit {
				r.t.Errorf("that is over %v", failoverLimit)
			}
		})
		r.settle()
		if records := failures(r.t, r.aggregators[0].state); len(records) > 0 {
			r.t.Fatalf("false failure records: %q", records)
		}
	}
	return len(plan)
}

func shakeAgent(t *testing.T, a *agent, random *rand.Rand, count int, longestRest time.Duration) {
	for range count {
		if !bus.Sleep(t.Context(), between(random, time.Second, longestRest)) {
			return
		}
		f, length := anyFault(random), between(random, 0, 2*time.Second)
		if f == partition {
			length *= 4
		}
		a.suffer(t, f, func() { time.Sleep(length) })
	}
}

func TestFaultRun(t *testing.T) {
	r := &run{world: newWorld(t)}
	serviceLog, err := os.OpenFile(filepath.Join(r.dir, "service"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	harness.Must(t, err)
	ctx, stopAsking := context.WithCancel(t.Context())
	defer stopAsking()
	var asking, shaking sync.WaitGroup
	t.Cleanup(func() {
		asking.Wait()
		harness.Must(t, serviceLog.Close())
	})
	for i := range askers {
		a := newAsker(t, fmt.Sprint("asker-", i), fmt.Sprint("rack-", i%2), r.token(new(cable)))
		r.askers = append(r.askers, a)
		asking.Go(func() { a.run(ctx, serviceLog) })
	}
	for i := range agents {
		r.agents = append(r.agents, startAgent(t, fmt.Sprint("agent-", i), serviceLog.Name(), r.token))
	}
	r.settle()

	t.Cleanup(shaking.Wait)
	for i, a := range r.agents {
		shaking.Go(func() { shakeAgent(t, a, rand.New(rand.NewPCG(*seed, uint64(i+1))), faultsPerAgent, 8*time.Second) })
	}
	total := r.shakeTheCluster(rand.New(rand.NewPCG(*seed, 0))) + agents*faultsPerAgent
	shaking.Wait()
	stopAsking()
	asking.Wait()

	reports := r.checkCounts()
	got := readServiceLog(t, serviceLog.Name())
	t.Logf("seed %d: %d faults, %d reports, %+v", *seed, total, reports, got)
	if got.mostInFleet != fleetLimit || got.mostInRack != rackLimit || got.ofAgents == 0 {
		t.Errorf("want the limits of %d in the fleet and %d in a rack reached but not passed, and agents among the holders", fleetLimit, rackLimit)
	}
	r.checkFailures()
}

// checkCounts holds every aggregator, and one that starts from nothing, to the number of reports made.
func (r *run) checkCounts() (total uint64) {
	check := func(name string, epoch, reports uint64) {
		total += reports
		for _, a := range r.aggregators {
			harness.Eventually(r.t, patience/4, func() error { return counted(a.url, name, epoch, reports) })
		}
	}
	r.addAggregator()
	for _, a := range r.agents {
		last := a.finish(r.t, r.aggregators[0].url)
		check(a.name, last.Epoch, last.Seq)
	}
	for _, a := range r.askers {
		check(a.name, 1, a.reports)
	}
	return total
}

// checkFailures makes one true failure, to show that false ones would have been seen.
func (r *run) checkFailures() {
	a := r.agents[0]
	stopped, err := a.lastSpooled()
	harness.Must(r.t, err)
	a.process = a.start()
	harness.Eventually(r.t, patience, func() error {
		// An agent marks itself as running just after its first report, so wait for its second.
		if last, err := a.lastSpooled(); err != nil || last.Seq < stopped.Seq+2 {
			return fmt.Errorf("%s has not started: %w", a.name, err)
		}
		return nil
	})
	a.crash(r.t)
	harness.Eventually(r.t, patience/4, func() error {
		if records := failures(r.t, r.aggregators[0].state); len(records) != 1 || !strings.Contains(records[0], a.name) {
			return fmt.Errorf("want only the crash of %s on record; got %q", a.name, records)
		}
		return nil
	})
}
