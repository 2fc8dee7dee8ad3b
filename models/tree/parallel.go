package tree

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
)

// stepsPerWorker is the least work, in steps of about a nanosecond, that repays waking another core.
const stepsPerWorker = 50_000

// Cores is how many goroutines can work at once. A server may set GOMAXPROCS higher, to stay responsive.
func Cores() int { return min(runtime.GOMAXPROCS(0), runtime.NumCPU()) }

// Workers is how many cores a job of about that many nanoseconds should use.
func Workers(steps int) int { return max(1, min(Cores(), steps/stepsPerWorker)) }

// Each calls do for every item from 0 to n-1, on at most that many workers,
// numbered from 0. Which worker gets which item is left to chance.
func Each(workers, n int, do func(worker, item int)) {
	var next atomic.Int64
	work := func(worker int) {
		for item := int(next.Add(1)) - 1; item < n; item = int(next.Add(1)) - 1 {
			do(worker, item)
		}
	}
	var wg sync.WaitGroup
	for worker := 1; worker < min(workers, n); worker++ {
		wg.Go(func() { work(worker) })
	}
	work(0)
	wg.Wait()
}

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
