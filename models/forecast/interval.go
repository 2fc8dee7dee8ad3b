package forecast

import "math"

const (
	// Errors are counted in bins that widen by a factor of √2 from 2^-15 of RAM to all of it, on each side of zero.
	sideBins   = 31
	binsPerTwo = 2
	missRows   = 7 * day / step // a week holds enough of the rare errors, even a day ahead
)

// misses is a fading histogram of a forecast's errors, from which its interval is read.
type misses struct {
	Bins      [2 * sideBins]float32 // from the worst shortfall to the greatest surplus
	Count     float64
	Low, High float64
}

// edge is the outer bound of the errors in a side's bin.
func edge(bin float64) float64 { return math.Exp2((bin - (sideBins - 1)) / binsPerTwo) }

func (m *misses) add(miss float64) {
	if math.IsNaN(miss) { // only from a restored state with absurd, though finite, numbers
		return
	}
	bin := int(min(max(math.Ceil(math.Log2(math.Abs(miss))*binsPerTwo)+sideBins-1, 0), sideBins-1))
	if bin += sideBins; miss < 0 {
		bin = 2*sideBins - 1 - bin
	}
	m.Count = min(m.Count+1, missRows)
	keep := float32(1 - 1/m.Count)
	for i := range m.Bins {
		m.Bins[i] *= keep
	}
	m.Bins[bin] += 1 - keep
	m.Low, m.High = min(m.quantile((1-Coverage)/2), 0), max(m.quantile((1+Coverage)/2), 0)
}

func (m *misses) quantile(p float64) float64 {
	bin := 0
	for ; bin < len(m.Bins)-1 && p > float64(m.Bins[bin]); bin++ {
		p -= float64(m.Bins[bin])
	}
	within := min(p/float64(m.Bins[bin]), 1)
	if bin < sideBins {
		return -edge(float64(sideBins-1-bin) - within)
	}
	return edge(float64(bin-sideBins-1) + within)
}
