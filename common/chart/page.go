// Package chart writes self-contained report pages: headline figures, tables
// and SVG line charts, in light and dark, with no script and nothing to fetch.
package chart

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
)

//go:embed page.html
var pageTemplate string

// Page is a report. All its text is escaped.
type Page struct {
	Title, Subtitle string
	Notices         []string // what a reader must not miss, such as that the data is simulated
	Figures         []Figure
	Sections        []Section
}

// Figure is a headline number.
type Figure struct{ Name, Value, Note string }

// Section is a titled part of a page. Any of its contents may be left out.
type Section struct {
	Title, Text string
	Charts      []Chart
	Table       Table
}

// Table is rows of text under headings. Columns after the first are set to the right.
type Table struct {
	Columns []string
	Rows    [][]Cell
}

// Cell is an entry of a table.
type Cell struct {
	Text   string
	Note   string // in small print below the text
	Strong bool
}

// Write renders the page as HTML.
func (p Page) Write(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{"draw": draw}).Parse(pageTemplate)
	if err == nil {
		err = t.Execute(w, p)
	}
	if err != nil {
		return fmt.Errorf("writing the page: %w", err)
	}
	return nil
}
