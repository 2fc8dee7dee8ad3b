package nn

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/nodecast/nodecast/models/nn/internal/kernel"
)

// maxWeight is far above any weight that training reaches, and low enough that no sum overflows.
const maxWeight = 1e6

// A plan lists a network's weight matrices. They lie in one flat slice, each row
// padded with zeros to the kernel's width, and so do their gradients and moments.
type plan []struct{ rows, cols int }

func (p plan) with(rows, cols int) plan { return append(p, plan{{rows, cols}}...) }

// alloc returns a flat slice of zeros and the matrices within it.
func (p plan) alloc() ([]float32, []matrix) {
	size := 0
	for _, m := range p {
		size += m.rows * kernel.Pad(m.cols)
	}
	flat, matrices := make([]float32, size), make([]matrix, len(p))
	rest := flat
	for i, m := range p {
		matrices[i] = newMatrix(rest, m.rows, kernel.Pad(m.cols))
		rest = rest[len(matrices[i].Data):]
	}
	return flat, matrices
}

// eachRow visits the rows in flat, without their padding.
func (p plan) eachRow(flat []float32, visit func(row []float32)) {
	for _, m := range p {
		for range m.rows {
			visit(flat[:m.cols])
			flat = flat[kernel.Pad(m.cols):]
		}
	}
}

// count returns the number of weights, without padding.
func (p plan) count() (n int) {
	for _, m := range p {
		n += m.rows * m.cols
	}
	return n
}

// save copies flat without its padding, so that stored models do not depend on the kernel.
func (p plan) save(flat []float32) []float32 {
	saved := make([]float32, 0, p.count())
	p.eachRow(flat, func(row []float32) { saved = append(saved, row...) })
	return saved
}

// check tells whether saved has the plan's size and values within bounds.
func (p plan) check(name string, saved []float32, low, high float32) error {
	if len(saved) != p.count() {
		return fmt.Errorf("it has %d %s, but its shape needs %d", len(saved), name, p.count())
	}
	for i, v := range saved {
		if !within(v, low, high) {
			return fmt.Errorf("%s[%d] is %g, outside %g to %g", name, i, v, low, high)
		}
	}
	return nil
}

// within is false for NaN.
func within(v, low, high float32) bool { return v >= low && v <= high }

// load undoes save, for values that passed check.
func (p plan) load(flat, saved []float32) {
	p.eachRow(flat, func(row []float32) { saved = saved[copy(row, saved):] })
}

// randomise draws values uniformly from ±1/√fan.
func randomise(values []float32, fan float64, random *rand.Rand) {
	for i := range values {
		values[i] = float32((2*random.Float64() - 1) / math.Sqrt(fan))
	}
}
