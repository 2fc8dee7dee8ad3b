package probe

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v3/disk"

	"github.com/nodecast/nodecast/agent/hosttest"
	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	mib = hosttest.MiB
	gib = hosttest.GiB
)

// rig is a probe on a made-up host, with that host's clock.
type rig struct {
	*hosttest.Host
	t     *testing.T
	probe *Probe
	step  time.Duration // of the wall clock
}

func newRig(t *testing.T, change ...func(*Options)) *rig {
	t.Parallel()
	r := &rig{Host: hosttest.New(t), t: t}
	opt := Options{Roots: RootsUnder(r.Dir), Patience: time.Minute, Clock: func() (time.Time, time.Duration) {
		return time.Unix(1e9, 0).Add(r.Uptime + r.step), r.Uptime
	}}
	for _, f := range change {
		f(&opt)
	}
	r.probe = New(opt)
	t.Cleanup(r.probe.Close)
	return r
}

func (r *rig) sample() *Sample { return r.probe.Sample(r.t.Context(), true) }

// next samples ten seconds later, with some files replaced: path, content, path, content.
func (r *rig) next(files ...string) *Sample {
	r.Advance(10 * time.Second)
	for i := 0; i < len(files); i += 2 {
		r.Write(files[i], files[i+1])
	}
	return r.sample()
}

func (r *rig) source(name string) *Source {
	return &r.probe.sources[slices.IndexFunc(r.probe.sources, func(s Source) bool { return s.Name == name })]
}

type values map[signal.ID]float64

var missing = math.NaN()

func expect(t *testing.T, s *Sample, want values) {
	t.Helper()
	for id, x := range want {
		got, ok := s.Signals.Get(id)
		if ok == math.IsNaN(x) || math.Abs(got-x) > 1e-4*math.Abs(x) {
			t.Errorf("%s = %v (present: %v), want %v", id, got, ok, x)
		}
	}
}

func level(s *Sample, resource string) (Level, bool) {
	for _, l := range s.Levels {
		if l.Resource.String() == resource {
			return l, true
		}
	}
	return Level{}, false
}

func TestRatesAreInTheCataloguesUnits(t *testing.T) {
	r := newRig(t)
	expect(t, r.sample(), values{signal.ContextSwitches: missing, signal.PageIns: missing, signal.CPU: missing})
	expect(t, r.next(), values{
		signal.ContextSwitches: 1000, signal.Forks: 10, signal.PageIns: 200, signal.MajorFaults: 2, signal.OOMKills: 0,
		signal.CPU: 25, signal.IOWait: 4, signal.Steal: 1, signal.Load1: 0.5, signal.Uptime: r.Uptime.Seconds(),
		signal.FileHandlesUsed: 1, signal.PIDsUsed: 100 * 200.0 / 32768, signal.Slab: 64 * mib,
	})
}

func TestWhatTheHostLacksIsMissing(t *testing.T) {
	r := newRig(t)
	r.sample()
	want := values{signal.SwapTotal: 0}
	for _, id := range []signal.ID{
		signal.SwapUsed, signal.Syscalls, signal.PressureCPU, signal.DiskRead, signal.DiskErrors, signal.NetIn, signal.TCPRetransmits,
		signal.EDACCorrectable, signal.Temperature, signal.FailedUnits, signal.SpaceUsed,
	} {
		want[id] = missing
	}
	expect(t, r.next(), want)
	for _, source := range r.probe.Sources() {
		if source.Err != nil && !source.Lacking() {
			t.Errorf("%s counts as a fault: %v", source.Name, source.Err)
		}
	}
}

func TestUnreadableProcGivesNoZeros(t *testing.T) {
	r := newRig(t)
	boot := r.sample().Boot
	r.Remove("proc")
	r.Remove("dev")
	r.Uptime += time.Minute
	s := r.sample()
	for id := range s.Signals.All() {
		if id != signal.Uptime && !strings.HasPrefix(id.String(), "log_") {
			t.Errorf("%s is present", id)
		}
	}
	if s.Memory.Valid() || len(s.Levels) > 0 || s.Boot != boot || r.source("memory").Lacking() {
		t.Errorf("memory %+v, levels %v, boot %q", s.Memory, s.Levels, s.Boot)
	}
	expect(t, r.next(), values{signal.ContextSwitches: 1000, signal.PageIns: 200})
}

