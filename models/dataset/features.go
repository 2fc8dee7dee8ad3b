package dataset

import (
	"math"
	"slices"

	"github.com/nodecast/nodecast/common/hint"
)

const (
	hourSeconds = 3600
	// longAgo is when a node that never failed is taken to have last failed: ten years, in hours.
	longAgo = 10 * 365 * 24
	// frailtyPrior is the failures, observed and expected, that a node's own record starts from.
	frailtyPrior = 1
)

func log32(x float64) float32 { return float32(math.Log(x)) }

// fillHistory writes the node's measures, then one for each cause.
func (f *Frame) fillHistory(n *node, factor rates, out []float32) {
	clear(out)
	for lane, x := range factor {
		out[GroupsWeek+Measure(lane)] = log32(float64(x))
	}
	past := n.past(f.now)
	counts := decayed(past, f.now)
	out[Frailty] = log32((counts[overYear] + frailtyPrior) / (f.fleetRate[overYear]*float64(factor[2]) + frailtyPrior))

	state := n.series.latest(f.hint, f.step, f.state.grid.memory).Value()
	for m := HintAging; m <= HintCritical && state >= float32(hint.Aging)+float32(m-HintAging); m++ {
		out[m] = 1
	}
	var rejuvenations float64
	for _, e := range n.events {
		if e.kind == Rejuvenation && e.start <= f.now {
			rejuvenations += math.Exp2(float64(e.start-f.now) / halfLives[overMonth])
			out[Rejuvenations] = log32(1 + rejuvenations)
		}
	}
	rows := n.series.upTo(f.step)
	if rows > 0 && len(f.columns) > 0 {
		out[Silence] = log32(float64(1 + max(0, f.complete-n.series.steps[rows-1])))
	}
	if len(past) == 0 {
		return
	}
	for span, count := range counts {
		out[FailuresDay+Measure(span)] = log32(1 + count)
	}
	last := past[len(past)-1]
	back := last.start
	if last.end <= f.now {
		back, out[Downtime] = last.end, log32(1+float64(max(0, last.end-last.start))/hourSeconds)
	}
	out[Recency] = max(0, log32(longAgo/(1+float64(f.now-back)/hourSeconds)))
	if out[Silence] > 0 {
		// Counted from the start of the last step, since its samples may be the node's last words.
		since := n.failuresIn(f.state.grid.end(n.series.steps[rows-1]-1)+1, f.now+1)
		out[Gone], out[Unanswered] = float32(min(1, len(since))), log32(1+decayed(since, f.now)[overWeek])
	}
	causes := out[nodeMeasures:]
	for _, p := range past {
		if i := slices.Index(f.schema.Causes, p.cause); i >= 0 {
			causes[i] += float32(math.Exp2(float64(p.start-f.now) / halfLives[overQuarter]))
		}
	}
	for i, count := range causes {
		causes[i] = log32(1 + float64(count))
	}
}

// standardLimit bounds a standardised reading, so that a wild one cannot swamp the rest.
const standardLimit = 8

// standard is a reading on the signal's log scale, in spreads from its centre.
func (s Signal) standard(c Cell) float32 {
	return min(max((float32(c)-s.Center)/s.Spread, -standardLimit), standardLimit)
}

// magnitude is close to log2(1+x), for x >= 0: a float's bits are a log scale.
func magnitude(x float32) float32 {
	return float32(int32(math.Float32bits(1+x)-math.Float32bits(1))) / (1 << 23)
}

// stepWeights gives a row's weight by its age in steps, for RiseRecent and RiseWindow.
var stepWeights = func() (weights [Steps][2]float32) {
	for age := range weights {
		weights[age] = [2]float32{float32(math.Exp2(-float64(age))), float32(math.Exp2(-float64(age) / (Steps / 4)))}
	}
	return weights
}()

// fillSignals writes the window and each signal's measures.
func (f *Frame) fillSignals(s *series, codes []int32, window []Cell, out []float32) {
	from, to := s.visible(f.step, f.state.grid.memory)
	signals := len(f.columns)
	for j, column := range f.columns {
		first, last := Missing, Missing
		var before, recent, rise, total, rises float32
		filled := 0
		for i := from; i < to && uint(column) < uint(s.width); i++ {
			c := s.cells[i*s.width+int(column)]
			if c == Missing {
				continue
			}
			age := int(f.step - s.steps[i])
			for ; filled < Steps-1-age; filled++ {
				window[filled*signals+j] = last
			}
			x, w := c.Value(), stepWeights[min(age, Steps-1)]
			if last == Missing {
				before = x
			}
			if last == Missing || age >= Steps {
				first = c
			}
			up := max(x-before, 0)
			recent, rise, total = recent+w[0]*up, rise+w[1]*up, total+w[1]*max(x, -x)
			if up > 0 {
				rises += w[1]
			}
			last, before = c, x
		}
		for ; filled < Steps; filled++ {
			window[filled*signals+j] = last
		}
		m := out[j*signalMeasures:][:signalMeasures]
		if clear(m); last == Missing {
			continue
		}
		signal := &f.schema.Signals[j]
		level := signal.standard(last)
		m[0], m[Change-Level] = level, min(max((float32(last)-float32(first))/signal.Spread, -standardLimit), standardLimit)
		m[RiseRecent-Level], m[RiseWindow-Level], m[Total-Level] = magnitude(recent/signal.Unit), magnitude(rise/signal.Unit), magnitude(total/signal.Unit)
		m[Rises-Level] = magnitude(rises)
		if signal.Peers >= 0 {
			m[FromPeers-Level] = level - f.peerMeans[j][f.groupings[signal.Peers].of(codes)]
		}
	}
}

// Standardise writes a row's window as the temporal model reads it. A missing reading is at the centre.
func (s *Schema) Standardise(window []Cell, out []float32) {
	for j := range s.Signals {
		center, scale := s.Signals[j].Center, 1/s.Signals[j].Spread
		for i := j; i < len(window); i += len(s.Signals) {
			out[i] = 0
			if c := window[i]; c != Missing {
				out[i] = (float32(c) - center) * scale
			}
		}
	}
}
