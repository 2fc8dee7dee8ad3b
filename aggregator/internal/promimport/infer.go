package promimport

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/common/wire"
)

// The causes of inferred failures. They are candidates, for a person to check.
const (
	CauseReboot = "inferred_reboot"
	CauseGap    = "inferred_gap"
)

const (
	// shortestGap is longer than an exporter's upgrade or a switch's restart.
	shortestGap = 30 * time.Minute
	// retiredAfter without being asked for, a target has been taken out of service.
	retiredAfter = 24 * time.Hour
	// smallestFleet is the fewest nodes among which "most are down" points at Prometheus's own network.
	smallestFleet = 3
)

// host follows one instance through the pages.
type host struct {
	labels   map[string]string
	until    map[string]int // the last step of the plan that has each of the target's own labels
	hostname string
	profile  ingest.Profile
	records  []outcome.Record

	seen         time.Time // the end of the last step in which it answered
	boot         float64
	rebootWanted bool
	kernel       string        // as of seen
	missed       time.Duration // since seen: asked in vain while most others answered
	asked        time.Time
	// rebooted is one more than the index of a reboot in the step before, whose new kernel may show only now.
	rebooted int
}

func value(values []float64, i int) float64 {
	if values == nil {
		return math.NaN()
	}
	return values[i]
}

// infer reads one page into the hosts' labels and records.
func infer(plan Plan, p *page, hosts map[string]*host) {
	blind := make([]bool, p.Steps)
	for i := range blind {
		var up, down int
		for _, h := range p.Hosts {
			if !math.IsNaN(value(h.Boot, i)) {
				up++
			} else if value(h.Unanswered, i) == 1 {
				down++
			}
		}
		blind[i] = down > up && down >= smallestFleet
	}
	for instance, data := range p.Hosts {
		if hosts[instance] == nil {
			hosts[instance] = &host{labels: map[string]string{}, until: map[string]int{}}
		}
		h, runs := hosts[instance], data.Labels
		for i := range p.Steps {
			now, changed := plan.at(p.First+i), false
			for ; len(runs) > 0 && runs[0].First == i; runs = runs[1:] {
				run := runs[0]
				if changed, h.labels[run.Name] = true, run.Value; run.Target {
					h.until[run.Name] = max(h.until[run.Name], p.First+run.Last)
				}
			}
			if !math.IsNaN(value(data.Boot, i)) && h.dropEnded(p.First+i) {
				changed = true
			}
			if changed {
				h.relabel(now)
			}
			if boot := value(data.Boot, i); !math.IsNaN(boot) {
				h.answered(now, boot, plan.Step)
				h.rebootWanted = value(data.RebootWanted, i) == 1
			} else if value(data.Unanswered, i) == 1 {
				if h.asked = now; !blind[i] {
					h.missed += plan.Step
				}
			}
		}
	}
}

// dropEnded forgets the target's labels that an answer at a step lacks, and reports whether there were any.
func (h *host) dropEnded(step int) (dropped bool) {
	for name, last := range h.until {
		if last < step {
			delete(h.until, name)
			delete(h.labels, name)
			dropped = true
		}
	}
	return dropped
}

func (h *host) relabel(now time.Time) {
	set := ingest.LabelSet{Since: wire.At(now)}
	for _, name := range slices.Sorted(maps.Keys(h.labels)) {
		if name == hostnameLabel {
			h.hostname = h.labels[name]
		} else if h.labels[name] != "" {
			set.Labels = append(set.Labels, wire.Label{Name: name, Value: h.labels[name]})
		}
	}
	if n := len(h.profile.Labels); n == 0 {
		h.profile = ingest.Profile{First: set.Since, Labels: []ingest.LabelSet{set}}
	} else if !slices.Equal(h.profile.Labels[n-1].Labels, set.Labels) {
		h.profile.Labels = append(h.profile.Labels, set)
	}
}

func (h *host) answered(now time.Time, boot float64, step time.Duration) {
	const newKernel = "it booted into another kernel"
	booted, upgraded := time.Unix(int64(boot), 0).UTC(), h.labels["kernel"] != h.kernel
	if h.rebooted > 0 && upgraded {
		r := &h.records[h.rebooted-1]
		r.Kind, r.Cause, r.Evidence = outcome.Maintenance, "", newKernel
	}
	h.rebooted = 0
	switch {
	case h.seen.IsZero():
	// A step of the clock moves the boot time too, but not to after the node last answered.
	case boot > h.boot+time.Minute.Seconds() && booted.After(h.seen.Add(-step)):
		r := outcome.Record{Kind: outcome.Failure, Start: h.seen, End: booted, Cause: CauseReboot, Evidence: "it booted again, with no sign of a plan"}
		if h.missed == 0 || booted.Before(h.seen) { // nobody saw it down any earlier
			r.Start = booted
		}
		switch {
		case upgraded:
			r.Kind, r.Cause, r.Evidence = outcome.Maintenance, "", newKernel
		case h.rebootWanted:
			r.Kind, r.Cause, r.Evidence = outcome.Maintenance, "", "it rebooted while node_reboot_required was set"
		}
		h.records = append(h.records, r)
		h.rebooted = len(h.records)
	case h.missed >= shortestGap:
		h.records = append(h.records, h.gap(now.Add(-step)))
	}
	h.seen, h.asked, h.boot, h.kernel, h.missed = now, now, boot, h.labels["kernel"], 0
}

func (h *host) gap(end time.Time) outcome.Record {
	return outcome.Record{Kind: outcome.Failure, Start: h.seen, End: end, Cause: CauseGap,
		Evidence: fmt.Sprintf("scrapes failed for %s while most other nodes answered", h.missed)}
}

// finish closes a host's story at the last time that any host was asked for.
func (h *host) finish(end time.Time) {
	if h.missed >= shortestGap {
		h.records = append(h.records, h.gap(time.Time{}))
	}
	if end.Sub(h.asked) >= retiredAfter {
		h.records = append(h.records, outcome.Record{Kind: outcome.Retirement, Start: h.asked, Evidence: "Prometheus stopped scraping it"})
	}
}
