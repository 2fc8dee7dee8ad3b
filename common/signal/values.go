package signal

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"math/bits"
)

// Values holds a reading of each built-in signal that a host has. The zero
// value has none: a missing signal is absent, never zero.
type Values struct {
	present uint64
	value   [Count]float32
}

// Set records a reading. One that is not finite leaves the signal missing.
func (v *Values) Set(id ID, x float64) {
	if !(math.Abs(x) <= math.MaxFloat32) {
		v.present &^= 1 << id
		v.value[id] = 0
		return
	}
	v.present |= 1 << id
	v.value[id] = float32(x)
}

// Get returns a reading, if there is one.
func (v *Values) Get(id ID) (float64, bool) { return float64(v.value[id]), v.present&(1<<id) != 0 }

// All yields the readings in order of ID.
func (v *Values) All() iter.Seq2[ID, float32] {
	return func(yield func(ID, float32) bool) {
		for rest := v.present; rest != 0; rest &= rest - 1 {
			id := ID(bits.TrailingZeros64(rest))
			if !yield(id, v.value[id]) {
				return
			}
		}
	}
}

// MarshalBinary writes a 64-bit mask of the signals present, then a float32
// for each, all little-endian.
func (v *Values) MarshalBinary() ([]byte, error) {
	out := make([]byte, 0, 8+4*bits.OnesCount64(v.present))
	out = binary.LittleEndian.AppendUint64(out, v.present)
	for _, x := range v.All() {
		out = binary.LittleEndian.AppendUint32(out, math.Float32bits(x))
	}
	return out, nil
}

// UnmarshalBinary reads what MarshalBinary wrote. It skips signals that a
// newer agent added, and refuses readings that are not finite.
func (v *Values) UnmarshalBinary(data []byte) error {
	if len(data) < 8 || len(data) != 8+4*bits.OnesCount64(binary.LittleEndian.Uint64(data)) {
		return fmt.Errorf("signals: %d bytes do not match their mask", len(data))
	}
	*v = Values{present: binary.LittleEndian.Uint64(data) & (1<<Count - 1)}
	data = data[8:]
	for id := range v.All() {
		x := math.Float32frombits(binary.LittleEndian.Uint32(data))
		data = data[4:]
		if !(math.Abs(float64(x)) <= math.MaxFloat32) {
			return fmt.Errorf("signal %s is %v", id, x)
		}
		v.value[id] = x
	}
	return nil
}