func TestCounterGoingBackwardsGivesNoRate(t *testing.T) {
	r := newRig(t)
	r.sample()
	back := fmt.Sprintf("cpu  1 0 1 1 1 0 0 1 0 0\nctxt %.0f\nprocesses 1\n", 1000*r.Uptime.Seconds()-1)
	expect(t, r.next("proc/stat", back), values{signal.ContextSwitches: missing, signal.CPU: missing, signal.PageIns: 200})
}

func TestRebootIsToldByBootID(t *testing.T) {
	r := newRig(t)
	boot := r.sample().Boot
	r.Reboot()
	r.Advance(48 * time.Hour) // every counter is past its old value
	s := r.sample()
	expect(t, s, values{signal.ContextSwitches: missing, signal.Uptime: r.Uptime.Seconds()})
	if s.Boot == boot {
		t.Error("the boot ID did not change")
	}
}

func TestClockStepMovesNeitherRatesNorUptime(t *testing.T) {
	r := newRig(t)
	before := r.sample()
	r.step = -3 * time.Hour
	s := r.next()
	expect(t, s, values{signal.ContextSwitches: 1000})
	if s.Uptime-before.Uptime != 10*time.Second || s.Boot != before.Boot {
		t.Errorf("uptime went from %s to %s", before.Uptime, s.Uptime)
	}
}

func TestDevices(t *testing.T) {
	r := newRig(t)
	for _, dir := range []string{"block/sda", "block/sdb", "class/net/eth0"} {
		r.Write("sys/"+dir+"/device/uevent", "")
	}
	files := func(n int, more string) []string {
		io := fmt.Sprintf("%d 0 %d %d %d 0 %d %d 0 0 0\n", 10*n, 200*n, 30*n, 10*n, 400*n, 70*n)
		net := fmt.Sprintf("%d 0 %d 0 0 0 0 0 %d 0 %d 0 0 0 0 0\n", 1000*n, 10*n, 3000*n, 20*n)
		return []string{
			"proc/diskstats", "8 0 sda " + io + "8 1 sda1 " + io + "253 0 dm-0 " + io + more,
			"proc/net/dev", "Inter-|\n face |\n    lo: " + net + "  eth0:" + net + "veth1: " + net,
			"proc/net/snmp", fmt.Sprintf("Ip: a\nIp: 1\nTcp: names\nTcp: 1 200 120000 -1 5 5 5 5 5 5 5 %d 0 0\n", 50*n),
			"proc/pressure/cpu", fmt.Sprintf("some avg10=0.00 avg60=0.00 avg300=0.00 total=%d\n", 500_000*n),
			"proc/pressure/memory", fmt.Sprintf("some avg10=0.00 avg60=0.00 avg300=0.00 total=%d\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=1\n", 100_000*n),
			"proc/pressure/io", "some avg10=0.00 avg60=0.00 avg300=0.00 total=7\n",
			"sys/block/sda/device/ioerr_cnt", fmt.Sprintf("0x%x\n", 20*n),
			"sys/devices/system/edac/mc/mc0/ce_count", fmt.Sprintln(10 * n),
			"sys/devices/system/edac/mc/mc1/ce_count", fmt.Sprintln(30 * n),
			"sys/devices/system/edac/mc/mc0/ue_count", "0\n",
			"sys/class/hwmon/hwmon0/temp1_input", "61500\n",
			"sys/class/hwmon/hwmon1/temp1_input", "127000\n",
			"sys/class/hwmon/hwmon1/temp2_input", "junk\n",
		}
	}
	r.next(files(1, "")...)
	// A disk that appears with a past makes no spike.
	expect(t, r.next(files(2, "8 16 sdb 9999 0 99999999 9 9 0 9 9 0 0 0\n")...), values{
		signal.DiskRead: 20 * 512, signal.DiskWrite: 40 * 512, signal.DiskLatency: 0.005, signal.DiskErrors: 2,
		signal.NetIn: 100, signal.NetOut: 300, signal.NetErrors: 3, signal.TCPRetransmits: 5,
		signal.PressureCPU: 5, signal.PressureMemory: 1, signal.PressureIO: 0,
		signal.EDACCorrectable: 4, signal.EDACUncorrectable: 0, signal.Temperature: 61.5,
	})
	expect(t, r.next(), values{signal.DiskRead: 0, signal.DiskLatency: missing})
}

