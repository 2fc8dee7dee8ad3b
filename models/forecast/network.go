package forecast

import (
	"math"
	"math/rand/v2"

	"github.com/nodecast/nodecast/models/nn"
)

const (
	hiddenSize = 20 // in each of two layers, as in the paper
	batchRows  = 16
	// maxError caps one example's pull, in units of the output's usual size, so that a freak does not undo the rest.
	maxError = 4
)

// adam is quick, since a network gets one step for each row and hosts change.
var adam = nn.Adam{Rate: 0.003, WeightDecay: 0.01, Clip: 1}

// network is a BP network with two hidden layers that learns a batch at a time.
type network struct {
	mlp             *nn.MLP
	inputs, outputs int
	in, want        []float32
}

// newNetwork starts from predicting zero, which for every network here means "as usual".
func newNetwork(inputs, hidden, outputs int) *network {
	mlp, err := nn.NewMLP([]int{inputs, hidden, hidden, outputs}, batchRows, 1)
	if err != nil {
		panic(err) // the sizes are constants of this package
	}
	mlp.ScaleOutput(0)
	return &network{mlp, inputs, outputs, make([]float32, batchRows*inputs), make([]float32, batchRows*outputs)}
}

// predict runs the network on the inputs that fill writes. The result is valid until its next use.
func (n *network) predict(fill func(in []float32)) []float32 {
	fill(n.in[:n.inputs])
	return n.mlp.Forward(n.in[:n.inputs])
}

// example writes the inputs and wanted outputs of the example with a number. An output left NaN teaches nothing.
type example func(number int, in, want []float32)

// learn takes one step down the squared error, on examples drawn from [from, to) by the seed.
func (n *network) learn(from, to, seed int, fill example) {
	if to <= from {
		return
	}
	var random rand.PCG
	random.Seed(uint64(seed), uint64(n.inputs))
	for i := range n.want {
		n.want[i] = float32(math.NaN())
	}
	for b := range batchRows {
		fill(from+int(random.Uint64()%uint64(to-from)), n.in[b*n.inputs:][:n.inputs], n.want[b*n.outputs:][:n.outputs])
	}
	for i, got := range n.mlp.Forward(n.in) {
		miss := got - n.want[i]
		if math.IsNaN(float64(miss)) {
			miss = 0
		}
		n.want[i] = min(max(miss, -maxError), maxError) / batchRows
	}
	n.mlp.Backward(n.want)
	n.mlp.Step(adam) // a step that is not finite is skipped, which is all that could be done with it
}

// squash keeps small inputs as they are and tames large ones.
func squash(x float32) float32 { return x / float32(math.Sqrt(1+math.Abs(float64(x)))) }

// minScale is the least spread worth modelling, as a share of RAM.
const minScale = 1e-4

// spread is a running mean and variance over about the rows in history.
type spread struct{ Mean, Variance, Count float64 }

func (s *spread) add(x float32) {
	s.Count = min(s.Count+1, historyRows)
	d := float64(x) - s.Mean
	s.Mean += d / s.Count
	s.Variance += (d*(float64(x)-s.Mean) - s.Variance) / s.Count
}

func (s *spread) scale() float32 { return float32(math.Sqrt(max(s.Variance, minScale*minScale))) }

func (s *spread) standard(x float32) float32 { return (x - float32(s.Mean)) / s.scale() }

// scales put memory and swap, and their changes from row to row, in units that suit a network.
type scales struct {
	Memory, Swap, MemoryChange, SwapChange spread
	Load                                   [len(workloads)]float64 // typical
}

// loads fills a network's inputs with a moment's workload: 0 if typical or missing.
func (s *scales) loads(m *moment, in []float32) {
	for i, load := range m.Load {
		if in[i] = 0; load >= 0 && s.Load[i] > 0 {
			in[i] = squash(float32(min(math.Sqrt(float64(load)/s.Load[i]), maxAmount)) - 1)
		}
	}
}

func (s *scales) add(before, now *moment) {
	s.Memory.add(now.Memory)
	s.Swap.add(now.Swap)
	s.MemoryChange.add(now.Memory - before.Memory)
	s.SwapChange.add(now.Swap - before.Swap)
}
