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
				*col = column{m.Signal, make([]byte, n), make([]byte, n), make([]byte, n)}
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
	slab := make(Means, 0, len(rows)*len(c.Signals))
	for k, i := range rows {
		start := len(slab)
		for j := range c.Signals {
			if col := &c.Signals[j]; col.Counts[i] > 0 {
				cell := dataset.Cell(uint16(col.High[i])<<8 | uint16(col.Low[i]))
				slab = append(slab, Mean{col.Signal, uint16(col.Counts[i]), cell.Value()})
			}
		}
		rollups[k].Means = slab[start:len(slab):len(slab)]
	}
	return rollups, nil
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
