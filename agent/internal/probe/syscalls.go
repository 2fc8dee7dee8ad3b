package probe

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/tklauser/numcpus"
	"golang.org/x/sys/unix"

	"github.com/nodecast/nodecast/common/signal"
)

// An open counter slows every syscall on the host, the cheapest by about half.
// Counting for a 300th of the time keeps the mean cost well under 1%.
const (
	SyscallWindow = 200 * time.Millisecond
	SyscallPeriod = time.Minute
)

// SyscallCounter estimates the host's rate of syscalls, for which the kernel
// keeps no total, by counting the raw_syscalls:sys_enter tracepoint in short windows.
type SyscallCounter struct {
	roots Roots
	last  atomic.Pointer[syscallRate]
}

type syscallRate struct {
	perSecond float64
	err       error
}

// NewSyscallCounter prepares a counter, which has no reading until Run or Count gives it one.
func NewSyscallCounter(roots Roots) *SyscallCounter { return &SyscallCounter{roots: roots} }

// Run counts once in each period until ctx ends. The moments are random, so
// that they neither follow cron's jobs nor always miss them.
func (c *SyscallCounter) Run(ctx context.Context) {
	for {
		c.Count(ctx)
		select {
		case <-ctx.Done():
			return
		case <-time.After(SyscallPeriod/2 + rand.N(SyscallPeriod)):
		}
	}
}

// Count counts for one window.
func (c *SyscallCounter) Count(ctx context.Context) {
	rate, err := c.count(ctx)
	c.last.Store(&syscallRate{rate, err})
}

func (c *SyscallCounter) read(_ context.Context, s *Sample) error {
	last := c.last.Load()
	if last == nil {
		return nil
	}
	if last.err == nil {
		s.Signals.Set(signal.Syscalls, last.perSecond)
	}
	return last.err
}

func (c *SyscallCounter) count(ctx context.Context) (perSecond float64, err error) {
	const event = "/tracing/events/raw_syscalls/sys_enter/id"
	var files reader
	id, err := files.number(c.roots.Sys + "/kernel" + event)
	if errors.Is(err, fs.ErrNotExist) {
		if old, oldErr := files.number(c.roots.Sys + "/kernel/debug" + event); oldErr == nil {
			id, err = old, nil
		}
	}
	if err != nil {
		return 0, err
	}
	cpus, err := numcpus.GetPresent()
	if err != nil {
		return 0, err
	}
	attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: uint64(id), Read_format: unix.PERF_FORMAT_TOTAL_TIME_ENABLED}
	attr.Size = uint32(unsafe.Sizeof(attr))
	var fds []int
	defer func() {
		for _, fd := range fds {
			err = errors.Join(err, unix.Close(fd))
		}
	}()
	for cpu := range cpus {
		fd, err := unix.PerfEventOpen(&attr, -1, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
		if errors.Is(err, unix.ENODEV) { // offline
			continue
		} else if err != nil {
			return 0, fmt.Errorf("perf_event_open: %w", err)
		}
		fds = append(fds, fd)
	}
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-time.After(SyscallWindow):
	}
	for _, fd := range fds {
		var out [16]byte // the count, and the nanoseconds it was enabled for
		if _, err := unix.Read(fd, out[:]); err != nil {
			return 0, fmt.Errorf("reading a perf counter: %w", err)
		}
		perSecond += float64(binary.NativeEndian.Uint64(out[:])) / time.Duration(binary.NativeEndian.Uint64(out[8:])).Seconds()
	}
	return perSecond, nil
}
