package table

import (
	"bytes"
	"testing"

	"github.com/parquet-go/parquet-go"
)

func TestParquetNumbersKeepTheirValues(t *testing.T) {
	pair := parquet.FixedLenByteArrayType(2)
	for name, c := range map[string]struct {
		node  parquet.Node
		value parquet.Value
		want  float64
	}{
		"a double that looks like thousands": {parquet.Leaf(parquet.DoubleType), parquet.DoubleValue(1.234), 1.234},
		"a decimal that looks like digits":   {parquet.Decimal(2, 4, pair), parquet.FixedLenByteArrayValue([]byte("\x00\x33")), 0.51},
		"a negative decimal":                 {parquet.Decimal(1, 4, pair), parquet.FixedLenByteArrayValue([]byte("\xff\x85")), -12.3},
	} {
		var file bytes.Buffer
		w := parquet.NewWriter(&file, parquet.NewSchema("", parquet.Group{"x": c.node}))
		if _, err := w.WriteRows([]parquet.Row{{c.value.Level(0, 0, 0)}}); err != nil || w.Close() != nil {
			t.Fatalf("%s: %v", name, err)
		}
		r, err := Open(save(t, file.String()), Options{Decimal: ','}, "x")
		if err != nil || !r.Next() {
			t.Fatalf("%s: no row, and error %v", name, err)
		}
		if got := r.Number(0); got != c.want {
			t.Errorf("%s: got %v, with error %v", name, got, r.Err())
		}
		r.Close()
	}
}
