package tree

import (
	"math/rand/v2"

	"github.com/nodecast/nodecast/models/internal/cores"
)

// stepsPerWorker is the least work, in steps of about a nanosecond, that repays waking another core.
const stepsPerWorker = 50_000

// Workers is how many cores a job of about that many nanoseconds should use.
func Workers(steps int) int { return max(1, min(cores.Count(), steps/stepsPerWorker)) }

// Sample draws each row of positive weight with probability share, and returns
// the rows drawn, ascending, and the rest. They share buf, which has a place for every row.
func Sample(buf []uint32, weight []float32, share float64, source *rand.PCG) (drawn, rest []uint32) {
	limit := uint64(share * (1 << 32))
	n := 0
	last := len(buf) - 1
	for row, w := range weight {
		buf[n], buf[last] = uint32(row), uint32(row)
		in := bit(w > 0)
		if share < 1 {
			in &= bit(source.Uint64()>>32 < limit)
		}
		n += in
		last -= 1 - in
	}
	return buf[:n], buf[n:]
}

// bit is 1 for true. It compiles without a branch.
func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
