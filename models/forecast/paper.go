package forecast

import "math"

// paperStep is how far the paper's forecaster looks in one step.
const paperStep = 10 * minute

// stepper is the forecaster of Jia et al. (2015), section V. One network takes the
// accumulated workload, the running time and the present memory and swap to their
// next values, and another forecasts the accumulated workload. Both give the change
// rather than the value, so that they hold beyond the range they were trained on.
type stepper struct {
	resources, work *network
	scales          *scales
	seconds         float64 // in a step
}

const workInputs = len(paperWork) + 1

func newStepper(s *scales, seconds float64) stepper {
	return stepper{newNetwork(workInputs+2, hiddenSize, 2), newNetwork(workInputs, hiddenSize, len(paperWork)), s, seconds}
}

// inputs fills as many as the network takes. What accumulates without bound goes in as its logarithm.
func (s stepper) inputs(m *moment, in []float32) {
	for i, work := range m.Work {
		in[i] = float32(math.Log1p(float64(work)))
	}
	in[len(m.Work)] = float32(math.Log1p(float64(m.Running)))
	if len(in) > workInputs {
		in[workInputs], in[workInputs+1] = squash(s.scales.Memory.standard(m.Memory)), squash(s.scales.Swap.standard(m.Swap))
	}
}

// next forecasts a step ahead. Feeding its result back gives any number of steps.
func (s stepper) next(m moment) moment {
	fill, days := func(in []float32) { s.inputs(&m, in) }, float32(s.seconds/day)
	change, load := s.resources.predict(fill), s.work.predict(fill)
	m.Memory = min(max(m.Memory+change[0]*s.scales.MemoryChange.scale(), 0), 1)
	m.Swap = max(m.Swap+change[1]*s.scales.SwapChange.scale(), 0)
	for i := range m.Work {
		m.Work[i] += max(1+load[i], 0) * days
	}
	m.At, m.Running = m.At+s.seconds, m.Running+days
	return m
}

// learn trains both networks on pairs of moments about a step apart, within one boot.
func (s stepper) learn(from, to, seed int, pair func(number int) (now, next *moment)) {
	usable := func(now, next *moment) bool {
		return next.Running > now.Running && math.Abs(next.At-now.At-s.seconds) < s.seconds/2
	}
	s.resources.learn(from, to, seed, func(number int, in, want []float32) {
		now, next := pair(number)
		if s.inputs(now, in); usable(now, next) {
			want[0], want[1] = (next.Memory-now.Memory)/s.scales.MemoryChange.scale(), (next.Swap-now.Swap)/s.scales.SwapChange.scale()
		}
	})
	s.work.learn(from, to, seed, func(number int, in, want []float32) {
		now, next := pair(number)
		if s.inputs(now, in); usable(now, next) {
			for i := range want {
				want[i] = (next.Work[i]-now.Work[i])/float32((next.At-now.At)/day) - 1
			}
		}
	})
}

// explainer is the paper's model of section IV: from workload alone to memory and
// swap. On a healthy host its error is level. On an aging one the error grows.
type explainer struct {
	net    *network
	scales *scales
}

func newExplainer(s *scales, hidden int) explainer {
	return explainer{newNetwork(len(workloads), hidden, 2), s}
}

func (e explainer) learn(from, to, seed int, at func(number int) *moment) {
	e.net.learn(from, to, seed, func(number int, in, want []float32) {
		m := at(number)
		copy(in, m.Load[:])
		want[0], want[1] = e.scales.Memory.standard(m.Memory), e.scales.Swap.standard(m.Swap)
	})
}

// expect is the memory and swap that the moment's workload calls for.
func (e explainer) expect(m *moment) (memory, swap float32) {
	out, s := e.net.predict(func(in []float32) { copy(in, m.Load[:]) }), e.scales
	return float32(s.Memory.Mean) + out[0]*s.Memory.scale(), float32(s.Swap.Mean) + out[1]*s.Swap.scale()
}

// errorGrowth compares two runs of moments, each [from, to): how much memory and swap
// were lost from the one to the other, and by how much the network's error grew.
func (e explainer) errorGrowth(early, late [2]int, at func(number int) *moment) (lost, growth float64) {
	const most = 48 // moments looked at in each run, which bounds the work
	mean := func(run [2]int) (left, miss float64) {
		n := min(run[1]-run[0], most)
		for i := range n {
			m := at(run[0] + i*(run[1]-run[0])/n)
			memory, swap := e.expect(m)
			left += float64(m.Memory-m.Swap) / float64(n)
			miss += float64((memory-swap)-(m.Memory-m.Swap)) / float64(n)
		}
		return left, miss
	}
	leftEarly, missEarly := mean(early)
	leftLate, missLate := mean(late)
	return leftEarly - leftLate, missLate - missEarly
}

// shedding reads errorGrowth: less load helps if workload accounts for most of the loss.
func shedding(lost, growth float64) Shedding {
	switch {
	case lost <= 0:
		return SheddingUnknown
	case growth < lost/2:
		return SheddingHelps
	default:
		return SheddingFutile
	}
}
