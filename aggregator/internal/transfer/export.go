package transfer

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/common/table"
)

// Exported counts what an export wrote.
type Exported struct{ Nodes, Samples int }

// Export writes the history that Send streams as a recorded fleet. It tells progress each sample time reached.
func Export(stream io.Reader, to Folder, progress func(time.Time)) (count Exported, err error) {
	var all live.Recorded
	part, err := receive(stream)
	for ; part != nil && len(part.Nodes) > 0; part, err = receive(stream) {
		all.Signals, all.Nodes, all.Records = part.Signals, append(all.Nodes, part.Nodes...), append(all.Records, part.Records...)
	}
	if err != nil {
		return count, err
	}
	if len(all.Nodes) == 0 {
		return count, errors.New("the aggregator has no nodes yet")
	}
	err = to.WriteSamples(all.Signals, func(w *table.Writer) (err error) {
		missing := slices.Repeat([]table.Cell{table.Float32(float32(math.NaN()))}, 2+len(all.Signals))
		row := slices.Clone(missing)
		for ; part != nil; part, err = receive(stream) {
			for _, r := range part.Rollups {
				if uint(r.Node) >= uint(len(all.Nodes)) || len(r.Means) > 0 && int(r.Means[len(r.Means)-1].Signal) >= len(all.Signals) {
					return errors.New("the aggregator sent a sample of an unknown node or signal")
				}
				if ingest.Lost(all.Nodes[r.Node].Name) {
					continue
				}
				copy(row, missing)
				row[0], row[1] = table.Time(r.Time.Time()), table.Text(all.Nodes[r.Node].Name)
				for _, m := range r.Means {
					row[2+m.Signal] = table.Float32(m.Value)
				}
				w.Row(row...)
				count.Samples++
			}
			if len(part.Rollups) > 0 {
				progress(part.Rollups[0].Time.Time())
			}
		}
		return err
	})
	if err != nil {
		return count, err
	}
	all.Nodes = slices.DeleteFunc(all.Nodes, func(p ingest.Profile) bool { return ingest.Lost(p.Name) })
	count.Nodes = len(all.Nodes)
	return count, cmp.Or(to.WriteNodes(all.Nodes), to.WriteRecords(all.Records))
}
