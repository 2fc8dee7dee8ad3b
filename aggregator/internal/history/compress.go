package history

import (
	"fmt"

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
	sealed, err := decompressor.DecodeAll(data, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", durable.ErrDamaged, err)
	}
	return format.Decode(sealed)
}
