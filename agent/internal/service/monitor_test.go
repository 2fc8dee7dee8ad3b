package service

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/agent/hosttest"
	"github.com/nodecast/nodecast/agent/internal/config"
	"github.com/nodecast/nodecast/agent/internal/probe"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	mib = hosttest.MiB
	gib = hosttest.GiB
)

// rig is a monitor on a made-up host, with that host's clock, and a spool that is a slice.
type rig struct {
	*hosttest.Host
	t        *testing.T
	state    string
	now      time.Time
	m        *monitor
	reports  []wire.Report
	spoolErr error
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{Host: hosttest.New(t), t: t, state: t.TempDir(), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	r.start()
	return r
}

// start begins a run. The last one, unless stopped, is as good as killed.
func (r *rig) start() {
	out := newOutbox(r.state, func(report *wire.Report) error {
		if r.spoolErr == nil {
			r.reports = append(r.reports, *report)
		}
		return r.spoolErr
	}, zerolog.Nop())
	r.m = newMonitor(r.state, probe.RootsUnder(r.Dir), func() (time.Time, time.Duration) { return r.now, r.Uptime }, out, zerolog.Nop())
	r.m.configure(config.Default(), nil)
	r.t.Cleanup(r.m.probe.Close)
	r.step(0)
}

func (r *rig) step(d time.Duration) {
	r.now = r.now.Add(d)
	r.Advance(d)
	r.m.sample(r.t.Context(), false)
	r.m.out.drain()
}

func (r *rig) run(d, every time.Duration, change func()) {
	for range d / every {
		if change != nil {
			change()
		}
		r.step(every)
	}
}

// await runs a call that waits for the outbox.
func (r *rig) await(call func()) {
	done := make(chan struct{})
	go func() { call(); close(done) }()
	for {
		select {
		case <-r.m.out.wake:
			r.m.out.drain()
		case <-done:
			return
		}
	}
}

func (r *rig) expectEvents(want ...wire.EventKind) {
	r.t.Helper()
	var got []wire.EventKind
	for _, report := range r.reports {
		for _, e := range report.Events {
			got = append(got, e.Kind)
		}
	}
	if r.reports = nil; !slices.Equal(got, want) {
		r.t.Errorf("events %v, want %v", got, want)
	}
}

func TestReportsComeAtOnceAndThenEachMinute(t *testing.T) {
	r := newRig(t)
	if len(r.reports) != 1 || r.reports[0].Profile == nil || r.reports[0].Boot == "" {
		t.Fatalf("the first report: %+v", r.reports)
	}
	r.run(30*time.Minute, 15*time.Second, nil)
	r.reports = nil
	r.run(10*time.Minute, 15*time.Second, func() { r.Other ^= 8 * mib })
	if len(r.reports) != 10 {
		t.Fatalf("%d reports in ten minutes", len(r.reports))
	}
	last := r.reports[9]
	available, _ := last.Signals.Get(signal.MemAvailable)
	if last.Hint.State != hint.OK || last.Profile != nil || len(last.Hint.Forecast) == 0 || available != 7*gib-68*mib {
		t.Errorf("%.0f bytes available in %+v", available, last)
	}
}

func TestAReportOfEverySignalIsWellUnderAKilobyte(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute, 15*time.Second, nil)
	report := r.reports[len(r.reports)-1]
	report.Version, report.Epoch, report.Seq, report.Boot = wire.ReportVersion, 1<<63, 1<<20, strings.Repeat("a", 36)
	for id := range signal.Count {
		report.Signals.Set(id, 1)
	}
	if data, err := wire.EncodeReport(&report); err != nil || len(data) > 600 {
		t.Errorf("%d bytes, %v", len(data), err)
	}
}

func TestALeakIsReportedAtOnceWithItsCulprit(t *testing.T) {
	r := newRig(t)
	r.Units["db.service"] = 3 * gib
	r.run(30*time.Minute, time.Minute, nil)
	for !r.m.look.Worst().State.Alarm() {
		if r.Units["web.service"] += 20 * mib; r.Units["web.service"] > 4*gib {
			t.Fatal("memory ran out with no alarm")
		}
		r.step(15 * time.Second)
	}
	last := r.reports[len(r.reports)-1]
	if h := last.Hint; last.Time != wire.At(r.now) || h.Culprit != "web.service" || h.Resource != "memory" || h.Exhaustion <= last.Time || !strings.Contains(h.Reason, "web.service explains") {
		t.Errorf("at %d: %+v", wire.At(r.now), last)
	}
	if r.m.look.ObserveOnly == "" {
		t.Error("a made-up host may be acted on")
	}
	if problems, err := testutil.CollectAndLint(collector(r.m.status)); len(problems) > 0 || err != nil {
		t.Errorf("metrics: %v, %v", problems, err)
	}
	if n := testutil.CollectAndCount(collector(r.m.status), "nodecast_agent_culprit_share_ratio"); n != 1 {
		t.Errorf("%d culprits in the metrics", n)
	}
}

