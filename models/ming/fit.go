package ming

import (
	"context"
	"math"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/lambdamart"
	"github.com/nodecast/nodecast/models/tree"
)

// The ranker and the booster each learn a correction to the cold-start score,
// from different inputs and losses. Their errors differ, so parts of both do
// better than all of either.
var (
	rankerShare  float32 = 0.3
	boosterShare float32 = 0.7
)

// rankerRows is the share of failures that the first phase leaves to the second.
const rankerRows = 0.5

// fitRanker trains MING's two phases. The ranker learns from one frozen first
// phase's outputs on rows that it never saw, or it would learn their overfit.
func (m *Model) fitRanker(ctx context.Context, rows []dataset.Row, opt Options) (err error) {
	first, second := dataset.Split(rows, m.Layout, rankerRows)
	if m.Base, err = FitBase(ctx, m.Schema, first, opt); err != nil {
		return err
	}
	second = dataset.Balance(second)
	stride := m.Base.Width() + m.Schema.Width()
	data := lambdamart.Data{
		Table:     tree.Table{Rows: len(second), Numbers: make([]float32, len(second)*stride)},
		Relevance: grades(second), Start: make([]float32, len(second)),
	}
	inBlocks(len(second), m.Base.newJoiner, func(j *joiner, from, to int) { j.extend(second[from:to], data.Numbers[from*stride:]) })
	m.Hazard.scores(second, data.Start)
	for cut := range dataset.Cuts(second) {
		data.Queries = append(data.Queries, len(cut))
	}
	settings := lambdamart.Defaults()
	settings.Leaves, settings.Rate, settings.L2, settings.Bins = 8, 0.03, 10, 63
	settings.RowShare, settings.FeatureShare, settings.Truncation = 0.7, 0.3, 100
	settings.Seed, settings.Progress = opt.Seed, opt.stage("training the ranker")
	m.Ranker, err = lambdamart.Fit(ctx, data, settings)
	return err
}

func grades(rows []dataset.Row) []uint8 {
	relevance := make([]uint8, len(rows))
	for i := range rows {
		relevance[i] = uint8(rows[i].Grade)
	}
	return relevance
}

// fitBooster learns the thresholds and interactions of features that the hazard model misses.
func (m *Model) fitBooster(ctx context.Context, rows []dataset.Row, opt Options) (err error) {
	data := lambdamart.Data{Table: featureTable(rows, nil), Relevance: grades(rows), Weight: weights(rows), Start: m.logOdds(rows)}
	settings := lambdamart.Defaults()
	settings.Objective, settings.Trees, settings.Leaves, settings.Rate, settings.L2 = lambdamart.Logistic, 128, 8, 0.04, 10
	settings.RowShare, settings.FeatureShare, settings.Bins, settings.MinLeaf = 0.7, 0.4, 63, 30
	settings.Seed, settings.Progress = opt.Seed, opt.stage("training the booster")
	m.Booster, err = lambdamart.Fit(ctx, data, settings)
	return err
}

func weights(rows []dataset.Row) []float32 {
	w := make([]float32, len(rows))
	for i := range rows {
		w[i] = rows[i].Weight
	}
	return w
}

// logOdds are the hazard's scores, shifted at each cut to that cut's failure
// rate, so that the booster spends no trees on telling the time.
func (m *Model) logOdds(rows []dataset.Row) []float32 {
	scores := make([]float32, len(rows))
	m.Hazard.scores(rows, scores)
	mass := func(rows []dataset.Row, scores []float32) (sum float64) {
		for i := range rows {
			sum += float64(rows[i].Weight) * math.Exp(float64(scores[i]))
		}
		return sum
	}
	// One failure's worth of the whole window steadies a cut that had none.
	steady, rest := mass(rows, scores)/dataset.Failures(rows), scores
	for cut := range dataset.Cuts(rows) {
		shift := float32(math.Log((dataset.Failures(cut) + 1) / (mass(cut, rest) + steady)))
		for i := range cut {
			rest[i] += shift
		}
		rest = rest[len(cut):]
	}
	return scores
}
