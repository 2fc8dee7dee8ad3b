package dataset

import "math"

// standardLimit bounds a standardised reading, so that a wild one cannot swamp the rest.
const standardLimit = 8

func bounded(x float32) float32 { return min(max(x, -standardLimit), standardLimit) }

// standard is a reading on the signal's log scale, in spreads from its centre.
func (s *Signal) standard(c Cell) float32 { return bounded((float32(c) - s.Center) / s.Spread) }

// magnitude is close to log2(1+x), for x >= 0: a float's bits are a log scale.
func magnitude(x float32) float32 {
	return float32(int32(math.Float32bits(1+x)-math.Float32bits(1))) / (1 << 23)
}

// place is where a row of a series goes in the window, and what it weighs.
// Rows from before the window share its first step.
type place struct {
	offset       int     // of its step in the window
	recent, slow float32 // with the half-lives of RiseRecent and RiseWindow
}

// stepWeights gives a row's recent and slow weights by its age in steps.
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
	var buffer [Steps + sparseMemory]place
	var sampled [Steps]bool
	places := buffer[:to-from]
	for i := range places {
		age := int(min(f.step-s.steps[from+i], Steps-1))
		places[i], sampled[Steps-1-age] = place{(Steps - 1 - age) * signals, stepWeights[age][0], stepWeights[age][1]}, true
	}
	clear(out)
	for j, column := range f.columns {
		window[j] = Missing
		if uint(column) >= uint(s.width) || from == to {
			for _, p := range places {
				window[p.offset+j] = Missing
			}
			continue
		}
		recent, rise, rises, total := sweep(s.cells[from*s.width+int(column):], s.width, places, window[j:])
		m, perUnit := out[j*signalMeasures:][:signalMeasures], 1/f.schema.Signals[j].Unit
		m[RiseRecent-Level], m[RiseWindow-Level] = magnitude(recent*perUnit), magnitude(rise*perUnit)
		m[Rises-Level], m[Total-Level] = magnitude(rises), magnitude(total*perUnit)
	}
	for step := 1; step < Steps; step++ {
		if !sampled[step] {
			copy(window[step*signals:][:signals], window[(step-1)*signals:])
		}
	}
	for j, last := range window[(Steps-1)*signals:] {
		if last == Missing {
			continue
		}
		first := j
		for window[first] == Missing {
			first += signals
		}
		m, signal := out[j*signalMeasures:][:signalMeasures], &f.schema.Signals[j]
		m[0], m[Change-Level] = signal.standard(last), bounded((float32(last)-float32(window[first]))/signal.Spread)
		if signal.Peers >= 0 {
			m[FromPeers-Level] = m[0] - f.peerMeans[j][f.groupings[signal.Peers].of(codes)]
		}
	}
}

// sweep carries one signal's cells, stride apart, into the window, and gives the
// weighted sums of its rises, of their number, and of its sizes. It is the
// innermost loop of scoring, and masks bits where noise would defeat a branch.
func sweep(cells []Cell, stride int, places []place, window []Cell) (recent, rise, rises, total float32) {
	last, before := Missing, float32(math.MaxFloat32)
	for i, p := range places {
		if c := cells[i*stride]; c != Missing {
			size, sign := c.bits()
			x := math.Float32frombits(size | sign)
			change := int32(math.Float32bits(x - before))
			up := change &^ (change >> 31)
			recent += p.recent * math.Float32frombits(uint32(up))
			rise += p.slow * math.Float32frombits(uint32(up))
			rises += math.Float32frombits(math.Float32bits(p.slow) & uint32(-up>>31))
			total += p.slow * math.Float32frombits(size)
			last, before = c, x
		}
		window[p.offset] = last
	}
	return recent, rise, rises, total
}

// Standardise writes a row's window as the temporal model reads it. A missing reading is at the centre.
func (s *Schema) Standardise(window []Cell, out []float32) {
	out = out[:len(window)]
	for j := range s.Signals {
		center, scale := s.Signals[j].Center, 1/s.Signals[j].Spread
		for i := j; uint(i) < uint(len(window)); i += len(s.Signals) {
			if c := window[i]; c != Missing {
				out[i] = (float32(c) - center) * scale
			} else {
				out[i] = 0
			}
		}
	}
}
