package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/nodecast/nodecast/common/signal"
)

const (
	// maxLogReads bounds one sample's work in a storm of messages; the rest wait for the next.
	maxLogReads = 2000
	// maxLogRecord is the kernel's own limit on one record.
	maxLogRecord = 8192
)

// logFaults are the kernel's words for each kind of fault.
var logFaults = [...]struct {
	id    signal.ID
	words []string
}{
	{signal.LogMachineCheck, []string{"Machine check events logged", "Machine Check Exception", ": Machine Check: ", "Hardware error from APEI"}},
	{signal.LogIOError, []string{"I/O error", "critical medium error", "critical target error"}},
	{signal.LogHungTask, []string{"blocked for more than"}},
	{signal.LogLockup, []string{"soft lockup", "hard LOCKUP", "detected stall", "workqueue lockup"}},
	{signal.LogGPUXid, []string{"NVRM: Xid"}},
}

// kernelLog counts faults in /dev/kmsg, and notes what the host-wide OOM killer did.
type kernelLog struct {
	path string
	fd   int
	from *uint64
	buf  []byte
	next uint64

	counts [len(logFaults)]float64
	rates  [len(logFaults)]counter
	// confined is set while the OOM kill under way is within a cpuset or memory policy.
	confined bool
	kills    int
	victim   string
}

func (k *kernelLog) open() error {
	fd, err := unix.Open(k.path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: k.path, Err: err}
	}
	k.fd, k.buf = fd, make([]byte, 0, 2*maxLogRecord)
	if k.from != nil {
		k.next = *k.from
	} else if _, err := unix.Seek(fd, 0, io.SeekEnd); err != nil {
		k.close()
		return &fs.PathError{Op: "seek", Path: k.path, Err: err}
	}
	return nil
}

func (k *kernelLog) isOpen() bool { return k.fd >= 0 }

func (k *kernelLog) close() {
	if k.isOpen() {
		_ = unix.Close(k.fd) // nothing was written
		k.fd = -1
	}
}

func (k *kernelLog) read(_ context.Context, s *Sample) error {
	if !k.isOpen() {
		if err := k.open(); err != nil {
			return err
		}
	}
	err := k.drain()
	s.LogNext = k.next
	if k.kills > 0 {
		s.OOM = k.victim
		if k.kills > 1 {
			s.OOM += fmt.Sprintf(", and %d more", k.kills-1)
		}
		k.kills = 0
	}
	if err != nil {
		return err
	}
	for i, fault := range logFaults {
		k.rates[i].set(s, fault.id, k.counts[i])
	}
	return nil
}

func (k *kernelLog) drain() error {
	for range maxLogReads {
		n, err := unix.Read(k.fd, k.buf[len(k.buf):cap(k.buf)])
		switch {
		case errors.Is(err, unix.EPIPE), errors.Is(err, unix.EINTR): // EPIPE: records were overwritten
			continue
		case errors.Is(err, unix.EAGAIN), n == 0:
			return nil
		case err != nil:
			return &fs.PathError{Op: "read", Path: k.path, Err: err}
		}
		data := k.buf[:len(k.buf)+n]
		end := bytes.LastIndexByte(data, '\n') + 1
		for line := range bytes.Lines(data[:end]) {
			k.record(line)
		}
		k.buf = append(k.buf[:0], data[end:min(len(data), end+maxLogRecord)]...)
	}
	return nil
}

// record takes in "priority,number,microseconds,flags;message".
func (k *kernelLog) record(line []byte) {
	head, message, _ := bytes.Cut(line, []byte(";"))
	priority, rest, _ := bytes.Cut(head, []byte(","))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	seq, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil || seq < k.next {
		return
	}
	k.next = seq + 1
	// Programs can write to the log too, but only the kernel has facility 0.
	if len(priority) != 1 || priority[0] > '7' {
		return
	}
	if constraint, ok := bytes.CutPrefix(message, []byte("oom-kill:constraint=")); ok {
		k.confined = bytes.HasPrefix(constraint, []byte("CONSTRAINT_CPUSET")) || bytes.HasPrefix(constraint, []byte("CONSTRAINT_MEMORY_POLICY"))
		return
	}
	// A cgroup's kill starts "Memory cgroup out of memory".
	if bytes.HasPrefix(message, []byte("Out of memory")) && bytes.Contains(message, []byte(": Kill")) {
		if !k.confined {
			if k.kills++; k.kills == 1 {
				victim, _, _ := bytes.Cut(message, []byte(" total-vm"))
				k.victim = string(bytes.TrimSpace(victim))
			}
		}
		k.confined = false
		return
	}
	for i, fault := range logFaults {
		for _, words := range fault.words {
			if bytes.Contains(message, []byte(words)) {
				k.counts[i]++
				break
			}
		}
	}
}
