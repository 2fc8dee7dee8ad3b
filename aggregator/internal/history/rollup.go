// Package history keeps the fleet's past as hourly roll-ups: the mean of each
// signal of each node, in compressed segments under a disk budget.
package history

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/wire"
)

// Hour numbers the hours since 1970. Like a model's step, an hour includes
// its end and not its start.
type Hour int32

// HoursPerDay converts days to hours.
const HoursPerDay = 24

const millisPerHour = wire.Millis(time.Hour / time.Millisecond)

// HourOf is the hour that holds a time after 1970.
func HourOf(t wire.Millis) Hour { return Hour((t + millisPerHour - 1) / millisPerHour) }

// End is the hour's last moment.
func (h Hour) End() wire.Millis { return wire.Millis(h) * millisPerHour }

// HintSignal is the index of the signal that holds the hint. A mean of states
// says nothing, so a roll-up keeps the latest.
const HintSignal = 0

// Mean is the mean of some readings of one signal.
type Mean struct {
	Signal uint16 // an index into the fleet's signal names
	Count  uint16
	Value  float32
}

// Means are sorted by signal.
type Means []Mean

const meanSize = 8

// MarshalBinary writes each mean's fields, little-endian.
func (m Means) MarshalBinary() ([]byte, error) {
	out := make([]byte, 0, meanSize*len(m))
	for _, x := range m {
		out = binary.LittleEndian.AppendUint64(out, uint64(x.Signal)|uint64(x.Count)<<16|uint64(math.Float32bits(x.Value))<<32)
	}
	return out, nil
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (m *Means) UnmarshalBinary(data []byte) error {
	if len(data)%meanSize != 0 {
		return fmt.Errorf("%d bytes are not a list of means", len(data))
	}
	*m = make(Means, len(data)/meanSize)
	for i := range *m {
		x := binary.LittleEndian.Uint64(data[i*meanSize:])
		(*m)[i] = Mean{uint16(x), uint16(x >> 16), math.Float32frombits(uint32(x >> 32))}
	}
	return nil
}

// Spread lays the means out by signal in dst's memory, with NaN for those missing.
func (m Means) Spread(dst []float32) []float32 {
	dst = dst[:0]
	for _, x := range m {
		for len(dst) < int(x.Signal) {
			dst = append(dst, float32(math.NaN()))
		}
		dst = append(dst, x.Value)
	}
	return dst
}

// Gather is the inverse of Spread. Each mean stands for count readings.
func Gather(dst Means, values []float32, count uint16) Means {
	dst = dst[:0]
	for i, x := range values {
		if !math.IsNaN(float64(x)) {
			dst = append(dst, Mean{uint16(i), count, x})
		}
	}
	return dst
}

// Rollup sums up some or all of one node's reports of one hour.
type Rollup struct {
	_    struct{} `cbor:",toarray"`
	Node fleet.ID
	// Time is that of the latest report, so that nothing in a roll-up comes after its stamp.
	Time  wire.Millis
	Means Means
}

// Hour is the hour that the roll-up belongs to.
func (r *Rollup) Hour() Hour { return HourOf(r.Time) }

// Merge adds another roll-up of the same node and hour. It keeps none of other's memory.
func (r *Rollup) Merge(other Rollup) {
	if len(r.Means) == 0 {
		r.Means = append(r.Means, other.Means...)
		r.Time = max(r.Time, other.Time)
		return
	}
	i := 0
	for _, x := range other.Means {
		for i < len(r.Means) && r.Means[i].Signal < x.Signal {
			i++
		}
		if i == len(r.Means) || r.Means[i].Signal != x.Signal {
			r.Means = slices.Insert(r.Means, i, x)
			continue
		}
		m := &r.Means[i]
		total := float64(m.Count) + float64(x.Count)
		if x.Signal != HintSignal {
			m.Value = float32((float64(m.Value)*float64(m.Count) + float64(x.Value)*float64(x.Count)) / total)
		} else if other.Time >= r.Time {
			m.Value = x.Value
		}
		m.Count = uint16(min(total, math.MaxUint16))
	}
	r.Time = max(r.Time, other.Time)
}

// ByHourAndNode is the order of stored roll-ups.
func ByHourAndNode(a, b Rollup) int {
	return cmp.Or(cmp.Compare(a.Hour(), b.Hour()), cmp.Compare(a.Node, b.Node))
}

// Consolidate sorts roll-ups by hour and node, and merges those that share
// both. It reorders its argument but leaves the means that it points to alone.
func Consolidate(rollups []Rollup) []Rollup {
	slices.SortFunc(rollups, func(a, b Rollup) int { return cmp.Or(ByHourAndNode(a, b), cmp.Compare(a.Time, b.Time)) })
	out := rollups[:0]
	for _, r := range rollups {
		if n := len(out); n > 0 && out[n-1].Node == r.Node && out[n-1].Hour() == r.Hour() {
			out[n-1].Means = slices.Clone(out[n-1].Means)
			out[n-1].Merge(r)
		} else {
			out = append(out, r)
		}
	}
	return out
}
