package chart

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func render(t *testing.T, p Page) string {
	t.Helper()
	var out strings.Builder
	if err := p.Write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTextStaysText(t *testing.T) {
	const text = `"><b id=x>`
	html := render(t, Page{
		Title: text, Subtitle: text, Notices: []string{text}, Figures: []Figure{{text, text, text}},
		Sections: []Section{{
			Title: text, Text: text, Table: Table{[]string{text}, [][]Cell{{{Text: text, Note: text}}}},
			Charts: []Chart{{Title: text, X: Axis{Label: text}, Lines: []Line{{Name: text}}}},
		}},
	})
	if strings.Contains(html, "<b id=x>") || !strings.Contains(html, "&lt;b id=x&gt;") {
		t.Errorf("text was not escaped:\n%s", html)
	}
}

func TestTicksAreRound(t *testing.T) {
	for _, c := range []struct {
		axis Axis
		want string
	}{
		{Axis{Unit: Percent, Max: 0.3}, "0%,10%,20%,30%"},
		{Axis{Unit: Bytes, Min: 1 << 30, Max: 8 << 30}, "2.00 GiB,4.00 GiB,6.00 GiB,8.00 GiB"},
		{Axis{Log: true, Min: 1, Max: 1000}, "1,10,100,1000"},
		{Axis{Unit: Time, Min: 1, Max: 3 * day}, "1970-01-02,1970-01-03,1970-01-04"},
	} {
		var got []string
		for _, tick := range (scale{c.axis, 0, 100}).ticks(4) {
			got = append(got, tick.Text)
		}
		if strings.Join(got, ",") != c.want {
			t.Errorf("%+v: ticks %v, want %s", c.axis, got, c.want)
		}
	}
}

func TestLongLinesKeepPeaksAndGaps(t *testing.T) {
	l := Line{X: make([]float64, 100_000), Y: make([]float64, 100_000)}
	for i := range l.X {
		l.X[i] = float64(i)
	}
	l.Y[12_345], l.Y[60_000] = 1, math.NaN()
	path := draw(Chart{Lines: []Line{l}}).Shapes[0].Path
	if len(path) > 10_000 || strings.Count(path, "M") != 2 || !strings.Contains(path, " 34L") {
		t.Errorf("want a short path in two parts that reaches the top, got %d bytes: %.200s", len(path), path)
	}
}

func TestDegenerateData(t *testing.T) {
	for _, values := range [][]float64{nil, {0}, {5, 5}, {math.NaN(), math.Inf(1)}, {-3}} {
		for _, axis := range []Axis{{}, {Log: true}, {Unit: Time}, {Unit: Bytes, Zero: true}} {
			c := Chart{X: axis, Y: axis, Lines: []Line{{X: values, Y: values, Low: values, High: values}}}
			html := render(t, Page{Sections: []Section{{Charts: []Chart{c}}}})
			if slices.ContainsFunc([]string{"NaN", "Inf"}, func(s string) bool { return strings.Contains(html, s) }) {
				t.Errorf("%v on %+v gave a coordinate that is not a number", values, axis)
			}
		}
	}
}
