package eval

import (
	"math"

	"github.com/nodecast/nodecast/models/tree"
)

// Calibration turns a score into a probability: the logistic function of
// Slope × score + Intercept (Platt, 1999). With two parameters it can be fitted
// to a handful of failures, and it keeps the ranking's order.
type Calibration struct{ Slope, Intercept float64 }

// Risk is the probability that a row with this score fails.
func (c Calibration) Risk(score float32) float64 {
	return logistic(c.Slope*float64(score) + c.Intercept)
}

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

const (
	// slopePrior is the precision of a normal prior on the slope per standard
	// deviation of the scores. It keeps a few well-ranked failures from implying certainty.
	slopePrior = 0.5
	// minSlope, per standard deviation, keeps risk rising with scores that showed no skill.
	minSlope = 1e-3
	// Newton's method stops after newtonSteps, or once it moves less than newtonTolerance.
	newtonSteps, newtonTolerance = 100, 1e-7
)

// Calibrate fits risks to outcomes that the scores' model did not train on.
// Where healthy rows were sampled, weight says how many nodes each row stands
// for, and the mean risk is then the true failure rate. It may be nil.
func Calibrate(scores []float32, failed []bool, weight []float32) Calibration {
	weight = tree.Weights(weight, len(scores))
	var rows []outcome
	var total, failures, mean, variance float64
	for i, score := range scores {
		if tree.Finite(score) && weight[i] > 0 {
			row := outcome{score: float64(score), weight: float64(weight[i])}
			if failed[i] {
				row.failed = 1
			}
			rows = append(rows, row)
			total, failures, mean = total+row.weight, failures+row.weight*row.failed, mean+row.weight*row.score
		}
	}
	if failures == 0 || failures == total {
		// Half a row of each kind stands in for the kind that was not seen.
		return Calibration{Intercept: math.Log((failures + 0.5) / (total - failures + 0.5))}
	}
	mean /= total
	for _, row := range rows {
		variance += row.weight * (row.score - mean) * (row.score - mean) / total
	}
	flat, deviation := Calibration{Intercept: math.Log(failures / (total - failures))}, math.Sqrt(variance)
	if deviation <= 1e-9*math.Abs(mean) {
		return flat
	}
	for i := range rows {
		rows[i].score = (rows[i].score - mean) / deviation
	}
	c := fitLogistic(rows, flat)
	if c.Slope < minSlope {
		c = Calibration{minSlope, flat.Intercept}
	}
	return Calibration{c.Slope / deviation, c.Intercept - c.Slope*mean/deviation}
}

type outcome struct{ score, failed, weight float64 }

// fitLogistic minimises the loss by Newton's method, halving any step that overshoots.
func fitLogistic(rows []outcome, c Calibration) Calibration {
	loss, step := newtonStep(rows, c)
	for range newtonSteps {
		if !(math.Abs(step.Slope)+math.Abs(step.Intercept) > newtonTolerance) {
			break
		}
		next := Calibration{c.Slope + step.Slope, c.Intercept + step.Intercept}
		if nextLoss, nextStep := newtonStep(rows, next); nextLoss <= loss {
			c, loss, step = next, nextLoss, nextStep
		} else {
			step = Calibration{step.Slope / 2, step.Intercept / 2}
		}
	}
	return c
}

func newtonStep(rows []outcome, c Calibration) (loss float64, step Calibration) {
	loss = slopePrior * c.Slope * c.Slope / 2
	gs, hss := slopePrior*c.Slope, slopePrior
	var gi, hsi, hii float64
	for _, row := range rows {
		x := c.Slope*row.score + c.Intercept
		p := logistic(x)
		loss += row.weight * (max(x, 0) - math.Log(max(p, 1-p)) - row.failed*x)
		g, h := row.weight*(p-row.failed), row.weight*p*(1-p)
		gs, gi = gs+g*row.score, gi+g
		hss, hsi, hii = hss+h*row.score*row.score, hsi+h*row.score, hii+h
	}
	det := hss*hii - hsi*hsi
	return loss, Calibration{(hsi*gi - hii*gs) / det, (hsi*gs - hss*gi) / det}
}
