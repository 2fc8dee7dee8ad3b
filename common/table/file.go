package table

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/gzip"
)

// WriteFile writes a table that appears at path whole or not at all. The
// path's ending chooses the format: .parquet, .csv.gz, or else CSV.
func WriteFile(path string, columns []string, rows func(*Writer) error) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // removes the file only if it was not finished
	format, out, finish := CSV, io.Writer(file), func() error { return nil }
	if strings.HasSuffix(path, ".parquet") {
		format = Parquet
	} else if strings.HasSuffix(path, ".gz") {
		zipper := gzip.NewWriter(file)
		out, finish = zipper, zipper.Close
	}
	w := NewWriter(out, format, columns...)
	if err := rows(w); err != nil {
		return err
	}
	if err = cmp.Or(w.Close(), finish()); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
