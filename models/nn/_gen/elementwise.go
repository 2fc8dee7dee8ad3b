package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func adam() {
	begin("adamAVX2", "factors, weight, gradient, mean, square *float32, n int, flush, squareFlush float32")
	factors := pointer("factors")
	field := func(i int) VecVirtual { // of kernel.Adam
		v := YMM()
		VBROADCASTSS(factors.Offset(4*i), v)
		return v
	}
	scale, meanRate, squareRate, keep, rate, epsilon := field(0), field(1), field(2), field(3), field(4), field(5)
	weight, gradient, mean, square := pointer("weight"), pointer("gradient"), pointer("mean"), pointer("square")
	flush, squareFlush, nothing := splat("flush"), splat("squareFlush"), zero()
	// follow moves a running average towards target, which it overwrites.
	follow := func(at Mem, target, rate, flush VecVirtual) VecVirtual {
		v := read(at)
		VSUBPS(v, target, target)
		VFMADD231PS(rate, target, v)
		VADDPS(flush, v, v)
		VSUBPS(flush, v, v)
		VMOVUPS(v, at)
		return v
	}
	countDown("loop", load("n"), vector/4, func() {
		g, g2, w := YMM(), YMM(), YMM()
		VMULPS(gradient, scale, g)
		VMULPS(g, g, g2)
		m, v := follow(mean, g, meanRate, flush), follow(square, g2, squareRate, squareFlush)
		VSQRTPS(v, v)
		VADDPS(epsilon, v, v)
		VDIVPS(v, m, m)
		VMULPS(weight, keep, w)
		VFNMADD231PS(rate, m, w)
		VMOVUPS(w, weight)
		VMOVUPS(nothing, gradient)
		advance(U8(vector), weight, gradient, mean, square)
	})
	end()
}

func quantise() {
	const ordered = 7 // the comparison that holds unless an operand is NaN
	begin("quantiseAVX2", "out *int16, values *float32, n int, low, high, one float32")
	out, values := pointer("out"), pointer("values")
	low, high, one := splat("low"), splat("high"), splat("one")
	countDown("loop", load("n"), line/4, func() {
		xs := []VecVirtual{read(values), read(values.Offset(vector))}
		for _, x := range xs {
			known := YMM()
			VCMPPS(U8(ordered), x, x, known)
			VANDPS(known, x, x)
			VMAXPS(low, x, x)
			VMINPS(high, x, x)
			VMULPS(one, x, x)
		}
		storeFixed(xs, out)
		advance(U8(line), values)
	})
	end()
}
