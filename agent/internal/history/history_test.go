package history

import (
	"errors"
	"math"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/probe"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

const gib = 1 << 30

var (
	memory = finding.Resource{Kind: finding.Memory}
	disk   = finding.Resource{Kind: finding.Space, Name: "/var"}
	unit   = finding.Resource{Kind: finding.UnitMemory, Name: "web.service"}
)

// host makes samples of 16 GiB, of which db.service holds 8 and web.service some.
type host struct {
	*History
	now    time.Time
	uptime time.Duration
	boot   string
	web    float64
	levels []probe.Level
}

func newHost() *host {
	return &host{History: New(), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), uptime: 24 * time.Hour, boot: "a", web: gib}
}

func (h *host) step(d time.Duration) finding.Look {
	h.now, h.uptime = h.now.Add(d), h.uptime+d
	s := &probe.Sample{
		Time: h.now, Uptime: h.uptime, Boot: h.boot, Levels: h.levels, Scanned: true,
		Memory: probe.Memory{Total: 16 * gib, Available: 7*gib - h.web},
		Groups: []probe.Group{
			{Kind: finding.Unit, Name: "db.service", Path: "/db", Held: 8 * gib},
			{Kind: finding.Unit, Name: "web.service", Path: "/web", Held: h.web},
		},
	}
	s.Signals.Set(signal.MemAvailable, s.Memory.Available)
	s.Signals.Set(signal.MemTotal, s.Memory.Total)
	s.Signals.Set(signal.Uptime, h.uptime.Seconds())
	s.Signals.Set(signal.CPU, 30+20*math.Sin(2*math.Pi*h.uptime.Hours()/24))
	return h.Observe(s)
}

// run takes a sample a minute, after calling change with the part of the time that has passed.
func (h *host) run(d time.Duration, change func(x float64)) (look finding.Look) {
	for t := time.Minute; t <= d; t += time.Minute {
		if change != nil {
			change(float64(t) / float64(d))
		}
		look = h.step(time.Minute)
	}
	return look
}