func TestLimits(t *testing.T) {
	r := newRig(t)
	s := r.sample()
	if l, _ := level(s, "pids"); l.Left != 32768-200 || l.Capacity != 32768 {
		t.Errorf("pids: %+v", l)
	}
	if l, _ := level(s, "file_handles"); l.Left != 99000 {
		t.Errorf("file handles: %+v", l)
	}
	if l, ok := level(r.next("proc/sys/fs/file-nr", "1000\t0\t9223372036854775807\n"), "file_handles"); ok {
		t.Errorf("unlimited file handles are watched: %+v", l)
	}
}

const mountinfo = `22 1 8:1 / / ro,relatime - ext4 /dev/sda1 rw
23 22 8:1 /var/tmp/private /var/tmp rw - ext4 /dev/sda1 rw
24 22 8:2 / /my\040data rw shared:1 - xfs /dev/sda2 rw,attr2
25 22 0:40 / /mnt/nfs rw - nfs4 server:/ rw
26 22 7:0 / /snap/core ro - squashfs /dev/loop0 ro
27 22 0:41 / /run rw - tmpfs tmpfs rw,size=1k
28 27 0:42 / /run/user/0 rw - tmpfs tmpfs rw
29 22 8:3 / /scratch/a rw - ext4 /dev/sda3 rw
30 22 8:4 / /frozen ro - ext4 /dev/sda4 ro
`

func TestAHungMountStallsNothing(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Mounts, o.IgnoreMounts = []string{"/mnt/nfs"}, []string{"/scratch/*"} })
	r.sample()
	release, calls := make(chan struct{}), make(chan string, 100)
	m := r.source("mounts").source.(*mounts)
	m.watched = map[string]*slow{}
	m.usage = func(_ context.Context, path string) (*disk.UsageStat, error) {
		if strings.HasSuffix(path, "nfs") {
			calls <- path
			<-release
		}
		return &disk.UsageStat{Total: 105, Used: 80, Free: 20, InodesTotal: 10, InodesUsed: 1, InodesFree: 9}, nil
	}
	r.probe.opt.Patience = time.Millisecond
	r.next("proc/self/mountinfo", mountinfo)
	if want := []string{"/mnt/nfs", "/", "/run", "/my data"}; !slices.Equal(m.points, want) {
		t.Errorf("watching %q, want %q", m.points, want)
	}
	r.probe.opt.Patience = time.Minute
	until := func(resource string) *Sample {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
			s := r.next()
			if _, ok := level(s, resource); ok {
				return s
			}
		}
		t.Fatalf("%s was never read", resource)
		return nil
	}
	s := until("space:/my data")
	expect(t, s, values{signal.SpaceUsed: 80, signal.InodesUsed: 10, signal.ContextSwitches: 1000})
	r.next()
	if <-calls; len(calls) > 0 || !errors.Is(r.source("mounts").Err, errHung) {
		t.Errorf("%d more calls to a hung mount; error %v", len(calls), r.source("mounts").Err)
	}
	close(release)
	until("space:/mnt/nfs")
}

