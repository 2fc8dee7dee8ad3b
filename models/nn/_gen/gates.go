package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// The fields of kernel.curve.
const (
	low = iota * vector
	high
	p2
	p1
	p0
	q3
	q2
	q1
	q0
	offset
	curveSize
)

// squash applies curves[i] to xs[i] in place, all but the offset. The
// evaluations are interleaved, because each is one long dependent chain, and
// neighbours with one curve share its constants.
func squash(curves []Mem, xs []VecVirtual) {
	var spare []VecVirtual
	for range xs {
		spare = append(spare, YMM(), YMM())
	}
	stage := func(field int, emit func(c, x, s, t VecVirtual)) {
		var c VecVirtual
		for i, x := range xs {
			if i == 0 || curves[i] != curves[i-1] {
				c = read(curves[i].Offset(field))
			}
			emit(c, x, spare[2*i], spare[2*i+1])
		}
	}
	horner := func(c, _, s, t VecVirtual) { VFMADD213PS(c, s, t) }
	// Of a NaN and a number, minimum and maximum return their first operand.
	stage(low, func(c, x, _, _ VecVirtual) { VMAXPS(x, c, x) })
	stage(high, func(c, x, _, _ VecVirtual) { VMINPS(x, c, x) })
	stage(p2, func(c, x, s, t VecVirtual) { VMULPS(x, x, s); VADDPS(c, s, t) })
	stage(p1, horner)
	stage(p0, horner)
	stage(q3, func(c, x, _, t VecVirtual) { VMULPS(t, x, x); VMOVAPS(c, t) })
	stage(q2, horner)
	stage(q1, horner)
	stage(q0, func(c, x, s, t VecVirtual) { horner(c, x, s, t); VDIVPS(t, x, x) })
}

// squashLine returns a curve of the two vectors at from, less its offset.
func squashLine(curve, from Mem) []VecVirtual {
	xs := []VecVirtual{read(from), read(from.Offset(vector))}
	squash([]Mem{curve, curve}, xs)
	return xs
}

func apply() {
	begin("applyAVX2", "curve, values *float32, n int")
	curve, values := pointer("curve"), pointer("values")
	countDown("loop", load("n"), line/4, func() {
		for i, x := range squashLine(curve, values) {
			VADDPS(curve.Offset(offset), x, x)
			VMOVUPS(x, values.Offset(i*vector))
		}
		advance(U8(line), values)
	})
	end()
}

// The order of the gates in a row.
const (
	input = iota
	forget
	candidate
	output
	gateCount
)

// gateRow addresses the four gates of a row, given the bytes that each takes.
type gateRow struct{ width, triple Register }

func newGateRow() gateRow {
	g := gateRow{scaled("cells", 2), GP64()}
	LEAQ(Mem{Base: g.width, Index: g.width, Scale: 2}, g.triple)
	return g
}

func (g gateRow) at(p Mem, gate int) Mem {
	return []Mem{p, p.Idx(g.width, 1), p.Idx(g.width, 2), p.Idx(g.triple, 1)}[gate]
}

// sweep runs body along one gate's width, moving the pointers by step bytes a turn.
func (g gateRow) sweep(label string, step int, pointers []Mem, body func()) {
	countDown(label, clone(g.width), step, func() {
		body()
		advance(U8(step), pointers...)
	})
}

// rewind undoes a sweep's moves.
func (g gateRow) rewind(pointers ...Mem) {
	for _, p := range pointers {
		SUBQ(g.width, p.Base)
	}
}

// updateCell turns the gates' arguments into activations, and stores the new cell state.
func updateCell(tanh Mem, gates []VecVirtual, before, after Mem) {
	sigmoid := tanh.Offset(curveSize)
	squash([]Mem{tanh, sigmoid, sigmoid, sigmoid}, []VecVirtual{gates[candidate], gates[input], gates[forget], gates[output]})
	half := read(sigmoid.Offset(offset))
	for _, gate := range []int{input, forget, output} {
		VADDPS(half, gates[gate], gates[gate])
	}
	cell := YMM()
	VMULPS(before, gates[forget], cell)
	VFMADD231PS(gates[input], gates[candidate], cell)
	VMOVUPS(cell, after)
}

