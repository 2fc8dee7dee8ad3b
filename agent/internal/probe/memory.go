package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/shirou/gopsutil/v3/mem"

	"github.com/nodecast/nodecast/common/signal"
)

const (
	kib = 1024
	// maxMemory, 1 PiB, is above any host and below a wrapped 64-bit number.
	maxMemory = 1 << 50
	// The ZFS ARC can shrink too slowly to prevent an OOM kill. It stops counting
	// as available when tasks stall for memory this much of the time (percent;
	// systemd-oomd and Meta's oomd treat tens of percent as distress) while the
	// kernel's own figure is below arcShortShare of the total.
	arcStallPercent = 10
	arcShortShare   = 0.05
)

// Memory is what ordinary programs can use, in bytes.
type Memory struct {
	Available float64 // with the part of the ZFS ARC that can shrink
	Total     float64 // without hugepages and a balloon
	SwapUsed  float64
	SwapTotal float64
	Slab      float64 // the part that cannot be reclaimed
}

// Valid reports whether memory was read.
func (m Memory) Valid() bool { return m.Total > 0 }

// Left is what remains before the OOM killer acts.
func (m Memory) Left() float64 { return m.Available + m.SwapTotal - m.SwapUsed }

type memory struct {
	roots Roots
	files *reader
	// The kernel's total when it last changed, and the balloon's least size since.
	total, balloon float64
}

func (m *memory) read(ctx context.Context, s *Sample) error {
	path := m.roots.Proc + "/meminfo"
	// gopsutil drops a failed read, and lacks Hugetlb.
	data, err := m.files.read(path)
	if err != nil {
		return err
	}
	hugetlb, hasHugetlb := keyed(data, "Hugetlb:")
	vm, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	switch {
	case vm.Total == 0 || vm.Total > maxMemory || vm.Available > vm.Total || vm.Available == 0 && vm.Free == 0:
		return fmt.Errorf("%s: impossible: %d of %d bytes available", path, vm.Available, vm.Total)
	case vm.SwapTotal > maxMemory || vm.SwapFree > vm.SwapTotal:
		return fmt.Errorf("%s: impossible: %d of %d bytes of swap free", path, vm.SwapFree, vm.SwapTotal)
	}
	huge := hugetlb * kib
	if !hasHugetlb { // before Linux 4.16
		huge = float64(vm.HugePagesTotal) * float64(vm.HugePageSize)
	}
	total := float64(vm.Total) - huge - m.hiddenBalloon(float64(vm.Total))
	if total <= 0 {
		return fmt.Errorf("%s: impossible: hugepages and balloon take all %d bytes", path, vm.Total)
	}
	arc, err := m.shrinkableARC(float64(vm.Available) / total)
	if err != nil {
		return err
	}
	s.Memory = Memory{
		Available: min(float64(vm.Available)+arc, total), Total: total,
		SwapUsed: float64(vm.SwapTotal - vm.SwapFree), SwapTotal: float64(vm.SwapTotal), Slab: float64(vm.Sunreclaim),
	}
	s.Signals.Set(signal.MemAvailable, s.Memory.Available)
	s.Signals.Set(signal.MemTotal, total)
	s.Signals.Set(signal.SwapTotal, s.Memory.SwapTotal)
	if vm.SwapTotal > 0 {
		s.Signals.Set(signal.SwapUsed, s.Memory.SwapUsed)
	}
	if vm.Sunreclaim > 0 {
		s.Signals.Set(signal.Slab, s.Memory.Slab)
	}
	return nil
}

// hiddenBalloon is what a hypervisor's balloon has taken without lowering
// MemTotal, as VMware's does, and virtio's with deflate-on-oom. Taking it from
// the total makes it a change of size, and not a leak.
func (m *memory) hiddenBalloon(total float64) float64 {
	data, err := m.files.read(m.roots.Proc + "/vmstat")
	if err != nil {
		return 0
	}
	inflated, _ := keyed(data, "balloon_inflate ")
	deflated, _ := keyed(data, "balloon_deflate ")
	size := (inflated - deflated) * float64(os.Getpagesize())
	if total != m.total || size < m.balloon {
		m.total, m.balloon = total, size
	}
	return size - m.balloon
}

// shrinkableARC is what ZFS would give back, which MemAvailable leaves out.
func (m *memory) shrinkableARC(availableShare float64) (float64, error) {
	path := m.roots.Proc + "/spl/kstat/zfs/arcstats"
	data, err := m.files.read(path)
	if errors.Is(err, os.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	size, okSize := number(field(after(data, "size "), 1))
	floor, okFloor := number(field(after(data, "c_min "), 1))
	if !okSize || !okFloor {
		return 0, malformed(path)
	}
	if availableShare < arcShortShare {
		if data, err := m.files.read(m.roots.Proc + "/pressure/memory"); err == nil {
			stalled, _ := number(bytes.TrimPrefix(field(data, 1), []byte("avg10=")))
			if stalled >= arcStallPercent {
				return 0, nil
			}
		}
	}
	return max(size-floor, 0), nil
}

// gopsutilPage is what gopsutil multiplies every vmstat counter by, whatever its unit.
const gopsutilPage = 4096

type paging struct{ pageIns, majorFaults counter }

func (p *paging) read(ctx context.Context, s *Sample) error {
	swap, err := mem.SwapMemoryWithContext(ctx)
	if err != nil {
		return err
	}
	if swap.PgIn == 0 && swap.PgFault == 0 { // gopsutil drops a failed read
		return errors.New("vmstat cannot be read, or has no counters")
	}
	p.pageIns.set(s, signal.PageIns, float64(swap.PgIn/gopsutilPage)) // the kernel counts KiB
	p.majorFaults.set(s, signal.MajorFaults, float64(swap.PgMajFault/gopsutilPage))
	return nil
}
