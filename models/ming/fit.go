package ming

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/lambdamart"
	"github.com/nodecast/nodecast/models/tree"
)

// The ranker and the spatial forest each correct the cold-start score. Their
// errors differ from its own, so a part of each does better than all of either.
const rankerShare, spatialShare = 0.4, 0.3

// rankerRows is the share of failures that the first phase leaves to the second.
const rankerRows = 0.5

// Fleets have hundreds of failures, not millions, so trees are small and steps short.
const (
	smallTree = 8 // leaves

	rankerRate, rankerL2, rankerBins = 0.03, 10, 63
	rankerRowShare, rankerFeatures   = 0.7, 0.3
	rankerTruncation                 = 100 // about the top tenth of a cut's sampled rows
)

var errTooAlike = errors.New("the failures are too close in time, and on too few nodes, to share between MING's two phases")

// fitRanker trains MING's two phases. The ranker learns from one frozen first
// phase's outputs on rows that it never saw, or it would learn their overfit.
func (m *Model) fitRanker(ctx context.Context, rows []dataset.Row, opt Options) (err error) {
	first, second := dataset.Split(rows, m.Layout, rankerRows)
	if dataset.Failures(first) == 0 || dataset.Failures(second) == 0 {
		return errTooAlike
	}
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