func TestKernelLog(t *testing.T) {
	r := newRig(t)
	r.Log("watchdog: BUG: soft lockup - CPU#1 stuck for 22s!") // before the agent's time
	r.sample()
	r.Log("mce: [Hardware Error]: Machine check events logged")
	r.Log("I/O error, dev sda, sector 1 op 0x0:(READ)\n SUBSYSTEM=block")
	r.Log("Buffer I/O error on dev sda1, logical block 0")
	r.Log("INFO: task java:77 blocked for more than 120 seconds.")
	r.Log("NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.")
	r.LogAt(14, "a program says: soft lockup")
	expect(t, r.next(), values{signal.LogMachineCheck: 0.1, signal.LogIOError: 0.2, signal.LogHungTask: 0.1, signal.LogGPUXid: 0.1, signal.LogLockup: 0})
}

const hostKill = "Out of memory: Killed process 7 (java) total-vm:9kB, anon-rss:8kB"

func TestOnlyHostWideKillsAreEvidence(t *testing.T) {
	r := newRig(t)
	r.sample()
	r.Log("oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null)")
	r.Log("Memory cgroup out of memory: Killed process 5 (web) total-vm:9kB")
	r.Log("oom-kill:constraint=CONSTRAINT_CPUSET,nodemask=(null)")
	r.Log("Out of memory: Killed process 6 (job) total-vm:9kB")
	r.LogAt(11, hostKill)
	r.OOMKills = 2
	if s := r.next(); s.OOM != "" {
		t.Errorf("a confined kill is evidence: %s", s.OOM)
	}
	r.Log(hostKill)
	r.Log(hostKill)
	s := r.next()
	if want := "Out of memory: Killed process 7 (java), and 1 more"; s.OOM != want {
		t.Errorf("got %q, want %q", s.OOM, want)
	}

	r.Log(hostKill) // while no agent runs
	opt := r.probe.opt
	opt.LogFrom = &s.LogNext
	r.probe.Close()
	*r.probe = *New(opt)
	if s := r.next(); s.OOM != "Out of memory: Killed process 7 (java)" {
		t.Errorf("after a restart: %q", s.OOM)
	}
}

func TestKillsAreToldApartWithoutTheKernelLog(t *testing.T) {
	r := newRig(t)
	r.Remove("dev")
	const events = "sys/fs/cgroup/system.slice/memory.events"
	r.next(events, "max 5\noom 3\noom_kill 3\n")
	r.OOMKills++
	if s := r.next(events, "max 9\noom 4\noom_kill 4\n"); s.OOM != "" {
		t.Errorf("a cgroup's kill is evidence: %s", s.OOM)
	}
	r.OOMKills++
	if s := r.next(events, "max 9\noom 4\noom_kill 5\n"); s.OOM == "" {
		t.Error("a host-wide kill was missed")
	}
}

func TestCgroups(t *testing.T) {
	r := newRig(t)
	r.SwapTotal = gib
	id := strings.Repeat("3f2a9c1b", 8)
	stat := fmt.Sprintf("anon %d\nfile %d\nanon_thp 1\nshmem %d\n", 100*mib, 4*gib, 20*mib)
	want := map[string]string{
		"system.slice/web.service":                                           "web.service",
		"system.slice/system-db.slice/db@1.service":                          "db@1.service",
		"user.slice/user-0.slice/user@0.service":                             "user@0.service",
		"system.slice/docker-" + id + ".scope":                               "container docker:3f2a9c1b3f2a",
		"kubepods.slice/kubepods-pod1.slice/cri-containerd-" + id + ".scope": "container cri-containerd:3f2a9c1b3f2a",
		"kubepods/burstable/pod1/" + id:                                      "container kubepods:3f2a9c1b3f2a",
		"lxc.payload.mail":                                                   "container lxc:mail",
	}
	for path := range want {
		r.Write("sys/fs/cgroup/"+path+"/memory.stat", stat)
		r.Write("sys/fs/cgroup/"+path+"/memory.swap.current", fmt.Sprintln(5*mib))
		r.Write("sys/fs/cgroup/"+path+"/memory.max", "max\n")
		r.Write("sys/fs/cgroup/"+path+"/app.slice/inner.service/memory.stat", stat) // not the system manager's
	}
	web := hosttest.UnitDir("web.service")
	s := r.next(web+"/memory.max", fmt.Sprintln(200*mib), web+"/memory.swap.max", fmt.Sprintln(8*mib))
	if len(s.Groups) != len(want) || !s.Scanned {
		t.Errorf("found %+v", s.Groups)
	}
	for _, g := range s.Groups {
		c := finding.Culprit{Kind: g.Kind, Name: g.Name, Cgroup: g.Path}
		holds, err := Holds(t.Context(), RootsUnder(r.Dir), c)
		if c.String() != want[g.Path[1:]] || g.Held != 125*mib || holds != g.Held || err != nil {
			t.Errorf("%s is %q and holds %v, then %v, %v", g.Path, c, g.Held, holds, err)
		}
	}
	r.probe.count = SlowEvery + 1
	quick := r.probe.Sample(t.Context(), false)
	if l, _ := level(quick, "unit:web.service"); quick.Scanned || l.Left != 83*mib || l.Capacity != 208*mib {
		t.Errorf("scanned %v, level %+v", quick.Scanned, l)
	}
}

