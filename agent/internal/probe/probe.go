// Package probe reads the host: its signals, labels, resources and cgroups.
// A signal that the host lacks, or that cannot be read, is missing, never zero.
package probe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// SlowEvery is how many samples pass between readings of what is dear or
	// slow to change: sensors, mounts, textfiles and the whole cgroup tree.
	SlowEvery = 4
	// Patience is long enough for any sensor that works, and short beside a sampling interval.
	Patience = 500 * time.Millisecond
)

// Sample is one reading of the host.
type Sample struct {
	Time    time.Time     // by the wall clock, which may step
	Uptime  time.Duration // by CLOCK_BOOTTIME, which does not
	Boot    string
	Signals signal.Values
	Extra   []wire.Reading
	Memory  Memory  // zero if it could not be read
	Levels  []Level // the other resources, where read this time
	// Groups holds every unit and container, if Scanned.
	Groups  []Group
	Scanned bool
	// OOM describes what the host-wide OOM killer did since the last sample, if anything.
	OOM string
	// LogNext is the number of the first kernel log record not yet read.
	LogNext uint64
}

// Level is how much of a resource remains.
type Level struct {
	Resource       finding.Resource
	Left, Capacity float64
	Group          Group // for a unit's memory
}

// source reads a few related signals.
type source interface {
	read(ctx context.Context, s *Sample) error
}

// Source describes a source of signals, and how its last reading went.
type Source struct {
	Name string
	Mend string // what to try if it fails
	Err  error
	source
	needed        bool // the agent cannot work without it, or the operator asked for it
	gave          uint64
	groups, extra int
}

// Lacking reports whether the source failed only because the host has no such
// thing, or the agent no right to it.
func (s *Source) Lacking() bool {
	return !s.needed && (errors.Is(s.Err, fs.ErrNotExist) || errors.Is(s.Err, fs.ErrPermission) ||
		errors.Is(s.Err, errors.ErrUnsupported) || errors.Is(s.Err, unix.ENODATA))
}

// Gave names what the source last gave.
func (s *Source) Gave() []string {
	var names []string
	for id := range signal.Count {
		if s.gave&(1<<id) != 0 {
			names = append(names, id.String())
		}
	}
	if s.groups > 0 {
		names = append(names, fmt.Sprintf("%d units and containers", s.groups))
	}
	if s.extra > 0 {
		names = append(names, fmt.Sprintf("%d signals", s.extra))
	}
	return names
}

func (s *Source) readInto(ctx context.Context, sample *Sample) {
	had, groups, extra := present(&sample.Signals), len(sample.Groups), len(sample.Extra)
	s.Err = s.read(ctx, sample)
	s.gave, s.groups, s.extra = present(&sample.Signals)&^had, len(sample.Groups)-groups, len(sample.Extra)-extra
}

func present(v *signal.Values) (mask uint64) {
	for id := range v.All() {
		mask |= 1 << id
	}
	return mask
}

// Options say what to read.
type Options struct {
	Roots    Roots
	Textfile string   // a node_exporter textfile folder; empty for none
	Mounts   []string // mounts to watch besides the local filesystems
	// IgnoreMounts are patterns of mounts not to watch.
	IgnoreMounts []string
	// LogFrom is the first kernel log record to count; nil skips all that are there now.
	LogFrom     *uint64
	Syscalls    *SyscallCounter                    // nil leaves the signal missing
	FailedUnits func(context.Context) (int, error) // nil leaves the signal missing
	// Patience is how long one sample waits, in all, for sources that can hang.
	Patience time.Duration
	Clock    func() (wall time.Time, boot time.Duration)
}

// SystemClock reads the wall clock and CLOCK_BOOTTIME.
func SystemClock() (wall time.Time, boot time.Duration) {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &ts) // fails only for an unknown clock
	return time.Now().Round(0), time.Duration(ts.Nano())
}

const bootIDFile = "/sys/kernel/random/boot_id"

// BootID is the kernel's name for this boot, or empty if it cannot be read.
func BootID(r Roots) string { return new(reader).text(r.Proc + bootIDFile) }

// Probe samples one host. It is not safe for concurrent use.
type Probe struct {
	opt     Options
	files   reader
	log     *kernelLog
	sources []Source
	fixed   int // how many of them no option changes
	boot    string
	offset  time.Duration // from the clock to the host's uptime, which differ in a container
	count   int
}

// New prepares to sample a host.
func New(opt Options) *Probe { return &Probe{opt: opt} }

