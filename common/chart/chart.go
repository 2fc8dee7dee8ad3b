package chart

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Color is one of the page's colours, which follow its light or dark theme.
type Color uint8

// The colours. Those before Grey are told apart easily, and suit a list of lines.
const (
	Blue Color = iota
	Orange
	Green
	Red
	Purple
	Teal
	Olive
	Grey
)

func (c Color) String() string {
	return [...]string{"blue", "orange", "green", "red", "purple", "teal", "olive", "grey"}[min(c, Grey)]
}

// Chart is some lines on a pair of axes.
type Chart struct {
	Title, Note string
	Wide        bool // take the page's whole width, not half
	X, Y        Axis
	Lines       []Line
	Spans       []Span
}

// Line is a series, with X ascending. It may be of any length: it is thinned to
// what can be seen, keeping its peaks. NaN leaves a gap.
type Line struct {
	Name         string // in the legend, unless it is empty
	X, Y         []float64
	Low, High    []float64 // a band around the line; may be nil
	Color        Color
	Dashed, Dots bool
}

// Span shades a stretch of the X axis, or marks one place if From equals To.
type Span struct {
	Name     string // spans of one name and colour share an entry in the legend
	From, To float64
	Color    Color
}

// drawing is a chart laid out for the template.
type drawing struct {
	Chart
	Width, Height, Left, Right, Top, Bottom float64
	XTicks, YTicks                          []tick
	Shapes, Legend                          []shape
}

type shape struct{ Name, Class, Path string }

func draw(c Chart) drawing {
	const yTicks, xTickWidth = 6, 80
	d := drawing{Chart: c, Width: 540, Height: 330, Left: 68, Top: 34, Bottom: 286}
	if c.Wide {
		d.Width = 1120
	}
	d.Right = d.Width - 34
	var xs, ys [][]float64
	for _, l := range c.Lines {
		xs, ys = append(xs, l.X), append(ys, l.Y, l.Low, l.High)
	}
	x, y := scale{c.X.fit(xs), d.Left, d.Right}, scale{c.Y.fit(ys), d.Bottom, d.Top}
	if c.Y.Min == c.Y.Max {
		y.Axis = y.rounded(yTicks - 1)
	}
	d.XTicks, d.YTicks = x.ticks(int(d.Width/xTickWidth)), y.ticks(yTicks+1)

	for _, s := range c.Spans {
		if s.To < x.Min || s.From > x.Max {
			continue
		}
		if s.From == s.To {
			d.add(shape{s.Name, "line dashed " + s.Color.String(), fmt.Sprintf("M%g %gV%g", x.at(s.From), d.Top, d.Bottom)})
		} else {
			right := max(x.at(s.To), x.at(s.From)+1)
			d.add(shape{s.Name, "area " + s.Color.String(), fmt.Sprintf("M%g %gV%gH%gV%[2]gZ", x.at(s.From), d.Top, d.Bottom, right)})
		}
	}
	for _, l := range c.Lines {
		d.addLine(l, x, y)
	}
	return d
}

func (d *drawing) add(s shape) {
	d.Shapes = append(d.Shapes, s)
	if s.Path = ""; s.Name != "" && !slices.Contains(d.Legend, s) {
		d.Legend = append(d.Legend, s)
	}
}

type point struct{ x, y float64 }

func (d *drawing) addLine(l Line, x, y scale) {
	var band, line, dots strings.Builder
	for _, run := range runs(x, y, l.X, l.Low, l.High) {
		lower := thin(x, y, l.X[run.from:run.to], l.Low[run.from:])
		slices.Reverse(lower)
		trace(&band, append(thin(x, y, l.X[run.from:run.to], l.High[run.from:]), lower...))
	}
	for _, run := range runs(x, y, l.X, l.Y) {
		points := thin(x, y, l.X[run.from:run.to], l.Y[run.from:])
		trace(&line, points)
		if l.Dots || len(points) == 1 {
			for _, p := range points {
				fmt.Fprintf(&dots, "M%g %gh0", p.x, p.y)
			}
		}
	}
	class := l.Color.String()
	if band.Len() > 0 {
		d.Shapes = append(d.Shapes, shape{l.Name, "area " + class, band.String()})
	}
	if dots.Len() > 0 {
		d.Shapes = append(d.Shapes, shape{l.Name, "line dots " + class, dots.String()})
	}
	if l.Dashed {
		class += " dashed"
	}
	d.add(shape{l.Name, "line " + class, line.String()})
}

type run struct{ from, to int }

// runs finds the stretches in which xs is in range and every series can be shown.
func runs(x, y scale, xs []float64, series ...[]float64) (out []run) {
	for i, v := range xs {
		gap := func(s []float64) bool { return i >= len(s) || !y.shows(s[i]) }
		switch last := len(out) - 1; {
		case !x.shows(v) || v < x.Min || v > x.Max || slices.ContainsFunc(series, gap):
		case last >= 0 && out[last].to == i:
			out[last].to++
		default:
			out = append(out, run{i, i + 1})
		}
	}
	return out
}

// thin places a series, keeping only the lowest and highest point of each unit of width.
func thin(x, y scale, xs, ys []float64) (points []point) {
	for i := 0; i < len(xs); {
		low, high := i, i
		for column := math.Floor(x.at(xs[i])); i < len(xs) && math.Floor(x.at(xs[i])) == column; i++ {
			if ys[i] < ys[low] {
				low = i
			} else if ys[i] > ys[high] {
				high = i
			}
		}
		for _, j := range []int{min(low, high), max(low, high)} {
			points = append(points, point{x.at(xs[j]), y.at(ys[j])})
		}
	}
	return slices.Compact(points)
}

func trace(path *strings.Builder, points []point) {
	command := 'M'
	for _, p := range points {
		fmt.Fprintf(path, "%c%g %g", command, p.x, p.y)
		command = 'L'
	}
}
