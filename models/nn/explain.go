package nn

import (
	"slices"

	"github.com/nodecast/nodecast/models/nn/internal/kernel"
)

// ExplainRows is the most rows that an Explainer takes at once. Fewer take as long.
const ExplainRows = tapeRows

// Explainer finds how an LSTM's logit depends on each input. Each goroutine
// needs its own, and a new one after the network has been trained further.
type Explainer struct {
	tape      *tape
	weightsT  [directions]matrix // the signals' rows of the gate weights, transposed
	dInputs   matrix
	ones      []float32
	gradients []float32
}

// NewExplainer returns an Explainer for n.
func (n *LSTM) NewExplainer() *Explainer {
	// Some of the cells' rows serve as padding, and their results are ignored.
	width := kernel.Pad(max(n.shape.Signals, 1))
	e := &Explainer{
		tape: n.newTape(), dInputs: zeros(ExplainRows, width),
		ones: slices.Repeat([]float32{1}, ExplainRows), gradients: make([]float32, ExplainRows*n.shape.window()),
	}
	for d, gates := range n.weights.gates {
		e.weightsT[d] = gates.slice(0, width).transposed()
		e.weightsT[d].pack()
	}
	return e
}

// Gradients runs n rows, at most ExplainRows, from row first on. It returns the
// derivative of each row's logit with respect to each value of its window, as
// clamped, in the windows' layout. The result is valid until the next call.
func (e *Explainer) Gradients(first, n int, fill Fill) []float32 {
	s := e.tape.net.shape
	gradients := e.gradients[:n*s.window()]
	clear(gradients)
	e.tape.forward(first, n, fill)
	e.tape.backward(e.ones[:n], nil)
	for d, track := range e.tape.tracks {
		for i, gates := range track.gates {
			e.dInputs.setProduct(gates, e.weightsT[d])
			for r := range n {
				step := gradients[r*s.window()+s.stepAt(d, i)*s.Signals:]
				for j, g := range e.dInputs.Row(r)[:s.Signals] {
					step[j] += g
				}
			}
		}
	}
	return gradients
}
