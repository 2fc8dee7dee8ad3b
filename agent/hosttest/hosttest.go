// Package hosttest makes up Linux hosts: trees of /proc, /sys and /dev files
// that a real agent can watch. An agent that watches one never acts on the real host.
package hosttest

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Sizes, in bytes.
const (
	MiB = 1 << 20
	GiB = 1 << 30
)

// Host is a made-up host. Change its fields, then call Advance. It is not safe for concurrent use.
type Host struct {
	Dir                 string
	Uptime              time.Duration
	Total, SwapTotal    int64
	Other               int64            // memory in use that is in no unit
	Slab, SwapUsed      int64            // Slab counts as in use
	Units               map[string]int64 // each unit's anonymous memory, which counts as in use
	OOMKills            int
	MoreMeminfo, VMStat string // further lines for those files

	t       testing.TB
	written map[string]string
	logged  int
}

// New makes a quiet host with 8 GiB, no swap and cgroup v2, up for a day.
func New(t testing.TB) *Host {
	t.Helper()
	h := &Host{t: t, Dir: t.TempDir(), Total: 8 * GiB, Other: GiB, Slab: 64 * MiB, Units: map[string]int64{}, written: map[string]string{}}
	h.Write("proc/loadavg", "0.50 0.40 0.30 1/200 4242\n")
	h.Write("proc/sys/fs/file-nr", "1000\t0\t100000\n")
	h.Write("proc/sys/kernel/pid_max", "32768\n")
	h.Write("proc/sys/kernel/threads-max", "63000\n")
	h.Write("proc/sys/kernel/osrelease", "6.1.0-made-up\n")
	h.Write("proc/self/mountinfo", "")
	h.Write("etc/os-release", "ID=madeup\nVERSION_ID=\"1\"\n")
	h.Write("sys/fs/cgroup/cgroup.controllers", "memory pids\n")
	h.Reboot()
	h.Advance(24 * time.Hour)
	return h
}

// Env points an agent at the host.
func (h *Host) Env() []string {
	return []string{
		"HOST_PROC=" + h.Dir + "/proc", "HOST_SYS=" + h.Dir + "/sys", "HOST_ETC=" + h.Dir + "/etc",
		"HOST_DEV=" + h.Dir + "/dev", "HOST_ROOT=" + h.Dir,
	}
}

// Reboot starts a new boot, with an empty kernel log.
func (h *Host) Reboot() {
	h.Uptime, h.OOMKills, h.logged = 0, 0, 0
	delete(h.written, "dev/kmsg")
	h.Write("dev/kmsg", "")
	h.Write("proc/sys/kernel/random/boot_id", rand.Text()+"\n")
	h.Advance(time.Second)
}

// Advance lets time pass under a steady load, and writes the fields to the files.
// Each second has 1000 context switches, 10 forks, 200 KiB of page-ins and 2 major faults, and the CPU is 25% busy.
func (h *Host) Advance(d time.Duration) {
	h.Uptime += d
	count := func(perSecond float64) int64 { return int64(perSecond * h.Uptime.Seconds()) }
	available := h.Total - h.Other - h.Slab
	for name, anon := range h.Units {
		available -= anon
		h.Write(UnitDir(name)+"/memory.stat", fmt.Sprintf("anon %d\nfile %d\nshmem 0\n", anon, 256*MiB))
	}
	available = max(available, MiB)
	h.Write("proc/meminfo", fmt.Sprintf("MemTotal: %d kB\nMemFree: %d kB\nMemAvailable: %d kB\nSwapTotal: %d kB\nSwapFree: %d kB\nSUnreclaim: %d kB\n%s",
		h.Total>>10, available>>12, available>>10, h.SwapTotal>>10, (h.SwapTotal-h.SwapUsed)>>10, h.Slab>>10, h.MoreMeminfo))
	h.Write("proc/uptime", fmt.Sprintf("%.2f 0.00\n", h.Uptime.Seconds()))
	h.Write("proc/stat", fmt.Sprintf("cpu  %d 0 %d %d %d 0 0 %d 0 0\nctxt %d\nprocesses %d\n",
		count(20), count(5), count(70), count(4), count(1), count(1000), count(10)))
	h.Write("proc/vmstat", fmt.Sprintf("pgpgin %d\npgfault %d\npgmajfault %d\noom_kill %d\n%s", count(200), count(5000), count(2), h.OOMKills, h.VMStat))
}

// UnitDir is a unit's cgroup, as a path for Write.
func UnitDir(name string) string { return "sys/fs/cgroup/system.slice/" + name }

// Write replaces one of the host's files in one step. A failure fails the test, from any goroutine.
func (h *Host) Write(path, content string) {
	old, known := h.written[path]
	if known && old == content {
		return
	}
	h.written[path] = content
	path = filepath.Join(h.Dir, path)
	if !known {
		h.check(os.MkdirAll(filepath.Dir(path), 0o755))
	}
	h.check(os.WriteFile(path+"~", []byte(content), 0o644))
	h.check(os.Rename(path+"~", path))
}

// Remove deletes one of the host's files or folders.
func (h *Host) Remove(path string) {
	clear(h.written)
	h.check(os.RemoveAll(filepath.Join(h.Dir, path)))
}

// Log adds a message from the kernel to its log.
func (h *Host) Log(message string) { h.LogAt(3, message) }

// LogAt adds a message with a syslog priority; those from 8 up are not the kernel's.
func (h *Host) LogAt(priority int, message string) {
	f, err := os.OpenFile(filepath.Join(h.Dir, "dev/kmsg"), os.O_APPEND|os.O_WRONLY, 0)
	if h.check(err) {
		_, err = fmt.Fprintf(f, "%d,%d,%d,-;%s\n", priority, h.logged, h.Uptime.Microseconds(), message)
		h.logged++
		h.check(err)
		h.check(f.Close())
	}
}

func (h *Host) check(err error) bool {
	if err != nil {
		h.t.Errorf("made-up host: %v", err)
	}
	return err == nil
}
