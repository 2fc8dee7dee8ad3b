package probe

import (
	"fmt"
	"os"
	"testing"

	"github.com/nodecast/nodecast/common/signal"
)

func TestMemory(t *testing.T) {
	const (
		head   = "MemTotal: 8388608 kB\nMemFree: 1000 kB\n"
		usual  = head + "MemAvailable: 1048576 kB\n"
		short  = head + "MemAvailable: 102400 kB\n"
		arc    = "proc/spl/kstat/zfs/arcstats"
		bigARC = "name type data\nc_min 4 1073741824\nc_max 4 9\nsize 4 4294967296\ndata_size 4 1\n"
		stall  = "some avg10=35.00 avg60=0.00 avg300=0.00 total=1\n"
	)
	none := values{signal.MemAvailable: missing, signal.MemTotal: missing, signal.SwapUsed: missing}
	for name, c := range map[string]struct {
		meminfo string
		files   []string
		want    values
	}{
		"swapless":            {usual + "SwapTotal: 0 kB\nSwapFree: 0 kB\n", nil, values{signal.MemAvailable: gib, signal.SwapTotal: 0, signal.SwapUsed: missing}},
		"swap is the file's":  {usual + "SwapTotal: 2048 kB\nSwapFree: 1024 kB\n", nil, values{signal.SwapTotal: 2 * mib, signal.SwapUsed: mib}},
		"cache above total":   {usual + "Cached: 9000000 kB\nSReclaimable: 900000 kB\n", nil, values{signal.MemAvailable: gib, signal.MemTotal: 8 * gib}},
		"ZFS":                 {usual, []string{arc, bigARC}, values{signal.MemAvailable: 4 * gib}},
		"ZFS below its floor": {usual, []string{arc, "c_min 4 1000\nsize 4 10\n"}, values{signal.MemAvailable: gib}},
		"ZFS full but calm":   {short, []string{arc, bigARC}, values{signal.MemAvailable: 3*gib + 100*mib}},
		"ZFS too slow":        {short, []string{arc, bigARC, "proc/pressure/memory", stall}, values{signal.MemAvailable: 100 * mib}},
		"ZFS, a unit stalls":  {usual, []string{arc, bigARC, "proc/pressure/memory", stall}, values{signal.MemAvailable: 4 * gib}},
		"ZFS unreadable":      {usual, []string{arc, "junk"}, none},
		"hugepages of two sizes": {
			usual + "HugePages_Total: 1024\nHugePages_Free: 1024\nHugepagesize: 2048 kB\nHugetlb: 6291456 kB\n", nil,
			values{signal.MemAvailable: gib, signal.MemTotal: 2 * gib},
		},
		"hugepages, old kernel": {usual + "HugePages_Total: 1024\nHugepagesize: 2048 kB\n", nil, values{signal.MemTotal: 6 * gib}},
		"lxcfs swap wraps":      {usual + "SwapTotal: 0 kB\nSwapFree: 18446744073709551000 kB\n", nil, none},
		"available above total": {head + "MemAvailable: 9000000 kB\n", nil, none},
		"empty":                 {"", nil, none},
		"cut short":             {"MemTotal: 8388608 kB\n", nil, none},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, newRig(t).next(append(c.files, "proc/meminfo", c.meminfo)...), c.want)
		})
	}
}

func TestABalloonIsAChangeOfSize(t *testing.T) {
	for name, lowersTotal := range map[string]bool{"virtio": true, "vmware": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.sample()
			for _, size := range []int64{gib, 3 * gib, 0} {
				r.VMStat = fmt.Sprintf("balloon_inflate %d\nballoon_deflate 7\n", 7+size/int64(os.Getpagesize()))
				if lowersTotal {
					r.Total = 8*gib - size
				} else {
					r.Other = gib + size
				}
				if m := r.next().Memory; m.Total != float64(8*gib-size) || m.Total-m.Available != gib+64*mib {
					t.Errorf("with a balloon of %d: %+v", size, m)
				}
			}
		})
	}
}

func TestUnreadableVMStatIsNotZero(t *testing.T) {
	r := newRig(t)
	r.next("proc/vmstat", "")
	expect(t, r.next("proc/vmstat", ""), values{signal.PageIns: missing, signal.MajorFaults: missing, signal.OOMKills: missing})
	expect(t, r.next(), values{signal.PageIns: missing}) // not the whole total as one interval's
}
