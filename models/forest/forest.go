// Package forest is MING's spatial learner: a random forest that splits by
// information gain, on subsets of a label's values and, optionally, on numbers.
package forest

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/nodecast/nodecast/models/internal/cores"
	"github.com/nodecast/nodecast/models/tree"
)

// Data is what a forest learns from.
type Data struct {
	tree.Table
	Failed []bool
	Weight []float32 // nil for equal weights
}

// Options shape a forest. Start from Defaults.
type Options struct {
	Trees    int
	Leaves   int     // at most, in a tree; up to tree.MaxLeaves
	Tried    int     // features tried at a split; 0 for the square root of their number
	MinLeaf  int     // rows in a leaf, at least
	RowShare float64 // of the rows, drawn without replacement for each tree
	Caution  float64 // how much gain a split must show for each label value it names; see tree.Classifier
	Seed     uint64
	// Progress, if set, is called after each tree, on Fit's goroutine.
	Progress func(done, total int)
}

// Defaults returns the paper's forest.
func Defaults() Options {
	return Options{
		Trees:    128, // the length of the paper's spatial vector
		Leaves:   tree.MaxLeaves,
		MinLeaf:  5,     // fewer rows say nothing about a rare event
		RowShare: 0.632, // the distinct rows of a bootstrap sample; repeats would pass for evidence
		Caution:  0.9,   // a little under what chance gains: averaging the trees removes the rest
	}
}

func (o Options) limits() tree.Limits { return tree.Limits{Leaves: o.Leaves, MinLeaf: o.MinLeaf} }

func check(d Data, o Options) error {
	switch {
	case o.Trees < 1 || o.Trees > tree.MaxTrees:
		return fmt.Errorf("%d trees, but there should be 1 to %d", o.Trees, tree.MaxTrees)
	case !(o.RowShare > 0 && o.RowShare <= 1):
		return fmt.Errorf("row share %v should be above 0 and at most 1", o.RowShare)
	case o.Tried < 0 || !(o.Caution >= 0):
		return fmt.Errorf("%d features tried, caution %v: neither may be negative", o.Tried, o.Caution)
	case len(d.Failed) != d.Rows:
		return fmt.Errorf("%d outcomes for %d rows", len(d.Failed), d.Rows)
	}
	if err := o.limits().Check(); err != nil {
		return err
	}
	return d.Check(d.Weight)
}

// Fit grows a forest on all cores. Data with no features or no failures gives a constant one.
func Fit(ctx context.Context, d Data, o Options) (*Model, error) {
	if err := check(d, o); err != nil {
		return nil, fmt.Errorf("fitting a forest: %w", err)
	}
	shape, weight := d.Shape(), tree.Weights(d.Weight, d.Rows)
	if o.Tried == 0 {
		o.Tried = max(1, int(math.Sqrt(float64(shape.Features()))))
	}
	failed, healthy := make([]float32, d.Rows), make([]float32, d.Rows)
	for row, w := range weight {
		if d.Failed[row] {
			failed[row] = w
		} else {
			healthy[row] = w
		}
	}
	binned := tree.Bin(d.Table, tree.MaxBins)
	trees := make([]tree.Tree, o.Trees)
	workers := make([]struct {
		classifier *tree.Classifier
		rows       []uint32
	}, tree.Workers(10*d.Rows*o.Trees))
	finished := make(chan struct{}, o.Trees)
	go func() {
		defer close(finished)
		cores.Each(len(workers), o.Trees, func(worker, i int) {
			if ctx.Err() != nil {
				return
			}
			w := &workers[worker]
			if w.classifier == nil {
				w.classifier, w.rows = tree.NewClassifier(binned, o.limits(), o.Tried, o.Caution, failed, healthy), make([]uint32, d.Rows)
			}
			source := rand.NewPCG(o.Seed, uint64(i))
			rows, _ := tree.Sample(w.rows, weight, o.RowShare, source)
			trees[i] = w.classifier.Grow(rows, rand.New(source))
			finished <- struct{}{}
		})
	}()
	done := 0
	for range finished {
		if done++; o.Progress != nil {
			o.Progress(done, o.Trees)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("fitting a forest: %w", err)
	}
	return newModel(&tree.Ensemble{Shape: shape, Trees: trees})
}
