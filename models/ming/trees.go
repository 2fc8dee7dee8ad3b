package ming

import (
	"context"
	"math"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/forest"
	"github.com/nodecast/nodecast/models/lambdamart"
	"github.com/nodecast/nodecast/models/tree"
)

// featureTrees correct the hazard model once there are failures enough to test them.
type featureTrees struct {
	Booster *lambdamart.Model // learns what the hazard model got wrong
	Forest  *forest.Model     // learns afresh, so its errors are its own
}

const (
	boosterShare, forestShare = 0.5, 0.6 // of each one's log-odds, in a score

	boosterTrees, boosterRate = 64, 0.08
	boosterL2                 = 3 // failures that a leaf must expect before it is half believed
	boosterFeatures           = 0.4
	boosterLeaf               = 30 // rows

	forestTrees = 48
)

func (m *Model) fitTrees(ctx context.Context, rows []dataset.Row, opt Options) (err error) {
	trees := new(featureTrees)
	if trees.Booster, err = m.fitBooster(ctx, rows, opt); err != nil {
		return err
	}
	trees.Forest, err = fitForest(ctx, rows, opt)
	m.Trees = trees
	return err
}

// fitForest learns from rows at 1:20, keeping their weights' ratios within each class.
func fitForest(ctx context.Context, rows []dataset.Row, opt Options) (*forest.Model, error) {
	rows = dataset.Balance(rows)
	data := forest.Data{Table: featureTable(rows, nil), Failed: outcomes(rows), Weight: weights(rows)}
	var count, total [2]float32
	for i, weight := range data.Weight {
		count[min(rows[i].Grade, 1)]++
		total[min(rows[i].Grade, 1)] += weight
	}
	for i := range data.Weight {
		class := min(rows[i].Grade, 1)
		data.Weight[i] *= count[class] / total[class]
	}
	settings := forest.Defaults()
	settings.Trees, settings.Seed, settings.Progress = forestTrees, opt.Seed, opt.stage("growing the cold-start forest")
	return forest.Fit(ctx, data, settings)
}

// add adds the trees' corrections to scores, using part as scratch.
func (t *featureTrees) add(features tree.Table, scores, part []float32) {
	t.Booster.Predict(features, part)
	for i, x := range part {
		scores[i] += boosterShare * x
	}
	t.Forest.Vote(features, part)
	for i, vote := range part {
		scores[i] += forestShare * voteOdds(vote)
	}
}

// A forest learns from one failed row in 21, so that is a typical vote. The
// margin stops a unanimous forest from clearing or condemning a node altogether.
const typicalVote, voteMargin = 1.0 / 21, 0.01

// voteOdds is the log of a forest's odds of failure against a typical node's.
func voteOdds(vote float32) float32 {
	const typical = (typicalVote + voteMargin) / (1 - typicalVote + voteMargin)
	return float32(math.Log(float64((vote+voteMargin)/(1-vote+voteMargin)) / typical))
}

// fitBooster learns the thresholds and interactions of features that the hazard model misses.
func (m *Model) fitBooster(ctx context.Context, rows []dataset.Row, opt Options) (*lambdamart.Model, error) {
	rows = m.focus(rows)
	data := lambdamart.Data{Table: featureTable(rows, nil), Relevance: grades(rows), Weight: weights(rows), Start: m.logOdds(rows)}
	settings := lambdamart.Defaults()
	settings.Objective, settings.Trees, settings.Leaves, settings.Rate = lambdamart.Logistic, boosterTrees, smallTree, boosterRate
	settings.L2, settings.FeatureShare, settings.MinLeaf, settings.Monotone = boosterL2, boosterFeatures, boosterLeaf, m.trends()
	settings.Seed, settings.Progress = opt.Seed, opt.stage("training the booster")
	return lambdamart.Fit(ctx, data, settings)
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
