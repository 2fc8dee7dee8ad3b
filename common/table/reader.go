// Package table reads and writes nodecast's tables: CSV as people really save
// it, gzipped or not, and Parquet. Every table goes through its one Reader, so
// every fault is reported with file, line and cause.
package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Options settle what a file cannot say for itself. The zero value is the default.
type Options struct {
	Zone    *time.Location    // of times without an offset; UTC if nil
	Rename  map[string]string // our column name to the file's
	Dates   DateOrder         // of dates such as 01/02/2024, where the file gives no clue
	Decimal byte              // '.' or ',' in numbers such as 1,234, where the file gives no clue
}

// source yields the rows below a table's header.
type source interface {
	// next returns a row's cells, valid until the next call, or io.EOF.
	next() ([][]byte, error)
	// line is where the last row began, counting from 1.
	line() int
}

// Reader reads a table row by row. Its first fault sticks: the cell methods
// then return empty values, Next returns false, and Err gives the fault.
type Reader struct {
	name    string
	opt     Options
	file    *os.File
	open    func() (source, header, error)
	src     source
	head    header
	row     [][]byte
	err     error
	clock   lastTime
	orders  map[int]DateOrder // by column, once learnt from the file
	decimal byte              // once learnt from the file
}

// Find returns the path of the table called name in dir, or fs.ErrNotExist.
func Find(dir, name string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	with := func(extensions ...string) (paths []string) {
		for _, e := range entries {
			if ext, ok := strings.CutPrefix(strings.ToLower(e.Name()), name); ok && slices.Contains(extensions, ext) {
				paths = append(paths, filepath.Join(dir, e.Name()))
			}
		}
		return paths
	}
	found := with(".csv", ".csv.gz", ".tsv", ".parquet")
	if books := with(".xlsx", ".xls", ".ods"); len(found) == 0 && len(books) > 0 {
		return "", fmt.Errorf("%s is a workbook; save its sheet beside it as \"CSV UTF-8\", named %s.csv", books[0], name)
	}
	switch len(found) {
	case 0:
		return "", fmt.Errorf("%s: no %s.csv, %[2]s.csv.gz or %[2]s.parquet: %w", dir, name, fs.ErrNotExist)
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("%s and %s both hold the table %s; remove one", found[0], found[1], name)
}

// OpenInput opens path, or standard input for "-", so that it can be read more
// than once: a pipe is first copied to an unnamed temporary file.
func OpenInput(path string) (*os.File, error) {
	in := os.Stdin
	if path != "-" {
		var err error
		if in, err = os.Open(path); err != nil {
			return nil, err
		}
		if info, err := in.Stat(); err == nil && info.Mode().IsRegular() {
			return in, nil
		}
		defer func() { _ = in.Close() }() // only read
	}
	tmp, err := os.CreateTemp("", "nodecast-input-")
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(tmp, in)
	if err = errors.Join(err, os.Remove(tmp.Name())); err != nil {
		return nil, errors.Join(fmt.Errorf("reading %s: %w", InputName(path), err), tmp.Close())
	}
	return tmp, nil
}

// InputName is what messages call the input at path.
func InputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// Open reads the table at path, or standard input for "-". Its header is the
// first row that has all the required columns.
func Open(path string, opt Options, required ...string) (*Reader, error) {
	file, err := OpenInput(path)
	if err != nil {
		return nil, err
	}
	return Read(file, InputName(path), opt, required...)
}

// Read is Open for a file from OpenInput. It takes over closing the file.
func Read(file *os.File, name string, opt Options, required ...string) (*Reader, error) {
	r := &Reader{name: name, opt: opt, file: file, orders: map[int]DateOrder{}, decimal: opt.Decimal}
	if r.opt.Zone == nil {
		r.opt.Zone = time.UTC
	}
	r.open = func() (source, header, error) {
		info, err := file.Stat()
		if err != nil {
			return nil, header{}, err
		}
		data := io.NewSectionReader(file, 0, info.Size())
		if hasMagic(data, "PAR1") {
			return openParquet(data, opt.Rename, required)
		}
		return openText(data, opt.Rename, required)
	}
	var err error
	if r.src, r.head, err = r.open(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", name, err), file.Close())
	}
	return r, nil
}

func hasMagic(data io.ReaderAt, magic string) bool {
	head := make([]byte, len(magic))
	n, _ := data.ReadAt(head, 0) // a short or unreadable file has no magic, and its reader says why
	return string(head[:n]) == magic
}

// Close releases the file.
func (r *Reader) Close() { _ = r.file.Close() } // only read

// Name is what messages call the file.
func (r *Reader) Name() string { return r.name }

// Columns are the header's names after renaming, in lower case with
// underscores for spaces. A column without a heading has an empty name.
func (r *Reader) Columns() []string { return r.head.columns }

// Renamed lists our names for the columns that the options' Rename found in this table.
func (r *Reader) Renamed() []string { return r.head.renamed }

// Index is the position of a column, or -1. The cell methods read column -1 as empty.
func (r *Reader) Index(name string) int { return r.head.index(name) }

// Line is the line on which the current row begins; in Parquet, its row number.
func (r *Reader) Line() int { return r.src.line() }

// Next moves to the next row that is not empty.
func (r *Reader) Next() bool {
	if r.err != nil {
		return false
	}
	var err error
	if r.row, err = r.src.next(); err != nil && !errors.Is(err, io.EOF) {
		r.Fail(-1, "%w", err)
	}
	return err == nil
}

// Err is the first fault met, or nil.
func (r *Reader) Err() error { return r.err }

// Fail records a fault in a column of the current row, or in the whole row for -1.
func (r *Reader) Fail(col int, format string, args ...any) {
	if r.err != nil {
		return
	}
	place := fmt.Sprintf("%s: line %d", r.name, r.Line())
	if col >= 0 {
		place += ", column " + r.head.columns[col]
	}
	r.err = fmt.Errorf("%s: %w", place, fmt.Errorf(format, args...))
}

func (r *Reader) cell(col int) []byte {
	if col < 0 || r.err != nil {
		return nil
	}
	return trim(r.row[col])
}

func trim(b []byte) []byte {
	plain := func(c byte) bool { return c > ' ' && c < utf8.RuneSelf }
	if len(b) == 0 || plain(b[0]) && plain(b[len(b)-1]) {
		return b
	}
	return bytes.TrimFunc(b, func(c rune) bool { return unicode.IsSpace(c) || c == 0 }) // fixed-width exports pad with NUL
}

// Bytes is a cell's text, valid until Next.
func (r *Reader) Bytes(col int) []byte {
	b := r.cell(col)
	if !utf8.Valid(b) {
		r.Fail(col, "%.60q is not UTF-8; save the file as \"CSV UTF-8\"", b)
		return nil
	}
	if r.head.separator == 0 {
		return b
	}
	if len(b) > 0 && b[0] == '\'' && isFormula(string(b)) {
		b = b[1:]
	}
	// Text pasted from a web page has no-break spaces, which would split a group in two unseen.
	if noBreak := []byte("\u00a0"); bytes.Contains(b, noBreak) {
		b = bytes.ReplaceAll(b, noBreak, []byte(" "))
	}
	return b
}

// Text is a cell's text.
func (r *Reader) Text(col int) string { return string(r.Bytes(col)) }

// Number is a cell's value, or NaN where it is missing.
func (r *Reader) Number(col int) float64 {
	b := r.cell(col)
	// Parquet's numbers are typed, whatever mark the CSV files beside it have.
	point := r.head.separator == 0 || r.head.separator != ';' && r.decimal != ',' || r.decimal == '.'
	if x, ok := plainNumber(b, point); ok {
		return x
	}
	x, err := parseNumber(string(b), r.decimal)
	if errors.Is(err, errNumberMark) {
		r.learnDecimal(b)
		x, err = parseNumber(string(b), r.decimal)
	}
	if err != nil {
		r.Fail(col, "%.60q %w", b, err)
		return math.NaN()
	}
	return x
}

// IsNumber reports whether Number can read the cell, so that a caller can tell
// a column of notes from a column of signals.
func (r *Reader) IsNumber(col int) bool {
	_, err := parseNumber(string(r.cell(col)), r.decimal)
	return err == nil || errors.Is(err, errNumberMark)
}

// lastTime remembers the last cell that Time parsed: neighbouring rows mostly share it.
type lastTime struct {
	col  int
	text []byte
	time time.Time
}

// Time is a cell's time in UTC, or the zero time where it is missing.
func (r *Reader) Time(col int) time.Time {
	b := r.cell(col)
	if col == r.clock.col && bytes.Equal(b, r.clock.text) {
		return r.clock.time
	}
	if isMissing(string(b)) {
		return time.Time{}
	}
	order, learnt := r.orders[col]
	if !learnt {
		order = r.opt.Dates
	}
	t, seen, err := parseTime(string(b), r.opt.Zone, order)
	if errors.Is(err, errDateOrder) {
		t, seen, err = parseTime(string(b), r.opt.Zone, r.learnOrder())
	}
	if err != nil {
		r.Fail(col, "%.60q %w", b, err)
		return time.Time{}
	}
	if seen != AnyOrder {
		r.orders[col] = seen
	}
	r.clock = lastTime{col, append(r.clock.text[:0], b...), t}
	return t
}

// survey shows the file's cells to visit, from the top, until it returns true.
// A fault ends the survey quietly: the main pass will meet and report it.
func (r *Reader) survey(visit func(col int, cell []byte) bool) {
	src, _, err := r.open()
	for err == nil {
		var row [][]byte
		row, err = src.next()
		for col, cell := range row {
			if visit(col, trim(cell)) {
				return
			}
		}
	}
}

// learnOrder looks for a date anywhere in the file that can be read only one way.
func (r *Reader) learnOrder() (order DateOrder) {
	r.survey(func(_ int, cell []byte) bool {
		if numericDate().Match(cell) {
			_, order, _ = parseTime(string(cell), time.UTC, AnyOrder) // a bad date is no evidence
		}
		return order != AnyOrder
	})
	return order
}

// learnDecimal looks for a number anywhere in the file that shows its decimal
// mark. Without one, a point is a decimal point unless semicolons part the cells.
func (r *Reader) learnDecimal(doubtful []byte) {
	r.survey(func(_ int, cell []byte) bool {
		if digits := string(cell); bytes.ContainsAny(cell, ".,") && numberShape().MatchString(digits) {
			if _, err := parseNumber(digits, 0); err == nil {
				r.decimal = decimalMark(digits)
			}
		}
		return r.decimal != 0
	})
	if r.decimal == 0 && r.head.separator != ';' && bytes.Contains(doubtful, []byte(".")) {
		r.decimal = '.'
	}
}
