package scorecard

import (
	"math"
	"slices"

	"github.com/nodecast/nodecast/common/chart"
	"github.com/nodecast/nodecast/models/eval"
	"github.com/nodecast/nodecast/models/rivals"
)

// Page lays the results out with their curves. The fleet's name goes in the title.
func (c *Card) Page(fleet string) chart.Page {
	p := chart.Page{Title: "Backtest of " + fleet, Subtitle: c.Summary(), Notices: c.Notices()}
	if _, failures, _ := c.totals(); failures == 0 {
		return p
	}
	pair := c.shown(own, pastFailures)
	for i, m := range measures()[:healthyGain+1] {
		e := pair[0].estimates[i]
		p.Figures = append(p.Figures, chart.Figure{Name: m.name, Value: m.write(e.Value), Note: m.interval(e)})
	}
	p.Sections = []chart.Section{{
		Title: "The ranking",
		Text: "Each cut is ranked from what was known at the time, and judged on every node in service. " +
			"Past failures is the ranking to beat: each node's own failures, the recent ones counting most.",
		Charts: append(curves(pair), c.overTime(pair), c.calibration()),
	}, {
		Title: "Measures",
		Text: "Small print gives 95% intervals, from resampling nodes. r is the cost-sensitive cut, chosen before the outcomes were known; " +
			"past failures is given as many nodes as nodecast called faulty.",
		Table: measureTable(pair),
	}}
	if c.compare {
		p.Sections = append(p.Sections, c.comparison()...)
	}
	return p
}

// comparison has a section for each of the paper's three questions.
func (c *Card) comparison() []chart.Section {
	sections := []chart.Section{{
		Title: "The paper's rivals",
		Text: "They learn from the same examples at the same times, from the paper's inputs: signals and labels. " +
			"nodecast also reads failure history and group rates. The best of each column is in bold; where intervals overlap, the order is in doubt.",
		Table: comparisonTable(c.shown()),
	}}
	for _, question := range []struct {
		title    string
		from, to rivals.Rival
	}{
		{"MING against single classifiers", rivals.Logistic, rivals.LSTM},
		{"Temporal and spatial features alone", rivals.TemporalOnly, rivals.SpatialOnly},
		{"Ranking against classifying", rivals.MINGLogistic, rivals.MINGFastTree},
	} {
		var places []int
		for r := question.from; r <= question.to; r++ {
			places = append(places, firstRival+int(r))
		}
		if group := c.shown(places...); len(group) > 0 {
			sections = append(sections, chart.Section{Title: question.title, Charts: curves(append(c.shown(own, firstRival+int(rivals.Published)), group...))})
		}
	}
	return sections
}

func (m measure) cell(e eval.Estimate) chart.Cell {
	return chart.Cell{Text: m.write(e.Value), Note: m.interval(e)}
}

