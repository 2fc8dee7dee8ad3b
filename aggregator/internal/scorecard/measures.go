package scorecard

import (
	"fmt"
	"math"

	"github.com/nodecast/nodecast/models/eval"
)

// measure is a row of the results.
type measure struct {
	eval.Measure
	key   string // for scripts
	name  string // for people
	short string // in a comparison's heading; empty to leave it out
	write func(float64) string
}

// The places of the measures that are picked out.
const (
	averagePrecision = iota
	rocAUC
	topOne
	topFive
	healthyGain
	precisionAtCut
	recallAtCut
)

// measures lists the paper's, and those that placement cares about.
func measures() []measure {
	list := []measure{
		averagePrecision: {eval.Mean(eval.Curve.AveragePrecision), "average_precision", "average precision", "avg precision", decimal},
		rocAUC:           {eval.Mean(eval.Curve.AUC), "roc_auc", "ROC AUC", "ROC AUC", decimal},
		topOne:           {eval.CapturedIn(0.01), "captured_top_1pct", "failures in the top 1%", "top 1%", percent},
		topFive:          {eval.CapturedIn(0.05), "captured_top_5pct", "failures in the top 5%", "top 5%", percent},
		healthyGain:      {eval.CapturedIn(0.5), "healthiest_half_gain", "healthiest half fails less by", "healthy half", percent},
		precisionAtCut:   {eval.PrecisionAt(0), "precision_at_r", "precision at r", "precision", percent},
		recallAtCut:      {eval.CapturedIn(0), "recall_at_r", "recall at r", "recall", percent},
		{eval.F1AtCut(), "f1_at_r", "F1 at r", "F1", percent},
	}
	for _, k := range []int{10, 20, 50, 100, 200, 500} {
		m := measure{eval.PrecisionAt(k), fmt.Sprint("precision_at_", k), fmt.Sprint("precision at ", k), "", percent}
		if k == 10 || k == 100 {
			m.short = fmt.Sprint("P@", k)
		}
		list = append(list, m)
	}
	return list
}

func estimate(rounds []eval.Round) []eval.Estimate {
	var list []eval.Measure
	for _, m := range measures() {
		list = append(list, m.Measure)
	}
	estimates := eval.Estimates(rounds, list)
	// If the riskier half holds a share s of the failures, the other half fails 2s-1 less often than the fleet.
	e := estimates[healthyGain]
	estimates[healthyGain] = eval.Estimate{Value: 2*e.Value - 1, Low: 2*e.Low - 1, High: 2*e.High - 1}
	if recall := &estimates[recallAtCut]; math.IsNaN(estimates[precisionAtCut].Value) {
		recall.High = recall.Value // with no node flagged there is no doubt
	}
	return estimates
}

const undefined = "-"

func decimal(v float64) string {
	switch {
	case math.IsNaN(v):
		return undefined
	case v < 0.1:
		return fmt.Sprintf("%.4f", v)
	}
	return fmt.Sprintf("%.3f", v)
}

func percent(v float64) string {
	switch {
	case math.IsNaN(v):
		return undefined
	case v >= 1e-5 && v < 0.01:
		return fmt.Sprintf("%.2g%%", 100*v)
	}
	return fmt.Sprintf("%.1f%%", 100*v)
}

func (m measure) interval(e eval.Estimate) string {
	if !(e.Low < e.High) {
		return ""
	}
	return m.write(e.Low) + " to " + m.write(e.High)
}
