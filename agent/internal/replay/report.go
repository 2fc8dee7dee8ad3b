package replay

import (
	"io"
	"path/filepath"
	"slices"

	"github.com/nodecast/nodecast/common/chart"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/models/forecast"
)

var stateColors = [...]chart.Color{hint.Aging: chart.Olive, hint.Warning: chart.Orange, hint.Critical: chart.Red}

func (g grid) chartTable() chart.Table {
	t := chart.Table{Columns: g.columns}
	for _, row := range g.rows {
		cells := make([]chart.Cell, len(row))
		for i, text := range row {
			cells[i].Text = text
		}
		t.Rows = append(t.Rows, cells)
	}
	return t
}

func series(points []point, value func(*point) float64) []float64 {
	out := make([]float64, len(points))
	for i := range points {
		out[i] = value(&points[i])
	}
	return out
}

// WriteReport writes a self-contained page of observed against forecast.
func (r *Result) WriteReport(out io.Writer) error {
	page := chart.Page{
		Title: "Replay of " + filepath.Base(r.name), Subtitle: r.extent(), Notices: r.Notes,
		Figures: []chart.Figure{{Name: "State at the end", Value: r.last.State.String(), Note: reason(r.last)}},
	}
	if at := r.last.Exhaustion; !at.IsZero() {
		page.Figures = append(page.Figures, chart.Figure{Name: "Time left", Value: forecast.Span(at.Sub(r.last.Time)), Note: stamp(at)})
	}
	if points := r.valid(); len(points) > 0 {
		forecasts := r.forecastGrid(points)
		slices.SortStableFunc(points, func(a, b point) int { return int(a.micros - b.micros) }) // the clock may have been stepped
		page.Sections = []chart.Section{r.hintSection(points), forecastSection(points, forecasts), r.weightSection()}
	}
	return page.Write(out)
}

func timeChart(title string, lines ...chart.Line) chart.Chart {
	return chart.Chart{Title: title, Wide: true, X: chart.Axis{Unit: chart.Time}, Y: chart.Axis{Unit: chart.Bytes}, Lines: lines}
}

func observed(points []point) chart.Line {
	return chart.Line{Name: "observed", X: series(points, (*point).seconds), Y: series(points, func(p *point) float64 { return float64(p.available) })}
}

func (r *Result) hintSection(points []point) chart.Section {
	memory := timeChart("Available memory", observed(points))
	memory.Y.Zero = true
	if slices.ContainsFunc(points, func(p point) bool { return p.swap > 0 }) {
		swap := series(points, func(p *point) float64 { return float64(p.swap) })
		memory.Lines = append(memory.Lines, chart.Line{Name: "swap used", X: memory.Lines[0].X, Y: swap, Color: chart.Purple})
	}
	for _, e := range r.episodes {
		state := e.first.State
		memory.Spans = append(memory.Spans, chart.Span{Name: state.String(), From: float64(e.first.Time.Unix()), To: float64(e.end.Unix()), Color: stateColors[state]})
	}
	section := chart.Section{Title: "Hints", Text: "Share of the rows in each state: " + r.shares() + ".", Charts: []chart.Chart{memory}}
	if len(r.episodes) > 0 {
		section.Table = episodeGrid(r.episodes).chartTable()
	}
	return section
}

func forecastSection(points []point, forecasts grid) chart.Section {
	section := chart.Section{
		Title: "Observed against forecast", Table: forecasts.chartTable(),
		Text: "Each forecast is drawn at the time it was about, with its " + percent(forecast.Coverage) + " interval. It used no later data.",
	}
	truth := observed(points)
	for h, ahead := range forecast.Horizons {
		section.Charts = append(section.Charts, timeChart(forecast.Span(ahead)+" ahead", chart.Line{
			Name: "forecast", Color: chart.Orange,
			X:    series(points, func(p *point) float64 { return p.seconds() + ahead.Seconds() }),
			Y:    series(points, func(p *point) float64 { return float64(p.forecast[h]) }),
			Low:  series(points, func(p *point) float64 { return float64(p.low[h]) }),
			High: series(points, func(p *point) float64 { return float64(p.high[h]) }),
		}, truth))
	}
	return section
}

func (r *Result) weightSection() chart.Section {
	g := grid{columns: []string{"Ahead"}}
	for e := range r.weights[0] {
		g.columns = append(g.columns, forecast.Expert(e).String())
	}
	for h, weights := range r.weights {
		row := []string{horizonName(h)}
		for _, w := range weights {
			row = append(row, percent(w))
		}
		g.rows = append(g.rows, row)
	}
	return chart.Section{Title: "What the forecasts rest on", Text: "The weight that each forecast had earned by the end, from its recent errors on this host.", Table: g.chartTable()}
}
