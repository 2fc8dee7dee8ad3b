package ming

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/tree"
)

// hazard is the cold-start ranker: a proportional-hazards model (Cox, 1972).
// A node's score is the log of its failure rate against a typical node's.
type hazard struct {
	Weights []float32
	Typical []float32 // the fleet's mean features
}

func (h hazard) check(width int) error {
	wild := func(x float32) bool { return !tree.Finite(x) }
	if len(h.Weights) != width || len(h.Typical) != width || slices.ContainsFunc(h.Weights, wild) || slices.ContainsFunc(h.Typical, wild) {
		return errors.New("the cold-start weights do not fit the model's schema")
	}
	return nil
}

func vector(x []float32) blas32.Vector { return blas32.Vector{N: len(x), Inc: 1, Data: x} }

func dot(a, b []float32) float32 { return blas32.Dot(vector(a), vector(b)) }

// scores writes the score of each row.
func (h hazard) scores(rows []dataset.Row, out []float32) {
	typical := dot(h.Weights, h.Typical)
	for i := range rows {
		out[i] = dot(h.Weights, rows[i].Features) - typical
	}
}

const (
	newtonSteps = 12
	// settledGain is the fall in the negative log posterior at which fitting stops.
	settledGain = 0.02
	// innerSweeps of coordinate descent solve each Newton step within its bounds.
	innerSweeps = 100
	// halvings of a step that overshoots.
	halvings = 8
	// curvatureRows is about how many rows estimate the Hessian. It only steers
	// the search, so a sample moves the answer no more than settledGain does.
	curvatureRows = 6000
)

// fitHazard finds the most probable weights, given the beliefs and which of each
// cut's rows failed. Comparing rows only within their cut leaves out whatever
// moves the whole fleet's failure rate.
func fitHazard(ctx context.Context, schema *dataset.Schema, rows []dataset.Row) (hazard, error) {
	fit, h := hazardFit{}, priorHazard(schema)
	h.Typical = meanFeatures(rows, schema.Width())
	spreads := featureSpreads(rows, h.Typical)
	for j, f := range schema.Features() {
		b := beliefAbout(f)
		if b.mean == 0 && spreads[j] > 0 {
			b.spread = min(b.spread, mostEffect/spreads[j])
		}
		fit.beliefs = append(fit.beliefs, b)
	}
	for cut := range dataset.Cuts(rows) {
		if failures := dataset.Failures(cut); failures > 0 {
			fit.cuts = append(fit.cuts, riskSet{cut, failures, make([]float64, len(cut))})
			fit.failures += failures
		}
	}
	loss := fit.loss(h.Weights)
	for range newtonSteps {
		if err := ctx.Err(); err != nil || len(fit.cuts) == 0 {
			return h, err
		}
		next := fit.newton(h.Weights)
		after := fit.loss(next)
		for i := 0; i < halvings && !(after <= loss); i++ {
			for j := range next {
				next[j] = (next[j] + h.Weights[j]) / 2
			}
			after = fit.loss(next)
		}
		if after <= loss {
			h.Weights = next
		}
		if !(loss-after > settledGain) {
			break
		}
		loss = after
	}
	return h, nil
}

func meanFeatures(rows []dataset.Row, width int) []float32 {
	mean := make([]float32, width)
	var total float64
	for i := range rows {
		total += float64(rows[i].Weight)
	}
	for i := range rows {
		blas32.Axpy(rows[i].Weight/float32(total), vector(rows[i].Features), vector(mean))
	}
	return mean
}

func featureSpreads(rows []dataset.Row, mean []float32) []float64 {
	spreads, total := make([]float64, len(mean)), 0.0
	for i := range rows {
		total += float64(rows[i].Weight)
		for j, x := range rows[i].Features {
			spreads[j] += float64(rows[i].Weight * (x - mean[j]) * (x - mean[j]))
		}
	}
	for j, squares := range spreads {
		spreads[j] = math.Sqrt(squares / total)
	}
	return spreads
}

type hazardFit struct {
	beliefs  []belief
	cuts     []riskSet
	failures float64
}

// riskSet is a cut at which some rows failed.
type riskSet struct {
	rows     []dataset.Row
	failures float64
	shares   []float64 // of the cut's hazard, by row, under the weights last tried
}

// loss is the negative log posterior:
// Σ cuts [failures · log Σ w·exp(score) − Σ failed w·score] + Σ (weight − mean)² / 2 spread².
func (f *hazardFit) loss(weights []float32) (loss float64) {
	for j, b := range f.beliefs {
		z := (float64(weights[j]) - b.mean) / b.spread
		loss += z * z / 2
	}
	for _, cut := range f.cuts {
		for i := range cut.rows {
			row := &cut.rows[i]
			cut.shares[i] = float64(dot(weights, row.Features))
			if row.Failed {
				loss -= float64(row.Weight) * cut.shares[i]
			}
		}
		top, total := slices.Max(cut.shares), 0.0
		for i, score := range cut.shares {
			cut.shares[i] = float64(cut.rows[i].Weight) * math.Exp(score-top)
			total += cut.shares[i]
		}
		for i := range cut.shares {
			cut.shares[i] /= total
		}
		loss += cut.failures * (top + math.Log(total))
	}
	return loss
}

// derivatives gives the likelihood's gradient and Hessian at the weights last tried.
func (f *hazardFit) derivatives() (gradient []float64, hessian blas32.General) {
	width := len(f.beliefs)
	gradient = make([]float64, width)
	var sample []float32 // centred rows, drawn in proportion to their hazard
	mean, quantum, credit := make([]float32, width), f.failures/curvatureRows, 0.0
	for _, cut := range f.cuts {
		clear(mean)
		for i, share := range cut.shares {
			blas32.Axpy(float32(share), vector(cut.rows[i].Features), vector(mean))
		}
		for i, share := range cut.shares {
			row, mass := &cut.rows[i], share*cut.failures
			for j := 0; row.Failed && j < width; j++ {
				gradient[j] += float64(row.Weight * (mean[j] - row.Features[j]))
			}
			if mass < quantum {
				if credit += mass; credit < quantum {
					continue
				}
				credit, mass = credit-quantum, quantum
			}
			scale := float32(math.Sqrt(mass))
			for j, x := range row.Features {
				sample = append(sample, scale*(x-mean[j]))
			}
		}
	}
	x := blas32.General{Rows: len(sample) / width, Cols: width, Stride: width, Data: sample}
	hessian = blas32.General{Rows: width, Cols: width, Stride: width, Data: make([]float32, width*width)}
	blas32.Gemm(blas.Trans, blas.NoTrans, 1, x, x, 0, hessian)
	return gradient, hessian
}

// newton minimises the loss's quadratic model around some weights, within their bounds.
func (f *hazardFit) newton(weights []float32) []float32 {
	gradient, hessian := f.derivatives()
	next, step := slices.Clone(weights), make([]float32, len(weights))
	for range innerSweeps {
		for j, b := range f.beliefs {
			curvature, precision := hessian.Data[j*hessian.Stride:][:len(step)], 1/(b.spread*b.spread)
			slope := gradient[j] + float64(dot(curvature, step)) + precision*(float64(next[j])-b.mean)
			next[j] -= float32(slope / (float64(curvature[j]) + precision))
			if b.rising {
				next[j] = max(next[j], 0)
			}
			step[j] = next[j] - weights[j]
		}
	}
	return next
}
