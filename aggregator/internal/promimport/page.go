package promimport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodecast/nodecast/common/durable"
)

// pageSteps is a day at the default step, far below Prometheus's limit of 11,000 points a series.
const pageSteps = 144

// page is all that was fetched for some steps.
type page struct {
	First, Steps int
	Hosts        map[string]*hostPage // by instance
}

var pageFormat = durable.Format[page]{Name: "import-page", Version: 1}

// hostPage has values by step, and NaN where there was none. A series that was never there is nil.
type hostPage struct {
	Boot                     []float64
	Unanswered, RebootWanted []float64
	Signals                  [][]float32
	Labels                   []labelRun
}

// labelRun is a label's value over the steps from First to Last.
type labelRun struct {
	First, Last int
	Name, Value string
	Target      bool // the label is the scrape target's, so it is on every answer for as long as it holds
}

// fetcher asks for pages in pieces that the server accepts.
type fetcher struct {
	*Client
	plan Plan
	// longest holds the most steps that each query may span, once one has been refused.
	longest map[string]int
}

// fetch gives visit a query's series over some steps, for the instances given or else all.
// When the server refuses, it halves the steps, and then the instances.
func (f *fetcher) fetch(ctx context.Context, query string, first, steps int, instances []string, all *page, visit func(series)) error {
	if most := f.longest[query]; most > 0 && steps > most {
		if err := f.fetch(ctx, query, first, most, instances, all, visit); err != nil {
			return err
		}
		return f.fetch(ctx, query, first+most, steps-most, instances, all, visit)
	}
	result, err := f.queryRange(ctx, f.expand(query, instances), f.plan.at(first), f.plan.at(first+steps-1), f.plan.Step)
	if errors.Is(err, errTooLarge) {
		if steps > 1 {
			f.longest[query] = (steps + 1) / 2
			return f.fetch(ctx, query, first, steps, instances, all, visit)
		}
		if instances == nil {
			instances = slices.Sorted(maps.Keys(all.Hosts))
		}
		if half := len(instances) / 2; half > 0 {
			if err := f.fetch(ctx, query, first, 1, instances[:half], all, visit); err != nil {
				return err
			}
			return f.fetch(ctx, query, first, 1, instances[half:], all, visit)
		}
	}
	for _, s := range result {
		if len(s.Values) > 0 {
			visit(s)
		}
	}
	return err
}

func (f *fetcher) expand(query string, instances []string) string {
	matchers := `instance!=""`
	if instances != nil {
		quoted := make([]string, len(instances))
		for i, name := range instances {
			quoted[i] = regexp.QuoteMeta(name)
		}
		matchers = "instance=~" + strconv.Quote(strings.Join(quoted, "|"))
	}
	if f.plan.Selector != "" {
		matchers += "," + f.plan.Selector
	}
	// Five minutes hold the two scrapes that a rate needs, at any usual interval.
	seconds := func(d time.Duration) string { return fmt.Sprintf("%ds", int(d.Seconds())) }
	return strings.NewReplacer("$M", matchers, "$STEP", seconds(f.plan.Step), "$RATE", seconds(max(f.plan.Step, 5*time.Minute))).Replace(query)
}

func (f *fetcher) index(p *page, at point) int {
	return min(max(0, int(math.Round((at.time-float64(f.plan.From.Unix()))/f.plan.Step.Seconds()))-p.First), p.Steps-1)
}

func spread[T float32 | float64](f *fetcher, p *page, into *[]T, s series) {
	if *into == nil {
		*into = slices.Repeat([]T{T(math.NaN())}, p.Steps)
	}
	for _, at := range s.Values {
		x, had := T(at.value), &(*into)[f.index(p, at)]
		if !math.IsInf(float64(x), 0) && (math.IsNaN(float64(*had)) || x > *had) {
			*had = x
		}
	}
}

// note records a label for each unbroken run of a series.
func (f *fetcher) note(p *page, h *hostPage, s series, label labelRun) {
	for i, at := range s.Values {
		if step := f.index(p, at); i == 0 || step > h.Labels[len(h.Labels)-1].Last+1 {
			label.First, label.Last = step, step
			h.Labels = append(h.Labels, label)
		} else {
			h.Labels[len(h.Labels)-1].Last = step
		}
	}
}

// page fetches some steps. known are the instances of earlier pages, which may now be down.
func (f *fetcher) page(ctx context.Context, first, steps int, known []string) (*page, error) {
	p := &page{First: first, Steps: steps, Hosts: map[string]*hostPage{}}
	for _, instance := range known {
		p.Hosts[instance] = &hostPage{Signals: make([][]float32, len(signals))}
	}
	err := f.fetch(ctx, lastBoot, first, steps, nil, p, func(s series) {
		instance := s.Metric["instance"]
		if p.Hosts[instance] == nil {
			p.Hosts[instance] = &hostPage{Signals: make([][]float32, len(signals))}
		}
		spread(f, p, &p.Hosts[instance].Boot, s)
		for name, value := range s.Metric {
			if name != "instance" && !strings.HasPrefix(name, "__") {
				f.note(p, p.Hosts[instance], s, labelRun{Name: name, Value: value, Target: true})
			}
		}
	})
	each := func(query string, visit func(*hostPage, series)) {
		if err == nil && len(p.Hosts) > 0 {
			err = f.fetch(ctx, query, first, steps, nil, p, func(s series) {
				if h := p.Hosts[s.Metric["instance"]]; h != nil {
					visit(h, s)
				}
			})
		}
	}
	// A host that two jobs or replicas scrape counts once.
	const once = "max by (instance) "
	each("min by (instance) ("+unanswered+")", func(h *hostPage, s series) { spread(f, p, &h.Unanswered, s) })
	each(once+"("+rebootWanted+")", func(h *hostPage, s series) { spread(f, p, &h.RebootWanted, s) })
	for i, signal := range signals {
		each(once+"("+signal.query+")", func(h *hostPage, s series) { spread(f, p, &h.Signals[i], s) })
	}
	for _, info := range infos {
		by := strings.Join(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(info.labels))...))), ", ")
		each("max by (instance, "+by+") (last_over_time("+info.metric+"{$M}[$STEP]))", func(h *hostPage, s series) {
			for name, parts := range info.labels {
				f.note(p, h, s, labelRun{Name: name, Value: joined(s.Metric, parts)})
			}
		})
	}
	// Where a change falls within a step, both values are seen in it, and the one that lasts must win.
	for _, h := range p.Hosts {
		slices.SortFunc(h.Labels, func(a, b labelRun) int {
			return cmp.Or(a.First-b.First, a.Last-b.Last, cmp.Compare(a.Name, b.Name), cmp.Compare(a.Value, b.Value))
		})
	}
	return p, err
}
