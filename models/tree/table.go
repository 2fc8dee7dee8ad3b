// Package tree is the core that the forest and the booster share: tables of
// features, binning, best-first growth on integer histograms, and the stored
// form of an ensemble with its predictions and attributions.
//
// Histograms hold integers, so sums do not depend on their order, and a fit
// gives the same trees on any number of cores.
package tree

import (
	"fmt"
	"math"
)

// Label codes other than a dictionary's 0, 1, 2 and so on.
const (
	Missing int32 = -1            // the node lacks the label; learnt like any other value
	Unseen  int32 = math.MaxInt32 // a value that training never saw; it follows the majority
)

// Limits, all far above real use.
const (
	MaxLeaves   = 64      // a tree's leaves are the bits of one word
	MaxTrees    = 1 << 14 // in one ensemble
	MaxFeatures = 1 << 16 // numbers and labels together
	MaxRows     = 1 << 23 // in one fit; more would leave a histogram too few bits for its sums
	MaxCode     = 1 << 22 // label codes in training are below this
)

// Table holds the features of some rows, row after row. Features are numbered
// with the numbers first and the labels after them.
type Table struct {
	Rows    int
	Numbers []float32 // NaN is missing
	Labels  []int32   // dictionary codes, Missing or Unseen
}

// Shape is how many features of each kind a row has.
type Shape struct{ Numbers, Labels int }

// Features counts both kinds.
func (s Shape) Features() int { return s.Numbers + s.Labels }

// Shape gives the width of the table's rows.
func (t Table) Shape() Shape {
	if t.Rows <= 0 {
		return Shape{}
	}
	return Shape{len(t.Numbers) / t.Rows, len(t.Labels) / t.Rows}
}

// Slice returns the rows from, up to but not including to. It shares t's memory.
func (t Table) Slice(from, to int) Table {
	s := t.Shape()
	return Table{to - from, t.Numbers[from*s.Numbers : to*s.Numbers], t.Labels[from*s.Labels : to*s.Labels]}
}

// Check reports why the table and its optional row weights cannot be trained on.
func (t Table) Check(weight []float32) error {
	s := t.Shape()
	switch {
	case t.Rows < 1 || t.Rows > MaxRows:
		return fmt.Errorf("%d rows, but training takes 1 to %d", t.Rows, MaxRows)
	case s.Numbers*t.Rows != len(t.Numbers) || s.Labels*t.Rows != len(t.Labels):
		return fmt.Errorf("%d numbers and %d labels do not divide into %d rows", len(t.Numbers), len(t.Labels), t.Rows)
	case s.Features() > MaxFeatures:
		return fmt.Errorf("%d features, but the limit is %d", s.Features(), MaxFeatures)
	case weight != nil && len(weight) != t.Rows:
		return fmt.Errorf("%d weights for %d rows", len(weight), t.Rows)
	}
	for i, code := range t.Labels {
		if code >= MaxCode && code != Unseen {
			return fmt.Errorf("row %d, label %d: code %d is not below %d", i/s.Labels, i%s.Labels, code, MaxCode)
		}
	}
	for i, w := range weight {
		if w < 0 || !Finite(w) {
			return fmt.Errorf("row %d: weight %v should be a finite number, zero or more", i, w)
		}
	}
	return nil
}

// Finite reports whether v is neither infinite nor NaN.
func Finite(v float32) bool { return v-v == 0 }

// Weights returns weight, or a weight of one for each row if it is nil.
func Weights(weight []float32, rows int) []float32 {
	if weight == nil {
		weight = make([]float32, rows)
		for i := range weight {
			weight[i] = 1
		}
	}
	return weight
}
