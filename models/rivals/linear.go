package rivals

import (
	"math"

	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/optimize"

	"github.com/nodecast/nodecast/models/tree"
)

const (
	// ridge is the L2 penalty on standardised weights: a prior deviation of about 0.2 each.
	ridge = 30
	// linearSteps of L-BFGS settle the order of the rows, if not the last digit of each weight.
	linearSteps = 60
)

// loss gives a row's loss and its derivative, from its margin: the score, negated for a healthy row.
type loss func(margin float64) (value, slope float64)

func logisticLoss(margin float64) (value, slope float64) {
	return max(-margin, 0) + math.Log1p(math.Exp(-math.Abs(margin))), -1 / (1 + math.Exp(margin))
}

// squaredHinge is the loss of a linear support vector machine, in the smooth form that LIBLINEAR defaults to.
func squaredHinge(margin float64) (value, slope float64) {
	short := max(0, 1-margin)
	return short * short, -2 * short
}

// linear is a weight for each number. The intercept changes no ranking, and is dropped.
type linear []float32

func vector(x []float32) blas32.Vector { return blas32.Vector{N: len(x), Inc: 1, Data: x} }

func (l linear) predict(x tree.Table, out []float32) {
	for row := range x.Rows {
		out[row] = blas32.Dot(vector(l), vector(x.Numbers[row*len(l):][:len(l)]))
	}
}

// standardise returns the rows with each column at mean 0 and deviation 1, then
// a column of ones, and what each column was multiplied by.
func standardise(x tree.Table) (rows, scale []float32) {
	width := x.Shape().Numbers
	mean, square := make([]float64, width), make([]float64, width)
	for i, v := range x.Numbers {
		mean[i%width] += float64(v) / float64(x.Rows)
		square[i%width] += float64(v) * float64(v) / float64(x.Rows)
	}
	scale = make([]float32, width)
	for f := range scale {
		const constant = 1e-10 // a variance that is only rounding
		if variance := square[f] - mean[f]*mean[f]; variance > constant*(1+square[f]) {
			scale[f] = float32(1 / math.Sqrt(variance))
		}
	}
	rows = make([]float32, 0, x.Rows*(width+1))
	for row := range x.Rows {
		for f, v := range x.Numbers[row*width:][:width] {
			rows = append(rows, (v-float32(mean[f]))*scale[f])
		}
		rows = append(rows, 1)
	}
	return rows, scale
}

// fitLinear minimises the rows' total loss plus ridge × |weights|² / 2.
func fitLinear(x tree.Table, failed []bool, loss loss) linear {
	rows, scale := standardise(x)
	width := len(scale) + 1
	weights, gradient := make([]float32, width), make([]float32, width)
	best, least := make(linear, len(scale)), math.Inf(1)
	// One pass gives both the loss and the gradient, and the optimiser asks for them in that order.
	problem := optimize.Problem{
		Func: func(at []float64) (total float64) {
			for f, w := range at {
				weights[f], gradient[f] = float32(w), 0
				if f < len(scale) {
					total, gradient[f] = total+ridge*w*w/2, float32(ridge*w)
				}
			}
			for i, fails := range failed {
				row, sign := vector(rows[i*width:][:width]), -1.0
				if fails {
					sign = 1
				}
				value, slope := loss(sign * float64(blas32.Dot(vector(weights), row)))
				total += value
				blas32.Axpy(float32(sign*slope), row, vector(gradient))
			}
			if total < least {
				least = total
				for f := range best {
					best[f] = weights[f] * scale[f]
				}
			}
			return total
		},
		Grad: func(out, _ []float64) {
			for f, g := range gradient {
				out[f] = float64(g)
			}
		},
	}
	// It fails only when float32 sums leave a line search no room, and the best point so far then stands.
	_, _ = optimize.Minimize(problem, make([]float64, width), &optimize.Settings{MajorIterations: linearSteps}, &optimize.LBFGS{})
	return best
}
