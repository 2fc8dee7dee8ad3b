package sim

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/nodecast/nodecast/common/table"
)

// Write stores the fleet in an existing folder as a recorded fleet in CSV,
// with a sample of each node at every step. It overwrites nothing, and leaves
// nothing behind if it fails. progress may be nil.
func (f *Fleet) Write(ctx context.Context, dir string, step time.Duration, progress func(done, total int)) (err error) {
	for _, t := range []struct {
		name  string
		write func(io.Writer) error
	}{
		{"nodes.csv", f.writeNodes},
		{"failures.csv", f.writeFailures},
		{"samples.csv", func(w io.Writer) error { return f.writeSamples(ctx, w, step, progress) }},
	} {
		var file *os.File
		if file, err = os.OpenFile(filepath.Join(dir, t.name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				err = errors.Join(err, os.Remove(file.Name()))
			}
		}()
		if err = errors.Join(t.write(file), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) writeNodes(out io.Writer) error {
	w := table.NewWriter(out, table.CSV, append([]string{"node"}, LabelNames...)...)
	for _, n := range f.Nodes {
		row := []table.Cell{table.Text(n.Name)}
		for _, value := range n.Labels {
			row = append(row, table.Text(value))
		}
		w.Row(row...)
	}
	return w.Close()
}

func (f *Fleet) writeFailures(out io.Writer) error {
	w := table.NewWriter(out, table.CSV, "node", "start", "end", "cause")
	for _, x := range f.Failures {
		if x.End.After(f.End) {
			x.End = time.Time{}
		}
		w.Row(table.Text(f.Nodes[x.Node].Name), table.Time(x.Start), table.Time(x.End), table.Text(string(x.Cause)))
	}
	return w.Close()
}

func (f *Fleet) writeSamples(ctx context.Context, out io.Writer, step time.Duration, progress func(done, total int)) error {
	columns := []string{"time", "node"}
	for _, id := range Signals {
		columns = append(columns, id.String())
	}
	w := table.NewWriter(out, table.CSV, columns...)
	row, steps := make([]table.Cell, len(columns)), int(f.End.Sub(f.Start)/step)
	for i := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		t := f.Start.Add(time.Duration(i+1) * step)
		for j := range f.Nodes {
			values, up := f.Nodes[j].Sample(t)
			if !up {
				continue
			}
			row[0], row[1] = table.Time(t), table.Text(f.Nodes[j].Name)
			for k, id := range Signals {
				x, _ := values.Get(id)
				row[2+k] = table.Float32(float32(x))
			}
			w.Row(row...)
		}
		if progress != nil {
			progress(i+1, steps)
		}
	}
	return w.Close()
}
