package durable

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type thing struct {
	Name    string
	Weights []float32
}

var format = Format[thing]{Name: "thing", Version: 1}

func TestSaveAndLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	if err := format.Save(path, &thing{"a", []float32{1, 2}}); err != nil {
		t.Fatal(err)
	}
	if got, err := format.Load(path); err != nil || got.Name != "a" || got.Weights[1] != 2 {
		t.Errorf("%v, %v", got, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
	for other, want := range map[Format[thing]]string{{"thing", 2}: "thing format 1, but this release reads format 2", {"model", 1}: "not a model"} {
		if _, err := other.Load(path); err == nil || !strings.Contains(err.Error(), path+": line 1") || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v", other, err)
		}
	}
}

func TestANameNeedNotBeUTF8(t *testing.T) {
	const mount = "/media/caf\xe9"
	data, err := format.Encode(&thing{Name: mount})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := format.Decode(data); err != nil || got.Name != mount {
		t.Errorf("%v, %v", got, err)
	}
}

func TestEveryCutAndFlipIsFound(t *testing.T) {
	sealed, record := format.Seal([]byte("payload")), AppendRecord(nil, []byte("payload"))
	flip := func(data []byte, i int) []byte {
		data = bytes.Clone(data)
		data[i] ^= 0x10
		return data
	}
	for i := range sealed {
		for _, bad := range [][]byte{sealed[:i], flip(sealed, i)} {
			if _, err := format.Unseal(bad); !errors.Is(err, ErrDamaged) {
				t.Errorf("%q: %v", bad, err)
			}
		}
	}
	for i := range record {
		if _, _, err := NextRecord(record[:i]); !errors.Is(err, ErrTorn) {
			t.Errorf("cut at %d: %v", i, err)
		}
		if _, _, err := NextRecord(flip(record, i)); !errors.Is(err, ErrDamaged) {
			t.Errorf("flip at %d: %v", i, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(format.Seal([]byte{0xa0}))
	f.Add(AppendRecord(nil, []byte("x")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if payload, rest, err := NextRecord(data); err == nil && !bytes.Equal(append(AppendRecord(nil, payload), rest...), data) {
			t.Error("an accepted record does not write back the same")
		}
		if v, err := format.Decode(format.Seal(data)); (v == nil) == (err == nil) {
			t.Errorf("%v, %v", v, err)
		}
		if payload, err := format.Unseal(data); err == nil && !bytes.Contains(data, payload) {
			t.Error("the payload is not from the data")
		}
	})
}
