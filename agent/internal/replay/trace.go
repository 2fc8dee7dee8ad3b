// Package replay runs the agent's forecaster over recorded history: a trace, one
// node of a recorded fleet, or sysstat's records. It shows the result as rows, as
// a summary or as a page.
package replay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/table"
)

// inputs are the signals that the forecaster reads.
var inputs = [...]signal.ID{
	signal.MemAvailable, signal.MemTotal, signal.SwapUsed, signal.SwapTotal, signal.Uptime, signal.OOMKills,
	signal.ContextSwitches, signal.Syscalls, signal.PageIns, signal.CPU, signal.Load1, signal.Forks,
	signal.DiskRead, signal.DiskWrite, signal.NetIn, signal.NetOut,
}

// row is one row of input. A missing reading is NaN.
type row struct {
	micros   int64 // since 1970
	line     int32
	repeat   bool // of the row before, which holds the readings of both
	readings [len(inputs)]float32
}

func newRow(at time.Time, line int) row {
	r := row{micros: at.UnixMicro(), line: int32(line)}
	for i := range r.readings {
		r.readings[i] = float32(math.NaN())
	}
	return r
}

func missing(x float32) bool { return math.IsNaN(float64(x)) }

func (r *row) time() time.Time { return time.UnixMicro(r.micros).UTC() }

func (r *row) reading(id signal.ID) *float32 { return &r.readings[slices.Index(inputs[:], id)] }

// add sums x into a reading, unless x is missing.
func (r *row) add(id signal.ID, x float64) {
	if to := r.reading(id); missing(*to) {
		*to = float32(x)
	} else if !math.IsNaN(x) {
		*to += float32(x)
	}
}

func (r *row) values() (v signal.Values) {
	for i, x := range r.readings {
		v.Set(inputs[i], float64(x))
	}
	return v
}

// absorb fills the row's missing readings from another row of the same time.
func (r *row) absorb(other *row) error {
	for i, x := range other.readings {
		switch have := r.readings[i]; {
		case missing(have):
			r.readings[i] = x
		case !missing(x) && x != have:
			return fmt.Errorf("line %d: the time %s is also on line %d, with another %s; remove one of them",
				other.line, r.time().Format(time.RFC3339), r.line, inputs[i])
		}
	}
	return nil
}

// Trace is one host's recorded history, in the order in which it happened.
type Trace struct {
	Name  string
	Notes []string // what was done with the input, for the person to know
	rows  []row
}

// Read reads a trace or `sadf -d` output from a file, or standard input for "-", or the
// samples of a recorded fleet from its folder. Node chooses among several hosts.
func Read(path, node string, opt table.Options) (*Trace, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		if path, err = table.Find(path, "samples"); err != nil {
			return nil, err
		}
	}
	file, err := table.OpenInput(path)
	if err != nil {
		return nil, err
	}
	t, hosts := &Trace{Name: table.InputName(path)}, &hostFilter{want: node, seen: map[string]bool{}}
	switch sar, err := sniffSar(file, path); {
	case err != nil:
		return nil, errors.Join(fmt.Errorf("%s: %w", t.Name, err), file.Close())
	case sar:
		t.rows, err = readSadf(io.NewSectionReader(file, 0, math.MaxInt64), hosts, opt)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", t.Name, err)
		}
	default:
		if t.rows, err = t.readTable(file, hosts, opt); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(hosts.check(), t.arrange()); err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	if node != "" {
		t.Name = table.Printable(node) + " in " + t.Name
	}
	return t, nil
}

// hostFilter picks one host's rows, and can say why there were none.
type hostFilter struct {
	want string
	seen map[string]bool // the first few names
	hit  bool
}

const namesShown = 5

func (f *hostFilter) keep(name []byte) bool {
	if len(f.seen) < namesShown && !f.seen[string(name)] {
		f.seen[string(name)] = true
	}
	keep := string(name) == f.want || f.want == "" && len(f.seen) == 1
	f.hit = f.hit || keep
	return keep
}

