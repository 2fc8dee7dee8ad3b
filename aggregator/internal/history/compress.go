package history

import (
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/nodecast/nodecast/common/durable"
)

// maxBlob is several times the largest segment or shard before compression.
const maxBlob = 256 << 20

// The options are constant and valid, so building these cannot fail.
var (
	compressor, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxBlob), zstd.WithDecoderConcurrency(0))
)

// scratch spares the collector gigabytes when history is read. Decoding copies all that it keeps.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// Compress stores a value in its sealed format, inside a zstd frame.
func Compress[T any](format durable.Format[T], v *T) ([]byte, error) {
	sealed, err := format.Encode(v)
	if err != nil {
		return nil, err
	}
	return compressor.EncodeAll(sealed, nil), nil
}

// Decompress reads what Compress wrote.
func Decompress[T any](format durable.Format[T], data []byte) (*T, error) {
	sealed := scratch.Get().(*[]byte)
	defer scratch.Put(sealed)
	var err error
	if *sealed, err = decompressor.DecodeAll(data, (*sealed)[:0]); err != nil {
		return nil, fmt.Errorf("%w: %w", durable.ErrDamaged, err)
	}
	return format.Decode(*sealed)
}