// forward makes two sweeps of each row, so that no turn waits for two curves in series.
func forward() {
	begin("forwardAVX2", "curves, gates, bias, before, after, squashed, hidden *float32, stride, rows, cells int")
	tanh, z, bias, g := pointer("curves"), pointer("gates"), pointer("bias"), newGateRow()
	before, after, squashed, hidden := pointer("before"), pointer("after"), pointer("squashed"), pointer("hidden")
	countDown("row", load("rows"), 1, func() {
		g.sweep("cell", vector, []Mem{z, bias, before, after}, func() {
			gates := make([]VecVirtual, gateCount)
			for i := range gates {
				gates[i] = read(g.at(z, i))
				VADDPS(g.at(bias, i), gates[i], gates[i])
			}
			updateCell(tanh, gates, before, after)
			for i, gate := range gates {
				VMOVUPS(gate, g.at(z, i))
			}
		})
		g.rewind(z, bias, after)
		g.sweep("emit", line, []Mem{z, after, squashed, hidden}, func() {
			for i, x := range squashLine(tanh, after) {
				VMOVUPS(x, squashed.Offset(i*vector))
				VMULPS(g.at(z, output).Offset(i*vector), x, x)
				VMOVUPS(x, hidden.Offset(i*vector))
			}
		})
		g.rewind(hidden)
		advance(scaled("stride", 2), hidden)
		advance(g.triple, z)
	})
	end()
}

// fixedGates is forward for integer sums and a 16-bit hidden state.
func fixedGates() {
	begin("fixedGatesAVX2", "curves *float32, sums *int32, scale, bias, cell *float32, hidden *int16, rows, cells int, one float32")
	tanh, z, scale, bias, g := pointer("curves"), pointer("sums"), pointer("scale"), pointer("bias"), newGateRow()
	cell, hidden, one := pointer("cell"), pointer("hidden"), splat("one")
	countDown("row", load("rows"), 1, func() {
		g.sweep("update", vector, []Mem{z, scale, bias, cell}, func() {
			gates := make([]VecVirtual, gateCount)
			for i := range gates {
				sum := YMM()
				VCVTDQ2PS(g.at(z, i), sum)
				gates[i] = read(g.at(bias, i))
				VFMADD231PS(g.at(scale, i), sum, gates[i])
			}
			updateCell(tanh, gates, cell, cell)
			VMULPS(one, gates[output], gates[output])
			VMOVUPS(gates[output], z)
		})
		g.rewind(z, scale, bias, cell)
		g.sweep("emit", line, []Mem{z, cell}, func() {
			xs := squashLine(tanh, cell)
			for i, x := range xs {
				VMULPS(z.Offset(i*vector), x, x)
			}
			storeFixed(xs, hidden)
		})
		advance(g.triple, z)
	})
	end()
}

// storeFixed rounds two vectors to one of int16, stores it and moves the pointer on.
func storeFixed(xs []VecVirtual, to Mem) {
	VCVTPS2DQ(xs[0], xs[0])
	VCVTPS2DQ(xs[1], xs[1])
	VPACKSSDW(xs[1], xs[0], xs[0])
	VPERMQ(U8(0b11_01_10_00), xs[0], xs[0]) // packing interleaves the halves
	VMOVDQU(xs[0], to)
	advance(U8(vector), to)
}

func backward() {
	begin("backwardAVX2", "gates, before, squashed, dHidden, dCell, dBias *float32, rows, cells int, one, flush float32")
	z, before, squashed, g := pointer("gates"), pointer("before"), pointer("squashed"), newGateRow()
	dHidden, dCell, dBias := pointer("dHidden"), pointer("dCell"), pointer("dBias")
	one, flush := splat("one"), splat("flush")
	// chain returns (top - y²)·a·b: a·b through tanh if top is 1, or through the logistic function if it is y.
	chain := func(top, y VecVirtual, a, b Op) VecVirtual {
		d := YMM()
		VMOVAPS(top, d)
		VFNMADD231PS(y, y, d)
		VMULPS(a, d, d)
		VMULPS(b, d, d)
		return d
	}
	emit := func(gate int, d VecVirtual) {
		VMOVUPS(d, g.at(z, gate))
		VADDPS(g.at(dBias, gate), d, d)
		VMOVUPS(d, g.at(dBias, gate))
	}
	countDown("row", load("rows"), 1, func() {
		g.sweep("cell", vector, []Mem{z, before, squashed, dHidden, dCell, dBias}, func() {
			i, f, c, o := read(g.at(z, input)), read(g.at(z, forget)), read(g.at(z, candidate)), read(g.at(z, output))
			t, dh := read(squashed), read(dHidden)
			dc := chain(one, t, o, dh)
			VADDPS(dCell, dc, dc)
			VADDPS(flush, dc, dc)
			VSUBPS(flush, dc, dc)
			emit(input, chain(i, i, c, dc))
			emit(forget, chain(f, f, before, dc))
			emit(candidate, chain(one, c, i, dc))
			emit(output, chain(o, o, t, dh))
			VMULPS(f, dc, dc)
			VMOVUPS(dc, dCell)
		})
		g.rewind(dBias)
		advance(g.triple, z)
	})
	end()
}
