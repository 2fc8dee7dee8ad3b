package rivals

import (
	"context"
	"errors"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/forest"
	"github.com/nodecast/nodecast/models/lambdamart"
	"github.com/nodecast/nodecast/models/ming"
	"github.com/nodecast/nodecast/models/nn"
	"github.com/nodecast/nodecast/models/tree"
)

// trainer fits each family of rivals.
type trainer struct {
	schema *dataset.Schema
	layout dataset.Layout
	ming.Options
}

// predictor writes a score for each row of a table.
type predictor func(x tree.Table, out []float32)

func (s *Scores) add(r Rival, p predictor, x tree.Table) {
	out := make([]float32, x.Rows)
	p(x, out)
	s[r] = append(s[r], out...)
}

func (t trainer) forest(ctx context.Context, x tree.Table, failed []bool) (*forest.Model, error) {
	settings := forest.Defaults()
	settings.Seed = t.Seed
	return forest.Fit(ctx, forest.Data{Table: x, Failed: failed}, settings)
}

// classifiers fits the four that take signals and labels together.
func (t trainer) classifiers(ctx context.Context, rows []dataset.Row) (scorer, error) {
	rows = dataset.Balance(rows)
	failed, e := outcomes(rows), newEncoder(t.schema, rows)
	numeric, mixed := e.tables(rows, true)
	logistic, svm := fitLinear(numeric, failed, logisticLoss), fitLinear(numeric, failed, squaredHinge)
	trees, err := t.forest(ctx, mixed, failed)
	if err != nil {
		return nil, err
	}
	lstm, err := ming.FitLSTM(ctx, len(t.schema.Signals)+len(t.schema.Labels), nn.Examples{Fill: e.windows(rows, true), Failed: failed}, t.Options)
	return func(ctx context.Context, rows []dataset.Row, out *Scores) error {
		numeric, mixed := e.tables(rows, false)
		out.add(Logistic, logistic.predict, numeric)
		out.add(SVM, svm.predict, numeric)
		out.add(Forest, trees.Vote, mixed)
		scores := make([]float32, len(rows))
		err := lstm.Predict(ctx, len(rows), e.windows(rows, false), func(first int, _, logits []float32) { copy(scores[first:], logits) })
		out[LSTM] = append(out[LSTM], scores...)
		return err
	}, err
}

// learners fits MING's first phase on all the rows, and lets each half of it rank alone.
func (t trainer) learners(ctx context.Context, rows []dataset.Row) (scorer, error) {
	base, err := ming.FitBase(ctx, t.schema, rows, t.Options)
	return func(_ context.Context, rows []dataset.Row, out *Scores) error {
		_, logits, votes := base.Apply(rows)
		if base.Temporal() > 0 {
			out[TemporalOnly] = append(out[TemporalOnly], logits...)
		}
		if base.Spatial() > 0 {
			out[SpatialOnly] = append(out[SpatialOnly], votes...)
		}
		return nil
	}, err
}

// secondPhases fits one first phase on half of the failures, and each second phase on its vectors for the other half.
func (t trainer) secondPhases(ctx context.Context, rows []dataset.Row) (scorer, error) {
	first, second := dataset.Split(rows, t.layout, 0.5)
	if dataset.Failures(first) == 0 || dataset.Failures(second) == 0 {
		return nil, nil
	}
	base, err := ming.FitBase(ctx, t.schema, first, t.Options)
	if err != nil {
		return nil, err
	}
	join := func(rows []dataset.Row) tree.Table {
		vectors, _, _ := base.Apply(rows)
		return tree.Table{Rows: len(rows), Numbers: vectors}
	}
	second = dataset.Balance(second)
	x, failed := join(second), outcomes(second)
	trees, forestErr := t.forest(ctx, x, failed)
	fastTree, fastTreeErr := t.ranker(ctx, x, second, lambdamart.FastTree)
	published, publishedErr := t.ranker(ctx, x, second, lambdamart.LambdaRank)
	if err := errors.Join(forestErr, fastTreeErr, publishedErr); err != nil {
		return nil, err
	}
	predictors := map[Rival]predictor{
		MINGLogistic: fitLinear(x, failed, logisticLoss).predict, MINGSVM: fitLinear(x, failed, squaredHinge).predict,
		MINGForest: trees.Vote, MINGFastTree: fastTree.Predict, Published: published.Predict,
	}
	return func(_ context.Context, rows []dataset.Row, out *Scores) error {
		x := join(rows)
		for rival, p := range predictors {
			out.add(rival, p, x)
		}
		return nil
	}, nil
}

// ranker fits a ranker with a query for each cut. The paper gives no settings;
// the customary ones overfit a few hundred failures, so these are gentler.
func (t trainer) ranker(ctx context.Context, x tree.Table, rows []dataset.Row, objective lambdamart.Objective) (*lambdamart.Model, error) {
	data := lambdamart.Data{Table: x, Relevance: each(rows, func(r *dataset.Row) uint8 { return uint8(r.Grade) })}
	for cut := range dataset.Cuts(rows) {
		data.Queries = append(data.Queries, len(cut))
	}
	settings := lambdamart.Defaults()
	settings.Objective, settings.Seed = objective, t.Seed
	settings.Leaves, settings.Rate, settings.L2, settings.Bins, settings.FeatureShare, settings.Truncation = 8, 0.05, 1, 63, 0.5, 100
	return lambdamart.Fit(ctx, data, settings)
}
