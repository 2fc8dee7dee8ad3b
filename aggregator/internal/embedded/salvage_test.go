package embedded

import (
	"bytes"
	"testing"

	"github.com/minio/highwayhash"
)

// Real files are damaged in package broker's tests.

func FuzzWholeMessages(f *testing.F) {
	f.Add(append([]byte{30, 0, 0, 0}, make([]byte, 26)...))
	sum, err := highwayhash.New64(make([]byte, highwayhash.Size))
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, block []byte) {
		whole, _ := wholeMessages(block, sum)
		if again, damaged := wholeMessages(whole, sum); damaged || !bytes.Equal(again, whole) {
			t.Fatalf("what was kept, %x, is not whole", whole)
		}
	})
}
