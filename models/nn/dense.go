package nn

import (
	"math"

	"github.com/nodecast/nodecast/models/nn/internal/kernel"
)

// stack is a series of fully connected layers, the last of them linear.
// A layer's bias is the last row of its weights, fed by a constant input of 1.
type stack struct {
	sizes      []int // the inputs, then each layer's outputs
	relu       bool  // hidden layers are ReLU, not tanh
	weights    []matrix
	transposed []kernel.Matrix // packed, for the backward pass; see transpose
}

func newStack(sizes []int, relu bool, weights []matrix) stack {
	return stack{sizes: sizes, relu: relu, weights: weights, transposed: make([]kernel.Matrix, len(weights))}
}

// withLayers adds a stack's weights to a plan.
func (p plan) withLayers(sizes []int) plan {
	for i, outputs := range sizes[1:] {
		p = p.with(sizes[i]+1, outputs)
	}
	return p
}

// transpose readies the layers from first on for passing gradients to their inputs.
func (s *stack) transpose(first int) {
	for l := first; l < len(s.weights); l++ {
		unbiased := s.weights[l].Matrix
		unbiased.Rows, unbiased.Cols = s.sizes[l], s.sizes[l+1]
		s.transposed[l].Pack(unbiased.T())
	}
}

// A pass is a batch's way through a stack: for the inputs and each layer, the
// values and the loss's gradient with respect to them.
type pass struct {
	*stack
	values, deltas []matrix
}

func (s *stack) newPass(rows int) pass {
	p := pass{stack: s}
	for _, size := range s.sizes {
		p.values = append(p.values, zeros(rows, kernel.Pad(size+1)))
		p.deltas = append(p.deltas, zeros(rows, kernel.Pad(size)))
	}
	return p
}

// value returns one row of the inputs (level 0) or of a layer's outputs.
func (p *pass) value(level, row int) []float32 { return p.values[level].Row(row)[:p.sizes[level]] }

// delta returns the gradient of value(level, row).
func (p *pass) delta(level, row int) []float32 { return p.deltas[level].Row(row)[:p.sizes[level]] }

func corner(m *matrix, rows, cols int) kernel.Matrix {
	return kernel.Matrix{Data: m.Data, Rows: rows, Cols: cols, RowStride: m.RowStride, ColStride: 1}
}

// forward computes the layers for the first rows of the inputs.
func (p *pass) forward(rows int) {
	for l := range p.weights {
		in, out := corner(&p.values[l], rows, p.sizes[l]+1), corner(&p.values[l+1], rows, p.weights[l].Cols)
		for r := range rows {
			in.Data[r*in.RowStride+p.sizes[l]] = 1
		}
		kernel.Mul(&out, &in, &p.weights[l].Matrix, false)
		if l == len(p.weights)-1 {
			return
		}
		if sums := out.Data[:rows*out.RowStride]; p.relu {
			rectify(sums)
		} else {
			kernel.Tanh(sums)
		}
	}
}

// rectify zeroes negative values by their sign bit: a branch would be mispredicted half the time.
func rectify(values []float32) {
	for i, v := range values {
		bits := math.Float32bits(v)
		values[i] = math.Float32frombits(bits &^ uint32(int32(bits)>>31))
	}
}

// backward carries the last level's deltas down to level lowest, and adds to
// the weights' gradients unless those are nil.
func (p *pass) backward(rows, lowest int, gradients []matrix) {
	for l := len(p.weights) - 1; l >= 0; l-- {
		above := corner(&p.deltas[l+1], rows, p.deltas[l+1].Cols)
		if gradients != nil {
			in := corner(&p.values[l], rows, p.sizes[l]+1).T()
			kernel.Mul(&gradients[l].Matrix, &in, &above, true)
		}
		if l < lowest {
			return
		}
		above.Cols = p.sizes[l+1]
		below := corner(&p.deltas[l], rows, p.deltas[l].Cols)
		kernel.Mul(&below, &above, &p.transposed[l], false)
		if l > 0 {
			p.throughActivation(l, rows)
		}
	}
}

func (p *pass) throughActivation(level, rows int) {
	for r := range rows {
		values := p.value(level, r)
		deltas := p.delta(level, r)[:len(values)]
		if p.relu {
			for j, y := range values {
				deltas[j] *= float32(min(math.Float32bits(y), 1)) // 1 where the unit fired, else 0
			}
			continue
		}
		for j, y := range values {
			deltas[j] *= 1 - y*y
		}
	}
}
