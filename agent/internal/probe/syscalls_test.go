//go:build e2e

package probe

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// spin makes the cheapest syscall there is until done, and gives the CPU time that each took.
func spin(b *testing.B, done <-chan struct{}) (calls, nanosEach float64) {
	cpu := func() float64 {
		var ts unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &ts); err != nil {
			b.Fatal(err)
		}
		return float64(ts.Nano())
	}
	const batch = 1000
	for start := cpu(); ; calls += batch {
		for range batch {
			unix.Getppid()
		}
		select {
		case <-done:
			return calls + batch, (cpu() - start) / (calls + batch)
		default:
		}
	}
}

// BenchmarkSyscallCounting measures how much longer a loop of getppid takes
// from the counter's opening to its closing, and spreads that over a period.
// It needs root, and tracefs on /sys/kernel/tracing.
func BenchmarkSyscallCounting(b *testing.B) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	counter := NewSyscallCounter(RootsFromEnv())
	during := func(f func()) (calls, nanosEach float64, took time.Duration) {
		done, start := make(chan struct{}), time.Now()
		go func() { f(); close(done) }()
		calls, nanosEach = spin(b, done)
		return calls, nanosEach, time.Since(start)
	}
	var off, on, open, counted, made float64
	for b.Loop() {
		_, each, _ := during(func() { time.Sleep(SyscallWindow) })
		off += each
		calls, each, took := during(func() { counter.Count(b.Context()) })
		last := counter.last.Load()
		if last.err != nil {
			b.Fatalf("%v; run as root, with tracefs mounted", last.err)
		}
		on, open = on+each, open+took.Seconds()
		counted, made = counted+last.perSecond, made+calls/took.Seconds()
	}
	n := float64(b.N)
	b.ReportMetric(off/n, "ns/call-closed")
	b.ReportMetric(on/n, "ns/call-open")
	b.ReportMetric(100*(1-off/on)*open/n/SyscallPeriod.Seconds(), "%-mean-slowdown")
	b.ReportMetric(counted/made, "counted/made")
}
