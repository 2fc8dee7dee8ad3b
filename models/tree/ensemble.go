package tree

import (
	"errors"
	"fmt"
	"slices"
)

// Node is a split or a leaf.
type Node struct {
	_           struct{} `cbor:",toarray"`
	Left        uint8    // the left child, which the right child follows; 0 in a leaf
	MissingLeft bool     // numbers: where NaN goes
	Feature     int32
	Threshold   float32 // numbers: values up to this go left
	Value       float32 // a leaf's output; elsewhere, the output expected on reaching the node
	Gain        float32
	Right       []int32 // labels: the codes that go right, ascending
}

// Tree is a list of nodes, the root first and parents before their children.
type Tree []Node

// child is where a row goes from a split.
func (n *Node) child(numbers []float32, labels []int32) uint8 {
	if f := int(n.Feature); f < len(numbers) {
		v := numbers[f]
		return n.Left + uint8(bit(v > n.Threshold)|bit(v != v)&bit(!n.MissingLeft))
	}
	_, right := slices.BinarySearch(n.Right, max(labels[int(n.Feature)-len(numbers)], Missing))
	return n.Left + uint8(bit(right))
}

// Value is the tree's output for one row.
func (t Tree) Value(numbers []float32, labels []int32) float32 {
	n := &t[0]
	for n.Left != 0 {
		n = &t[n.child(numbers, labels)]
	}
	return n.Value
}

// Ensemble is a list of trees whose outputs are added.
type Ensemble struct {
	Shape Shape
	Trees []Tree
}

// Attribute shares out the sum of the trees' outputs for one row of x: each
// split on the row's path credits its feature with the change in the expected
// output. It overwrites out, by feature, and returns the rest, which is the same for all rows.
func (e *Ensemble) Attribute(x Table, row int, out []float64) (base float64) {
	clear(out[:e.Shape.Features()])
	x = x.Slice(row, row+1)
	for _, t := range e.Trees {
		base += float64(t[0].Value)
		for n := &t[0]; n.Left != 0; {
			next := &t[n.child(x.Numbers, x.Labels)]
			out[n.Feature] += float64(next.Value) - float64(n.Value)
			n = next
		}
	}
	return base
}

// Gain totals the gain of the splits on each feature.
func (e *Ensemble) Gain() []float64 {
	gain := make([]float64, e.Shape.Features())
	for _, t := range e.Trees {
		for _, n := range t {
			if n.Left != 0 {
				gain[n.Feature] += float64(n.Gain)
			}
		}
	}
	return gain
}

// Check reports anything that would make the ensemble unsafe to predict with.
func (e *Ensemble) Check() error {
	if s := e.Shape; min(s.Numbers, s.Labels) < 0 || max(s.Numbers, s.Labels, s.Features()) > MaxFeatures {
		return fmt.Errorf("%d numbers and %d labels, but the limit is %d features", s.Numbers, s.Labels, MaxFeatures)
	}
	if len(e.Trees) < 1 || len(e.Trees) > MaxTrees {
		return fmt.Errorf("%d trees, but there should be 1 to %d", len(e.Trees), MaxTrees)
	}
	for i, t := range e.Trees {
		if len(t) < 1 || len(t) >= 2*MaxLeaves {
			return fmt.Errorf("tree %d has %d nodes, but should have 1 to %d", i, len(t), 2*MaxLeaves-1)
		}
		parents := [2 * MaxLeaves]int{0: 1}
		for j, n := range t {
			if err := e.checkNode(n, j, len(t), parents[j]); err != nil {
				return fmt.Errorf("tree %d, node %d: %w", i, j, err)
			}
			if n.Left != 0 {
				parents[n.Left]++
				parents[n.Left+1]++
			}
		}
	}
	return nil
}

func (e *Ensemble) checkNode(n Node, at, nodes, parents int) error {
	switch {
	case parents != 1:
		return fmt.Errorf("it has %d parents", parents)
	case !Finite(n.Value) || !Finite(n.Gain) || n.Threshold != n.Threshold:
		return errors.New("a number is not finite")
	case n.Left == 0:
		return nil
	case int(n.Left) <= at || int(n.Left)+1 >= nodes:
		return fmt.Errorf("its child %d is out of place", n.Left)
	case n.Feature < 0 || int(n.Feature) >= e.Shape.Features():
		return fmt.Errorf("there is no feature %d", n.Feature)
	case !slices.IsSorted(n.Right) || len(n.Right) > 0 && (n.Right[0] < Missing || n.Right[len(n.Right)-1] >= MaxCode):
		return errors.New("its label codes are out of order or range")
	}
	return nil
}

// leafBits numbers a tree's leaves from left to right. It returns their values
// and, by node, the set of leaves below it.
//
// Prediction rests on this (Lucchese and others, QuickScorer, 2015): let every
// split at which a row would go right, on its path or not, rule out the leaves
// below its left child. The row's leaf is then the first that is left.
func (t Tree) leafBits() (values [MaxLeaves]float32, below [2 * MaxLeaves]uint64) {
	leaves := 0
	var visit func(i uint8) uint64
	visit = func(i uint8) uint64 {
		if left := t[i].Left; left != 0 {
			below[i] = visit(left) | visit(left+1)
		} else {
			values[leaves], below[i] = t[i].Value, 1<<leaves
			leaves++
		}
		return below[i]
	}
	visit(0)
	return values, below
}
