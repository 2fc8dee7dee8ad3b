package probe

import (
	"bytes"
	"context"
	"errors"

	"github.com/shirou/gopsutil/v3/cpu"
	"github.com/shirou/gopsutil/v3/load"

	"github.com/nodecast/nodecast/common/signal"
)

var errNoStat = errors.New("stat cannot be read, or has no counters")

type scheduler struct{ switches, forks counter }

func (c *scheduler) read(ctx context.Context, s *Sample) error {
	misc, err := load.MiscWithContext(ctx)
	if err != nil {
		return err
	}
	if misc.Ctxt == 0 {
		return errNoStat
	}
	c.switches.set(s, signal.ContextSwitches, float64(misc.Ctxt))
	c.forks.set(s, signal.Forks, float64(misc.ProcsCreated))
	return nil
}

type cpuTime struct{ all, busy, steal, ioWait counter }

func (c *cpuTime) read(ctx context.Context, s *Sample) error {
	times, err := cpu.TimesWithContext(ctx, false)
	if err != nil {
		return err
	}
	if len(times) == 0 { // gopsutil drops a failed read
		return errNoStat
	}
	t := times[0]
	busy := t.User + t.Nice + t.System + t.Irq + t.Softirq // User and Nice include guests
	all, known := c.all.rate(busy+t.Idle+t.Iowait+t.Steal, s.Uptime)
	share := func(id signal.ID, part *counter, total float64) {
		if rate, ok := part.rate(total, s.Uptime); ok && known && all > 0 {
			s.Signals.Set(id, min(100*rate/all, 100))
		}
	}
	share(signal.CPU, &c.busy, busy)
	share(signal.Steal, &c.steal, t.Steal)
	share(signal.IOWait, &c.ioWait, t.Iowait)
	return nil
}

// pressure reads the share of time in which some task stalled.
type pressure struct {
	roots   Roots
	files   *reader
	stalled [3]counter
}

func (p *pressure) read(_ context.Context, s *Sample) error {
	const percentPerMicrosecond = 100.0 / 1e6
	ids := [...]signal.ID{signal.PressureCPU, signal.PressureMemory, signal.PressureIO}
	for i, name := range [...]string{"cpu", "memory", "io"} {
		path := p.roots.Proc + "/pressure/" + name
		data, err := p.files.read(path)
		if err != nil {
			return err
		}
		total, ok := number(bytes.TrimPrefix(field(after(data, "some "), 3), []byte("total=")))
		if !ok {
			return malformed(path)
		}
		p.stalled[i].set(s, ids[i], total*percentPerMicrosecond)
	}
	return nil
}
