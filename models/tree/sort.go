package tree

import (
	"cmp"
	"math"
	"slices"
)

const (
	missingKey = 0
	signBit    = 1 << 31
	// radixFrom is the length from which counting beats comparing.
	radixFrom = 48
)

// Key maps numbers to integers in the same order. NaN is the lowest, and the two zeros are equal.
func Key(v float32) uint32 {
	if v != v {
		return missingKey
	}
	bits := math.Float32bits(v + 0)
	return bits ^ (uint32(int32(bits)>>31) | signBit)
}

// value undoes Key.
func value(key uint32) float32 {
	return math.Float32frombits(key ^ (uint32(int32(^key)>>31) | signBit))
}

// SortHigh sorts items by their upper 32 bits, which usually hold a Key, keeping
// the order of equals, in linear time. It overwrites spare, which is at least as long, and returns items.
func SortHigh(items, spare []uint64) []uint64 {
	if len(items) < radixFrom {
		slices.SortStableFunc(items, func(a, b uint64) int { return cmp.Compare(a>>32, b>>32) })
		return items
	}
	var starts [4][256]uint32
	for _, item := range items {
		starts[0][uint8(item>>32)]++
		starts[1][uint8(item>>40)]++
		starts[2][uint8(item>>48)]++
		starts[3][uint8(item>>56)]++
	}
	from, to := items, spare[:len(items)]
	for digit := range starts {
		start, shift, total := &starts[digit], (32+8*digit)&63, uint32(0)
		if int(start[uint8(from[0]>>shift)]) == len(from) {
			continue
		}
		for i, n := range start {
			start[i], total = total, total+n
		}
		for _, item := range from {
			at := &start[uint8(item>>shift)]
			to[*at] = item
			*at++
		}
		from, to = to, from
	}
	copy(items, from)
	return items
}
