// Package history is what the agent remembers of its host: the forecaster, the
// trend of each resource and who held memory. It turns samples into findings,
// and survives a restart and a reboot.
package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodecast/nodecast/agent/internal/culprit"
	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/probe"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/models/forecast"
)

const (
	// maxWatched bounds the resources followed, at a few kilobytes each.
	maxWatched = 512
	// A resource that goes unread for this many samples is unknown, and after forgetAfter it is forgotten.
	staleAfter  = 2 * probe.SlowEvery
	forgetAfter = time.Hour
	// Training stops while tasks stall for memory this much of the time, in percent.
	trainingStall = 10
	// workloadStep is the grain of the workload forecast.
	workloadStep = 30 * time.Minute
)

// History is not safe for concurrent use.
type History struct {
	s          state
	forecaster *forecast.Forecaster
	workload   []finding.Workload
}

// state is all that is saved, but for the forecaster.
type state struct {
	Boot   string
	Uptime time.Duration
	Time   time.Time
	// Steady is a clock that runs on across boots, and that no step of the wall clock moves.
	Steady  time.Time
	Chart   Chart // of memory
	Ledger  culprit.Ledger
	Watched []*watched
}

// watched is a resource other than memory.
type watched struct {
	Resource finding.Resource
	Watcher  *forecast.Watcher
	Chart    Chart
	Group    probe.Group
	Seen     time.Time // by the steady clock
	hint     forecast.Hint
	missed   int
}

// New returns a history that has seen nothing.
func New() *History { return &History{forecaster: forecast.New()} }

// Observe takes in a sample and gives the outlook for every resource.
func (h *History) Observe(s *probe.Sample) finding.Look {
	h.advance(s)
	look := finding.Look{Time: s.Time, Boot: s.Boot, Uptime: s.Uptime, Workload: h.expectWorkload(s.Time)}
	h.watch(s.Levels)
	look.Findings = append(make([]finding.Finding, 0, 1+len(h.s.Watched)), h.memory(s))
	for _, w := range h.s.Watched {
		if w.missed <= staleAfter {
			look.Findings = append(look.Findings, w.finding(s.Time.Add(w.Seen.Sub(h.s.Steady))))
		}
	}
	slices.SortStableFunc(look.Findings, moreUrgent)
	return look
}

// advance moves the steady clock, and forgets what a reboot has made void.
func (h *History) advance(s *probe.Sample) {
	switch {
	case h.s.Steady.IsZero():
		h.s.Steady = s.Time
	case s.Uptime < h.s.Uptime || s.Boot != h.s.Boot && s.Boot != "" && h.s.Boot != "":
		h.s.Steady = h.s.Steady.Add(max(s.Time.Sub(h.s.Time), s.Uptime))
		h.s.Ledger = culprit.Ledger{}
		h.s.Watched = slices.DeleteFunc(h.s.Watched, func(w *watched) bool {
			return w.Resource.Kind != finding.Space && w.Resource.Kind != finding.Inodes
		})
	default:
		h.s.Steady = h.s.Steady.Add(s.Uptime - h.s.Uptime)
	}
	h.s.Boot, h.s.Uptime, h.s.Time = cmp.Or(s.Boot, h.s.Boot), s.Uptime, s.Time
}

func (h *History) memory(s *probe.Sample) finding.Finding {
	stall, _ := s.Signals.Get(signal.PressureMemory)
	h.forecaster.PauseTraining(stall >= trainingStall)
	outlook := h.forecaster.Observe(s.Time, &s.Signals)
	f := newFinding(finding.Resource{Kind: finding.Memory}, outlook, s.Time)
	if !s.Memory.Valid() {
		f.Reason = "memory: cannot be read"
		return f
	}
	f.Left, f.Capacity = s.Memory.Left(), s.Memory.Total+s.Memory.SwapTotal
	h.s.Chart.add(h.s.Steady, f.Left)
	h.s.Ledger.Record(s)
	if f.State < hint.Aging {
		return f
	}
	if f.Culprit = h.s.Ledger.Name(s.Uptime - s.Time.Sub(f.Onset)); f.Culprit.Kind == finding.None {
		f.Reason += "; no one unit or container, nor the kernel's slab, explains it"
	} else {
		f.Reason += fmt.Sprintf("; %s explains %.0f%% of it, and holds %s", f.Culprit, 100*f.Culprit.Share, forecast.Bytes(f.Culprit.Holds))
	}
	return f
}

