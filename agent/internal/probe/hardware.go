package probe

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/nodecast/nodecast/common/signal"
)

// relistEvery is how often sysfs is searched again for devices, which seldom change.
const relistEvery = 10 * time.Minute

// sysFiles reads the sysfs files that match a pattern, each of which holds one number.
type sysFiles struct {
	files  reader
	paths  []string
	relist time.Duration
}

// each calls use for every file that can be read, and fails if none can.
func (f *sysFiles) each(root, pattern string, now time.Duration, use func(path string, x float64)) error {
	if now >= f.relist {
		var err error
		if f.paths, err = fs.Glob(os.DirFS(root), pattern); err != nil {
			return err
		}
		f.relist = now + relistEvery
	}
	var failure error
	read := false
	for _, path := range f.paths {
		x, err := f.files.number(filepath.Join(root, path))
		if err != nil {
			failure = err
			continue
		}
		read = true
		use(path, x)
	}
	switch {
	case read:
		return nil
	case failure != nil:
		return failure
	}
	return fmt.Errorf("%s/%s: %w", root, pattern, fs.ErrNotExist)
}

// sysCounters is the summed rate of the counters in such files.
type sysCounters struct {
	sysFiles
	rates deviceRates
}

func (c *sysCounters) set(s *Sample, id signal.ID, root, pattern string) error {
	err := c.each(root, pattern, s.Uptime, func(path string, x float64) { c.rates.add(path, totals{x}) })
	if rate, ok := c.rates.sum(s.Uptime); ok {
		s.Signals.Set(id, rate[0])
	}
	return err
}

type diskErrors struct {
	roots  Roots
	errors sysCounters
}

func (d *diskErrors) read(_ context.Context, s *Sample) error {
	return d.errors.set(s, signal.DiskErrors, d.roots.Sys, "block/*/device/ioerr_cnt")
}

type edac struct {
	roots                      Roots
	correctable, uncorrectable sysCounters
}

func (e *edac) read(_ context.Context, s *Sample) error {
	const controllers = "devices/system/edac/mc/mc*/"
	if err := e.correctable.set(s, signal.EDACCorrectable, e.roots.Sys, controllers+"ce_count"); err != nil {
		return err
	}
	return e.uncorrectable.set(s, signal.EDACUncorrectable, e.roots.Sys, controllers+"ue_count")
}

// temperature reads the hottest sensor.
type temperature struct {
	roots   Roots
	sensors sysFiles
}

func (t *temperature) read(_ context.Context, s *Sample) error {
	// An unconnected sensor reads 0, 127 or -128 degrees, or more.
	const coldest, hottest = 0, 125
	peak := math.Inf(-1)
	err := t.sensors.each(t.roots.Sys, "class/hwmon/hwmon*/temp*_input", s.Uptime, func(_ string, milli float64) {
		if c := milli / 1000; c > coldest && c < hottest {
			peak = max(peak, c)
		}
	})
	s.Signals.Set(signal.Temperature, peak)
	return err
}
