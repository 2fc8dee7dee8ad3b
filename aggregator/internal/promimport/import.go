// Package promimport reads node_exporter's history out of Prometheus into a
// recorded fleet: signals in the agent's names and units, labels over time, and
// candidate failures.
package promimport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/aggregator/internal/transfer"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/table"
)

const (
	// DefaultStep is the paper's, and fine enough for the agent's replay.
	DefaultStep = 10 * time.Minute
	// defaultSpan is twice Prometheus's default retention; days without data cost one query each.
	defaultSpan = 30 * 24 * time.Hour
	maxSteps    = 1_000_000
	// workDir holds the pages until all are fetched, so that an import can resume.
	workDir = ".import"
)

// Plan says what to import. A zero time is chosen at the start, and kept on resuming.
type Plan struct {
	Address  string
	From, To time.Time
	Step     time.Duration
	Selector string // PromQL label matchers, such as job="node"
}

var planFormat = durable.Format[Plan]{Name: "import-plan", Version: 1}

func (p Plan) at(step int) time.Time { return p.From.Add(time.Duration(step) * p.Step) }

func (p Plan) steps() int { return int(p.To.Sub(p.From)/p.Step) + 1 }

// settle fills in the times, from an unfinished import in the folder if there is one.
func (p Plan) settle(to transfer.Folder, now time.Time) (Plan, error) {
	if p.Step < time.Second || p.Step%time.Second != 0 {
		return p, errors.New("--step must be whole seconds")
	}
	path := filepath.Join(to.Dir, workDir, "plan")
	begun, err := planFormat.Load(path)
	resuming := err == nil
	if errors.Is(err, fs.ErrNotExist) {
		end := cmp.Or(p.To, now)
		begun, err = &Plan{From: end.Add(-defaultSpan), To: end}, to.Prepare()
	}
	if err != nil {
		return p, err
	}
	p.From, p.To = cmp.Or(p.From, begun.From).Truncate(p.Step).UTC(), cmp.Or(p.To, begun.To).Truncate(p.Step).UTC()
	switch {
	case resuming && p == *begun:
		return p, nil
	case resuming:
		return p, fmt.Errorf("%s holds an unfinished import with other settings (%+v); repeat those, or choose a new folder", to.Dir, *begun)
	case !p.From.Before(p.To):
		return p, errors.New("--from must be at least one --step before --to")
	case p.steps() > maxSteps:
		return p, fmt.Errorf("%d steps are more than the limit of %d; take a longer --step or a later --from", p.steps(), maxSteps)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return p, err
	}
	return p, planFormat.Save(path, &p)
}

// Summary counts what an import found.
type Summary struct {
	Nodes, Signals, Samples, Failures int
	First, Last                       time.Time
}

// Import fetches what the folder still lacks, then writes the tables.
func Import(ctx context.Context, c *Client, plan Plan, to transfer.Folder, progress func(stage string, done, total int)) (Summary, error) {
	plan.Address = c.Address()
	plan, err := plan.settle(to, time.Now())
	if err != nil {
		return Summary{}, err
	}
	work := filepath.Join(to.Dir, workDir)
	f, hosts, found := &fetcher{c, plan, map[string]int{}}, map[string]*host{}, make([]bool, len(signals))
	var pages []string
	for first := 0; first < plan.steps(); first += pageSteps {
		progress("fetching "+plan.at(first).Format(time.DateOnly), first, plan.steps())
		path := filepath.Join(work, fmt.Sprint("page-", first))
		p, err := pageFormat.Load(path)
		if err != nil { // not fetched yet, or damaged
			if p, err = f.page(ctx, first, min(pageSteps, plan.steps()-first), slices.Collect(maps.Keys(hosts))); err != nil {
				if err = fmt.Errorf("querying %s: %w", plan.Address, err); len(hosts) == 0 {
					return Summary{}, errors.Join(err, os.RemoveAll(work))
				}
				return Summary{}, fmt.Errorf("%w; run the same command again to resume", err)
			}
			if err := pageFormat.Save(path, p); err != nil {
				return Summary{}, err
			}
		}
		infer(plan, p, hosts)
		for _, h := range p.Hosts {
			for i, values := range h.Signals {
				found[i] = found[i] || values != nil
			}
		}
		pages = append(pages, path)
	}
	if len(hosts) == 0 {
		return Summary{}, errors.Join(fmt.Errorf("%s has no node_boot_time_seconds from %s to %s; check that it scrapes node_exporter, and check --from and --selector",
			plan.Address, plan.From.Format(time.RFC3339), plan.To.Format(time.RFC3339)), os.RemoveAll(work))
	}
	summary, err := writeStories(to, hosts)
	if err == nil {
		err = writeSamples(ctx, to, plan, pages, hosts, found, &summary, progress)
	}
	if err != nil {
		return summary, err
	}
	return summary, os.RemoveAll(work)
}

// name gives each instance its host name, as its agent would join under; failing
// that, or if two share it, its address without the port, or else with it.
func name(hosts map[string]*host) {
	choices := func(instance string) []string {
		return []string{hosts[instance].hostname, (&url.URL{Host: instance}).Hostname()}
	}
	wanted := map[string]int{}
	for instance := range hosts {
		for _, choice := range slices.Compact(choices(instance)) {
			wanted[choice]++
		}
	}
	for instance, h := range hosts {
		h.profile.Name = instance
		if i := slices.IndexFunc(choices(instance), func(c string) bool { return c != "" && wanted[c] == 1 }); i >= 0 {
			h.profile.Name = choices(instance)[i]
		}
	}
}

func writeStories(to transfer.Folder, hosts map[string]*host) (Summary, error) {
	name(hosts)
	var end time.Time
	for _, h := range hosts {
		if h.asked.After(end) {
			end = h.asked
		}
	}
	summary := Summary{Nodes: len(hosts)}
	var nodes []ingest.Profile
	var records []outcome.Record
	for _, instance := range slices.Sorted(maps.Keys(hosts)) {
		h := hosts[instance]
		h.finish(end)
		nodes = append(nodes, h.profile)
		for _, r := range h.records {
			r.Node = h.profile.Name
			if records = append(records, r); r.Kind == outcome.Failure {
				summary.Failures++
			}
		}
	}
	return summary, cmp.Or(to.WriteNodes(nodes), to.WriteRecords(records))
}

func writeSamples(ctx context.Context, to transfer.Folder, plan Plan, pages []string, hosts map[string]*host, found []bool,
	summary *Summary, progress func(string, int, int)) error {
	var names []string
	for i, s := range signals {
		if found[i] {
			names = append(names, s.id.String())
		}
	}
	summary.Signals = len(names)
	return to.WriteSamples(names, func(w *table.Writer) error {
		var row []table.Cell
		for done, path := range pages {
			progress("writing samples", done, len(pages))
			p, err := pageFormat.Load(path)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			instances := slices.Sorted(maps.Keys(p.Hosts))
			for step := range p.Steps {
				at := plan.at(p.First + step)
				for _, instance := range instances {
					h := p.Hosts[instance]
					if math.IsNaN(value(h.Boot, step)) {
						continue
					}
					row = append(row[:0], table.Time(at), table.Text(hosts[instance].profile.Name))
					for i, values := range h.Signals {
						if values != nil {
							row = append(row, table.Float32(values[step]))
						} else if found[i] {
							row = append(row, table.Float32(float32(math.NaN())))
						}
					}
					w.Row(row...)
					summary.Samples, summary.First, summary.Last = summary.Samples+1, cmp.Or(summary.First, at), at
				}
			}
		}
		return nil
	})
}