func (h *History) watch(levels []probe.Level) {
	for _, w := range h.s.Watched {
		w.missed++
	}
	for _, level := range levels {
		w := h.find(level.Resource)
		if w == nil {
			if len(h.s.Watched) >= maxWatched {
				continue
			}
			w = &watched{Resource: level.Resource, Watcher: new(forecast.Watcher)}
			h.s.Watched = append(h.s.Watched, w)
		}
		if level.Group.Instance != w.Group.Instance {
			w.Watcher.Reset()
		}
		w.Group, w.Seen, w.missed = level.Group, h.s.Steady, 0
		w.hint = w.Watcher.Observe(h.s.Steady, level.Capacity-level.Left, level.Capacity)
		w.hint.Left, w.hint.Limit = level.Left, level.Capacity
		w.Chart.add(h.s.Steady, level.Left)
	}
	h.s.Watched = slices.DeleteFunc(h.s.Watched, func(w *watched) bool {
		if w.missed > 0 && w.Resource.Kind == finding.UnitMemory { // read in every sample, so it has stopped
			w.missed = staleAfter + 1
		}
		return w.missed > staleAfter && h.s.Steady.Sub(w.Seen) > forgetAfter
	})
}

func (h *History) find(r finding.Resource) *watched {
	for _, w := range h.s.Watched {
		if w.Resource == r {
			return w
		}
	}
	return nil
}

// finding words the last hint, which was given at a time by the wall clock.
func (w *watched) finding(at time.Time) finding.Finding {
	f := newFinding(w.Resource, w.hint, at)
	if w.Resource.Kind == finding.UnitMemory && f.State >= hint.Aging {
		f.Culprit = finding.Culprit{Kind: finding.Unit, Name: w.Group.Name, Cgroup: w.Group.Path, Growth: f.Loss, Share: 1, Holds: w.Group.Held}
	}
	return f
}

func newFinding(r finding.Resource, h forecast.Hint, at time.Time) finding.Finding {
	wall := func(t time.Time) time.Time {
		if t.IsZero() {
			return t
		}
		return at.Add(t.Sub(h.Time))
	}
	f := finding.Finding{Resource: r, State: h.State, Exhaustion: wall(h.Exhaustion), Onset: wall(h.Onset), Left: h.Left, Capacity: h.Limit, Loss: h.Lost}
	if r.Kind == finding.Memory || h.State >= hint.Aging { // the rest would be worded only to be thrown away
		f.Reason = h.Reason(r.Title(), Amount(r.Kind))
	}
	return f
}

// Amount words quantities of a kind of resource.
func Amount(k finding.Kind) func(float64) string {
	if k.InBytes() {
		return forecast.Bytes
	}
	return forecast.Count
}

// moreUrgent orders findings. Short of a loss somewhere, memory speaks for the host, even when unknown.
func moreUrgent(a, b finding.Finding) int {
	if order := cmp.Compare(max(b.State, hint.OK), max(a.State, hint.OK)); order != 0 {
		return order
	}
	if a.Exhaustion.IsZero() || b.Exhaustion.IsZero() {
		return b.Exhaustion.Compare(a.Exhaustion)
	}
	return a.Exhaustion.Compare(b.Exhaustion)
}

// expectWorkload lists the coming day's load. The list is shared, so it is replaced and never changed.
func (h *History) expectWorkload(now time.Time) []finding.Workload {
	start := now.Truncate(workloadStep)
	if len(h.workload) > 0 && h.workload[0].Time.Equal(start) {
		return h.workload
	}
	h.workload = nil
	var day []finding.Workload
	for t := start; t.Sub(start) <= 24*time.Hour; t = t.Add(workloadStep) {
		level, ok := h.forecaster.ExpectedLoad(t)
		if !ok {
			return nil
		}
		day = append(day, finding.Workload{Time: t, Level: level})
	}
	h.workload = day
	return day
}

// Forecasts looks ahead at available memory; it is empty before the first valid sample.
func (h *History) Forecasts() []forecast.Forecast {
	if all, ok := h.forecaster.Forecasts(); ok {
		return all[:]
	}
	return nil
}

// Rejuvenated says that a remedy has freed memory.
func (h *History) Rejuvenated() { h.forecaster.Rejuvenated() }

// Chart is the recent past of a resource.
func (h *History) Chart(r finding.Resource) Chart {
	chart := h.s.Chart
	if w := h.find(r); w != nil {
		chart = w.Chart
	}
	chart.Points = slices.Clone(chart.Points)
	return chart
}
