// Package lambdamart is MING's ranker: gradient-boosted trees under the
// LambdaRank objective (Burges, 2010). The same booster also fits a logistic
// classifier and a FastTree-style ranker.
package lambdamart

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/nodecast/nodecast/models/tree"
)

// Objective is what the booster optimises.
type Objective uint8

// The objectives.
const (
	// LambdaRank orders each query's rows, weighing a pair by the change in NDCG if it were swapped.
	LambdaRank Objective = iota
	// Logistic gives the log-odds that a row's relevance is above 0. It ignores queries.
	Logistic
	// FastTree has LambdaRank's pairs without its normalisation, and chooses splits by least squares.
	FastTree
)

// MaxRelevance is the highest grade.
const MaxRelevance = 30

// Data is what a booster learns from. Its table has numbers only.
type Data struct {
	tree.Table
	Relevance []uint8   // 0 for a healthy row; grade r is worth 2^r - 1
	Queries   []int     // the sizes of the runs of rows that are ranked together; nil for one run
	Weight    []float32 // nil for equal weights; a pair weighs the product of its rows'
	Start     []float32 // scores to improve on, which Predict leaves out; may be nil
}

// Options shape a booster. Start from Defaults.
type Options struct {
	Objective    Objective
	Trees        int
	Leaves       int     // at most, in a tree; up to tree.MaxLeaves
	Depth        int     // at most; 0 for no limit
	MinLeaf      int     // rows in a leaf, at least
	Bins         int     // for each number, 2 to tree.MaxBins
	Truncation   int     // a pair counts if one of its rows ranks this high; 0 for all pairs
	Rate         float64 // the share of each tree's Newton step that is taken
	L2           float64 // added to each leaf's curvature
	MaxStep      float64 // a leaf's largest step, before Rate; 0 for no limit
	RowShare     float64 // of the rows, drawn for each tree
	FeatureShare float64 // of the features, drawn for each tree
	Monotone     []int8  // by feature: 1 if the score may only rise with it, -1 only fall; may be nil
	Seed         uint64
	// Progress, if set, is called after each tree, on Fit's goroutine.
	Progress func(done, total int)
}

// Defaults returns the settings that are customary for LambdaMART.
func Defaults() Options {
	return Options{
		Trees: 128, Leaves: 31, MinLeaf: 20, Bins: tree.MaxBins, Truncation: 30, Rate: 0.1, RowShare: 1, FeatureShare: 1,
		MaxStep: 10, // with rare failures a leaf's curvature can be near 0, and its step absurd
	}
}

func (o Options) limits() tree.Limits {
	return tree.Limits{Leaves: o.Leaves, Depth: o.Depth, MinLeaf: o.MinLeaf}
}

func (o Options) check(features int) error {
	share := func(v float64) bool { return v > 0 && v <= 1 }
	switch {
	case o.Objective > FastTree:
		return fmt.Errorf("there is no objective %d", o.Objective)
	case o.Trees < 1 || o.Trees > tree.MaxTrees:
		return fmt.Errorf("%d trees, but there should be 1 to %d", o.Trees, tree.MaxTrees)
	case o.Bins < 2 || o.Bins > tree.MaxBins:
		return fmt.Errorf("%d bins, but there should be 2 to %d", o.Bins, tree.MaxBins)
	case !share(o.Rate) || !share(o.RowShare) || !share(o.FeatureShare):
		return fmt.Errorf("rate %v, row share %v, feature share %v: each should be above 0 and at most 1", o.Rate, o.RowShare, o.FeatureShare)
	case !(o.L2 >= 0 && o.MaxStep >= 0 && o.Truncation >= 0):
		return fmt.Errorf("L2 %v, largest step %v, truncation %d: none may be negative", o.L2, o.MaxStep, o.Truncation)
	case o.Monotone != nil && len(o.Monotone) != features:
		return fmt.Errorf("%d monotone constraints for %d features", len(o.Monotone), features)
	}
	return o.limits().Check()
}

func (d Data) check() error {
	if err := d.Check(d.Weight); err != nil {
		return err
	}
	total := 0
	for _, size := range d.Queries {
		total += size
	}
	switch {
	case len(d.Labels) > 0:
		return errors.New("it takes numbers only; give labels to a forest")
	case len(d.Relevance) != d.Rows:
		return fmt.Errorf("%d grades for %d rows", len(d.Relevance), d.Rows)
	case slices.Max(d.Relevance) > MaxRelevance:
		return fmt.Errorf("relevance %d is above %d", slices.Max(d.Relevance), MaxRelevance)
	case len(d.Queries) > 0 && (total != d.Rows || slices.Min(d.Queries) < 0):
		return fmt.Errorf("the queries hold %d rows, the smallest %d, but the table has %d", total, slices.Min(d.Queries), d.Rows)
	case d.Start != nil && len(d.Start) != d.Rows:
		return fmt.Errorf("%d starting scores for %d rows", len(d.Start), d.Rows)
	}
	if row := slices.IndexFunc(d.Start, func(v float32) bool { return !tree.Finite(v) }); row >= 0 {
		return fmt.Errorf("row %d: the starting score is %v", row, d.Start[row])
	}
	return nil
}

// Fit boosts trees on all cores. Data with nothing to learn from gives a constant model.
func Fit(ctx context.Context, d Data, o Options) (*Model, error) {
	shape := d.Shape()
	if err := errors.Join(d.check(), o.check(shape.Numbers)); err != nil {
		return nil, fmt.Errorf("fitting a booster: %w", err)
	}
	d.Weight = tree.Weights(d.Weight, d.Rows)
	source := rand.NewPCG(o.Seed, 0)
	random := rand.New(source)
	targets := tree.Targets{Pull: make([]float32, d.Rows), Curvature: make([]float32, d.Rows), Weight: d.Weight}
	targets.Mass = targets.Curvature
	if o.Objective == FastTree {
		targets.Mass = d.Weight
	}
	scores := make([]float32, d.Rows)
	copy(scores, d.Start)

	e := &tree.Ensemble{Shape: shape}
	var differentiate func(scores []float32, out tree.Targets)
	if o.Objective != Logistic {
		differentiate = newPairs(d, o, random).differentiate
	} else if differentiate = d.differentiateLogistic; d.Start == nil {
		prior := d.logOdds()
		e.Trees = append(e.Trees, tree.Tree{{Value: prior}})
		for row := range scores {
			scores[row] = prior
		}
	}

	regressor := tree.NewRegressor(tree.Bin(d.Table, o.Bins), o.limits(), tree.Steps{Rate: o.Rate, L2: o.L2, MaxStep: o.MaxStep, Monotone: o.Monotone})
	rows := make([]uint32, d.Rows)
	for i := range o.Trees {
		if err := ctx.Err(); err != nil {
			return nil, fmt.Errorf("fitting a booster: %w", err)
		}
		differentiate(scores, targets)
		drawn, rest := tree.Sample(rows, d.Weight, o.RowShare, source)
		features := random.Perm(shape.Numbers)[:int(math.Ceil(o.FeatureShare*float64(shape.Numbers)))]
		e.Trees = append(e.Trees, regressor.Grow(drawn, rest, features, targets, scores))
		if o.Progress != nil {
			o.Progress(i+1, o.Trees)
		}
	}
	return newModel(e)
}
