// Package cores shares the learners' work among the processor's cores.
package cores

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// Count is how many workers can run at once. A server may raise GOMAXPROCS
// above it, to keep threads free for requests.
func Count() int { return min(runtime.GOMAXPROCS(0), runtime.NumCPU()) }

// Each calls do for every item from 0 to n-1, on at most that many workers,
// of which the caller is number 0. Which worker gets which item is left to chance.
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

// Until is Each that starts no item once ctx has ended, and then returns ctx's error.
func Until(ctx context.Context, workers, n int, do func(worker, item int)) error {
	Each(workers, n, func(worker, item int) {
		if ctx.Err() == nil {
			do(worker, item)
		}
	})
	return ctx.Err()
}
