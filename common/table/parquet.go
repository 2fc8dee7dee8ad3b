package table

import (
	"errors"
	"fmt"
	"io"
	"math/big"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

const (
	parquetBatch = 256     // rows read or written at a time
	parquetGroup = 1 << 17 // rows in a written group, which bounds the writer's memory
)

// parquetSource presents typed values as text, so that both kinds of file
// share one set of rules for numbers and times.
type parquetSource struct {
	rows    parquet.Rows
	types   []parquet.Type
	batch   []parquet.Row
	pending []parquet.Row
	cells   [][]byte
	read    int
}

// guard turns the library's panic on a damaged file into an error.
func guard(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("damaged Parquet: %v", p)
	}
}

func openParquet(data *io.SectionReader, rename map[string]string, required []string) (_ source, _ header, err error) {
	defer guard(&err)
	file, err := parquet.OpenFile(data, data.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, header{}, fmt.Errorf("damaged Parquet: %w", err)
	}
	s := &parquetSource{batch: make([]parquet.Row, parquetBatch)}
	var headings []string
	for _, field := range file.Schema().Fields() {
		if !field.Leaf() || field.Repeated() {
			return nil, header{}, fmt.Errorf("column %q is nested; a table has only plain columns", field.Name())
		}
		name := field.Name()
		if name == "__index_level_0__" { // pandas's row numbers
			name = ""
		}
		headings, s.types = append(headings, name), append(s.types, field.Type())
	}
	s.rows, s.cells = parquet.MultiRowGroup(file.RowGroups()...).Rows(), make([][]byte, len(headings))
	h := newHeader(headings, 0, rename)
	return s, h, h.check(required)
}

func (s *parquetSource) line() int { return s.read }

func (s *parquetSource) next() (_ [][]byte, err error) {
	defer guard(&err)
	for {
		for len(s.pending) == 0 {
			n, err := s.rows.ReadRows(s.batch)
			if err != nil && (n == 0 || !errors.Is(err, io.EOF)) {
				return nil, err
			}
			s.pending = s.batch[:n]
		}
		for i, v := range s.pending[0] {
			s.cells[i] = appendValue(s.cells[i][:0], v, s.types[i])
		}
		s.pending = s.pending[1:]
		s.read++
		if !allEmpty(s.cells) {
			return s.cells, nil
		}
	}
}

func appendValue(dst []byte, v parquet.Value, typ parquet.Type) []byte {
	if v.IsNull() {
		return dst
	}
	switch v.Kind() {
	case parquet.Boolean:
		if v.Boolean() {
			return append(dst, '1')
		}
		return append(dst, '0')
	case parquet.Float:
		return strconv.AppendFloat(dst, float64(v.Float()), 'f', -1, 32)
	case parquet.Double:
		return strconv.AppendFloat(dst, v.Double(), 'f', -1, 64)
	case parquet.Int32:
		return appendInteger(dst, int64(v.Int32()), typ)
	case parquet.Int64:
		return appendInteger(dst, v.Int64(), typ)
	case parquet.Int96: // Spark's timestamps: nanoseconds into a Julian day
		const julian1970 = 2_440_588
		w := v.Int96()
		return time.Unix((int64(w[2])-julian1970)*86400, int64(w[1])<<32|int64(w[0])).UTC().AppendFormat(dst, time.RFC3339Nano)
	default:
		return appendBytes(dst, v.ByteArray(), typ)
	}
}

// appendBytes appends text as it is, and a decimal, which is stored as big-endian two's complement, in digits.
func appendBytes(dst, b []byte, typ parquet.Type) []byte {
	if annotation := typ.LogicalType(); annotation != nil && len(b) > 0 {
		if decimal, ok := annotation.Value.(*format.DecimalType); ok {
			n := new(big.Int).SetBytes(b)
			if b[0] >= 0x80 {
				n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
			}
			return fmt.Appendf(dst, "%de-%d", n, decimal.Scale)
		}
	}
	return append(dst, b...)
}

func appendInteger(dst []byte, n int64, typ parquet.Type) []byte {
	if annotation := typ.LogicalType(); annotation != nil {
		switch logical := annotation.Value.(type) {
		case *format.DateType:
			return time.Unix(n*86400, 0).UTC().AppendFormat(dst, time.DateOnly)
		case *format.DecimalType:
			return fmt.Appendf(dst, "%de-%d", n, logical.Scale)
		case *format.TimestampType:
			layout := time.RFC3339Nano
			if !logical.IsAdjustedToUTC {
				layout = "2006-01-02T15:04:05.999999999"
			}
			return time.Unix(0, n*int64(logical.Unit.Value.Duration())).UTC().AppendFormat(dst, layout)
		}
	}
	return strconv.AppendInt(dst, n, 10)
}

// orderedGroup keeps the columns in the order given; parquet.Group sorts them.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

// parquetSink takes its columns' types from the first row.
type parquetSink struct {
	out     io.Writer
	columns []string
	writer  *parquet.GenericWriter[any]
	values  []parquet.Value // of the rows not yet handed over
	rows    []parquet.Row
}

func (s *parquetSink) start(first []Cell) {
	group := orderedGroup{Group: parquet.Group{}}
	for i, name := range s.columns {
		node := parquet.String()
		switch first[i].kind {
		case numberCell:
			node = parquet.Leaf(parquet.DoubleType)
		case float32Cell:
			node = parquet.Leaf(parquet.FloatType)
		case boolCell:
			node = parquet.Leaf(parquet.BooleanType)
		case timeCell:
			node = parquet.Timestamp(parquet.Millisecond)
		case textCell:
			node = parquet.Encoded(node, &parquet.RLEDictionary)
		}
		group.Group[name] = parquet.Optional(node)
		group.fields = append(group.fields, parquet.Group{name: group.Group[name]}.Fields()...)
	}
	s.writer = parquet.NewGenericWriter[any](s.out, parquet.NewSchema("nodecast", group),
		parquet.Compression(&parquet.Zstd), parquet.MaxRowsPerRowGroup(parquetGroup))
}

func (s *parquetSink) row(cells []Cell) error {
	if s.writer == nil {
		s.start(cells)
	}
	first := len(s.values)
	for i, c := range cells {
		v, defined := parquet.NullValue(), 1
		switch {
		case c.missing():
			defined = 0
		case c.kind == numberCell:
			v = parquet.DoubleValue(c.number)
		case c.kind == float32Cell:
			v = parquet.FloatValue(float32(c.number))
		case c.kind == boolCell:
			v = parquet.BooleanValue(c.number != 0)
		case c.kind == timeCell:
			v = parquet.Int64Value(int64(c.number))
		default:
			v = parquet.ByteArrayValue([]byte(c.text))
		}
		s.values = append(s.values, v.Level(0, defined, i))
	}
	if s.rows = append(s.rows, s.values[first:]); len(s.rows) < parquetBatch {
		return nil
	}
	return s.flush()
}

func (s *parquetSink) flush() error {
	_, err := s.writer.WriteRows(s.rows)
	s.values, s.rows = s.values[:0], s.rows[:0]
	return err
}

func (s *parquetSink) close() error {
	if s.writer == nil {
		s.start(make([]Cell, len(s.columns)))
	}
	if err := s.flush(); err != nil {
		return err
	}
	return s.writer.Close()
}
