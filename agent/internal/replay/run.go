package replay

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/forecast"
)

const (
	horizons = len(forecast.Horizons)
	leastRAM = 1 << 25 // less than any server has, in bytes
)

// point is what the forecaster made of one row. The amounts are bytes, and NaN for an invalid sample.
type point struct {
	micros                    int64
	state                     hint.State
	repeat                    bool
	available, swap           float32
	forecast, low, high, next [horizons]float32 // next is the swap expected
}

func (p *point) seconds() float64 { return float64(p.micros) / 1e6 }

// episode is a run of samples in one state that calls for attention, by its first hint.
type episode struct {
	first forecast.Hint
	end   time.Time
}

// Result is a whole replay.
type Result struct {
	Notes    []string // the trace's, and the replay's own
	name     string
	points   []point // one for each row
	episodes []episode
	last     forecast.Hint // of the last valid sample
	weights  [horizons][]float64
}

// Run gives each sample to a new forecaster, as the agent would have, and writes each row's outcome to rows, unless that is nil.
func Run(ctx context.Context, t *Trace, rows *Rows) (*Result, error) {
	r := &Result{name: t.Name, Notes: slices.Clone(t.Notes), points: make([]point, len(t.rows))}
	f := forecast.New()
	var h forecast.Hint
	var invalid, firstInvalid int
	for i := range t.rows {
		in, p := &t.rows[i], &r.points[i]
		if in.repeat {
			*p = r.points[i-1]
			p.repeat = true
		} else {
			v := in.values()
			h = f.Observe(in.time(), &v)
			*p = newPoint(in, h, f)
			r.follow(h)
		}
		if missing(p.available) {
			if invalid++; invalid == 1 {
				firstInvalid = int(in.line)
			}
		}
		if rows != nil {
			rows.write(p, h)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	if invalid > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("Rows whose memory is missing or impossible, such as more available than in total, are unknown: "+
			"%d of %d, the first on line %d.", invalid, len(t.rows), firstInvalid))
	}
	if r.last.Limit > 0 && r.last.Limit < leastRAM {
		r.Notes = append(r.Notes, "mem_total is too small to be in bytes. Hints do not depend on the unit, but amounts are worded as bytes.")
	}
	for i := range r.weights {
		r.weights[i] = f.Weights(i)
	}
	return r, nil
}

func newPoint(in *row, h forecast.Hint, f *forecast.Forecaster) point {
	p := point{micros: in.micros, state: h.State, available: *in.reading(signal.MemAvailable), swap: *in.reading(signal.SwapUsed)}
	forecasts, _ := f.Forecasts()
	if h.Limit == 0 { // the sample was refused
		nan := math.NaN()
		p.available, p.swap = float32(nan), float32(nan)
		for i := range forecasts {
			forecasts[i] = forecast.Forecast{Available: nan, Low: nan, High: nan, SwapUsed: nan}
		}
	}
	whole := func(bytes float64) float32 {
		if h.Limit >= leastRAM {
			bytes = math.Round(bytes)
		}
		return float32(bytes)
	}
	for i, next := range forecasts {
		p.forecast[i], p.low[i], p.high[i], p.next[i] = whole(next.Available), whole(next.Low), whole(next.High), whole(next.SwapUsed)
	}
	return p
}

// follow keeps the episodes. A state that returns within the hour continues its episode.
func (r *Result) follow(h forecast.Hint) {
	if h.Limit == 0 {
		return
	}
	unbroken := r.last.State == h.State
	r.last = h
	if h.State < hint.Aging {
		return
	}
	if n := len(r.episodes); n > 0 && r.episodes[n-1].first.State == h.State && (unbroken || h.Time.Sub(r.episodes[n-1].end) < time.Hour) {
		r.episodes[n-1].end = h.Time
		return
	}
	r.episodes = append(r.episodes, episode{h, h.Time})
}

// Rows writes one row of output for each row of input.
type Rows struct {
	table *table.Writer
	wide  bool
	cells []table.Cell
}

// horizonName is as in the column names: 10m, 1h.
func horizonName(h int) string {
	ahead := forecast.Horizons[h]
	if ahead < time.Hour {
		return fmt.Sprintf("%.0fm", ahead.Minutes())
	}
	return fmt.Sprintf("%.0fh", ahead.Hours())
}

// NewRows starts the table. A wide one also has the intervals, the swap expected and the reason.
func NewRows(out io.Writer, format table.Format, wide bool) *Rows {
	columns, patterns := []string{"time", "state", "exhaustion_time"}, []string{"mem_available_%s"}
	if wide {
		patterns = append(patterns, "mem_available_%s_low", "mem_available_%s_high", "swap_used_%s")
	}
	for _, pattern := range patterns {
		for h := range horizons {
			columns = append(columns, fmt.Sprintf(pattern, horizonName(h)))
		}
	}
	if wide {
		columns = append(columns, "onset", "reason")
	}
	return &Rows{table: table.NewWriter(out, format, columns...), wide: wide}
}

func (w *Rows) write(p *point, h forecast.Hint) {
	w.cells = append(w.cells[:0], table.Time(h.Time), table.Text(h.State.String()), table.Time(h.Exhaustion.Round(time.Second)))
	w.amounts(&p.forecast)
	if w.wide {
		w.amounts(&p.low)
		w.amounts(&p.high)
		w.amounts(&p.next)
		w.cells = append(w.cells, table.Time(h.Onset.Round(time.Second)), table.Text(reason(h)))
	}
	w.table.Row(w.cells...)
}

func (w *Rows) amounts(amounts *[horizons]float32) {
	for _, x := range amounts {
		w.cells = append(w.cells, table.Float32(x))
	}
}

// Close ends the table, and reports any fault in writing it.
func (w *Rows) Close() error { return w.table.Close() }

func reason(h forecast.Hint) string { return h.Reason("memory", forecast.Bytes) }
