package table

import (
	"math"
	"strconv"
	"strings"
	"time"
)

type cellKind uint8

const (
	textCell cellKind = iota
	numberCell
	float32Cell
	boolCell
	timeCell // number holds milliseconds since 1970
)

// Cell is a value to write. Empty text, a number that is not finite and the
// zero time are written as missing.
type Cell struct {
	kind   cellKind
	text   string
	number float64
}

// Text is a cell of text, which stays text in a terminal and a spreadsheet.
func Text(s string) Cell { return Cell{text: s} }

// Number is a cell written with all the digits needed to read it back.
func Number(x float64) Cell { return Cell{kind: numberCell, number: x} }

// Float32 is a cell written with the digits needed to read back a float32.
func Float32(x float32) Cell { return Cell{kind: float32Cell, number: float64(x)} }

// Int is a cell holding a count.
func Int(n int) Cell { return Number(float64(n)) }

// Bool is a cell written as true or false.
func Bool(b bool) Cell {
	if b {
		return Cell{kind: boolCell, number: 1}
	}
	return Cell{kind: boolCell}
}

// Time is a cell written in RFC 3339, in UTC, to the millisecond.
func Time(t time.Time) Cell {
	if t.IsZero() {
		return Cell{kind: timeCell, number: math.NaN()}
	}
	return Cell{kind: timeCell, number: float64(t.UnixMilli())}
}

func (c Cell) missing() bool {
	return c.kind == textCell && c.text == "" || math.IsNaN(c.number) || math.IsInf(c.number, 0)
}

// appendPlain appends the cell without any quoting.
func (c Cell) appendPlain(dst []byte) []byte {
	switch {
	case c.missing():
		return dst
	case c.kind == textCell:
		return append(dst, c.text...)
	case c.kind == boolCell:
		return strconv.AppendBool(dst, c.number != 0)
	case c.kind == timeCell:
		return time.UnixMilli(int64(c.number)).UTC().AppendFormat(dst, time.RFC3339Nano)
	}
	style, size := byte('f'), 64
	if x := math.Abs(c.number); x != 0 && (x < 1e-6 || x >= 1e21) {
		style = 'e'
	}
	if c.kind == float32Cell {
		size = 32
	}
	return strconv.AppendFloat(dst, c.number, style, -1, size)
}

// isFormula reports whether a spreadsheet would run s, once any apostrophes
// before it are gone. The writer puts one more apostrophe before such text and
// the reader takes one off, so all text reads back unchanged.
func isFormula(s string) bool {
	s = strings.TrimLeft(s, "'")
	return s != "" && strings.ContainsRune("=+-@\t\r", rune(s[0]))
}
