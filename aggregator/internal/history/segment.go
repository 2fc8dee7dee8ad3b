package history

import (
	"fmt"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/dataset"
)

// columns is a segment as stored. Each roll-up's node and time are given as
// the difference from the one before.
type columns struct {
	Nodes   []int32
	Seconds []int64 // rounded up, which keeps a time within its hour
	Signals []column
}

// column is one signal of a segment. Like bytes lie together so that they compress.
type column struct {
	Signal    uint16
	Counts    []byte // up to 255; 0 where the signal is missing
	High, Low []byte // of each dataset.Cell
}

var segmentFormat = durable.Format[columns]{Name: "rollups", Version: 1}

func encodeSegment(rollups []Rollup) ([]byte, error) {
	n := len(rollups)
	c := columns{Nodes: make([]int32, n), Seconds: make([]int64, n)}
	var bySignal []column
	var node fleet.ID
	var second int64
	for i, r := range rollups {
		c.Nodes[i], c.Seconds[i] = r.Node-node, (int64(r.Time)+999)/1000-second
		node, second = r.Node, second+c.Seconds[i]
		for _, m := range r.Means {
			for len(bySignal) <= int(m.Signal) {
				bySignal = append(bySignal, column{})
			}
			col := &bySignal[m.Signal]
			if col.Counts == nil {
				// Columns that start at the same place in a page would evict each other from the cache.
				const cacheLine, lines = 64, 64
				planes := make([]byte, 3*n+cacheLine*lines)[cacheLine*(int(m.Signal)%lines):]
				*col = column{m.Signal, planes[:n], planes[n : 2*n], planes[2*n : 3*n]}
			}
			cell := dataset.Pack(m.Value)
			col.Counts[i], col.High[i], col.Low[i] = byte(min(m.Count, 255)), byte(cell>>8), byte(cell)
		}
	}
	for _, col := range bySignal {
		if col.Counts != nil {
			c.Signals = append(c.Signals, col)
		}
	}
	return Compress(segmentFormat, &c)
}

// decodeSegment gives the roll-ups that keep accepts.
func decodeSegment(data []byte, keep Filter) ([]Rollup, error) {
	c, err := Decompress(segmentFormat, data)
	if err != nil {
		return nil, err
	}
	if !c.consistent() {
		return nil, fmt.Errorf("%w: its columns do not agree", durable.ErrDamaged)
	}
	var rollups []Rollup
	var rows []int
	var node fleet.ID
	var second int64
	for i := range c.Nodes {
		node, second = node+c.Nodes[i], second+c.Seconds[i]
		if t := wire.Millis(second * 1000); node >= 0 && keep(node, t) {
			rollups, rows = append(rollups, Rollup{Node: node, Time: t}), append(rows, i)
		}
	}
	width := len(c.Signals)
	slab := make(Means, len(rows)*width)
	for k := range rollups {
		rollups[k].Means = slab[k*width : k*width : (k+1)*width]
	}
	// A block of rows at a time keeps both the columns and the rows in cache.
	const block = 64
	for from := 0; from < len(rows); from += block {
		to := min(from+block, len(rows))
		for j := range c.Signals {
			c.Signals[j].unpack(rows[from:to], rollups[from:to])
		}
	}
	return rollups, nil
}

// unpack adds the column's value in each row to that row's roll-up, which has room for it.
func (col *column) unpack(rows []int, into []Rollup) {
	for k, i := range rows {
		if count := col.Counts[i]; count > 0 {
			means, cell := &into[k].Means, dataset.Cell(uint16(col.High[i])<<8|uint16(col.Low[i]))
			*means = (*means)[:len(*means)+1]
			(*means)[len(*means)-1] = Mean{col.Signal, uint16(count), cell.Value()}
		}
	}
}

func (c *columns) consistent() bool {
	n := len(c.Nodes)
	for j, col := range c.Signals {
		if len(col.Counts) != n || len(col.High) != n || len(col.Low) != n || j > 0 && col.Signal <= c.Signals[j-1].Signal {
			return false
		}
	}
	return len(c.Seconds) == n
}
