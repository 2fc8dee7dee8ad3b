package ming

import (
	"cmp"
	"math"
	"slices"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/eval"
)

func outcomes(rows []dataset.Row) []bool {
	failed := make([]bool, len(rows))
	for i := range rows {
		failed[i] = rows[i].Failed
	}
	return failed
}

// lift is how many times nearer the top of its cut a failing node stands than by
// chance, as a geometric mean. Like average precision it prizes the top, but one
// lucky first place cannot decide it, so it is what models compete on.
func lift(rows []dataset.Row, scores []float32) float64 {
	var sum, failures float64
	for cut := range dataset.Cuts(rows) {
		order := make([]int, len(cut))
		var nodes, unit float64
		for i := range cut {
			order[i], nodes = i, nodes+float64(cut[i].Weight)
			if !cut[i].Failed && (unit == 0 || float64(cut[i].Weight) < unit) {
				unit = float64(cut[i].Weight) // ranks finer than one sampled row are unknown
			}
		}
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
		for above := 0.0; len(order) > 0; {
			var tied, failed float64
			for score := scores[order[0]]; len(order) > 0 && cmp.Compare(scores[order[0]], score) == 0; order = order[1:] {
				row := &cut[order[0]]
				if tied += float64(row.Weight); row.Failed {
					failed += float64(row.Weight)
				}
			}
			// By chance, the log of a rank's share averages -1.
			sum += failed * (-math.Log((above+tied/2+unit/2)/(nodes+unit)) - 1)
			above, failures = above+tied, failures+failed
		}
		scores = scores[len(cut):]
	}
	if failures == 0 {
		return 1
	}
	return math.Exp(sum / failures)
}

// judge records how a model does on rows that it has not seen, and sets its
// calibration and its cut from them.
func (m *Model) judge(rows []dataset.Row, scores []float32) {
	failed, weight, simple := outcomes(rows), weights(rows), make([]float32, len(rows))
	for i := range rows {
		simple[i] = baseline(&rows[i])
	}
	curve := eval.NewCurve(scores, failed, weight)
	m.Info.Trial = Trial{
		Failures: max(1, int(math.Round(curve.Failures()))), Lift: lift(rows, scores),
		AveragePrecision: curve.AveragePrecision(), Baseline: eval.NewCurve(simple, failed, weight).AveragePrecision(),
	}
	m.Calibration = eval.Calibrate(scores, failed, weight)
	if cut := curve.Cut(m.Info.CostRatio); cut.Pays && curve.Top(cut.Rank).Caught >= leastCaught {
		m.FaultyShare = cut.Share
	}
}

// leastCaught failures above a cut keep one or two lucky ones from making it pay.
const leastCaught = 3

const (
	// assumedDailyRate is the paper's: one node in a thousand fails each day.
	assumedDailyRate = 1e-3
	// bisections narrow an intercept to well under a millionth.
	bisections, widestIntercept = 30, 100
)

func assumedRate(layout dataset.Layout) float64 {
	return -math.Expm1(-assumedDailyRate * layout.Horizon.Hours() / 24)
}

// level moves the calibration so that the risks of some rows add up to their
// failures. One failure's worth of nodes at the assumed rate steadies a handful.
func (m *Model) level(rows []dataset.Row) {
	scores := m.scoreRows(rows)
	var nodes float64
	for i := range rows {
		nodes += float64(rows[i].Weight)
	}
	failures := nodes * (dataset.Failures(rows) + 1) / (nodes + 1/assumedRate(m.Layout))
	if m.Info.Trial.Failures > 0 {
		failures = dataset.Failures(rows)
	}
	low, high := -float64(widestIntercept), float64(widestIntercept)
	for range bisections {
		m.Calibration.Intercept = (low + high) / 2
		var expected float64
		for i, score := range scores {
			expected += float64(rows[i].Weight) * m.Calibration.Risk(score)
		}
		if expected > failures {
			high = m.Calibration.Intercept
		} else {
			low = m.Calibration.Intercept
		}
	}
}
