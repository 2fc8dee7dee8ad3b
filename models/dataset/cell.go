package dataset

import "math"

// Cell is a reading in 16 bits: a sign, 6 bits of exponent and 9 of mantissa.
// It spans 1e-6 to 1.7e13, so error rates and bytes of memory both fit, to 0.1%;
// whole numbers up to 1024 are exact. Cells sort as their readings do, and a
// cell read as an integer is close to the reading's logarithm.
type Cell int16

// Missing is the cell of no reading.
const Missing Cell = math.MinInt16

const (
	droppedBits = 14                      // of float32's 23 bits of mantissa
	octave      = 1 << (23 - droppedBits) // cells from x to 2x
	lowestCell  = (127 - 20) * octave     // float32's exponent of 2^-20
	signBit     = 1 << 31
)

// Pack rounds a reading to a cell. NaN is Missing, and only zero becomes zero.
func Pack(x float32) Cell {
	bits := math.Float32bits(x)
	size := bits &^ signBit
	if size == 0 {
		return 0
	}
	if math.IsNaN(float64(x)) {
		return Missing
	}
	c := Cell(min(max(int32((size+1<<(droppedBits-1))>>droppedBits)-lowestCell, 1), math.MaxInt16))
	negative := Cell(int32(bits) >> 31)
	return c ^ negative - negative
}

// Value is the reading that a cell holds.
func (c Cell) Value() float32 {
	if c == Missing {
		return float32(math.NaN())
	}
	size, sign := c.bits()
	return math.Float32frombits(size | sign)
}

// bits gives the two parts of a reading's float32, without a branch.
func (c Cell) bits() (size, sign uint32) {
	negative := int32(c) >> 31
	cells := int32(c) ^ negative - negative
	return uint32((cells + lowestCell) << droppedBits & (-cells >> 31)), uint32(negative) & signBit
}
