package probe

import (
	"bytes"
	"context"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/common/signal"
)

// unlimited is a count that no host can reach. systemd raises fs.file-max to 2^63-1.
const unlimited = 1 << 40

// addLevel gives the sample a resource's level, and its use as a signal.
func (s *Sample) addLevel(id signal.ID, r finding.Resource, used, capacity float64) {
	if capacity <= 0 {
		return
	}
	s.Signals.Set(id, 100*used/capacity)
	if r.Kind.InBytes() || capacity < unlimited {
		s.Levels = append(s.Levels, Level{Resource: r, Left: max(capacity-used, 0), Capacity: capacity})
	}
}

type handles struct {
	roots Roots
	files *reader
}

func (h *handles) read(_ context.Context, s *Sample) error {
	path := h.roots.Proc + "/sys/fs/file-nr"
	data, err := h.files.read(path)
	if err != nil {
		return err
	}
	var n [3]float64 // allocated, free, most
	if !columns(data, n[:], 0, 1, 2) {
		return malformed(path)
	}
	s.addLevel(signal.FileHandlesUsed, finding.Resource{Kind: finding.FileHandles}, n[0]-n[1], n[2])
	return nil
}

// tasks reads the load, and the number of threads, each of which takes a PID.
// gopsutil's load.Avg would fall back on sysinfo(2), which is not the host under Roots.
type tasks struct {
	roots Roots
	files *reader
	most  float64
}

func (t *tasks) read(ctx context.Context, s *Sample) error {
	path := t.roots.Proc + "/loadavg"
	data, err := t.files.read(path)
	if err != nil {
		return err
	}
	_, count, _ := bytes.Cut(field(data, 3), []byte("/"))
	load, okLoad := number(field(data, 0))
	threads, okThreads := number(count)
	if !okLoad || !okThreads {
		return malformed(path)
	}
	s.Signals.Set(signal.Load1, load)
	if t.most == 0 || isThorough(ctx) {
		pids, err := t.files.number(t.roots.Proc + "/sys/kernel/pid_max")
		if err != nil {
			return err
		}
		most, err := t.files.number(t.roots.Proc + "/sys/kernel/threads-max")
		if err != nil {
			return err
		}
		t.most = min(pids, most)
	}
	s.addLevel(signal.PIDsUsed, finding.Resource{Kind: finding.PIDs}, threads, t.most)
	return nil
}