// start begins afresh, as counters do at boot.
func (p *Probe) start(boot string, clock time.Duration) {
	if p.sources != nil {
		p.Close()
		p.opt.LogFrom = new(uint64)
	}
	p.boot, p.offset = boot, 0
	r, f := p.opt.Roots, &p.files
	if data, err := f.read(r.Proc + "/uptime"); err == nil {
		if up, ok := number(field(data, 0)); ok {
			p.offset = time.Duration(up*float64(time.Second)) - clock
		}
	}
	const proc = "mount /proc in full: no ProcSubset=pid in the unit"
	p.log = &kernelLog{path: r.Dev + "/kmsg", fd: -1, from: p.opt.LogFrom}
	p.sources = []Source{
		{Name: "memory", needed: true, Mend: proc, source: &memory{roots: r, files: f}},
		{Name: "paging", Mend: proc, source: &paging{}},
		{Name: "scheduler", Mend: proc, source: &scheduler{}},
		{Name: "cpu", Mend: proc, source: &cpuTime{}},
		{Name: "load and pids", Mend: proc, source: &tasks{roots: r, files: f}},
		{Name: "file handles", Mend: proc, source: &handles{roots: r, files: f}},
		{Name: "pressure", Mend: "use Linux 4.20 or later, booted with psi=1", source: &pressure{roots: r, files: f}},
		{Name: "disks", Mend: proc, source: &disks{roots: r, files: f}},
		{Name: "network", Mend: proc, source: &network{roots: r, files: f}},
		{Name: "kernel log", Mend: "run as root or with CAP_SYSLOG, with /dev/kmsg visible", source: p.log},
		{Name: "oom kills", Mend: "use Linux 4.13 or later", source: &oomKills{roots: r, files: f, log: p.log}},
		{Name: "cgroups", Mend: "mount /sys/fs/cgroup with the memory controller on", source: &cgroups{roots: r, files: f}},
		{Name: "tcp", Mend: proc, source: &slow{inner: &tcp{roots: r}}},
		{Name: "disk errors", Mend: "only SCSI and SATA disks count errors", source: &slow{inner: &diskErrors{roots: r}}},
		{Name: "edac", Mend: "on hardware with ECC memory, load its edac module", source: &slow{inner: &edac{roots: r}}},
		{Name: "temperature", Mend: "on hardware, load a sensor module such as coretemp or k10temp", source: &slow{inner: &temperature{roots: r}}},
	}
	p.fixed = len(p.sources)
	p.Reconfigure(p.opt)
}

// Reconfigure changes the sources that depend on options. The rest keep their counters.
func (p *Probe) Reconfigure(opt Options) {
	if p.opt = opt; p.sources == nil {
		return
	}
	p.count = 0
	p.sources = append(p.sources[:p.fixed], Source{Name: "mounts", needed: len(opt.Mounts) > 0, source: newMounts(opt),
		Mend: "mend the mount, or list it in signals.ignore_mounts"})
	if p.opt.Syscalls != nil {
		p.sources = append(p.sources, Source{Name: "syscalls", source: p.opt.Syscalls,
			Mend: "mount tracefs on /sys/kernel/tracing, and run as root with perf_event_open allowed"})
	}
	if p.opt.FailedUnits != nil {
		p.sources = append(p.sources, Source{Name: "failed units", Mend: "needs systemd and its D-Bus socket",
			source: &slow{inner: failedUnits(p.opt.FailedUnits)}})
	}
	if p.opt.Textfile != "" {
		p.sources = append(p.sources, Source{Name: "textfile", needed: true, Mend: "mend the file, or set signals.textfile to the folder of *.prom files",
			source: &slow{inner: &textfiles{dir: p.opt.Textfile}}})
	}
}

type thoroughKey struct{}

// isThorough reports whether slow sources are to be read in this sample.
func isThorough(ctx context.Context) bool { return ctx.Value(thoroughKey{}) == true }

// Sample reads the host. Rates are means since the last sample, so the first
// has none. Thorough reads the slow sources too, whether or not they are due.
func (p *Probe) Sample(ctx context.Context, thorough bool) *Sample {
	wall, clock := p.opt.Clock()
	boot := p.files.text(p.opt.Roots.Proc + bootIDFile)
	switch {
	case p.sources == nil, boot != "" && p.boot != "" && boot != p.boot:
		p.start(boot, clock)
	case boot != "":
		p.boot = boot
	}
	s := &Sample{Time: wall, Uptime: clock + p.offset, Boot: p.boot}
	s.Signals.Set(signal.Uptime, s.Uptime.Seconds())
	// The first few are all thorough, so that every resource soon has a trend.
	ctx = context.WithValue(p.opt.Roots.context(ctx), thoroughKey{}, thorough || p.count < SlowEvery || p.count%SlowEvery == 0)
	p.count++
	ctx, cancel := context.WithTimeout(ctx, p.opt.Patience)
	defer cancel()
	for i := range p.sources {
		p.sources[i].readInto(ctx, s)
	}
	return s
}

// Sources says how each source fared in the last sample.
func (p *Probe) Sources() []Source { return p.sources }

// Close releases the kernel log.
func (p *Probe) Close() {
	if p.log != nil {
		p.log.close()
	}
}

// failedUnits asks systemd how many units have failed.
type failedUnits func(context.Context) (int, error)

func (count failedUnits) read(ctx context.Context, s *Sample) error {
	n, err := count(ctx)
	if err == nil {
		s.Signals.Set(signal.FailedUnits, float64(n))
	}
	return err
}

var errMalformed = errors.New("not in the kernel's format")
