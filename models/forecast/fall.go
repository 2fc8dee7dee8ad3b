package forecast

import "math"

const minSteps = 6

// fall is a steady loss seen at one time scale. The zero value is none.
type fall struct {
	Onset, Top float64 // when it began, and what was left then
	Rate       float64
}

// findFall looks for a steady fall in the most that was left from each bucket on.
func findFall(buckets []bucket) fall {
	n := len(buckets)
	if n <= minSteps {
		return fall{}
	}
	var level [rungBuckets]float64
	level[n-1] = float64(buckets[n-1].High)
	var best, squares, steps float64
	start := n - 1
	for i := n - 2; i >= 0; i-- {
		level[i] = max(level[i+1], float64(buckets[i].High))
		step, lost := level[i]-level[i+1], level[i]-level[n-1]
		squares += step * step
		if score := lost / math.Sqrt(buckets[n-1].At-buckets[i].At); score > best {
			best, start, steps = score, i, lost*lost/squares
		}
	}
	if steps < minSteps {
		return fall{}
	}
	mid := (start + n - 1) / 2
	return fall{Onset: buckets[start].At, Top: level[start], Rate: (level[mid] - level[n-1]) / (buckets[n-1].At - buckets[mid].At)}
}
