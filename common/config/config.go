// Package config reads both programs' TOML files strictly: a key that means
// nothing is an error, with the nearest one that does.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"
)

// maxSize is a hundred times the commented example.
const maxSize = 1 << 20

// Load reads the file at path over the defaults already in *into. If optional,
// a missing file leaves them as they are. On an error *into may be half changed.
func Load[T any](path string, optional bool, into *T) error {
	f, err := os.Open(path)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if len(data) > maxSize {
		return fmt.Errorf("%s: larger than the limit of %d bytes", path, maxSize)
	}
	return Parse(path, data, into)
}

// Parse is Load for a file's content.
func Parse[T any](name string, data []byte, into *T) error {
	err := toml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff")))).DisallowUnknownFields().Decode(into)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		known := keys(reflect.TypeFor[T](), "")
		var all []error
		for _, e := range unknown.Errors {
			line, _ := e.Position()
			key := strings.Join(e.Key(), ".")
			all = append(all, fmt.Errorf("%s: line %d: unknown key %q; did you mean %q?", name, line, key, nearest(key, known)))
		}
		return errors.Join(all...)
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return fmt.Errorf("%s: line %d: %s", name, line, strings.TrimPrefix(bad.Error(), "toml: "))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// keys lists the dotted keys that t's toml tags define.
func keys(t reflect.Type, prefix string) []string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	var all []string
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("toml"), ","); name != "" && name != "-" {
			all = append(append(all, prefix+name), keys(f.Type, prefix+name+".")...)
		}
	}
	return all
}

// nearest also compares last parts alone, to find a key put in the wrong section.
func nearest(key string, known []string) string {
	leaf := func(k string) string { return k[strings.LastIndex(k, ".")+1:] }
	best, least := "", maxSize
	for _, k := range known {
		whole := levenshtein.ComputeDistance(key, k)
		if d := min(2*whole, 2*levenshtein.ComputeDistance(leaf(key), leaf(k))+1); d < least {
			best, least = k, d
		}
	}
	return best
}
