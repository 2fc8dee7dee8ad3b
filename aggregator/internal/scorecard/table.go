package scorecard

import (
	"fmt"
	"io"

	"github.com/nodecast/nodecast/common/table"
)

// Write prints the results. CSV and JSON have a row for each model and measure.
// People get nodecast beside past failures, and then a row for each rival.
func (c *Card) Write(out io.Writer, format table.Format) error {
	if format != table.Aligned {
		return c.writeRecords(out, format)
	}
	if len(c.judged) == 0 {
		return nil
	}
	pair := c.shown(own, pastFailures)
	w := table.NewWriter(out, format, "measure", pair[0].name, "95% interval", pair[1].name, "95% interval")
	for i, m := range measures() {
		row := []table.Cell{table.Text(m.name)}
		for _, e := range pair {
			row = append(row, table.Text(m.write(e.estimates[i].Value)), table.Text(m.interval(e.estimates[i])))
		}
		w.Row(row...)
	}
	if err := w.Close(); err != nil || !c.compare {
		return err
	}
	if _, err := fmt.Fprintln(out); err != nil {
		return err
	}
	return c.writeComparison(out)
}

func (c *Card) writeRecords(out io.Writer, format table.Format) error {
	w := table.NewWriter(out, format, "model", "measure", "value", "low", "high", "cuts", "failures", "simulated")
	_, failures, _ := c.totals()
	for _, e := range c.shown() {
		for i, m := range measures() {
			v := e.estimates[i]
			w.Row(table.Text(e.name), table.Text(m.key), table.Number(v.Value), table.Number(v.Low), table.Number(v.High),
				table.Int(len(c.judged)), table.Int(failures), table.Bool(c.simulated))
		}
	}
	return w.Close()
}

func (c *Card) writeComparison(out io.Writer) error {
	var w *table.Writer
	for _, e := range c.shown() {
		columns, row := []string{"model"}, []table.Cell{table.Text(e.name)}
		for i, m := range measures() {
			if m.short != "" {
				columns, row = append(columns, m.short), append(row, table.Text(m.write(e.estimates[i].Value)))
			}
			if i == averagePrecision {
				columns, row = append(columns, "95% interval"), append(row, table.Text(m.interval(e.estimates[i])))
			}
		}
		if w == nil {
			w = table.NewWriter(out, table.Aligned, columns...)
		}
		w.Row(row...)
	}
	return w.Close()
}
