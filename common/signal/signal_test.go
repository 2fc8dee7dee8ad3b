package signal

import (
	"encoding/binary"
	"math"
	"testing"
)

func TestEverySignalHasItsOwnName(t *testing.T) {
	for id := range Count {
		if found, ok := Named(id.String()); !ok || found != id || id.String() == "" {
			t.Errorf("signal %d is called %q", id, id)
		}
	}
}

func TestMissingIsNotZero(t *testing.T) {
	var sent, got Values
	sent.Set(CPU, 0)
	sent.Set(Hint, 4)
	sent.Set(Syscalls, math.NaN())
	data, _ := sent.MarshalBinary()
	// A newer agent's signal follows.
	data[7] |= 0x80
	data = binary.LittleEndian.AppendUint32(data, math.Float32bits(9))
	if err := got.UnmarshalBinary(data); err != nil || got != sent {
		t.Fatalf("%v, %v", got, err)
	}
	if _, ok := got.Get(CPU); !ok {
		t.Error("a zero went missing")
	}
	if _, ok := got.Get(Syscalls); ok {
		t.Error("NaN became a reading")
	}
	binary.LittleEndian.PutUint32(data[8:], math.Float32bits(float32(math.NaN())))
	if got.UnmarshalBinary(data) == nil || got.UnmarshalBinary(data[:10]) == nil {
		t.Error("NaN or a short message was accepted")
	}
}
