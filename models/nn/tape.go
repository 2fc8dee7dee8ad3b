package nn

import "github.com/nodecast/nodecast/models/nn/internal/kernel"

// tapeRows is the number of windows on a tape: enough to reuse each panel of
// weights well, and few enough to share a batch of 256 among eight cores.
const tapeRows = 32

// A tape runs an LSTM in float32, and records what the backward pass needs.
type tape struct {
	net            *LSTM
	window         []float32
	tracks         [directions]track
	head           pass
	dHidden, dCell matrix
	unusedBias     []float32
}

// A track is one direction's record, in the order in which it reads the steps.
type track struct {
	inputs, gates []matrix // by step; a row of inputs is the signals, then the last hidden state
	steps         []kernel.Step
	// All steps as one matrix each, whose product is the gradient of the weights.
	inputsT, allGates matrix
}

func (n *LSTM) newTape() *tape {
	s := n.shape
	t := &tape{
		net: n, window: make([]float32, s.window()), head: n.head.newPass(tapeRows),
		dHidden: zeros(tapeRows, s.Cells), dCell: zeros(tapeRows, s.Cells), unusedBias: make([]float32, kernel.Gates*s.Cells),
	}
	for d := range t.tracks {
		inputs := zeros(s.Steps*tapeRows, s.Signals+s.Cells)
		k := track{inputsT: inputs.transposed(), allGates: zeros(s.Steps*tapeRows, kernel.Gates*s.Cells)}
		cell := make([]float32, tapeRows*s.Cells)
		for i := range s.Steps {
			k.inputs = append(k.inputs, inputs.slice(i*tapeRows, tapeRows))
			k.gates = append(k.gates, k.allGates.slice(i*tapeRows, tapeRows))
			k.steps = append(k.steps, kernel.Step{
				Rows: tapeRows, Cells: s.Cells, Gates: k.gates[i].Data,
				Before: cell, After: make([]float32, len(cell)), Squashed: make([]float32, len(cell)),
			})
			cell = k.steps[i].After
		}
		t.tracks[d] = k
	}
	return t
}

// stepAt returns the step of the window that a direction reads i-th.
func (s Shape) stepAt(direction, i int) int {
	if direction == 0 {
		return i
	}
	return s.Steps - 1 - i
}

// forward runs n windows, from row first on. The tape's other rows keep old
// windows, which touch nothing as long as their gradient is zero.
func (t *tape) forward(first, n int, fill Fill) {
	s, weights := t.net.shape, t.net.weights
	for r := range n {
		fill(first+r, t.window)
		kernel.Clamp(t.window)
		for d := range t.tracks {
			for i := range s.Steps {
				copy(t.tracks[d].inputs[i].Row(r)[:s.Signals], t.window[s.stepAt(d, i)*s.Signals:])
			}
		}
	}
	for d, k := range t.tracks {
		for i := range k.steps {
			k.gates[i].setProduct(k.inputs[i], weights.gates[d])
			next, column := t.head.values[hiddenLevel], d*s.Cells
			if i+1 < s.Steps {
				next, column = k.inputs[i+1], s.Signals
			}
			k.steps[i].Forward(weights.bias[d], next.Data[column:], next.RowStride)
		}
	}
	t.head.forward(tapeRows)
}

// backward takes the gradients of the first rows' logits, and leaves in each
// track's gates the gradients of their weighted sums. It sets gradient to that of
// the weights, unless it is nil.
func (t *tape) backward(dLogits []float32, gradient *parts) {
	clear(t.head.deltas[logitLevel].Data)
	for r, d := range dLogits {
		t.head.delta(logitLevel, r)[0] = d
	}
	var layers []matrix
	dBias := [directions][]float32{t.unusedBias, t.unusedBias}
	if gradient != nil {
		layers, dBias = gradient.layers, gradient.bias
	}
	for _, layer := range layers {
		clear(layer.Data)
	}
	t.head.backward(tapeRows, hiddenLevel, layers)
	for d := directions - 1; d >= 0; d-- { // the track that ran last is still in the cache
		k := &t.tracks[d]
		for r := range tapeRows {
			copy(t.dHidden.Row(r), t.head.delta(hiddenLevel, r)[d*t.dHidden.Cols:])
		}
		clear(t.dCell.Data)
		clear(dBias[d])
		for i := len(k.steps) - 1; i >= 0; i-- {
			k.steps[i].Backward(t.dHidden.Data, t.dCell.Data, dBias[d])
			if i > 0 {
				t.dHidden.setProduct(k.gates[i], t.net.recurrent[d])
			}
		}
		if gradient != nil {
			gradient.gates[d].setProduct(k.inputsT, k.allGates)
		}
	}
}
