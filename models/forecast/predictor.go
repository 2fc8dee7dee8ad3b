package forecast

import "math"

const (
	pendingRows  = day/step + 12 // the longest horizon, and an hour to spare
	paperReach   = hour          // beyond this, errors that are fed back swamp the paper's forecast
	directInputs = sharedClues + len(Horizons)*seasonClues + len(workloads)
	minMisses    = 20 // outcomes behind an interval, for one on each side of it
)

// promise is what was forecast at a row, kept until the outcomes are known.
type promise struct {
	_     struct{} `cbor:",toarray"`
	Said  [len(Horizons)][experts]float32
	Trend [len(Horizons)]float32 // the change put down to the trend
	Blend [len(Horizons)]float32 // the memory forecast
}

// horizon is what has been learnt about forecasting one length of time ahead.
type horizon struct {
	Due        int // the number of the first row still waiting for its outcome
	Blend      blend
	Regression regression
	Misses     misses
	Paper      float32 // the paper's forecast of the change in memory, from the last row
	PaperSwap  float32
}

// predictor is the state behind the forecasts.
type predictor struct {
	Rhythm   rhythm
	Scales   scales
	Noise    spread // of memory around its level
	History  history
	Promises ring[promise]
	Horizons [len(Horizons)]horizon
	Slope    slope
}

// networks are the learners that the predictor trains and asks.
type networks struct {
	stepper   stepper
	explainer explainer
	direct    *network
}

func newNetworks(s *scales) networks {
	return networks{newStepper(s, paperStep), newExplainer(s, hiddenSize), newNetwork(directInputs, hiddenSize, len(Horizons))}
}

func (p *predictor) moment(number int) *moment { return &p.History.at(number).Moment }

func (p *predictor) directInputs(c *clues, m *moment, in []float32) {
	in = append(in[:0], c.Shared[:]...)
	for h := range c.Ahead {
		in = append(in, c.Ahead[h][:]...)
	}
	scale := p.Noise.scale()
	for i, x := range in {
		in[i] = squash(x / scale)
	}
	p.Scales.loads(m, in[len(in):directInputs])
}

// clues reads the present, before which the row with a number was the last.
func (p *predictor) clues(memory, unix float64, last int) clues {
	before := [2]float32{float32(memory), float32(memory)}
	for i := range before {
		if last-i >= p.History.first() && float64(i+1)*step < p.Rhythm.Age {
			before[i] = p.moment(last - i).Memory
		}
	}
	return p.Rhythm.clues(memory, unix, before)
}

// promise asks every expert, and blends their answers.
func (p *predictor) promise(n *networks, memory float64, c *clues) (out promise) {
	direct := n.direct.predict(func(in []float32) { p.directInputs(c, p.moment(p.History.Next-1), in) })
	for h := range p.Horizons {
		hz, said, x := &p.Horizons[h], &out.Said[h], c.terms(h)
		trend := min(p.Slope.SwapRate*Horizons[h].Seconds()-p.Slope.Loss[h], 0)
		said[RecentMean], said[UsualLevel] = c.Shared[hourLevel], c.Shared[usualLevel]
		said[Regression] = float32(hz.Regression.predict(&x))
		if Horizons[h].Seconds() <= paperReach {
			// It may have seen the trend for itself, which must not count twice.
			said[PaperNetwork] = min(hz.Paper-float32(trend), max(hz.Paper, 0))
		}
		said[DirectNetwork] = direct[h] * p.Noise.scale()
		out.Trend[h] = float32(trend)
		out.Blend[h] = float32(min(max(memory+trend+hz.Blend.mix(said), 0), 1))
	}
	return out
}

// record adds a row: it scores the forecasts that have fallen due, and makes new ones.
func (p *predictor) record(n *networks, m moment, unix float64) {
	memory := float64(m.Memory)
	if len(p.History.Items) > 0 {
		p.Scales.add(p.moment(p.History.Next-1), &m)
	}
	p.settle(&m)
	c := p.clues(memory, unix, p.History.Next-1)
	p.Noise.add(c.Shared[shiftLevel])
	p.History.push(row{Moment: m, Clues: c}, historyRows)
	ahead := m
	for h := 0; h < len(Horizons) && Horizons[h].Seconds() <= paperReach; h++ {
		for ahead.At+paperStep/2 < m.At+Horizons[h].Seconds() {
			ahead = n.stepper.next(ahead)
		}
		p.Horizons[h].Paper, p.Horizons[h].PaperSwap = ahead.Memory-m.Memory, ahead.Swap-m.Swap
	}
	p.Promises.push(p.promise(n, memory, &c), pendingRows)
	p.Rhythm.learn(memory, unix)
}

// settle scores the promises that were about the present moment.
func (p *predictor) settle(now *moment) {
	for h := range p.Horizons {
		hz, ahead := &p.Horizons[h], Horizons[h].Seconds()
		for hz.Due = max(hz.Due, p.Promises.first()); hz.Due < p.Promises.Next; hz.Due++ {
			then, promised := p.History.at(hz.Due), p.Promises.at(hz.Due)
			late := now.At - then.Moment.At - ahead
			if late < -step/2 {
				break
			}
			if late > ahead/2 {
				continue // it fell due in a gap
			}
			// The experts are not to blame for a fall that was found too late, and must not learn to expect one.
			trend := promised.Trend[h]
			if p.Slope.Rate > 0 {
				trend = -float32(p.Slope.Rate * (now.At - max(then.Moment.At, p.Slope.Onset)))
			}
			outcome, x := now.Memory-then.Moment.Memory-trend, then.Clues.terms(h)
			then.Outcome[h], then.Known[h] = outcome, true
			hz.Blend.learn(&promised.Said[h], outcome)
			hz.Regression.learn(&x, outcome, ahead/step)
			hz.Misses.add(float64(now.Memory - promised.Blend[h]))
		}
	}
}

// restart voids the open promises and the levels, after a reboot or a remedy.
func (p *predictor) restart() {
	p.Rhythm.Age, p.Slope = 0, slope{}
	for h := range p.Horizons {
		p.Horizons[h].Due = p.Promises.Next
	}
}

// train takes one step on each forecasting network.
func (p *predictor) train(n *networks) {
	from, to := p.History.first(), p.History.Next
	n.stepper.learn(from, to-2, to, func(number int) (now, next *moment) {
		now, next = p.moment(number), p.moment(number+1)
		if next.At-now.At < paperStep*3/4 {
			next = p.moment(number + 2)
		}
		return now, next
	})
	n.direct.learn(from, to-2, to, func(number int, in, want []float32) {
		r := p.History.at(number)
		p.directInputs(&r.Clues, &r.Moment, in)
		for h, known := range r.Known {
			if known {
				want[h] = r.Outcome[h] / p.Noise.scale()
			}
		}
	})
}

// interval bounds the error at a horizon. Until it has a record of its own, it
// borrows that of a shorter one, widened as for a random walk.
func (p *predictor) interval(h int) (low, high float64) {
	for from := h; from >= 0; from-- {
		if m := &p.Horizons[from].Misses; m.Count >= minMisses {
			widen := math.Sqrt(Horizons[h].Seconds() / Horizons[from].Seconds())
			return m.Low * widen, m.High * widen
		}
	}
	return -1, 1
}