func (h *host) restart(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	data, err := h.Encode()
	if err == nil {
		err = os.WriteFile(Path(dir), data, 0o600)
	}
	if err == nil {
		h.History, err = Load(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestALeakIsNamedAcrossARestartAndAClockStep(t *testing.T) {
	h := newHost()
	if look := h.run(3*time.Hour, nil); look.Worst().State != hint.OK {
		t.Fatalf("a quiet host: %+v", look.Worst())
	}
	h.run(5*time.Hour, func(x float64) { h.web = gib + 5*gib*x })
	h.restart(t)
	h.now = h.now.Add(-72 * time.Hour)
	look := h.step(time.Minute)
	f := look.Worst()
	if left := f.Exhaustion.Sub(h.now); !f.State.Alarm() || f.Culprit.Name != "web.service" || f.Culprit.Share < 0.9 || left < 30*time.Minute || left > 2*time.Hour {
		t.Errorf("at %s: %+v", h.now, f)
	}
}

func TestADiskIsWatchedAcrossARebootAndAClockStep(t *testing.T) {
	h := newHost()
	h.run(8*time.Hour, func(x float64) {
		h.levels = []probe.Level{{Resource: disk, Capacity: 100 * gib, Left: (90 - 80*x) * gib}}
	})
	h.restart(t)
	h.boot, h.uptime, h.now = "b", 0, h.now.Add(-time.Hour)
	look := h.step(time.Minute)
	f := look.Worst()
	if left := f.Exhaustion.Sub(h.now); f.Resource != disk || !f.State.Alarm() || left < 30*time.Minute || left > 2*time.Hour || f.Culprit.Kind != finding.None {
		t.Errorf("at %s: %+v", h.now, f)
	}

	h.levels = nil // the mount hangs
	if look := h.run(10*time.Minute, nil); look.Find(disk).State != hint.Unknown {
		t.Errorf("an unread disk: %+v", look.Find(disk))
	}
	if h.run(forgetAfter, nil); len(h.s.Watched) > 0 {
		t.Error("it is never forgotten")
	}
}

func TestAUnitIsWatchedAgainstItsLimitUntilItRestarts(t *testing.T) {
	h := newHost()
	set := func(left float64, instance uint64) {
		h.levels = []probe.Level{{Resource: unit, Capacity: gib, Left: left, Group: probe.Group{Name: unit.Name, Instance: instance}}}
	}
	look := h.run(4*time.Hour, func(x float64) { set((0.95-0.9*x)*gib, 1) })
	if f := look.Worst(); f.Resource != unit || !f.State.Alarm() || f.Culprit.Name != unit.Name || look.Find(memory).State != hint.OK {
		t.Errorf("got %+v", look.Findings)
	}
	set(0.05*gib, 2)
	if look := h.step(time.Minute); look.Find(unit).State >= hint.Aging || look.Worst().Resource != memory {
		t.Errorf("a new instance inherits the alarm: %+v", look.Findings)
	}
}

func TestUnreadableMemoryIsUnknownThoughTheRestIsWell(t *testing.T) {
	h := newHost()
	h.levels = []probe.Level{{Resource: disk, Capacity: 100, Left: 50}}
	h.run(time.Hour, nil)
	look := h.Observe(&probe.Sample{Time: h.now.Add(time.Minute), Uptime: h.uptime + time.Minute, Levels: h.levels})
	if look.Worst().State != hint.Unknown || look.Find(disk).State != hint.OK {
		t.Errorf("got %+v", look.Findings)
	}
}

func TestADamagedFileIsReportedAndReplaced(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(Path(dir), []byte("nodecast history 1\nshort"), 0o600); err != nil {
		t.Fatal(err)
	}
	if h, err := Load(dir); h == nil || !errors.Is(err, durable.ErrDamaged) {
		t.Errorf("got %v, %v", h, err)
	}
}

func TestMemoryIsFlatOverAMonth(t *testing.T) {
	h := newHost()
	live := func(days time.Duration) int64 {
		h.run(days*24*time.Hour, func(float64) {
			hours := h.uptime.Hours()
			h.web = gib * (1 + math.Mod(hours, 30)/10)
			job := finding.Resource{Kind: finding.UnitMemory, Name: h.now.Truncate(10 * time.Minute).String()} // units come and go
			h.levels = []probe.Level{{Resource: disk, Capacity: 1000, Left: 900 - hours}, {Resource: job, Capacity: gib, Left: 1e6}}
		})
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	early, late := live(10), live(20)
	if late-early > 128<<10 {
		t.Errorf("the heap grew from %d to %d bytes", early, late)
	}
	if chart := h.Chart(memory); len(chart.Points) != chartPoints || chart.Points[chartPoints-1] != float32(7*gib-h.web) {
		t.Errorf("the chart is %+v", chart)
	}
}

func TestBootEvents(t *testing.T) {
	alive := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		last *Life
		boot string
		want wire.EventKind
	}{
		"first run":       {nil, "b", wire.EventFirstBoot},
		"shut down":       {&Life{Boot: "a", Stopped: true}, "b", wire.EventBoot},
		"crashed":         {&Life{Boot: "a"}, "b", wire.EventUncleanBoot},
		"agent killed":    {&Life{Boot: "a"}, "a", ""},
		"boot ID unknown": {&Life{Boot: "a"}, "", ""},
	} {
		dir := t.TempDir()
		if c.last != nil {
			if err := errors.Join(c.last.Save(dir), StillAlive(dir, alive)); err != nil {
				t.Fatal(err)
			}
		}
		life, err := LastLife(dir)
		event, _ := life.BootEvent(c.boot, alive.Add(time.Hour))
		if err != nil || event.Kind != c.want || (event.Since == wire.At(alive)) != (c.want == wire.EventUncleanBoot) {
			t.Errorf("%s: got %+v, %v", name, event, err)
		}
	}
}
