package tree

import (
	"math"
	"math/rand/v2"

	"github.com/nodecast/nodecast/models/internal/cores"
)

const (
	// MaxBins is the most bins a number can have: with bin 0, for missing values, they fill a byte.
	MaxBins = 255
	// lanes is how many numbers are stored together. Their histograms fill a 32 KiB first-level cache.
	lanes = 16
	// edgeSample is how many rows decide the edges: 64 for each bin.
	edgeSample = 64 * MaxBins
	// minBinRows keeps small tables from having more bins than their rows can tell apart.
	minBinRows = 3
)

// Binned is a table made ready for growing trees.
type Binned struct {
	Shape
	rows   int
	edges  [][]float32      // by number; bin b holds values above edges[b-2], up to edges[b-1]
	blocks [][][lanes]uint8 // the bin of number f in row r is blocks[f/lanes][r][f%lanes]
	labels [][]uint32       // by label and row; the bin is the code plus one, and 0 if missing
	values []int            // by label: one more than its highest bin
}

// Bin sorts each number of a checked table into at most bins bins of about equal size.
func Bin(t Table, bins int) *Binned {
	s := t.Shape()
	b := &Binned{
		Shape: s, rows: t.Rows,
		edges:  make([][]float32, s.Numbers),
		blocks: make([][][lanes]uint8, (s.Numbers+lanes-1)/lanes),
		labels: make([][]uint32, s.Labels), values: make([]int, s.Labels),
	}
	workers := Workers(10 * t.Rows * s.Features())
	cores.Each(workers, len(b.blocks), func(_, block int) { b.binBlock(t, block, bins) })
	cores.Each(workers, s.Labels, func(_, label int) {
		column, highest := make([]uint32, t.Rows), uint32(0)
		for row := range column {
			if code := t.Labels[row*s.Labels+label]; code >= 0 && code != Unseen {
				column[row] = uint32(code) + 1
				highest = max(highest, column[row])
			}
		}
		b.labels[label], b.values[label] = column, int(highest)+1
	})
	return b
}

// bins counts a feature's bins, with the one for missing values.
func (b *Binned) bins(feature int) int {
	if feature < b.Numbers {
		return len(b.edges[feature]) + 1
	}
	return b.values[feature-b.Numbers]
}

func (b *Binned) binBlock(t Table, block, bins int) {
	first := block * lanes
	width := min(lanes, b.Numbers-first)
	keys := make([]uint32, width*t.Rows)
	for row := range t.Rows {
		for lane, v := range t.Numbers[row*b.Numbers+first:][:width] {
			keys[lane*t.Rows+row] = Key(v)
		}
	}
	out := make([][lanes]uint8, t.Rows)
	sample, spare := make([]uint64, 0, min(t.Rows, edgeSample)), make([]uint64, min(t.Rows, edgeSample))
	for lane := range width {
		column := keys[lane*t.Rows:][:t.Rows]
		sample = sampleKeys(sample[:0], column)
		edges := chooseEdges(SortHigh(sample, spare), bins)
		b.edges[first+lane] = edges
		assignBins(out, lane, column, edges)
	}
	b.blocks[block] = out
}

// sampleKeys takes a row at random from each of edgeSample equal stretches, so
// that no period in the rows' order can hide a value.
func sampleKeys(sample []uint64, column []uint32) []uint64 {
	var source rand.PCG
	n := min(len(column), edgeSample)
	step := uint64(len(column)) << 16 / uint64(n)
	for i := range uint64(n) {
		row := (i*step + (source.Uint64()>>48)*step>>16) >> 16
		if key := column[row]; key != missingKey {
			sample = append(sample, uint64(key)<<32)
		}
	}
	return sample
}

// chooseEdges returns each bin's upper edge, midway between two values. The last is +Inf.
func chooseEdges(sorted []uint64, bins int) []float32 {
	var ends []int // of the runs of equal values
	for i := range sorted {
		if i+1 == len(sorted) || sorted[i] != sorted[i+1] {
			ends = append(ends, i+1)
		}
	}
	// A value that fills a bin alone, such as a counter's zero, must not widen the other bins.
	light, lightBins, from := len(sorted), bins, 0
	for _, end := range ends {
		if (end-from)*bins > len(sorted) {
			light, lightBins = light-(end-from), lightBins-1
		}
		from = end
	}
	size := minBinRows
	if len(ends) > bins {
		size = max(size, light/max(lightBins, 1)+1)
	}
	var edges []float32
	from = 0
	for i := 0; i+1 < len(ends) && len(edges) < bins-1; i++ {
		if end := ends[i]; end-from >= size || ends[i+1]-end >= size {
			low, high := value(uint32(sorted[end-1]>>32)), value(uint32(sorted[end]>>32))
			edge := low/2 + high/2
			if !(edge >= low && edge < high) {
				edge = low
			}
			edges, from = append(edges, edge), end
		}
	}
	return append(edges, float32(math.Inf(1)))
}

// assignBins fills one lane by binary searches without branches.
func assignBins(out [][lanes]uint8, lane int, column []uint32, edges []float32) {
	var upper [MaxBins + 1]int64 // upper[0] is missingKey
	for i := range upper[1:] {
		upper[i+1] = int64(Key(edges[min(i, len(edges)-1)]))
	}
	out = out[:len(column)]
	for row, k := range column {
		key := int64(k)
		bin := uint8((upper[127]-key)>>63) & 128
		bin += uint8((upper[bin+63]-key)>>63) & 64
		bin += uint8((upper[bin+31]-key)>>63) & 32
		bin += uint8((upper[bin+15]-key)>>63) & 16
		bin += uint8((upper[bin+7]-key)>>63) & 8
		bin += uint8((upper[bin+3]-key)>>63) & 4
		bin += uint8((upper[bin+1]-key)>>63) & 2
		bin += uint8((upper[bin]-key)>>63) & 1
		out[row][lane%lanes] = bin
	}
}