func TestAGuestsServiceIsNotTheHosts(t *testing.T) {
	r := newRig(t)
	for _, guest := range []string{"lxc.payload/mail", "machine/mail.libvirt-lxc", "machine.slice/101"} {
		dir := "sys/fs/cgroup/" + guest
		r.Write(dir+"/memory.stat", "anon 100\n")
		r.Write(dir+"/system.slice/web.service/memory.stat", "anon 100\n")
		r.Write(dir+"/system.slice/web.service/memory.max", "200\n")
	}
	s := r.next()
	var got []string
	for _, g := range s.Groups {
		got = append(got, finding.Culprit{Kind: g.Kind, Name: g.Name}.String())
	}
	want := []string{
		"container lxc:mail",
		"container machine/mail.libvirt-lxc/system.slice/web.service",
		"container machine.slice/101/system.slice/web.service",
	}
	if _, watched := level(s, "unit:web.service"); watched || !slices.Equal(got, want) {
		t.Errorf("found %q; watched as a unit: %v", got, watched)
	}
}

func TestCgroupV1(t *testing.T) {
	r := newRig(t)
	const dir = "sys/fs/cgroup/memory/"
	s := r.next(dir+"memory.stat", "", dir+"system.slice/web.service/memory.limit_in_bytes", "1000\n",
		dir+"system.slice/web.service/memory.stat", "cache 9000\nrss 1\ntotal_cache 9000\ntotal_rss 300\ntotal_rss_huge 0\ntotal_shmem 40\ntotal_swap 5\n")
	if l, _ := level(s, "unit:web.service"); l.Group.Held != 345 || l.Left != 660 {
		t.Errorf("got %+v", l)
	}
}

func TestTextfile(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Textfile = o.Roots.Root + "/text" })
	smart := func(errors int) string {
		return fmt.Sprintf("\ufeff# TYPE smart_errors_total counter\r\nsmart_errors_total{disk=\"a\"} %d\r\nsmart_errors_total{disk=\"b\"} 5\r\n"+
			"smart_ok{disk=\"a\"} 1\r\nsmart_ok{disk=\"b\"} 0\r\nsmart_info{serial=\"x\"} 1\r\ncpu 3\r\nbroken NaN", errors)
	}
	r.next("text/smart.prom", smart(5), "text/notes.txt", "ignored")
	s := r.next("text/smart.prom", smart(25), "text/bad.prom", "fine 1\nnot fine\n")
	want := []wire.Reading{{Name: "smart_errors_total", Value: 2}, {Name: "smart_ok", Value: 1}, {Name: "smart_ok_min"}, {Name: "textfile_cpu", Value: 3}}
	if !slices.Equal(s.Extra, want) {
		t.Errorf("got %v, want %v", s.Extra, want)
	}
	if err := fmt.Sprint(r.source("textfile").Err); !strings.Contains(err, "bad.prom") || !strings.Contains(err, "line 2") {
		t.Errorf("the error is %q", err)
	}
}

