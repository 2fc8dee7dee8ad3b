package ming

import (
	"context"
	"math"
	"slices"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/lambdamart"
	"github.com/nodecast/nodecast/models/tree"
)

// The ranker, the booster and the forest each correct the cold-start score, from
// different inputs and losses. Their errors differ, so a part of each does better
// than all of any.
const rankerShare, boosterShare, forestShare = 0.4, 0.5, 0.3

// rankerRows is the share of failures that the first phase leaves to the second.
const rankerRows = 0.5

// Fleets have hundreds of failures, not millions, so trees are small and steps short.
const (
	smallTree = 8 // leaves

	rankerRate, rankerL2, rankerBins = 0.03, 10, 63
	rankerRowShare, rankerFeatures   = 0.7, 0.3
	rankerTruncation                 = 100 // about the top tenth of a cut's sampled rows

	boosterTrees, boosterRate = 64, 0.08
	boosterL2                 = 3 // failures that a leaf must expect before it is half believed
	boosterFeatures           = 0.4
	boosterLeaf               = 30 // rows
)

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
	settings.Leaves, settings.Rate, settings.L2, settings.Bins = smallTree, rankerRate, rankerL2, rankerBins
	settings.RowShare, settings.FeatureShare, settings.Truncation = rankerRowShare, rankerFeatures, rankerTruncation
	settings.Monotone = append(make([]int8, m.Base.Width()), m.trends()...)
	settings.Seed, settings.Progress = opt.Seed, opt.stage("training the ranker")
	m.Ranker, err = lambdamart.Fit(ctx, data, settings)
	return err
}

func (m *Model) trends() (trends []int8) {
	for _, f := range m.Schema.Features() {
		trends = append(trends, trend(f))
	}
	return trends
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
	rows = m.focus(rows)
	data := lambdamart.Data{Table: featureTable(rows, nil), Relevance: grades(rows), Weight: weights(rows), Start: m.logOdds(rows)}
	settings := lambdamart.Defaults()
	settings.Objective, settings.Trees, settings.Leaves, settings.Rate = lambdamart.Logistic, boosterTrees, smallTree, boosterRate
	settings.L2, settings.FeatureShare, settings.MinLeaf, settings.Monotone = boosterL2, boosterFeatures, boosterLeaf, m.trends()
	settings.Seed, settings.Progress = opt.Seed, opt.stage("training the booster")
	m.Booster, err = lambdamart.Fit(ctx, data, settings)
	return err
}

const (
	// focusRows of healthy nodes teach the booster as much as all of them, five times sooner.
	focusRows = 25_000
	// A row's importance is its hazard, within bounds so that no kind of node is left out.
	leastImportance, mostLogImportance = 0.3, 3
)

// focus thins the healthy rows, keeping most of those that the hazard model suspects.
func (m *Model) focus(rows []dataset.Row) []dataset.Row {
	scores := make([]float32, len(rows))
	m.Hazard.scores(rows, scores)
	return dataset.Thin(rows, focusRows, func(i int) float64 {
		return leastImportance + math.Exp(float64(min(scores[i], mostLogImportance)))
	})
}

// A cut's weight halves once both so many failures and so many horizons have
// followed it: fleets drift, but scarce failures are too precious to forget.
const fadeFailures, fadeHorizons = 300, 12

// fade returns the rows with old cuts weighing less.
func fade(rows []dataset.Row, layout dataset.Layout) []dataset.Row {
	faded, later := slices.Clone(rows), dataset.Failures(rows)
	for cut := range dataset.Cuts(faded) {
		later -= dataset.Failures(cut)
		horizons := float64(rows[len(rows)-1].Cut.Sub(cut[0].Cut)) / float64(layout.Horizon)
		weight := float32(math.Exp2(-min(later/fadeFailures, horizons/fadeHorizons)))
		for i := range cut {
			cut[i].Weight *= weight
		}
	}
	return faded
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
