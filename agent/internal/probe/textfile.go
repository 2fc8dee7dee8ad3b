package probe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

// maxTextfile is ten times what smartmon.sh writes for a host with 24 disks.
const maxTextfile = 2 << 20

// textfiles reads a node_exporter textfile folder. Labels name devices that
// differ between hosts, so each metric becomes one signal: a counter's summed
// rate, or a gauge's highest value, with NAME_min if it has labels.
type textfiles struct {
	dir   string
	files map[string]*textfile
}

// textfile is parsed again only when it changes.
type textfile struct {
	info     fs.FileInfo
	counters map[string]*counter
	readings []wire.Reading
	err      error
}

func (t *textfiles) read(_ context.Context, s *Sample) error {
	entries, err := os.ReadDir(t.dir)
	if err != nil {
		return err
	}
	var errs []error
	present := map[string]*textfile{}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".prom") {
			continue
		}
		path := filepath.Join(t.dir, entry.Name())
		info, err := os.Stat(path)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		f := cmp.Or(t.files[path], &textfile{})
		if f.info == nil || !info.ModTime().Equal(f.info.ModTime()) || info.Size() != f.info.Size() || f.err != nil {
			f.info, f.readings = info, nil
			f.err = f.parse(path, s)
		}
		if f.err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", path, f.err))
		}
		present[path] = f
		s.Extra = append(s.Extra, f.readings...)
	}
	t.files = present
	slices.SortStableFunc(s.Extra, func(a, b wire.Reading) int { return cmp.Compare(a.Name, b.Name) })
	s.Extra = slices.CompactFunc(s.Extra, func(a, b wire.Reading) bool { return a.Name == b.Name })
	if len(s.Extra) > wire.MaxExtra {
		errs = append(errs, fmt.Errorf("%s gives %d signals; those from %s on are over the limit of %d", t.dir, len(s.Extra), s.Extra[wire.MaxExtra].Name, wire.MaxExtra))
		s.Extra = s.Extra[:wire.MaxExtra]
	}
	return errors.Join(errs...)
}

func (f *textfile) parse(path string, s *Sample) error {
	if !f.info.Mode().IsRegular() || f.info.Size() > maxTextfile {
		return fmt.Errorf("not a plain file of at most %d bytes", maxTextfile)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	data = bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(append(data, '\n')))
	if err != nil {
		return err
	}
	counters := map[string]*counter{}
	for name, family := range families {
		if strings.HasSuffix(name, "_info") { // always 1
			continue
		}
		low, high, sum, labelled := summarise(family)
		switch family.GetType() {
		case dto.MetricType_COUNTER:
			counters[name] = cmp.Or(f.counters[name], &counter{})
			if rate, ok := counters[name].rate(sum, s.Uptime); ok {
				f.add(name, rate)
			}
		case dto.MetricType_GAUGE, dto.MetricType_UNTYPED:
			f.add(name, high)
			if labelled {
				f.add(name+"_min", low)
			}
		}
	}
	f.counters = counters
	return nil
}

func summarise(family *dto.MetricFamily) (low, high, sum float64, labelled bool) {
	low, high = math.Inf(1), math.Inf(-1)
	for _, m := range family.GetMetric() {
		// One of the three is set, and the others read as zero.
		if x := m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetUntyped().GetValue(); !math.IsNaN(x) {
			low, high, sum = min(low, x), max(high, x), sum+x
		}
		labelled = labelled || len(m.GetLabel()) > 0
	}
	return low, high, sum, labelled
}

func (f *textfile) add(name string, x float64) {
	name = strings.ToLower(strings.ReplaceAll(name, ":", "_"))
	if _, taken := signal.Named(name); taken || name == "time" || name == "node" {
		name = "textfile_" + name
	}
	if math.Abs(x) <= math.MaxFloat32 {
		f.readings = append(f.readings, wire.Reading{Name: name, Value: float32(x)})
	}
}