func TestLabels(t *testing.T) {
	r := newRig(t)
	r.Write("sys/class/dmi/id/sys_vendor", "Acme  Inc.\n")
	r.Write("sys/class/dmi/id/product_name", "To Be Filled By O.E.M.\n")
	r.Write("sys/class/dmi/id/bios_version", "2.1\n")
	r.Write("proc/cpuinfo", "processor\t: 0\nmodel\t\t: 1\nmodel name\t: Acme 9000\n")
	got := fmt.Sprint(Labels(RootsUnder(r.Dir), map[string]string{"rack": "r1", "firmware": ""}))
	if want := "[{{} cpu Acme 9000} {{} kernel 6.1.0-made-up} {{} os_build madeup 1} {{} rack r1} {{} vendor Acme Inc.}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyARealHostMayBeActedOn(t *testing.T) {
	for _, key := range []string{"HOST_PROC", "HOST_SYS", "HOST_ETC", "HOST_DEV", "HOST_ROOT"} {
		if rootsFrom(func(k string) string { return map[string]string{key: "/elsewhere"}[k] }).ObserveOnly() == "" {
			t.Errorf("%s does not stop actions", key)
		}
	}
	namespace := func(name string) func(*hosttest.Host) {
		return func(h *hosttest.Host) {
			h.Write("proc/self/ns/mnt", "")
			if err := os.Symlink(name, h.Dir+"/proc/self/ns/pid"); err != nil {
				t.Fatal(err)
			}
		}
	}
	for name, change := range map[string]func(*hosttest.Host){
		"host":          namespace(hostPIDNamespace),
		"pid namespace": namespace("pid:[4026532201]"),
		"docker":        func(h *hosttest.Host) { h.Write(".dockerenv", "") },
		"lxcfs": func(h *hosttest.Host) {
			h.Write("proc/self/mountinfo", "9 1 0:5 /proc/meminfo /proc/meminfo rw - fuse.lxcfs lxcfs rw\n")
		},
	} {
		h := hosttest.New(t)
		change(h)
		if got := RootsUnder(h.Dir).inContainer(); got != (name != "host") {
			t.Errorf("%s: in a container: %v", name, got)
		}
	}
}

// FuzzKernelFiles gives every source the same bytes.
func FuzzKernelFiles(f *testing.F) {
	f.Add("MemTotal: 9 kB\nMemAvailable: 1 kB\ncpu 1 2 3 4 5 6 7 8\n3,1,1,-;Out of memory: Killed\n" + mountinfo)
	f.Add("1 2 3 4/5\nsome a b c total=NaN\nanon max\n8 0 sda 1\neth0: 1\nTcp: \nTcp: ")
	f.Fuzz(func(t *testing.T, content string) {
		r := newRig(t)
		r.sample()
		r.Log(content)
		for _, name := range strings.Fields("meminfo vmstat stat loadavg diskstats net/dev net/snmp pressure/cpu sys/fs/file-nr self/mountinfo spl/kstat/zfs/arcstats") {
			r.Write("proc/"+name, content)
		}
		r.Write(hosttest.UnitDir("a.service")+"/memory.stat", content)
		r.Uptime += time.Second
		if m := r.sample().Memory; m.Valid() && !(m.Available <= m.Total && m.SwapUsed <= m.SwapTotal) {
			t.Errorf("impossible: %+v", m)
		}
	})
}

// BenchmarkSample reads this host, with the slow sources at their usual share.
func BenchmarkSample(b *testing.B) {
	p := New(Options{Roots: RootsFromEnv(), Clock: SystemClock, Patience: Patience})
	defer p.Close()
	b.ReportAllocs()
	for b.Loop() {
		p.Sample(b.Context(), false)
	}
}