func (f *hostFilter) check() error {
	names := slices.Sorted(maps.Keys(f.seen))
	switch {
	case f.want == "" && len(names) > 1:
		return fmt.Errorf("it holds several nodes, such as %.40q; choose one with --node", names)
	case f.want != "" && len(names) == 0:
		return errors.New("it names no nodes, so --node has nothing to choose from")
	case f.want != "" && !f.hit:
		return fmt.Errorf("it has no node %q; its nodes include %.40q", f.want, names)
	}
	return nil
}

func (t *Trace) readTable(file *os.File, hosts *hostFilter, opt table.Options) ([]row, error) {
	r, err := table.Read(file, t.Name, opt, "time", signal.MemAvailable.String(), signal.MemTotal.String())
	if err != nil {
		return nil, err
	}
	defer r.Close()
	t.Notes = append(t.Notes, opt.Unmatched(r.Renamed())...)
	timeColumn, nodeColumn := r.Index("time"), r.Index("node")
	var columns [len(inputs)]int
	for i, id := range inputs {
		columns[i] = r.Index(id.String())
	}
	// Any other disk_* or net_* column adds to the workload of its kind.
	type extra struct {
		column int
		to     signal.ID
	}
	var extras []extra
	for column, heading := range r.Columns() {
		switch {
		case slices.Contains(columns[:], column):
		case strings.HasPrefix(heading, "disk_"):
			extras = append(extras, extra{column, signal.DiskWrite})
		case strings.HasPrefix(heading, "net_"):
			extras = append(extras, extra{column, signal.NetOut})
		}
	}
	var rows []row
	for r.Next() {
		if nodeColumn >= 0 && !hosts.keep(r.Bytes(nodeColumn)) {
			continue
		}
		at := r.Time(timeColumn)
		if at.IsZero() {
			r.Fail(timeColumn, "the time is missing")
		}
		next := row{micros: at.UnixMicro(), line: int32(r.Line())}
		for i, column := range columns {
			if next.readings[i] = float32(math.NaN()); column >= 0 {
				next.readings[i] = float32(r.Number(column))
			}
		}
		for _, e := range extras {
			if r.IsNumber(e.column) {
				next.add(e.to, r.Number(e.column))
			}
		}
		rows = append(rows, next)
	}
	return rows, r.Err()
}

// arrange puts the rows in order and joins those of the same time.
func (t *Trace) arrange() error {
	if len(t.rows) == 0 {
		return errors.New("it has no rows")
	}
	// Where time goes back while uptime goes on, the clock was stepped and the file's order is right.
	stepped := func(before, after *row) bool { return *after.reading(signal.Uptime) > *before.reading(signal.Uptime) }
	for i := 1; i < len(t.rows); i++ {
		if before, after := &t.rows[i-1], &t.rows[i]; after.micros < before.micros && !stepped(before, after) {
			slices.SortFunc(t.rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.micros, b.micros), cmp.Compare(a.line, b.line)) })
			t.Notes = append(t.Notes, "The rows were not in order of time, and have been sorted.")
			break
		}
	}
	repeats, first := 0, &t.rows[0]
	for i := 1; i < len(t.rows); i++ {
		r := &t.rows[i]
		if r.repeat = r.micros == first.micros && !stepped(first, r); !r.repeat {
			first = r
			continue
		}
		if err := first.absorb(r); err != nil {
			return err
		}
		repeats++
	}
	if repeats > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("Rows that repeat a time count as one sample: %d of them.", repeats))
	}
	return nil
}

// Samples yields each time's readings once. They are valid until the next.
func (t *Trace) Samples() iter.Seq2[time.Time, *signal.Values] {
	return func(yield func(time.Time, *signal.Values) bool) {
		var v signal.Values
		for i := range t.rows {
			if r := &t.rows[i]; !r.repeat {
				if v = r.values(); !yield(r.time(), &v) {
					return
				}
			}
		}
	}
}
