package forecast

import "github.com/nodecast/nodecast/common/hint"

// A forecast gains from a fall long before it is sure enough for a hint, so
// belief in one grows by degrees with the evidence.
const (
	sureSteps  = 8        // belief starts at minSteps and is whole here
	cleanSteps = 3        // the worth of a fall that stands far out of the noise...
	cleanRatio = 10       // ...by this factor...
	cleanTime  = 3 * hour // ...and has outlasted most jobs
	leastNoise = 1e-3     // of RAM
	reachTime  = hour / 2 // as proofTime is for hints
)

// slope is the loss that the forecasts carry forward, in shares of RAM. The zero value is none.
type slope struct {
	Rate, SwapRate float64 // each second, from memory and from free swap
	Onset, Level   float64
	Loss           [len(Horizons)]float64 // of memory and swap together
}

// slope averages the falls at all time scales, by belief. An old fall counts for more at a far horizon.
func (s *state) slope(r room) (out slope) {
	var sum, weight [len(Horizons)]float64
	var belief, oldest float64
	add := func(f *fall, trust float64) {
		if trust <= 0 || f.lost() <= 0 {
			return
		}
		if trust >= belief {
			belief, out.Onset, out.Level = trust, f.Onset, (f.Level-r.spare)/s.Total
		}
		oldest = max(oldest, f.age())
		for h, ahead := range Horizons {
			w := trust * min(f.age(), 2*ahead.Seconds())
			sum[h] += w * f.Rate / s.Total
			weight[h] += w
		}
	}
	for k := range s.Trend.Ladder {
		rung := &s.Trend.Ladder[k]
		if f := &rung.Fall; f.Steps+cleanSteps > minSteps && !s.Trend.habitual(f, r) {
			clean := min(f.age()/cleanTime, 1) * min(f.lost()/(cleanRatio*(rung.Dip+leastNoise*s.Total)), 1)
			add(f, min((f.Steps+cleanSteps*clean-minSteps)/(sureSteps-minSteps), 1))
		}
	}
	if belief < 1 && s.Outlook.State >= hint.Aging && !s.Outlook.Stopped {
		add(&s.Outlook.Fall, 1)
	}
	if belief == 0 {
		return out
	}
	for h, ahead := range Horizons {
		out.Loss[h] = belief * sum[h] / weight[h] * min(ahead.Seconds(), oldest*max(warningReach, oldest/reachTime))
	}
	// Swap takes the part of the loss that it has been taking.
	rate := belief * sum[0] / weight[0]
	out.SwapRate = min(max(s.Swap-s.SwapMean, 0)/swapTime/s.Total, rate)
	out.Rate = rate - out.SwapRate
	return out
}
