package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/table"
)

const (
	// sniffedRows show whether a column holds numbers or text.
	sniffedRows = 1000
	// batchValues pass at a time from the goroutine that parses to the one that averages.
	batchValues = 1 << 15
	// sortedBytes of an unsorted table are put in order at a time; a larger one is read several times.
	sortedBytes = 1 << 29
)

// samplesFile is a table of samples, which can be read again and again.
type samplesFile struct {
	*recordedReader
	path     string
	columns  []int // of the signals, in the state's order
	rows     int
	earliest int64 // of the samples' times
}

// readSamples streams the table into the state. It starts again if the first
// rows suggest another step, or if a node's rows turn out not to be in order.
func (r *recordedReader) readSamples(ctx context.Context) error {
	path, err := r.find("samples")
	if err != nil || path == "" {
		r.reset(r.layoutAt(0))
		return err
	}
	f := &samplesFile{recordedReader: r, path: path, earliest: math.MaxInt64}
	if err := r.readTable(path, []string{"time", "node"}, f.sniff); err != nil {
		return err
	}
	for feed, trusted := f.inFileOrder, false; ; {
		roll := newRollup(f, trusted)
		err := feed(ctx, roll)
		switch layout := r.layoutAt(roll.cadence()); {
		case errors.Is(err, errUnsorted):
			feed, trusted = f.sorted, true
			r.reset(r.layout)
		case errors.Is(err, errStep) || err == nil && layout != r.layout:
			trusted = true
			r.reset(layout)
		case err == nil:
			roll.finish()
			return nil
		default:
			return err
		}
	}
}

// reset empties a state of its samples, to take them again under a layout.
func (s *State) reset(layout Layout) {
	s.layout, s.grid = layout, layout.grid()
	for _, n := range s.all() {
		n.series = series{}
	}
}

// sniff takes each column for a signal, unless most of its first cells are text.
func (f *samplesFile) sniff(t *table.Reader) {
	numbers := make([]int, len(t.Columns())) // less the cells of text
	for row := 0; row < sniffedRows && t.Next(); row++ {
		for column := range numbers {
			if !t.IsNumber(column) {
				numbers[column]--
			} else if len(t.Bytes(column)) > 0 {
				numbers[column]++
			}
		}
	}
	var ignored []string
	for column, name := range t.Columns() {
		_, builtIn := signal.Named(name)
		switch {
		case column == t.Index("time") || column == t.Index("node") || name == "" && numbers[column] == 0:
		case name == "":
			ignored = append(ignored, fmt.Sprintf("number %d", column+1))
		case numbers[column] < 0 && !builtIn:
			ignored = append(ignored, name)
		default:
			if _, err := f.Signal(name); err != nil {
				t.Fail(-1, "%w", err)
			}
			f.columns = append(f.columns, column)
		}
	}
	if len(ignored) > 0 {
		f.note("%s: these columns hold text or have no heading, so they are not signals: %s.", f.path, table.Printable(strings.Join(ignored, ", ")))
	}
}

// sample is a row of the table, but for its values.
type sample struct {
	id   NodeID
	line int
	time int64 // microseconds since 1970
}

// batch is some rows as parsed.
type batch struct {
	samples []sample
	names   []byte
	ends    []int // of each name
	values  []float32
}

// parse sends the table's rows to full, in batches taken from free.
func (f *samplesFile) parse(ctx context.Context, t *table.Reader, free <-chan *batch, full chan<- *batch) {
	timeColumn, nodeColumn := t.Index("time"), t.Index("node")
	for more := true; more && ctx.Err() == nil; {
		b := <-free
		*b = batch{b.samples[:0], b.names[:0], b.ends[:0], b.values[:0]}
		for len(b.values)+len(b.samples) < batchValues {
			if more = t.Next(); !more {
				break
			}
			b.samples = append(b.samples, sample{line: t.Line(), time: requiredTime(t, timeColumn).UnixMicro()})
			b.names = append(b.names, nodeName(t, nodeColumn)...)
			b.ends = append(b.ends, len(b.names))
			for _, column := range f.columns {
				b.values = append(b.values, float32(t.Number(column)))
			}
		}
		if t.Err() == nil {
			full <- b
		}
	}
}

// scan shows visit each row up to the options' Until, in the file's order.
func (f *samplesFile) scan(ctx context.Context, visit func(sample, []float32) error) error {
	const batches = 4
	free, full := make(chan *batch, batches), make(chan *batch, batches)
	for range batches {
		free <- new(batch)
	}
	parsing, stop := context.WithCancel(ctx)
	defer stop()
	var parser errgroup.Group
	parser.Go(func() error {
		defer close(full)
		return f.readTable(f.path, []string{"time", "node"}, func(t *table.Reader) { f.parse(parsing, t, free, full) })
	})
	var err error
	rows := 0
	for b := range full {
		if err == nil {
			if err = f.visitBatch(b, visit); err != nil {
				stop()
			}
		}
		if rows += len(b.samples); f.opt.Progress != nil {
			f.opt.Progress(rows)
		}
		free <- b
	}
	return cmp.Or(err, parser.Wait(), ctx.Err())
}

func (f *samplesFile) visitBatch(b *batch, visit func(sample, []float32) error) error {
	until, start, width := int64(math.MaxInt64), 0, len(f.columns)
	if !f.opt.Until.IsZero() {
		until = f.opt.Until.UnixMicro()
	}
	for i, s := range b.samples {
		name := b.names[start:b.ends[i]]
		start = b.ends[i]
		if len(f.unlisted) > 0 {
			delete(f.unlisted, string(name))
		}
		if s.time < f.earliest {
			f.earliest = s.time
			f.saw(time.UnixMicro(s.time).UTC())
		}
		if s.time > until {
			continue
		}
		var known bool
		if s.id, known = f.ids[string(name)]; !known {
			s.id = f.AddNode(string(name), time.UnixMicro(s.time))
		}
		if err := visit(s, b.values[i*width:][:width]); err != nil {
			return err
		}
	}
	return nil
}

func (f *samplesFile) inFileOrder(ctx context.Context, roll *rollup) error {
	return f.scan(ctx, roll.add)
}

// sorted feeds the rows in order of time, for as many nodes at once as fit in sortedBytes.
func (f *samplesFile) sorted(ctx context.Context, roll *rollup) error {
	type held struct {
		sample
		at int // in values
	}
	const heldBytes = 32
	if f.rows == 0 {
		if err := f.scan(ctx, func(sample, []float32) error { f.rows++; return nil }); err != nil {
			return err
		}
	}
	width := len(f.columns)
	passes := f.rows*(heldBytes+4*width)/sortedBytes + 1
	rows, values := make([]held, 0, f.rows/passes), make([]float32, 0, f.rows/passes*width)
	for pass := range passes {
		rows, values = rows[:0], values[:0]
		err := f.scan(ctx, func(s sample, v []float32) error {
			if int(s.id)%passes == pass {
				rows, values = append(rows, held{s, len(values)}), append(values, v...)
			}
			return nil
		})
		slices.SortFunc(rows, func(a, b held) int {
			return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.time, b.time), cmp.Compare(a.line, b.line))
		})
		for i := 0; i < len(rows) && err == nil; i++ {
			err = roll.add(rows[i].sample, values[rows[i].at:][:width])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
