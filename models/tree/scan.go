package tree

import "math"

// sieve is what a scan compares each bin with, in the packing's units. The kernel knows its layout.
type sieve struct {
	offset                uint64 // added to a running total: takes off what goes right, and makes the pull unsigned
	aShift, bShift, bMask uint64
	exponent              float64
	pullZero, massZero    float64 // what a pull of 0, and a mass of -L2, become under the exponent
	pull, mass            float64 // of both sides
	bar                   float64 // what a split's sum of pull²/mass must exceed
}

// scan returns the bin after which a split gains most, or 0 if none gains more
// than floor. The left side of a split after a bin is running[bin] - without.
func (r *Regressor) scan(b *bud, feature int, running []sums, without sums, floor float64) (bestBin int, gain float64) {
	from, to := 1, len(running)
	for from < to && r.count(running[from]-without) < r.MinLeaf {
		from++
	}
	for to > from && len(b.rows)-r.count(running[to-1]-without) < r.MinLeaf {
		to--
	}
	const exponent = 1 << 52   // a float of this size holds an integer in its low bits
	const rounding = 1 + 1e-12 // a gain must be more than an error of arithmetic, so the first of equals wins
	aShift, bShift := r.aShift&63, r.bShift&63
	unit, l2 := r.aUnit*r.aUnit/r.bUnit, math.Ceil(r.L2/r.bUnit)
	s := sieve{
		offset: 1<<63 - uint64(without), aShift: uint64(aShift), bShift: uint64(bShift), bMask: uint64(r.bMask),
		exponent: exponent, pullZero: exponent + float64(int64(1)<<(63-aShift)), massZero: exponent - l2,
		pull: float64(b.total >> aShift), mass: float64(b.total>>bShift&r.bMask) + 2*l2,
	}
	least := l2 + max(minCurvature/r.bUnit, 1)
	whole := s.pull * s.pull / (s.mass - l2)
	s.bar = (whole + floor/unit) * rounding
	const together = 4
	for from < to {
		// Few bins beat the best so far, and the kernel passes over the rest.
		if n := (to - from) / together * together; avx2 && n > 0 {
			from += skipAVX2((*int64)(&running[from]), n, &s.offset)
		}
		for end := min(from+together, to); from < end; from++ {
			left := running[from] - without
			leftPull, leftMass := float64(left>>aShift), float64(left>>bShift&r.bMask)+l2
			rightPull, rightMass := s.pull-leftPull, s.mass-leftMass
			above, below := leftPull*leftPull*rightMass+rightPull*rightPull*leftMass, leftMass*rightMass
			if above <= s.bar*below || leftMass < least || rightMass < least {
				continue
			}
			if r.Monotone != nil && float64(r.Monotone[feature])*(rightPull*leftMass-leftPull*rightMass) < 0 {
				continue
			}
			bestBin, gain, s.bar = from, (above/below-whole)*unit, above/below*rounding
		}
	}
	return bestBin, gain
}
