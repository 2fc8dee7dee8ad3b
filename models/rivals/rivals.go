// Package rivals trains the models that the MING paper compares itself with.
//
// They have the paper's inputs, a node's window of signals and its labels, and
// the same examples as nodecast's own model, with healthy nodes sampled 1:20.
// Each chooses its cut on failures held back, and is then fitted again on all.
package rivals

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/eval"
	"github.com/nodecast/nodecast/models/ming"
)

// Rival is one of the models.
type Rival int

// The rivals, in the order of the paper's three questions.
const (
	// Single classifiers on signals and labels together.
	Logistic Rival = iota
	SVM
	Forest
	LSTM
	// One of MING's two learners.
	TemporalOnly
	SpatialOnly
	// MING's joined vector, under each second phase.
	MINGLogistic
	MINGSVM
	MINGForest
	MINGFastTree
	Published
	Count // how many there are
)

func (r Rival) String() string {
	return [Count]string{
		"logistic regression", "SVM", "random forest", "LSTM", "temporal only", "spatial only",
		"MING with logistic regression", "MING with SVM", "MING with random forest", "MING with FastTree", "MING as published",
	}[r]
}

const (
	// heldShare of the failures choose the cuts.
	heldShare = 0.25
	// leastForCut failures leave a few on each side of that split.
	leastForCut = 12
	// blockRows are scored at once, which bounds memory at any fleet size.
	blockRows = 4096
)

// Scores holds each rival's scores for some rows. Those of a rival that had
// nothing to learn from, such as temporal only in a fleet without signals, are nil.
type Scores [Count][]float32

// A scorer appends the scores of the rivals that it stands for.
type scorer func(ctx context.Context, rows []dataset.Row, out *Scores) error

// Field is all the rivals, trained at one time.
type Field struct {
	schema  *dataset.Schema
	scorers []scorer
	shares  [Count]float64 // of the fleet, above each one's cut
}

// Fit trains the rivals on what a state knew at a time. The options' CostRatio must be set.
func Fit(ctx context.Context, state *dataset.State, now time.Time, opt ming.Options) (*Field, error) {
	examples, err := state.Examples(ctx, now)
	if err != nil {
		return nil, err
	}
	f := &Field{schema: examples.Schema}
	if examples.Failures >= leastForCut {
		kept, held := dataset.Split(examples.Rows, state.Layout(), heldShare)
		if err := f.fit(ctx, kept, state.Layout(), opt); err != nil {
			return nil, err
		}
		if err := f.chooseCuts(ctx, held, opt.CostRatio); err != nil {
			return nil, err
		}
	}
	return f, f.fit(ctx, examples.Rows, state.Layout(), opt)
}

func (f *Field) fit(ctx context.Context, rows []dataset.Row, layout dataset.Layout, opt ming.Options) error {
	f.scorers = nil
	if dataset.Failures(rows) == 0 || len(f.schema.Signals)+len(f.schema.Labels) == 0 {
		return nil
	}
	t := trainer{f.schema, layout, opt}
	for _, train := range []func(context.Context, []dataset.Row) (scorer, error){t.classifiers, t.learners, t.secondPhases} {
		s, err := train(ctx, rows)
		if err != nil {
			return fmt.Errorf("training the paper's rivals: %w", err)
		}
		if s != nil {
			f.scorers = append(f.scorers, s)
		}
	}
	return nil
}

func (f *Field) chooseCuts(ctx context.Context, held []dataset.Row, costRatio float64) error {
	scores, err := f.score(ctx, len(held), func(from, to int) []dataset.Row { return held[from:to] })
	if err != nil {
		return err
	}
	weight := each(held, func(r *dataset.Row) float32 { return r.Weight })
	for rival, s := range scores {
		if s != nil {
			f.shares[rival] = eval.NewCurve(s, outcomes(held), weight).Cut(costRatio).Share
		}
	}
	return nil
}

func (f *Field) score(ctx context.Context, rows int, block func(from, to int) []dataset.Row) (scores Scores, err error) {
	for from := 0; from < rows && len(f.scorers) > 0; from += blockRows {
		part := block(from, min(from+blockRows, rows))
		for _, s := range f.scorers {
			if err := s(ctx, part, &scores); err != nil {
				return Scores{}, err
			}
		}
	}
	return scores, ctx.Err()
}

// Score scores some nodes as they were at a time.
func (f *Field) Score(ctx context.Context, state *dataset.State, at time.Time, nodes []dataset.NodeID) (Scores, error) {
	frame, rows := state.Past(at, f.schema), f.schema.NewRows(min(len(nodes), blockRows))
	return f.score(ctx, len(nodes), func(from, to int) []dataset.Row {
		for i, node := range nodes[from:to] {
			frame.Fill(node, &rows[i])
		}
		return rows[:to-from]
	})
}

// Faulty is how many nodes at the top of a fleet's ranking a rival's cost-sensitive cut takes.
func (f *Field) Faulty(r Rival, nodes int) int { return int(math.Round(f.shares[r] * float64(nodes))) }

func each[T any](rows []dataset.Row, of func(*dataset.Row) T) []T {
	out := make([]T, len(rows))
	for i := range rows {
		out[i] = of(&rows[i])
	}
	return out
}

func outcomes(rows []dataset.Row) []bool {
	return each(rows, func(r *dataset.Row) bool { return r.Failed })
}
