package store

import (
	"bytes"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/nodecast/nodecast/common/wire"
)

// The store itself is tested in package broker, on real servers.

func FuzzUnpack(f *testing.F) {
	f.Add([]byte(Bundle{}.Add("a", time.Unix(1, 0), wire.NewParcel(2).Add([]byte("report")))))
	f.Fuzz(func(t *testing.T, bundle []byte) {
		reports, _ := unpack(nil, bundleFormat.Seal(bundle)) // it returns what was whole
		size := 0
		for _, d := range reports {
			size += 1 + len(d.Data)
		}
		if size > len(bundle) {
			t.Fatalf("%d bytes of reports came from %d", size, len(bundle))
		}
	})
}

func FuzzInspect(f *testing.F) {
	var seed []byte
	for _, it := range []item{{Kind: itemPreface, Data: []byte("secrets")}, {Kind: itemRecord, Name: recordRoot + "a.b"}, {Kind: itemEnd}} {
		data, err := cbor.Marshal(it)
		if err != nil {
			f.Fatal(err)
		}
		seed = append(seed, data...)
	}
	f.Add(seed)
	compressor, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, items []byte) {
		file := compressor.EncodeAll(items, backupFormat.Seal(nil))
		_, whole := Inspect(bytes.NewReader(file))
		if _, cut := Inspect(bytes.NewReader(file[:len(file)-1])); cut == nil || bytes.Equal(items, seed) && whole != nil {
			t.Fatalf("the whole file gave %v, and a cut one %v", whole, cut)
		}
	})
}
