package tree

import (
	"math"
	"math/bits"
)

// sums packs three totals over some rows into one word, so that one addition
// updates a histogram's bin. From the top: a signed quantity a, a quantity b
// that is never negative, and the count of rows. The booster keeps gradients
// and curvatures in a and b; the forest, the weights of failed and healthy rows.
type sums int64

// packing says where the fields of sums lie, and what one unit of each is worth.
type packing struct {
	aShift, bShift   uint
	bMask, countMask sums
	aUnit, bUnit     float64
}

func (p *packing) a(s sums) float64 { return float64(s>>(p.aShift&63)) * p.aUnit }
func (p *packing) b(s sums) float64 { return float64(s>>(p.bShift&63)&p.bMask) * p.bUnit }
func (p *packing) count(s sums) int { return int(s & p.countMask) }

// pack sets out[row] for the given rows and returns their total. Units are as
// small as they can be with no subset overflowing. Each row's rounding error is
// carried to the next, so that values below one unit still count.
func (p *packing) pack(out []sums, rows []uint32, a, b []float32) (total sums) {
	countBits := uint(bits.Len(uint(len(rows))))
	bBits := (64 - countBits) / 2
	p.bShift, p.aShift = countBits, countBits+bBits
	p.countMask, p.bMask = 1<<countBits-1, 1<<bBits-1

	const tiny = 1e-30 // keeps the units above zero
	aSum, aSize, bSum := 0.0, tiny, tiny
	for _, row := range rows {
		aSum += float64(a[row])
		aSize += math.Abs(float64(a[row]))
		bSum += float64(b[row])
	}
	const margin = 2 // units left for rounding
	p.aUnit = (aSize + math.Abs(aSum)) / 2 / float64(int64(1)<<(63-p.aShift)-margin)
	p.bUnit = bSum / float64(p.bMask-margin)

	// Rises and falls carry their errors apart, which bounds the sum of either.
	const fraction = 24 // bits kept below a unit
	const below = 1<<fraction - 1
	aScale, bScale := (1<<fraction)/p.aUnit, (1<<fraction)/p.bUnit
	var rise, fall, curve int64
	for _, row := range rows {
		v := int64(float64(a[row]) * aScale)
		rise, fall = rise&below+v&^(v>>63), fall&below-v&(v>>63)
		curve = curve&below + int64(float64(b[row])*bScale)
		s := sums((rise>>fraction-fall>>fraction)<<(p.aShift&63) + curve>>fraction<<(p.bShift&63) + 1)
		out[row] = s
		total += s
	}
	return total
}
