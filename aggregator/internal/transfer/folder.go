package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/common/table"
)

// Folder is a recorded fleet being written.
type Folder struct {
	Dir       string
	Extension string // ".csv", ".csv.gz" or ".parquet"
}

// Prepare makes the folder, and refuses one that already holds a fleet's table.
func (f Folder) Prepare() error {
	if err := os.MkdirAll(f.Dir, 0o755); err != nil {
		return err
	}
	for _, name := range []string{"samples", "nodes", "failures", "events"} {
		path, err := table.Find(f.Dir, name)
		if err == nil {
			return fmt.Errorf("%s is already there; choose a new folder", path)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// write makes the headings distinct, as a reader sees them, by adding underscores.
func (f Folder) write(name string, headings []string, rows func(*table.Writer) error) error {
	columns, taken := make([]string, len(headings)), map[string]bool{"": true}
	for i, column := range headings {
		for taken[table.ColumnName(column)] {
			column += "_"
		}
		columns[i], taken[table.ColumnName(column)] = column, true
	}
	return table.WriteFile(filepath.Join(f.Dir, name+f.Extension), columns, rows)
}

// WriteSamples writes rows of a time, a node and the given signals.
func (f Folder) WriteSamples(signals []string, rows func(*table.Writer) error) error {
	return f.write("samples", append([]string{"time", "node"}, signals...), rows)
}

// WriteNodes writes a row for each change of each node's labels.
func (f Folder) WriteNodes(nodes []ingest.Profile) error {
	position := map[string]int{}
	for _, n := range nodes {
		for _, set := range n.Labels {
			for _, label := range set.Labels {
				position[label.Name] = 0
			}
		}
	}
	columns := append([]string{"node", "since"}, slices.Sorted(maps.Keys(position))...)
	for i, name := range columns[2:] {
		position[name] = 2 + i
	}
	return f.write("nodes", columns, func(w *table.Writer) error {
		row := make([]table.Cell, len(columns))
		for _, n := range nodes {
			sets := n.Labels
			if len(sets) == 0 || n.First < sets[0].Since {
				sets = append([]ingest.LabelSet{{Since: n.First}}, sets...)
			}
			for i, set := range sets {
				// A reader counts in whole seconds, in which the last change stands.
				if i+1 < len(sets) && (sets[i+1].Since-1)/1000 == (set.Since-1)/1000 {
					continue
				}
				clear(row)
				row[0], row[1] = table.Text(n.Name), table.Time(set.Since.Time())
				for _, label := range set.Labels {
					row[position[label.Name]] = table.Text(label.Value)
				}
				w.Row(row...)
			}
		}
		return nil
	})
}

// WriteRecords writes the tables failures and events. Records of one node, kind
// and start become one row, since a reader takes two for a conflict.
func (f Folder) WriteRecords(records []outcome.Record) error {
	order := func(a, b outcome.Record) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Kind, b.Kind))
	}
	var merged []outcome.Record
	for _, r := range slices.SortedStableFunc(slices.Values(records), order) {
		if r.Removed {
			continue
		}
		if len(merged) == 0 || order(merged[len(merged)-1], r) != 0 {
			merged = append(merged, r)
			continue
		}
		last := &merged[len(merged)-1]
		last.Evidence += "; also " + r.Cause + ": " + r.Evidence
		if !last.End.IsZero() && (r.End.IsZero() || r.End.After(last.End)) {
			last.End = r.End
		}
	}
	write := func(name, what string, failures bool) error {
		return f.write(name, []string{"node", "start", "end", what, "evidence"}, func(w *table.Writer) error {
			for _, r := range merged {
				if !failures {
					r.Cause = string(r.Kind)
				}
				if failures == (r.Kind == outcome.Failure) {
					w.Row(table.Text(r.Node), table.Time(r.Start), table.Time(r.End), table.Text(r.Cause), table.Text(r.Evidence))
				}
			}
			return nil
		})
	}
	return cmp.Or(write("failures", "cause", true), write("events", "kind", false))
}
