package kernel

// Gates is the number of gates of an LSTM cell. A row of gate values holds all
// cells' input gates, then the forget gates, the candidates and the output gates.
const Gates = 4

// Adding and then subtracting flush rounds values below about 1e-22 to zero.
// Decaying values would otherwise turn subnormal, which many processors handle
// a hundred times slower.
const flush = 1e-15

// Step is one time step of an LSTM for several rows. Cells is a multiple of Lanes.
type Step struct {
	Rows, Cells int
	Gates       []float32 // Rows x Gates·Cells
	Before      []float32 // Rows x Cells: the cell state that the step starts from
	After       []float32 // Rows x Cells: the cell state that it leaves
	Squashed    []float32 // Rows x Cells: tanh(After)
}

func (s *Step) check(bias []float32, others ...[]float32) {
	n := s.Rows * s.Cells
	ok := s.Rows > 0 && s.Cells > 0 && s.Cells%Lanes == 0 && len(bias) == Gates*s.Cells &&
		len(s.Gates) == Gates*n && len(s.Before) == n && len(s.After) == n && len(s.Squashed) == n
	for _, other := range others {
		ok = ok && len(other) == n
	}
	if !ok {
		panic("kernel: LSTM step has the wrong sizes")
	}
}

// Forward turns the weighted sums in Gates into activations, and computes
//
//	After = forget·Before + input·candidate,  hidden = output·tanh(After).
//
// Row i of the hidden state goes to hidden[i*stride:].
func (s *Step) Forward(bias, hidden []float32, stride int) {
	s.check(bias)
	if stride < 0 || (s.Rows-1)*stride+s.Cells > len(hidden) {
		panic("kernel: hidden state is too short")
	}
	forward(s, bias, hidden, stride)
}

// Backward follows Forward. Given the gradients of the hidden state and of
// After, it replaces Gates with the gradient of the weighted sums, adds that to
// dBias, and replaces dCell with the gradient of Before.
func (s *Step) Backward(dHidden, dCell, dBias []float32) {
	s.check(dBias, dHidden, dCell)
	backward(s, dHidden, dCell, dBias)
}

func (s *Step) row(r int) (all, input, forget, candidate, output []float32) {
	n := s.Cells
	all = s.Gates[r*Gates*n:][:Gates*n]
	return all, all[:n], all[n : 2*n], all[2*n : 3*n], all[3*n:]
}

func forwardGo(s *Step, bias, hidden []float32, stride int) {
	n := s.Cells
	for r := range s.Rows {
		all, input, forget, candidate, output := s.row(r)
		before, after, squashed := s.Before[r*n:][:n], s.After[r*n:][:n], s.Squashed[r*n:][:n]
		for j, b := range bias {
			all[j] += b
		}
		apply(sigmoid, all[:2*n])
		apply(tanh, candidate)
		apply(sigmoid, output)
		for j := range after {
			after[j] = forget[j]*before[j] + input[j]*candidate[j]
		}
		copy(squashed, after)
		apply(tanh, squashed)
		for j, t := range squashed {
			hidden[r*stride+j] = output[j] * t
		}
	}
}

func backwardGo(s *Step, dHidden, dCell, dBias []float32) {
	for r := range s.Rows {
		all, input, forget, candidate, output := s.row(r)
		for j := range input {
			at := r*s.Cells + j
			i, f, g, o, t := input[j], forget[j], candidate[j], output[j], s.Squashed[at]
			dc := dCell[at] + dHidden[at]*o*(1-t*t) + flush - flush
			input[j] = dc * g * (i - i*i)
			forget[j] = dc * s.Before[at] * (f - f*f)
			candidate[j] = dc * i * (1 - g*g)
			output[j] = dHidden[at] * t * (o - o*o)
			dCell[at] = dc * f
		}
		for j, d := range all {
			dBias[j] += d
		}
	}
}
