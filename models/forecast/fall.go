package forecast

import (
	"math"
	"slices"
)

const (
	// minSteps is how many separate losses of like size make a fall that can raise a hint.
	// A job that starts gives one or two, and noise on a level envelope two or three.
	minSteps = 5
	// fewSteps make a fall that only the forecasts heed.
	fewSteps = 2.5
	// slowing is the pace of a fall's second half, beside its first, that marks a warm-up.
	slowing = 0.5
	// minGain is how much faster the second half must be to count as speeding up.
	minGain = 0.2
	// minOrder is Mann-Kendall's z for a drift. It is strict because the test is repeated for ever.
	minOrder = 3
	// minDrift is the least loss that counts, beside the usual gap between a bucket's high and its mean.
	minDrift = 0.25
)

// fall is a steady loss seen at one time scale. The zero value is none.
type fall struct {
	Onset, Top float64 // when it began, and what was left then
	Pace, Rate float64 // lost each second: since the onset, and now
	Growth     float64 // of Rate, each second
	Steps      float64 // the evidence: how many separate losses make it up
	Found      float64 // Level when the fall was fitted
	Level      float64 // what would be left now, but for passing dips
}

// findFall looks for a steady fall in the upper envelope: the most that was left
// from each bucket on. What comes back, such as a burst of work or garbage that
// gets collected, leaves no mark on it.
func findFall(buckets []bucket) fall {
	last := len(buckets) - 1
	var level [rungBuckets]float64
	level[last] = float64(buckets[last].High)
	var best, squares, steps float64
	start := last
	for i := last - 1; i >= 0; i-- {
		level[i] = max(level[i+1], float64(buckets[i].High))
		step, lost := level[i]-level[i+1], level[i]-level[last]
		squares += step * step
		// lost²/time peaks at the knee between a level past and a straight fall.
		// (Σ step)²/Σ step² is n for n equal steps, and near 1 where one dominates.
		if score := lost * lost / (buckets[last].At - buckets[i].At); score > best {
			best, start, steps = score, i, lost*lost/squares
		}
	}
	if steps < fewSteps {
		return fall{}
	}
	slope := func(from, to int) float64 { return (level[from] - level[to]) / (buckets[to].At - buckets[from].At) }
	middle := (start + last) / 2
	early, late, pace := slope(start, middle), slope(middle, last), slope(start, last)
	// If each half loses q of the one before, q/(1-q) of the last is still to come.
	if q := late / early; q < slowing && (level[middle]-level[last])*q/(1-q) < level[last] {
		return fall{}
	}
	f := fall{
		Onset: buckets[start].At, Top: level[start], Pace: pace, Rate: (pace + late) / 2,
		Steps: steps, Found: level[last], Level: level[last],
	}
	// The halves of a straight fall differ by chance, the more so the less even its steps.
	n := float64(last - start)
	if gain := late - early; gain > (minGain+math.Sqrt(max(n/steps-1, 0)/n))*pace {
		f.Rate, f.Growth = late+gain/2, 2*gain/(buckets[last].At-f.Onset)
	}
	return f
}

// findDrift looks for a loss too slight to show in the envelope, in the buckets' means.
func findDrift(buckets []bucket) fall {
	n := len(buckets)
	if n < minSteps || buckets[n-1].At-buckets[0].At < driftTime {
		return fall{}
	}
	var centre [rungBuckets]float64
	for j := 1; j < n; j++ {
		centre[j] = centre[j-1] + float64(buckets[j-1].Span+buckets[j].Span)/2
	}
	rate, z := medianLoss(buckets, centre[:n])
	if z < minOrder {
		return fall{}
	}
	if late, _ := medianLoss(buckets[n/2:], centre[n/2:n]); late < rate/4 { // a step or a warm-up, now over
		return fall{}
	}
	level := float64(max(buckets[n-1].High, buckets[n-2].High))
	noise := 0.0
	for _, b := range buckets {
		noise += float64(b.High-b.Mean) / float64(n)
	}
	lost := rate * centre[n-1]
	if lost < minDrift*noise {
		return fall{}
	}
	// The order of the rest is stale evidence once half the loss has come back.
	for i := n / 2; i < n-1; i++ {
		if float64(buckets[n-1].Mean-buckets[i].Mean) > lost/2+noise {
			return fall{}
		}
	}
	return fall{Onset: buckets[n-1].At - centre[n-1], Top: level + lost, Pace: rate, Rate: rate, Found: level + noise, Level: level}
}

// medianLoss is the Theil-Sen slope of the buckets' means, and Mann-Kendall's z for their falling.
func medianLoss(buckets []bucket, times []float64) (rate, z float64) {
	var store [rungBuckets * rungBuckets / 2]float64
	rates, order, n := store[:0], 0.0, len(buckets)
	for j := range n {
		for i := range j {
			rate := float64(buckets[i].Mean-buckets[j].Mean) / (times[j] - times[i])
			rates = append(rates, rate)
			if rate != 0 {
				order += math.Copysign(1, rate)
			}
		}
	}
	slices.Sort(rates)
	return rates[len(rates)/2], order / math.Sqrt(float64(n*(n-1)*(2*n+5))/18)
}

// usualRebound is how much comes back after a bad bucket, the worst of four, measured from a depth in it.
func usualRebound(buckets []bucket, depth func(bucket) float32) float64 {
	var largest [rungBuckets/4 + 1]float32 // in descending order
	for i := 1; i < len(buckets); i++ {
		rebound := buckets[i].High - depth(buckets[i-1])
		for k := len(largest) - 1; k >= 0 && rebound > largest[k]; k-- {
			if k+1 < len(largest) {
				largest[k+1] = largest[k]
			}
			largest[k] = rebound
		}
	}
	return float64(largest[(len(buckets)+1)/4])
}

func lowest(b bucket) float32 { return b.Low }

// sustained ignores a brief spike, but reaches the bottom of a sawtooth, whose mean is halfway down.
func sustained(b bucket) float32 {
	const depth = 2.5 // twice the way to the mean, and room for a curved tooth
	return max(b.Low, b.High-depth*(b.High-b.Mean))
}

func (f *fall) exists() bool { return f.Rate > 0 }

func (f *fall) lost() float64 { return f.Top - f.Level }

// age is how long the fall has been seen. It stands still while the loss does.
func (f *fall) age() float64 { return f.lost() / f.Pace }

// timeToLose solves amount = Rate·t + Growth·t²/2.
func (f *fall) timeToLose(amount float64) float64 {
	amount = max(amount, 0)
	return 2 * amount / (f.Rate + math.Sqrt(f.Rate*f.Rate+2*f.Growth*amount))
}

// follow carries the fall forward to a new sample, and ends it if enough came back.
func (f *fall) follow(r room, dt float64) {
	if !f.exists() {
		return
	}
	if f.Level = max(r.left, f.Level-f.Rate*dt); r.givenBack(f.Top, f.Found) {
		*f = fall{}
	}
}
