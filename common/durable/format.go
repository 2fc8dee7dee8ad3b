// Package durable stores data so that a crash leaves it whole and damage is
// found: versioned, checksummed files and values, and append-only records.
package durable

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"

	"github.com/fxamacker/cbor/v2"
	"github.com/google/renameio/v2"
)

// ErrDamaged marks stored data that is cut short or fails its checksum.
var ErrDamaged = errors.New("damaged")

// Format is a stored form of T. Sealed data is the line "nodecast NAME VERSION\n",
// the payload's length as 8 bytes, the payload, and the CRC-32C of all before
// it as 4 bytes. Numbers are little-endian.
type Format[T any] struct {
	Name    string // one word, such as "model"
	Version int
}

const lengthSize, sumSize = 8, 4

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// The options are constant and valid, so building the modes cannot fail.
var (
	encoder, _ = cbor.EncOptions{Sort: cbor.SortCanonical, Time: cbor.TimeRFC3339Nano}.EncMode()
	// The names of mounts and cgroups are any bytes, and what was written must be read back.
	decoder, _ = cbor.DecOptions{MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)

// Seal wraps a payload that the caller has encoded.
func (f Format[T]) Seal(payload []byte) []byte {
	out := fmt.Appendf(make([]byte, 0, len(payload)+64), "nodecast %s %d\n", f.Name, f.Version)
	out = binary.LittleEndian.AppendUint64(out, uint64(len(payload)))
	out = append(out, payload...)
	return binary.LittleEndian.AppendUint32(out, checksum(out))
}

// Unseal checks sealed data and returns its payload, which shares data's memory.
func (f Format[T]) Unseal(data []byte) ([]byte, error) {
	line, rest, _ := bytes.Cut(data, []byte("\n"))
	var name string
	var version int
	if _, err := fmt.Sscanf(string(line[:min(len(line), 80)]), "nodecast %s %d", &name, &version); err != nil {
		return nil, fmt.Errorf("line 1: %w, or not a nodecast %s: it should start with \"nodecast %[2]s\"", ErrDamaged, f.Name)
	}
	if len(rest) < lengthSize+sumSize || binary.LittleEndian.Uint64(rest) > uint64(len(rest)-lengthSize-sumSize) {
		return nil, fmt.Errorf("%w: cut short at byte %d", ErrDamaged, len(data))
	}
	end := len(data) - sumSize
	if checksum(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, fmt.Errorf("%w: bytes 0 to %d do not match their checksum", ErrDamaged, end)
	}
	if name != f.Name {
		return nil, fmt.Errorf("line 1: this is a nodecast %s, not a %s", name, f.Name)
	}
	if version != f.Version {
		return nil, fmt.Errorf("line 1: %s format %d, but this release reads format %d; use the release that wrote it", name, version, f.Version)
	}
	return rest[lengthSize : len(rest)-sumSize], nil
}

// Encode seals v as CBOR. Equal values give equal bytes.
func (f Format[T]) Encode(v *T) ([]byte, error) {
	payload, err := encoder.Marshal(v)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", f.Name, err)
	}
	return f.Seal(payload), nil
}

// Decode reads what Encode wrote.
func (f Format[T]) Decode(data []byte) (*T, error) {
	payload, err := f.Unseal(data)
	if err != nil {
		return nil, err
	}
	v := new(T)
	if err := decoder.Unmarshal(payload, v); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return v, nil
}

// Save writes v to a file for the owner alone, with WriteFile's guarantees.
func (f Format[T]) Save(path string, v *T) error {
	data, err := f.Encode(v)
	if err != nil {
		return err
	}
	return WriteFile(path, data, 0o600)
}

// Load reads what Save wrote. A missing file gives fs.ErrNotExist.
func (f Format[T]) Load(path string) (*T, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	v, err := f.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return v, nil
}

// WriteFile replaces a file in one step. Once it returns, the new content
// survives power loss; if it fails, the old content is intact.
func WriteFile(path string, data []byte, perm os.FileMode) error {
	dir := filepath.Dir(path)
	if err := renameio.WriteFile(path, data, perm, renameio.WithTempDir(dir)); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return SyncDir(dir)
}

// SyncDir makes the creation, renaming or removal of a folder's files survive power loss.
func SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
