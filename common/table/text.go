package table

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxRowBytes  = 1 << 20 // a row of the widest table takes a tenth of this
	maxTitleRows = 100     // rows that may stand above the header
	separators   = ",;\t|"
)

// textSource reads delimited text. Rows without quotes, which are nearly all,
// are cut in place; encoding/csv reads the others.
type textSource struct {
	lines       *bufio.Scanner
	read, began int
	separator   byte
	headings    []string
	cells       [][]byte
	quoted      []byte
	buffer      *bufio.Reader
}

func openText(data *io.SectionReader, rename map[string]string, required []string) (source, header, error) {
	if hasMagic(data, "PK\x03\x04") || hasMagic(data, "\xd0\xcf\x11\xe0") {
		return nil, header{}, errors.New("this is a workbook or zip archive; save the sheet as \"CSV UTF-8\"")
	}
	var in io.Reader = data
	if hasMagic(data, "\x1f\x8b") {
		var err error
		if in, err = gzip.NewReader(bufio.NewReaderSize(data, 1<<16)); err != nil {
			return nil, header{}, err
		}
	}
	s := &textSource{
		lines:  bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop))),
		buffer: bufio.NewReader(nil),
	}
	s.lines.Buffer(make([]byte, 1<<16), maxRowBytes)
	s.lines.Split(scanLine)
	h, err := s.findHeader(rename, required)
	return s, h, err
}

// scanLine ends a line at LF, CRLF or a lone CR.
func scanLine(data []byte, atEOF bool) (int, []byte, error) {
	advance, line, err := bufio.ScanLines(data, atEOF)
	searched := line
	if advance == 0 && len(data) > 0 {
		searched = data[:len(data)-1] // a last CR may be half of a CRLF
	}
	if i := bytes.IndexByte(searched, '\r'); i >= 0 {
		return i + 1, data[:i], nil
	}
	return advance, line, err
}

// findHeader takes the first line that has the required columns under some
// separator. Failing that, it reports on the line that came closest.
func (s *textSource) findHeader(rename map[string]string, required []string) (header, error) {
	var best header
	bestLine, bestScore := 0, -1
	for s.read < maxTitleRows && s.lines.Scan() {
		s.read++
		if len(trim(s.lines.Bytes())) == 0 {
			continue
		}
		for _, separator := range []byte(separators) {
			headings, err := s.unquote(s.lines.Bytes(), separator)
			if err != nil {
				continue
			}
			h := newHeader(headings, separator, rename)
			score := (len(required)-len(h.missing(required)))*maxRowBytes + len(headings)
			if score > bestScore {
				best, bestLine, bestScore = h, s.read, score
				s.headings, s.separator = headings, separator
			}
		}
		if bestLine > 0 && len(best.missing(required)) == 0 {
			break
		}
	}
	if err := s.scanErr(); err != nil {
		return best, fmt.Errorf("line %d: %w", s.read+1, err)
	}
	if bestLine == 0 {
		return best, fmt.Errorf("line 1: no header; expected the columns %v", required)
	}
	s.began = bestLine
	if err := best.check(required); err != nil {
		return best, fmt.Errorf("line %d: %w", bestLine, err)
	}
	return best, nil
}

func (s *textSource) scanErr() error {
	err := s.lines.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("the row is longer than the limit of %d bytes", maxRowBytes)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the compressed file is cut short")
	}
	return err
}

func (s *textSource) unquote(row []byte, separator byte) ([]string, error) {
	s.buffer.Reset(bytes.NewReader(row))
	r := csv.NewReader(s.buffer)
	r.Comma, r.TrimLeadingSpace, r.LazyQuotes = rune(separator), separator != '\t', true
	return r.Read()
}

func (s *textSource) line() int { return s.began }

func (s *textSource) next() ([][]byte, error) {
	for {
		s.read++
		s.began = s.read
		// On a read error the scanner still yields the partial last line.
		more := s.lines.Scan()
		if err := s.scanErr(); err != nil {
			return nil, err
		}
		if !more {
			return nil, io.EOF
		}
		if err := s.split(s.lines.Bytes()); err != nil {
			return nil, err
		}
		width := len(s.headings)
		if allEmpty(s.cells) || s.repeatsHeader() {
			continue
		}
		if len(s.cells) < width && slices.ContainsFunc(s.headings[len(s.cells):], func(h string) bool { return h != "" }) ||
			len(s.cells) > width && !allEmpty(s.cells[width:]) {
			return nil, fmt.Errorf("%d cells, but the header has %d, parted by %q", len(s.cells), width, s.separator)
		}
		for len(s.cells) < width {
			s.cells = append(s.cells, nil)
		}
		return s.cells[:width], nil
	}
}

func allEmpty(cells [][]byte) bool {
	return !slices.ContainsFunc(cells, func(c []byte) bool { return len(trim(c)) > 0 })
}

// repeatsHeader finds the seam of two files joined with cat. With one column,
// a row equal to the header could be data.
func (s *textSource) repeatsHeader() bool {
	return len(s.cells) > 1 && slices.EqualFunc(s.cells, s.headings, func(c []byte, h string) bool { return string(c) == h })
}

func (s *textSource) split(row []byte) error {
	cells := s.cells[:0]
	if bytes.IndexByte(row, '"') < 0 {
		s.cells = cut(cells, row, s.separator)
		return nil
	}
	s.quoted = append(s.quoted[:0], row...)
	for open := s.endsInQuotes(row, false); open; open = s.endsInQuotes(s.lines.Bytes(), true) {
		if len(s.quoted) > maxRowBytes || !s.lines.Scan() {
			return errors.New("a quote opens here and is never closed")
		}
		s.read++
		s.quoted = append(append(s.quoted, '\n'), s.lines.Bytes()...)
	}
	record, err := s.unquote(s.quoted, s.separator)
	for _, cell := range record {
		cells = append(cells, []byte(cell))
	}
	s.cells = cells
	return err
}

// cut appends the pieces of row between separators. It tests eight bytes at
// once, because a branch for each byte is mispredicted at every cell's end.
func cut(cells [][]byte, row []byte, separator byte) [][]byte {
	const ones, low7 = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	start, i := 0, 0
	for ; i+8 <= len(row); i += 8 {
		x := binary.LittleEndian.Uint64(row[i:]) ^ ones*uint64(separator)
		for zeros := ^(x&low7 + low7 | x | low7); zeros != 0; zeros &= zeros - 1 {
			end := i + bits.TrailingZeros64(zeros)/8
			cells, start = append(cells, row[start:end]), end+1
		}
	}
	for ; i < len(row); i++ {
		if row[i] == separator {
			cells, start = append(cells, row[start:i]), i+1
		}
	}
	return append(cells, row[start:])
}

// endsInQuotes reports whether a quoted cell runs on past this line. A quote
// opens a cell only at its start, so that 3.5" stays text.
func (s *textSource) endsInQuotes(line []byte, inside bool) bool {
	mayOpen := !inside
	for _, c := range line {
		switch {
		case c == '"' && (inside || mayOpen):
			inside, mayOpen = !inside, true // a doubled quote closes and opens again
		case !inside && c != ' ':
			mayOpen = c == s.separator
		}
	}
	return inside
}
