package forecast

import (
	"math"
	"slices"
)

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

// learn trains on moments from which a steady loss, in shares of RAM a second, is first taken out.
func (e explainer) learn(from, to, seed int, loss float64, at func(number int) *moment) {
	e.net.learn(from, to, seed, func(number int, in, want []float32) {
		m := at(number)
		e.scales.loads(m, in)
		lost := float32(loss * (m.At - at((from+to)/2).At))
		want[0], want[1] = e.scales.Memory.standard(m.Memory+lost), e.scales.Swap.standard(m.Swap)
	})
}

// probes is how many moments stand for a longer run, which bounds the work.
const probes = 24

// steadyLoss is the least-squares trend of the memory that workload leaves unexplained, over the moments [from, to). Left in the
// training data, a leak would be blamed on any workload that happened to grow with it.
func (e explainer) steadyLoss(from, to int, at func(number int) *moment) float64 {
	var times, memory, squares, products float64
	n := min(to-from, probes)
	if n < 2 {
		return 0
	}
	for i := range n {
		m := at(from + i*(to-from)/n)
		expected, _ := e.expect(m)
		t, y := m.At-at(from).At, float64(m.Memory-expected)
		times, memory, squares, products = times+t, memory+y, squares+t*t, products+t*y
	}
	return (times*memory - float64(n)*products) / (float64(n)*squares - times*times)
}

// expect is the memory and swap that the moment's workload calls for.
func (e explainer) expect(m *moment) (memory, swap float32) {
	out, s := e.net.predict(func(in []float32) { e.scales.loads(m, in) }), e.scales
	return float32(s.Memory.Mean) + out[0]*s.Memory.scale(), float32(s.Swap.Mean) + out[1]*s.Swap.scale()
}

// errorGrowth compares two runs of moments, each [from, to): how much memory and swap
// were lost from the one to the other, and by how much the network's error grew.
func (e explainer) errorGrowth(early, late [2]int, at func(number int) *moment) (lost, growth float64) {
	median := func(run [2]int) (left, miss float64) {
		var lefts, misses [probes]float32
		n := min(run[1]-run[0], probes)
		for i := range n {
			m := at(run[0] + i*(run[1]-run[0])/n)
			memory, swap := e.expect(m)
			lefts[i], misses[i] = m.Memory-m.Swap, (memory-swap)-(m.Memory-m.Swap)
		}
		slices.Sort(lefts[:n])
		slices.Sort(misses[:n])
		return float64(lefts[n/2]), float64(misses[n/2])
	}
	leftEarly, missEarly := median(early)
	leftLate, missLate := median(late)
	return leftEarly - leftLate, missLate - missEarly
}

// shedding reads errorGrowth beside the loss that the trend alone would give. Less
// load helps if the error stayed level, because the network foresaw the loss.
func shedding(lost, growth, trend float64) Shedding {
	switch {
	case trend <= 0 || growth < -trend/2: // no loss, or a network too far off to say
		return SheddingUnknown
	case growth < trend/2 && lost-growth > trend/4:
		return SheddingHelps
	default:
		return SheddingFutile
	}
}