func TestWhatIsNotALeakRaisesNoAlarm(t *testing.T) {
	const steps = 60
	grown := func(i int) int64 { return int64(i) * 110 * mib } // nearly all that is available, in the end
	for name, change := range map[string]func(r *rig, i int){
		"page cache": func(r *rig, i int) {
			r.Write(hosttest.UnitDir("a.service")+"/memory.max", fmt.Sprintln(7*gib))
			r.Write(hosttest.UnitDir("a.service")+"/memory.stat", "anon 1000\nfile "+fmt.Sprintln(grown(i)))
		},
		"ZFS": func(r *rig, i int) {
			r.Other = gib + grown(i)
			r.Write("proc/spl/kstat/zfs/arcstats", "c_min 4 0\nsize 4 "+fmt.Sprintln(grown(i)))
		},
		"hugepages": func(r *rig, i int) { r.Other, r.MoreMeminfo = gib+grown(i), "Hugetlb: "+fmt.Sprintln(grown(i)>>10) },
		"balloon":   func(r *rig, i int) { r.Total = 8*gib - grown(i) },
		"hidden balloon": func(r *rig, i int) {
			r.Other, r.VMStat = gib+grown(i), "balloon_inflate "+fmt.Sprintln(grown(i)/int64(os.Getpagesize()))
		},
		"sawtooth":    func(r *rig, i int) { r.Units["jvm.service"] = int64(i%4) * 600 * mib },
		"clock steps": func(r *rig, i int) { r.now = r.now.Add(time.Duration(i%3-1) * 5 * time.Hour) },
		"unreadable": func(r *rig, i int) {
			if r.MoreMeminfo = ""; i%10 > 4 {
				r.MoreMeminfo = "MemTotal: 0 kB\n"
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for i := range steps {
				change(r, i)
				r.step(time.Minute)
				if f := r.m.look.Worst(); f.State >= hint.Aging {
					t.Fatalf("after %d minutes: %s", i, f.Reason)
				}
			}
		})
	}
}

func TestEvidenceOfFailures(t *testing.T) {
	r := newRig(t)
	r.expectEvents(wire.EventFirstBoot)

	r.Log("Memory cgroup out of memory: Killed process 5 (web)")
	r.step(time.Second)
	r.Log("Out of memory: Killed process 7 (java)")
	r.step(time.Second)
	r.expectEvents(wire.EventOOM)

	r.start() // the agent alone was killed
	r.expectEvents()

	r.run(5*time.Minute, time.Minute, nil)
	alive := r.now
	r.now = r.now.Add(time.Hour)
	r.Reboot()
	r.reports = nil
	r.start()
	if e := r.reports[0].Events; len(e) != 1 || e[0].Since != wire.At(alive) || e[0].Time != wire.At(r.now.Add(-r.Uptime)) {
		t.Errorf("last alive at %d: %+v", wire.At(alive), e)
	}
	r.expectEvents(wire.EventUncleanBoot)

	r.await(r.m.markStopped)
	r.await(r.m.stop)
	r.Reboot()
	r.start()
	r.expectEvents(wire.EventStop, wire.EventBoot)

	r.await(r.m.markStopped) // and the shutdown goes on without waiting
	r.Reboot()
	r.start()
	r.expectEvents(wire.EventBoot)
}

func TestAFullDiskLosesNoEvidence(t *testing.T) {
	r := newRig(t)
	r.reports, r.spoolErr = nil, errors.New("no space left")
	r.Reboot()
	r.start()
	r.start() // killed before the evidence was spooled
	r.run(2*time.Minute, time.Minute, nil)
	var err error
	r.await(func() { err = r.m.emit(wire.Event{Kind: wire.EventAction}) })
	if problems := r.m.status().Problems; err == nil || len(problems) != 1 {
		t.Errorf("emit gave %v; problems %q", err, problems)
	}
	r.spoolErr = nil
	r.step(time.Minute)
	if r.reports[0].Profile == nil || len(r.m.status().Problems) > 0 {
		t.Errorf("after the fault: %+v, problems %q", r.reports[0], r.m.status().Problems)
	}
	r.expectEvents(wire.EventUncleanBoot)
}

func TestAHungDiskDoesNotStopSampling(t *testing.T) {
	r := newRig(t)
	r.reports = nil
	for i := range 2 * maxWaiting {
		if i == maxWaiting+1 {
			r.Log("Out of memory: Killed process 7 (java)")
		}
		r.Uptime += time.Minute
		r.m.sample(t.Context(), false)
	}
	if r.m.out.drain(); len(r.reports) != maxWaiting+1 {
		t.Errorf("%d reports were held", len(r.reports))
	}
	r.expectEvents(wire.EventOOM)
}
