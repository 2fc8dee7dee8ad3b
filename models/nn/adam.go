package nn

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/nodecast/nodecast/models/nn/internal/kernel"
)

// Adam sets the optimiser. The zero value is plain Adam at its usual rate.
type Adam struct {
	Rate        float32 // the learning rate; 0 means 0.001
	WeightDecay float32 // each step shrinks the weights by Rate x WeightDecay, as in AdamW
	Clip        float32 // a longer gradient is scaled down to this Euclidean norm; 0 means never
}

// The values that Kingma and Ba recommend, and PyTorch's defaults.
const (
	defaultRate = 1e-3
	meanDecay   = 0.9
	squareDecay = 0.999
	epsilon     = 1e-8
)

// moments is what Adam remembers between steps.
type moments struct {
	mean, square []float32
	steps        uint64
}

func newMoments(size int) moments {
	return moments{mean: make([]float32, size), square: make([]float32, size)}
}

// step updates weights and clears gradient. If the gradient is not finite, it
// leaves the weights and moments alone and returns false.
func (m *moments) step(a Adam, weights, gradient []float32) bool {
	norm := float32(math.Sqrt(float64(blas32.Dot(vector(gradient), vector(gradient)))))
	if !within(norm, 0, math.MaxFloat32) {
		clear(gradient)
		return false
	}
	m.steps++
	rate := cmp.Or(a.Rate, defaultRate)
	// Both averages start at zero; dividing by 1 - decay^steps takes that bias out.
	meanShare := -math.Expm1(float64(m.steps) * logMeanDecay)
	rootShare := math.Sqrt(-math.Expm1(float64(m.steps) * logSquareDecay))
	factors := kernel.Adam{
		Scale: 1, MeanRate: 1 - meanDecay, SquareRate: 1 - squareDecay, Keep: 1 - rate*a.WeightDecay,
		Rate: rate * float32(rootShare/meanShare), Epsilon: float32(epsilon * rootShare),
	}
	if a.Clip > 0 && norm > a.Clip {
		factors.Scale = a.Clip / norm
	}
	factors.Apply(weights, gradient, m.mean, m.square)
	return true
}

var logMeanDecay, logSquareDecay = math.Log(meanDecay), math.Log(squareDecay)

func vector(values []float32) blas32.Vector {
	return blas32.Vector{N: len(values), Inc: 1, Data: values}
}
