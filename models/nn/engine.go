// Package nn holds nodecast's two neural networks: the small multilayer
// perceptron that forecasts memory on each host, and the bidirectional LSTM that
// reads each node's recent signals for MING.
//
// Weights and batches are gorgonia tensors, whose engine is our own kernel: AVX2
// or NEON where the processor has it, and plain Go elsewhere. On one kind of
// processor the same seed and data give the same bits, on any number of cores.
package nn

import (
	"gorgonia.org/tensor"

	"github.com/nodecast/nodecast/models/nn/internal/kernel"
)

// engine is tensor's standard engine with our matrix product in place of BLAS.
type engine struct {
	tensor.StdEng
	packed kernel.Matrix // for a tensor of weights, its values in the kernel's order
}

// MatMul implements tensor.MatMuler for the tensors of newMatrix.
func (*engine) MatMul(a, b, product tensor.Tensor) error {
	left, right, out := layout(a), layout(b), layout(product)
	kernel.Mul(&out, &left, &right, false)
	return nil
}

func layout(t tensor.Tensor) kernel.Matrix {
	if e := t.Engine().(*engine); e.packed.Data != nil {
		return e.packed
	}
	shape, strides := t.Shape(), t.Strides()
	return kernel.Matrix{Data: t.(*tensor.Dense).Float32s(), Rows: shape[0], Cols: shape[1], RowStride: strides[0], ColStride: strides[1]}
}

// matrix is a two-dimensional float32 tensor on our engine. It remembers the
// tensor's layout, so that the small products of a perceptron can go straight to
// the kernel: a call through tensor allocates, and takes longer than they do.
type matrix struct {
	tensor *tensor.Dense
	kernel.Matrix
}

// newMatrix wraps the first rows x cols values of data.
func newMatrix(data []float32, rows, cols int) matrix {
	t := tensor.New(tensor.WithShape(rows, cols), tensor.WithBacking(data[:rows*cols]), tensor.WithEngine(new(engine)))
	return matrix{t, layout(t)}
}

func zeros(rows, cols int) matrix { return newMatrix(make([]float32, rows*cols), rows, cols) }

// slice returns n rows of m, sharing its memory.
func (m matrix) slice(first, n int) matrix { return newMatrix(m.Data[first*m.Cols:], n, m.Cols) }

// transposed returns a view that shares m's memory.
func (m matrix) transposed() matrix {
	t := m.slice(0, m.Rows).tensor
	must(t.T())
	return matrix{t, layout(t)}
}

// pack has the engine keep a copy of m for products with m on the right.
// Call it again whenever m changes.
func (m matrix) pack() { m.tensor.Engine().(*engine).packed.Pack(m.Matrix) }

// setProduct sets m to a·b.
func (m matrix) setProduct(a, b matrix) {
	_, err := tensor.MatMul(a.tensor, b.tensor, tensor.WithReuse(m.tensor))
	must(err)
}

// must is for errors that only a mistake in this package's own shapes can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
