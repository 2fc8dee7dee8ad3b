package table

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Format is a way to write a table.
type Format string

// The formats.
const (
	Aligned Format = "table" // for people: columns lined up, numbers rounded
	CSV     Format = "csv"
	JSON    Format = "json" // an array of objects
	Parquet Format = "parquet"
)

type sink interface {
	row(cells []Cell) error
	close() error
}

// Writer writes a table row by row. Its first fault sticks, and Close returns it.
type Writer struct {
	out   *bufio.Writer
	sink  sink
	width int
	err   error
}

// NewWriter starts a table with the given columns.
func NewWriter(out io.Writer, format Format, columns ...string) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 1<<16), width: len(columns)}
	headings := make([]Cell, len(columns))
	switch format {
	case JSON:
		w.sink = &jsonSink{out: w.out, columns: columns}
		return w
	case Parquet:
		w.sink = &parquetSink{out: w.out, columns: columns}
		return w
	case CSV:
		w.sink = &csvSink{out: csv.NewWriter(w.out)}
	default:
		w.sink = alignedSink{tabwriter.NewWriter(w.out, 0, 0, 2, ' ', 0)}
	}
	for i, name := range columns {
		if format != CSV {
			name = strings.ToUpper(name)
		}
		headings[i] = Text(name)
	}
	w.Row(headings...)
	return w
}

// Row writes one cell for each column.
func (w *Writer) Row(cells ...Cell) {
	switch {
	case w.err != nil:
	case len(cells) != w.width:
		w.err = fmt.Errorf("a row of %d cells in a table of %d columns", len(cells), w.width)
	default:
		w.err = w.sink.row(cells)
	}
}

// Close ends the table and flushes it. It does not close the underlying writer.
func (w *Writer) Close() error {
	if w.err == nil {
		w.err = w.sink.close()
	}
	if w.err == nil {
		w.err = w.out.Flush()
	}
	return w.err
}

type csvSink struct {
	out    *csv.Writer
	record []string
	buf    []byte
	recent []formatted // by a hash of the number
}

type formatted struct {
	kind cellKind
	bits uint64
	text string
}

// format remembers what it wrote: the times and rounded readings of a large table repeat endlessly.
func (s *csvSink) format(c Cell) string {
	const slotBits, golden = 15, 0x9e3779b97f4a7c15
	if s.recent == nil {
		s.recent = make([]formatted, 1<<slotBits)
	}
	bits := math.Float64bits(c.number)
	slot := &s.recent[(bits^bits>>32)*golden>>(64-slotBits)]
	if slot.kind != c.kind || slot.bits != bits {
		s.buf = c.appendPlain(s.buf[:0])
		*slot = formatted{c.kind, bits, string(s.buf)}
	}
	return slot.text
}

func (s *csvSink) row(cells []Cell) error {
	s.record = s.record[:0]
	for _, c := range cells {
		text := c.text
		if c.kind != textCell {
			text = s.format(c)
		} else if isFormula(text) {
			text = "'" + text
		}
		s.record = append(s.record, text)
	}
	return s.out.Write(s.record)
}

func (s *csvSink) close() error {
	s.out.Flush()
	return s.out.Error()
}

type jsonSink struct {
	out     io.Writer
	columns []string
	buf     []byte // the last row; empty before the first
}

func appendJSON(dst []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // a string always marshals
	return append(dst, quoted...)
}

func (s *jsonSink) row(cells []Cell) error {
	opening := ",\n{"
	if len(s.buf) == 0 {
		opening = "[\n{"
	}
	b := append(s.buf[:0], opening...)
	for i, c := range cells {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(appendJSON(b, s.columns[i]), ':')
		switch {
		case c.kind == textCell:
			b = appendJSON(b, c.text)
		case c.missing():
			b = append(b, "null"...)
		case c.kind == timeCell:
			b = append(c.appendPlain(append(b, '"')), '"')
		default:
			b = c.appendPlain(b)
		}
	}
	b = append(b, '}')
	s.buf = b
	_, err := s.out.Write(b)
	return err
}

func (s *jsonSink) close() error {
	closing := "\n]\n"
	if len(s.buf) == 0 {
		closing = "[]\n"
	}
	_, err := io.WriteString(s.out, closing)
	return err
}

type alignedSink struct{ out *tabwriter.Writer }

// Printable replaces control characters, so that text cannot steer a terminal.
func Printable(s string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, s)
}

func (s alignedSink) row(cells []Cell) error {
	texts := make([]string, len(cells))
	for i, c := range cells {
		switch {
		case c.missing():
			texts[i] = "-"
		case c.kind == timeCell:
			c.number -= math.Mod(c.number, 1000)
			texts[i] = string(c.appendPlain(nil))
		case c.kind == textCell || c.kind == boolCell:
			texts[i] = Printable(string(c.appendPlain(nil)))
		case math.Abs(c.number) >= 1000:
			texts[i] = fmt.Sprintf("%.0f", c.number)
		default:
			texts[i] = fmt.Sprintf("%.4g", c.number)
		}
	}
	_, err := fmt.Fprintln(s.out, strings.Join(texts, "\t"))
	return err
}

func (s alignedSink) close() error { return s.out.Flush() }
