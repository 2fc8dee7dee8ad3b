package replay

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/forecast"
)

// episodesShown is the most that the summary lists: the latest, with alarms before aging.
const episodesShown = 20

// grid is a table of text for people.
type grid struct {
	columns []string
	rows    [][]string
}

func (g grid) write(out io.Writer) error {
	w := table.NewWriter(out, table.Aligned, g.columns...)
	for _, row := range g.rows {
		cells := make([]table.Cell, len(row))
		for i, text := range row {
			cells[i] = table.Text(text)
		}
		w.Row(cells...)
	}
	return w.Close()
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func stamp(t time.Time) string { return t.Format(time.RFC3339) }

// valid are the points of the samples that the forecaster took.
func (r *Result) valid() []point {
	return slices.DeleteFunc(slices.Clone(r.points), func(p point) bool { return p.repeat || missing(p.available) })
}

func (r *Result) extent() string {
	first, last := time.UnixMicro(r.points[0].micros).UTC(), time.UnixMicro(r.points[len(r.points)-1].micros).UTC()
	return fmt.Sprintf("%d rows over %s, from %s to %s", len(r.points), forecast.Span(last.Sub(first)), stamp(first), stamp(last))
}

// shares words the part of the rows spent in each state.
func (r *Result) shares() string {
	var counts [hint.Critical + 1]int
	for i := range r.points {
		counts[r.points[i].state]++
	}
	var parts []string
	for state, n := range counts {
		if share := float64(n) / float64(len(r.points)); n > 0 && (hint.State(state) != hint.Unknown || share >= 0.01) {
			parts = append(parts, fmt.Sprintf("%s %.3g%%", hint.State(state), 100*share))
		}
	}
	return strings.Join(parts, ", ")
}

func episodeGrid(episodes []episode) grid {
	g := grid{columns: []string{"From", "For", "State", "Why, at the start"}}
	for _, e := range episodes {
		g.rows = append(g.rows, []string{stamp(e.first.Time), forecast.Span(e.end.Sub(e.first.Time)), e.first.State.String(), reason(e.first)})
	}
	return g
}

// accuracy is how the forecasts at one horizon came true.
type accuracy struct {
	count                    int
	squares, lastValue, held float64 // sums
}

// score compares each forecast with the sample nearest to its time, unless that fell in a gap.
func score(points []point, h int) (a accuracy) {
	ahead, j := forecast.Horizons[h].Seconds(), 0
	for i := range points {
		p := &points[i]
		off := func(j int) float64 { return math.Abs(points[j].seconds() - p.seconds() - ahead) }
		for j = max(j, i); j+1 < len(points) && off(j+1) <= off(j); {
			j++
		}
		if off(j) > min(ahead/2, (5*time.Minute).Seconds()) {
			continue
		}
		truth := points[j].available
		miss, change := float64(p.forecast[h]-truth), float64(p.available-truth)
		a.count, a.squares, a.lastValue = a.count+1, a.squares+miss*miss, a.lastValue+change*change
		if p.low[h] <= truth && truth <= p.high[h] {
			a.held++
		}
	}
	return a
}

func (r *Result) forecastGrid(points []point) grid {
	g := grid{columns: []string{"Ahead", "Last forecast", percent(forecast.Coverage) + " interval", "RMSE", "Last value's", "Interval held", "Networks' weight"}}
	bytes := func(x float32) string { return forecast.Bytes(float64(x)) }
	last := &points[len(points)-1]
	for h := range horizons {
		row := []string{horizonName(h), bytes(last.forecast[h]), bytes(last.low[h]) + " to " + bytes(last.high[h]), "", "", "", ""}
		if a := score(points, h); a.count > 0 {
			n := float64(a.count)
			row[3], row[4], row[5] = forecast.Bytes(math.Sqrt(a.squares/n)), forecast.Bytes(math.Sqrt(a.lastValue/n)), percent(a.held/n)
			row[6] = percent(r.weights[h][forecast.PaperNetwork] + r.weights[h][forecast.DirectNetwork])
		}
		g.rows = append(g.rows, row)
	}
	return g
}

// WriteSummary tells a person what the agent would have said.
func (r *Result) WriteSummary(out io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n\nAt the end: %s (%s)\n", r.name, r.extent(), r.last.State, reason(r.last))
	if !r.last.Exhaustion.IsZero() {
		fmt.Fprintf(&text, "Exhaustion: %s\n", stamp(r.last.Exhaustion))
	}
	fmt.Fprintf(&text, "Throughout: %s\n\n", r.shares())

	shown := r.episodes
	if alarms := slices.DeleteFunc(slices.Clone(shown), func(e episode) bool { return !e.first.State.Alarm() }); len(shown) > episodesShown && len(alarms) > 0 {
		shown = alarms
	}
	if shown = shown[max(len(shown)-episodesShown, 0):]; len(shown) == 0 {
		text.WriteString("No aging and no alarms.\n")
	} else if err := episodeGrid(shown).write(&text); err != nil {
		return err
	}
	if more := len(r.episodes) - len(shown); more > 0 {
		fmt.Fprintf(&text, "and %d more, which --report FILE lists\n", more)
	}
	if points := r.valid(); len(points) > 0 {
		text.WriteString("\nAvailable memory, and how its forecasts came true:\n")
		if err := r.forecastGrid(points).write(&text); err != nil {
			return err
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}
