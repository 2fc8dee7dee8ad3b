package tree

import (
	"fmt"
	"math/bits"
	"slices"
)

// maxLookupBytes bounds a Lookup's tables. A forest over 20,000 racks needs 20 MiB.
const maxLookupBytes = 2 << 30

// Lookup gives every tree's output for a row without walking the trees. For each
// value of each feature it holds the leaves which that value rules out in each
// tree, so a row costs one table look-up a feature. It suits labels, and few features.
type Lookup struct {
	shape    Shape
	leaves   [][MaxLeaves]float32
	features []lookupFeature
}

type lookupFeature struct {
	feature    int
	thresholds []float32 // numbers: entry i is for values above i of these, and the last entry for NaN
	entries    []int32   // labels: the entry of each code plus one; entry 0 rules nothing out
	size       int       // how many entries there are
	ruledOut   []uint64  // by entry, then tree
}

// NewLookup builds the tables for a checked ensemble.
func NewLookup(e *Ensemble) (*Lookup, error) {
	features, trees := make([]lookupFeature, e.Shape.Features()), len(e.Trees)
	bytes := 0
	for _, t := range e.Trees {
		for _, n := range t {
			if n.Left != 0 {
				bytes += features[n.Feature].note(n, int(n.Feature) < e.Shape.Numbers, trees)
			}
			if bytes > maxLookupBytes {
				return nil, fmt.Errorf("the trees name too many values: their tables would pass %d MiB", maxLookupBytes>>20)
			}
		}
	}
	l := &Lookup{shape: e.Shape, leaves: make([][MaxLeaves]float32, trees)}
	for i := range features {
		if f := &features[i]; f.size > 0 {
			f.feature, f.ruledOut = i, make([]uint64, f.size*trees)
			l.features = append(l.features, *f)
		}
	}
	for i, t := range e.Trees {
		var below [2 * MaxLeaves]uint64
		l.leaves[i], below = t.leafBits()
		for _, n := range t {
			if n.Left != 0 {
				features[n.Feature].ruleOut(n, i, trees, below[n.Left])
			}
		}
	}
	return l, nil
}

// note makes room for a split's entries, and returns about how many bytes they take.
func (f *lookupFeature) note(n Node, number bool, trees int) int {
	size, codes := f.size, len(f.entries)
	if number {
		if at, found := slices.BinarySearch(f.thresholds, n.Threshold); !found {
			f.thresholds = slices.Insert(f.thresholds, at, n.Threshold)
		}
		f.size = len(f.thresholds) + 2
	} else {
		f.size = max(f.size, 1)
		for _, code := range n.Right {
			f.entries = append(f.entries, make([]int32, max(0, int(code)+2-len(f.entries)))...)
			if f.entries[code+1] == 0 {
				f.entries[code+1] = int32(f.size)
				f.size++
			}
		}
	}
	return 8*trees*(f.size-size) + 4*(len(f.entries)-codes)
}

func (f *lookupFeature) ruleOut(n Node, tree, trees int, leaves uint64) {
	if f.thresholds == nil {
		for _, code := range n.Right {
			f.ruledOut[int(f.entries[code+1])*trees+tree] |= leaves
		}
		return
	}
	at, _ := slices.BinarySearch(f.thresholds, n.Threshold)
	for entry := at + 1; entry < f.size-bit(n.MissingLeft); entry++ {
		f.ruledOut[entry*trees+tree] |= leaves
	}
}

func (f *lookupFeature) entry(numbers []float32, labels []int32) int {
	if f.thresholds == nil {
		if at := int(max(labels[f.feature-len(numbers)], Missing)) + 1; at < len(f.entries) {
			return int(f.entries[at])
		}
		return 0
	}
	v := numbers[f.feature]
	if v != v {
		return f.size - 1
	}
	at, _ := slices.BinarySearch(f.thresholds, v)
	return at
}

// Outputs writes each tree's output for row i of x to out[i*stride:].
func (l *Lookup) Outputs(x Table, out []float32, stride int) {
	trees := len(l.leaves)
	const together = 4 // features merged in one pass
	buf := make([]uint64, 2*trees)
	ruledOut, nothing := buf[:trees], buf[trees:]
	picked := make([][]uint64, 0, len(l.features)+together)
	for row := range x.Rows {
		numbers, labels := x.Numbers[row*l.shape.Numbers:][:l.shape.Numbers], x.Labels[row*l.shape.Labels:][:l.shape.Labels]
		picked = picked[:0]
		for i := range l.features {
			if entry := l.features[i].entry(numbers, labels); entry != 0 {
				picked = append(picked, l.features[i].ruledOut[entry*trees:])
			}
		}
		for len(picked)%together != 0 {
			picked = append(picked, nothing)
		}
		clear(ruledOut)
		for p := picked; len(p) > 0; p = p[together:] {
			merge(ruledOut, p[0], p[1], p[2], p[3])
		}
		outputs := out[row*stride:][:trees]
		for tree := range l.leaves {
			outputs[tree] = l.leaves[tree][bits.TrailingZeros64(^ruledOut[tree]|1<<(MaxLeaves-1))%MaxLeaves]
		}
	}
}

func merge(into, a, b, c, d []uint64) {
	a, b, c, d = a[:len(into)], b[:len(into)], c[:len(into)], d[:len(into)]
	i := 0
	if avx2 && len(into) >= 4 {
		i = len(into) / 4 * 4
		mergeAVX2(&into[0], &a[0], &b[0], &c[0], &d[0], i)
	}
	for ; i < len(into); i++ {
		into[i] |= a[i] | b[i] | c[i] | d[i]
	}
}
