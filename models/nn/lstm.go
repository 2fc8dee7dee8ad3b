package nn

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/nodecast/nodecast/models/nn/internal/kernel"
)

// InputLimit bounds what an LSTM reads: values beyond ±InputLimit count as that,
// and NaN as zero. Inputs should be standardised, so that this is rare.
const InputLimit = kernel.InputLimit

const (
	// MING's dense layer has 128 units; 64 cells in each direction give it as many inputs.
	defaultCells = 64
	defaultDense = 128

	// Like maxWidth, these are far above real use.
	maxCells  = 1024
	maxSteps  = 2048
	maxWindow = 1 << 20 // signals x steps
	maxStates = 1 << 17 // cells x steps

	directions = 2 // forwards in time, then backwards
)

// Shape gives the sizes of an LSTM.
type Shape struct {
	Signals int // values at each step; may be 0
	Steps   int // steps in a window
	Cells   int // in each direction, rounded up to a multiple of 16; 0 means 64
	Dense   int // length of the output vector; 0 means 128
}

func (s Shape) check() error {
	err := cmp.Or(
		checkSize("the number of signals", s.Signals, 0, maxWidth),
		checkSize("the number of steps", s.Steps, 1, maxSteps),
		checkSize("the number of cells", s.Cells, 1, maxCells),
		checkSize("the dense layer", s.Dense, 1, maxWidth),
		checkSize("signals x steps", s.window(), 0, maxWindow),
		checkSize("cells x steps", s.Cells*s.Steps, 1, maxStates))
	if err == nil && s.Cells%kernel.Lanes != 0 {
		return fmt.Errorf("%d cells are not a multiple of %d", s.Cells, kernel.Lanes)
	}
	return err
}

func (s Shape) window() int { return s.Steps * s.Signals }

func (s Shape) head() []int { return []int{directions * s.Cells, s.Dense, 1} }

// The levels of the head.
const (
	hiddenLevel = iota
	vectorLevel
	logitLevel
)

func (s Shape) plan() plan {
	var p plan
	for range directions {
		p = p.with(s.Signals+s.Cells, kernel.Gates*s.Cells).with(1, kernel.Gates*s.Cells)
	}
	return p.withLayers(s.head())
}

// parts is a flat slice of weights or gradients, with names for what Shape.plan puts in it.
type parts struct {
	flat   []float32
	gates  [directions]matrix // a row for each signal, then for each cell
	bias   [directions][]float32
	layers []matrix
}

func (s Shape) newParts() *parts {
	flat, matrices := s.plan().alloc()
	p := &parts{flat: flat, layers: matrices[2*directions:]}
	for d := range directions {
		p.gates[d], p.bias[d] = matrices[2*d], matrices[2*d+1].Data
	}
	return p
}

// Fill writes all of a row's window: window[step*Signals+signal], the oldest
// step first. It is called from several goroutines at once.
type Fill func(row int, window []float32)

// LSTM is MING's temporal model. It reads a window of signals forwards and
// backwards, passes the two final hidden states through a dense ReLU layer to
// make the node's vector, and from that computes the logit of failure.
//
// Any number of goroutines may use an LSTM, but none while it is being trained.
type LSTM struct {
	shape     Shape
	weights   *parts
	head      stack
	recurrent [directions]matrix            // the cells' rows of the gate weights, transposed
	fixed     [directions]*kernel.FixedLSTM // nil where float32 is faster
}

// NewLSTM returns a network with random weights and biases, spread as PyTorch's
// are. Biases that start at zero rank failures measurably worse.
func NewLSTM(shape Shape, seed uint64) (*LSTM, error) {
	shape.Cells, shape.Dense = cmp.Or(shape.Cells, defaultCells), cmp.Or(shape.Dense, defaultDense)
	if shape.Cells > 0 {
		shape.Cells = kernel.Pad(shape.Cells)
	}
	if err := shape.check(); err != nil {
		return nil, fmt.Errorf("building an LSTM: %w", err)
	}
	n, random := newLSTM(shape), rand.New(rand.NewPCG(seed, 0))
	for d := range directions {
		randomise(n.weights.gates[d].Data, float64(shape.Cells), random)
		randomise(n.weights.bias[d], float64(shape.Cells)/2, random)
	}
	sizes := shape.head()
	for l, layer := range n.weights.layers {
		for i := range layer.Rows {
			randomise(layer.Row(i)[:sizes[l+1]], float64(sizes[l]), random)
		}
	}
	n.pack()
	n.quantise()
	return n, nil
}

func newLSTM(shape Shape) *LSTM {
	n := &LSTM{shape: shape, weights: shape.newParts()}
	n.head = newStack(shape.head(), true, n.weights.layers)
	for d, gates := range n.weights.gates {
		n.recurrent[d] = gates.slice(shape.Signals, shape.Cells).transposed()
	}
	return n
}

// pack brings the float32 kernels' copies of the weights up to date.
func (n *LSTM) pack() {
	for d := range directions {
		n.weights.gates[d].pack()
		n.recurrent[d].pack()
	}
	n.head.transpose(0)
}

// quantise brings the 16-bit copy of the weights up to date.
func (n *LSTM) quantise() {
	if !kernel.FixedIsFaster() {
		return
	}
	for d := range directions {
		n.fixed[d] = kernel.NewFixedLSTM(n.weights.gates[d].Matrix, n.weights.bias[d])
	}
}

// Shape returns the network's sizes, with the defaults filled in.
func (n *LSTM) Shape() Shape { return n.shape }

// LSTMState is a trained LSTM, in a form that any encoder can store.
type LSTMState struct {
	Shape Shape
	// Weights holds four matrices, each a row for every input and then a row of
	// biases: the forward gates, the backward gates, the dense layer and the output.
	// The gates' inputs are the signals and then the cells; their columns are the
	// input gates, forget gates, candidates and output gates.
	Weights []float32
}

// State returns a copy of the network.
func (n *LSTM) State() LSTMState {
	return LSTMState{Shape: n.shape, Weights: n.shape.plan().save(n.weights.flat)}
}

// RestoreLSTM returns a network that scores exactly as the saved one did.
func RestoreLSTM(s LSTMState) (*LSTM, error) {
	err := s.Shape.check()
	if err == nil {
		err = s.Shape.plan().check("weights", s.Weights, -maxWeight, maxWeight)
	}
	if err != nil {
		return nil, fmt.Errorf("restoring an LSTM: %w", err)
	}
	n := newLSTM(s.Shape)
	s.Shape.plan().load(n.weights.flat, s.Weights)
	n.pack()
	n.quantise()
	return n, nil
}