func measureTable(entrants []*entrant) chart.Table {
	t := chart.Table{Columns: []string{"measure"}}
	for _, e := range entrants {
		t.Columns = append(t.Columns, e.name)
	}
	for i, m := range measures() {
		row := []chart.Cell{{Text: m.name}}
		for _, e := range entrants {
			row = append(row, m.cell(e.estimates[i]))
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

func comparisonTable(entrants []*entrant) chart.Table {
	t := chart.Table{Columns: []string{"model"}}
	for _, e := range entrants {
		t.Rows = append(t.Rows, []chart.Cell{{Text: e.name}})
	}
	for i, m := range measures() {
		if m.short == "" {
			continue
		}
		t.Columns = append(t.Columns, m.short)
		for row, e := range entrants {
			cell, value := m.cell(e.estimates[i]), e.estimates[i].Value
			cell.Strong = value > 0 && !slices.ContainsFunc(entrants, func(other *entrant) bool { return other.estimates[i].Value > value })
			t.Rows[row] = append(t.Rows[row], cell)
		}
	}
	return t
}

// top adds up, over the rounds, the result of flagging as many nodes as k gives for a fleet's size.
func (e *entrant) top(k func(nodes float64) float64) (sum eval.Confusion, healthy float64) {
	for _, r := range e.rounds {
		top := r.Top(k(r.Nodes()))
		sum = eval.Confusion{Caught: sum.Caught + top.Caught, FalseAlarms: sum.FalseAlarms + top.FalseAlarms, Missed: sum.Missed + top.Missed}
		healthy += r.Nodes() - r.Failures()
	}
	return sum, healthy
}

func extend(l *chart.Line, x, y float64) { l.X, l.Y = append(l.X, x), append(l.Y, y) }

// curves draws the entrants' capture, precision at k, precision-recall and ROC curves.
func curves(entrants []*entrant) []chart.Chart {
	const points, deepest = 150, 500 // on a curve; the paper's largest k
	share := func(label string) chart.Axis { return chart.Axis{Label: label, Unit: chart.Percent, Max: 1} }
	precision := chart.Axis{Label: "precision", Unit: chart.Percent, Zero: true}
	capture := chart.Chart{
		Title: "Failures captured", Note: "How many of the failures lie in the top of the ranking",
		X: chart.Axis{Label: "top share of nodes", Unit: chart.Percent, Log: true}, Y: share("failures"),
	}
	atK := chart.Chart{Title: "Precision at k", Note: "How many of the top k nodes failed", X: chart.Axis{Label: "k", Log: true}, Y: precision}
	recall := chart.Chart{Title: "Precision and recall", Note: "The price of catching more", X: share("recall"), Y: precision}
	roc := chart.Chart{Title: "ROC", Note: "Failures caught against healthy nodes flagged", X: share("false positive rate"), Y: share("true positive rate")}
	charts := []*chart.Chart{&capture, &atK, &recall, &roc}
	chance := &entrant{name: "chance"}
	size := 1.0
	for _, r := range entrants[0].rounds {
		size = max(size, r.Nodes())
		chance.rounds = append(chance.rounds, eval.Round{Curve: r.Tied()})
	}
	for i, e := range append(slices.Clone(entrants), chance) {
		style := chart.Line{Name: e.name, Color: chart.Color(i)}
		if e == chance {
			style.Color, style.Dashed = chart.Grey, true
		}
		lines := [...]chart.Line{style, style, style, style}
		extend(&lines[3], 0, 0)
		for step := range points + 1 {
			part := math.Pow(size, float64(step)/points-1) // from one node to all
			top, healthy := e.top(func(nodes float64) float64 { return part * nodes })
			extend(&lines[0], part, top.Recall())
			extend(&lines[2], top.Recall(), top.Precision())
			extend(&lines[3], min(top.FalseAlarms/healthy, 1), top.Recall())
		}
		for k := 1.0; k <= min(size, deepest); k++ {
			top, _ := e.top(func(float64) float64 { return k })
			extend(&lines[1], k, top.Precision())
		}
		for j, c := range charts {
			c.Lines = append(c.Lines, lines[j])
		}
	}
	return []chart.Chart{capture, atK, recall, roc}
}

func (c *Card) overTime(entrants []*entrant) chart.Chart {
	plot := chart.Chart{
		Title: "Cut by cut", Note: "A gap is a cut after which nothing failed",
		X: chart.Axis{Unit: chart.Time}, Y: chart.Axis{Label: "average precision", Zero: true},
	}
	for i, e := range entrants {
		line := chart.Line{Name: e.name, Color: chart.Color(i), Dots: true}
		for cut, r := range e.rounds {
			extend(&line, float64(c.judged[cut].Unix()), r.AveragePrecision())
		}
		plot.Lines = append(plot.Lines, line)
	}
	return plot
}

func (c *Card) calibration() chart.Chart {
	seen, ideal := chart.Line{Name: "nodecast, with a 95% interval", Dots: true}, chart.Line{Name: "perfect", Color: chart.Grey, Dashed: true}
	for _, bin := range slices.Backward(c.risks[:]) {
		if bin.nodes == 0 {
			continue
		}
		risk, rate := bin.expected/bin.nodes, eval.Proportion(bin.failed, bin.nodes)
		extend(&ideal, risk, risk)
		if bin.failed > 0 {
			extend(&seen, risk, rate.Value)
			seen.Low, seen.High = append(seen.Low, rate.Low), append(seen.High, rate.High)
		}
	}
	return chart.Chart{
		Title: "Calibration", Note: "Nodes grouped by their risk; groups with no failure are not drawn",
		X: chart.Axis{Label: "risk given", Unit: chart.Percent, Log: true}, Y: chart.Axis{Label: "share that failed", Unit: chart.Percent, Log: true},
		Lines: []chart.Line{seen, ideal},
	}
}
