package probe

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/nodecast/nodecast/common/signal"
)

// hardware remembers which devices are backed by hardware, real or emulated.
// Partitions, RAID sets, bridges and the like would count their traffic twice.
type hardware map[string]bool

// maxRemembered bounds the names kept on a host whose containers come and go.
const maxRemembered = 4096

func (h *hardware) has(class string, name []byte) bool {
	is, ok := (*h)[string(name)]
	if !ok {
		if *h == nil || len(*h) >= maxRemembered {
			*h = hardware{}
		}
		_, err := os.Stat(class + "/" + strings.ReplaceAll(string(name), "/", "!") + "/device")
		is = err == nil
		(*h)[string(name)] = is
	}
	return is
}

// disks reads diskstats itself: gopsutil's reader asks udev about every device on every call.
type disks struct {
	roots Roots
	files *reader
	real  hardware
	rates deviceRates
}

func (d *disks) read(_ context.Context, s *Sample) error {
	const sector, millisecond = 512, 1e-3
	path, class := d.roots.Proc+"/diskstats", d.roots.Sys+"/block"
	data, err := d.files.read(path)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(data) {
		var n [6]float64 // requests, sectors and milliseconds: of reads, then of writes
		if name := field(line, 2); d.real.has(class, name) && columns(line, n[:], 3, 5, 6, 7, 9, 10) {
			d.rates.add(string(name), totals{n[1] * sector, n[4] * sector, n[0] + n[3], (n[2] + n[5]) * millisecond})
		}
	}
	if len(d.rates.next) == 0 {
		return fmt.Errorf("a disk in %s: %w", path, fs.ErrNotExist)
	}
	if rate, ok := d.rates.sum(s.Uptime); ok {
		s.Signals.Set(signal.DiskRead, rate[0])
		s.Signals.Set(signal.DiskWrite, rate[1])
		if rate[2] > 0 {
			s.Signals.Set(signal.DiskLatency, rate[3]/rate[2])
		}
	}
	return nil
}
