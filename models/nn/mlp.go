package nn

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Limits far above real use, which keep a damaged model from claiming the host's memory.
const (
	maxLayers = 16
	maxWidth  = 4096
	maxBatch  = 4096
)

// MLP is a multilayer perceptron, or BP network, with tanh hidden layers and a
// linear output. The caller supplies the loss, as its gradient. Forward, Backward
// and Step allocate nothing. An MLP is not safe for concurrent use.
type MLP struct {
	plan              plan
	weights, gradient []float32
	gradients         []matrix
	moments           moments
	pass              pass
	stale             bool // the weights have changed since they were transposed
	rows              int  // of the last Forward
	outputs           []float32
}

// NewMLP returns a network with random weights, for up to batch rows at a time.
// The sizes are those of the input, each hidden layer and the output.
func NewMLP(sizes []int, batch int, seed uint64) (*MLP, error) {
	if err := checkMLP(sizes, batch); err != nil {
		return nil, fmt.Errorf("building a perceptron: %w", err)
	}
	m, random := newMLP(sizes, batch), rand.New(rand.NewPCG(seed, 0))
	// Glorot and Bengio's range for tanh, ±√(6/(inputs+outputs)). Biases stay zero.
	for l, layer := range m.pass.weights {
		inputs, outputs := sizes[l], sizes[l+1]
		for i := range inputs {
			randomise(layer.Row(i)[:outputs], float64(inputs+outputs)/6, random)
		}
	}
	return m, nil
}

func checkMLP(sizes []int, batch int) error {
	if len(sizes) < 2 || len(sizes) > maxLayers {
		return fmt.Errorf("it has %d layer sizes, but needs 2 to %d", len(sizes), maxLayers)
	}
	return cmp.Or(
		checkSize("the smallest layer", slices.Min(sizes), 1, maxWidth),
		checkSize("the largest layer", slices.Max(sizes), 1, maxWidth),
		checkSize("the batch", batch, 1, maxBatch))
}

func checkSize(name string, n, low, high int) error {
	if n < low || n > high {
		return fmt.Errorf("%s is %d, outside %d to %d", name, n, low, high)
	}
	return nil
}

func newMLP(sizes []int, batch int) *MLP {
	m := &MLP{plan: plan{}.withLayers(sizes), outputs: make([]float32, batch*sizes[len(sizes)-1])}
	var layers []matrix
	m.weights, layers = m.plan.alloc()
	m.gradient, m.gradients = m.plan.alloc()
	m.moments = newMoments(len(m.weights))
	s := newStack(slices.Clone(sizes), false, layers)
	s.transpose(1) // claims the memory now, so that Backward need not
	m.pass, m.stale = s.newPass(batch), true
	return m
}

// Forward takes one or more rows of inputs, one after another, and returns their
// outputs likewise. The result is valid until the next Forward.
func (m *MLP) Forward(inputs []float32) []float32 {
	p := &m.pass
	last := len(p.sizes) - 1
	in, out := p.sizes[0], p.sizes[last]
	m.rows = len(inputs) / in
	if m.rows*in != len(inputs) || m.rows > p.values[0].Rows {
		panic(fmt.Sprintf("nn: %d inputs are not up to %d rows of %d", len(inputs), p.values[0].Rows, in))
	}
	if m.rows == 0 {
		return nil
	}
	for r := range m.rows {
		copy(p.value(0, r), inputs[r*in:])
	}
	p.forward(m.rows)
	for r := range m.rows {
		copy(m.outputs[r*out:], p.value(last, r))
	}
	return m.outputs[:m.rows*out]
}

// Backward takes the loss's gradient with respect to the outputs of the last
// Forward, and adds the weights' gradient to what the next Step will apply.
// A zero leaves that output out of the loss.
func (m *MLP) Backward(gradient []float32) {
	p := &m.pass
	last := len(p.sizes) - 1
	out := p.sizes[last]
	if len(gradient) != m.rows*out {
		panic(fmt.Sprintf("nn: %d gradients for %d outputs", len(gradient), m.rows*out))
	}
	if m.rows == 0 {
		return
	}
	if m.stale {
		p.transpose(1)
		m.stale = false
	}
	for r := range m.rows {
		copy(p.delta(last, r), gradient[r*out:])
	}
	p.backward(m.rows, 1, m.gradients)
}

// Step applies and clears the gradient that Backward gathered. If that is not
// finite, it is dropped: the network is unchanged, and Step returns false.
func (m *MLP) Step(a Adam) bool {
	m.stale = true
	return m.moments.step(a, m.weights, m.gradient)
}

// ScaleOutput multiplies the last layer by factor. With 0, a new network starts by predicting zero.
func (m *MLP) ScaleOutput(factor float32) {
	last := m.pass.weights[len(m.pass.weights)-1].Data
	for i := range last {
		last[i] *= factor
	}
	m.stale = true
}

// MLPState is all that an MLP has learnt, in a form that any encoder can store.
type MLPState struct {
	Sizes []int
	// Weights holds, layer by layer, a row for each input and then the biases.
	Weights []float32
	// Adam's running averages of the gradient and its square, and how many steps it has taken.
	Mean, Square []float32
	Steps        uint64
}

// State returns a copy of the network as of its last Step.
func (m *MLP) State() MLPState {
	return MLPState{
		Sizes: slices.Clone(m.pass.sizes), Weights: m.plan.save(m.weights),
		Mean: m.plan.save(m.moments.mean), Square: m.plan.save(m.moments.square), Steps: m.moments.steps,
	}
}

// RestoreMLP returns a network that goes on exactly as the saved one would have.
func RestoreMLP(s MLPState, batch int) (*MLP, error) {
	err := checkMLP(s.Sizes, batch)
	if err == nil {
		p := plan{}.withLayers(s.Sizes)
		err = cmp.Or(
			p.check("weights", s.Weights, -maxWeight, maxWeight),
			p.check("means", s.Mean, -math.MaxFloat32, math.MaxFloat32),
			p.check("squares", s.Square, 0, math.MaxFloat32))
	}
	if err != nil {
		return nil, fmt.Errorf("restoring a perceptron: %w", err)
	}
	m := newMLP(s.Sizes, batch)
	m.plan.load(m.weights, s.Weights)
	m.plan.load(m.moments.mean, s.Mean)
	m.plan.load(m.moments.square, s.Square)
	m.moments.steps = min(s.Steps, math.MaxInt64) // so that counting on cannot wrap to zero
	return m, nil
}
