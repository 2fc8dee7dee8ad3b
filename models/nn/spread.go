package nn

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// cores is how many workers can run at once. A server may raise GOMAXPROCS
// above it, to keep threads free for requests.
func cores() int { return min(runtime.GOMAXPROCS(0), runtime.NumCPU()) }

// blocks returns how many blocks of a size it takes to hold rows.
func blocks(rows, size int) int { return (rows + size - 1) / size }

// spread shares jobs 0 to count-1 among workers, of which the caller is the
// first. It starts no job once ctx has ended, and then returns ctx's error.
func spread(ctx context.Context, workers, count int, do func(worker, job int)) error {
	var next atomic.Int64
	work := func(worker int) {
		for job := int(next.Add(1)) - 1; job < count && ctx.Err() == nil; job = int(next.Add(1)) - 1 {
			do(worker, job)
		}
	}
	var group sync.WaitGroup
	for worker := 1; worker < workers; worker++ {
		group.Go(func() { work(worker) })
	}
	work(0)
	group.Wait()
	return ctx.Err()
}
