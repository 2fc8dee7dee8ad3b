// This program writes the AVX2 kernels of package tree, whose portable twins
// define what they compute. It is a module of its own, to keep avo out of
// nodecast's dependencies. Run it with go generate ./models/tree.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const vector = 32 // bytes

// Predicates of VCMPPS and VCMPPD.
const (
	less       = U8(0x11)
	greater    = U8(0x1e)
	notAtLeast = U8(0x19) // less, or NaN
)

func main() {
	addAll()
	skip()
	meet()
	score()
	merge()
	Generate()
}

// function starts a kernel and loads its named parameters, which are pointers and counts.
func function(name, signature string, parameters ...string) map[string]Mem {
	TEXT(name, 0, "func"+signature)
	Pragma("noescape")
	loaded := map[string]Mem{}
	for _, p := range parameters {
		loaded[p] = Mem{Base: Load(Param(p), GP64())}
	}
	return loaded
}

// op applies an instruction to two operands, in the order of arithmetic, and returns a new register.
func op(instruction func(...Op), a, b Op) VecVirtual {
	out := YMM()
	instruction(b, a, out)
	return out
}

// from applies an instruction of one operand.
func from(instruction func(...Op), source Op) VecVirtual {
	out := YMM()
	instruction(source, out)
	return out
}

func cleared() VecVirtual {
	out := YMM()
	VXORPS(out, out, out)
	return out
}

// addAll reads eight bins in one load, and fetches the rows to come, which are scattered.
func addAll() {
	const lanes, laneBytes, ahead = 16, 8 * (256 + 8), 24
	p := function("addAllAVX2", "(h *int64, block *uint8, rows *uint32, each *int64, n int)", "h", "block", "rows", "each", "n")
	i, last, row, next, sums := GP64(), GP64(), GP64(), GP64(), GP64()
	XORQ(i, i)
	LEAQ(p["n"].Offset(-1), last)
	Label("row")
	LEAQ(Mem{Base: i, Disp: ahead}, next)
	CMPQ(next, last)
	CMOVQGT(last, next)
	MOVL(p["rows"].Idx(next, 4), next.As32())
	ADDQ(next, next)
	PREFETCHT0(p["block"].Idx(next, 8))
	MOVL(p["rows"].Idx(i, 4), row.As32())
	ADDQ(row, row)
	MOVQ(p["each"].Idx(i, 8), sums)
	for lane := 0; lane < lanes; lane += 2 {
		if lane%8 == 0 {
			MOVQ(p["block"].Idx(row, 8).Offset(lane), RAX)
		} else {
			SHRQ(U8(16), RAX)
		}
		MOVBLZX(AL, EBX)
		MOVBLZX(AH, ECX)
		ADDQ(sums, p["h"].Idx(RBX, 8).Offset(lane*laneBytes))
		ADDQ(sums, p["h"].Idx(RCX, 8).Offset((lane+1)*laneBytes))
	}
	INCQ(i)
	CMPQ(i, last)
	JLE(LabelRef("row"))
	RET()
}

// skip turns a field into a float by putting it under the exponent of 2^52, and taking 2^52 away.
func skip() {
	p := function("skipAVX2", "(running *int64, n int, sieve *uint64) int", "running", "n", "sieve")
	field := func(i int) VecVirtual { return from(VBROADCASTSD, p["sieve"].Offset(8*i)) }
	offset, aShift, bShift, bMask, exponent := field(0), field(1), field(2), field(3), field(4)
	pullZero, massZero, pull, mass, bar := field(5), field(6), field(7), field(8), field(9)
	i, hits := GP64(), GP32()
	XORQ(i, i)
	Label("four")
	s := op(VPADDQ, offset, p["running"].Idx(i, 8))
	leftPull := op(VSUBPD, op(VORPD, op(VPSRLVQ, s, aShift), exponent), pullZero)
	leftMass := op(VSUBPD, op(VORPD, op(VANDPD, op(VPSRLVQ, s, bShift), bMask), exponent), massZero)
	rightPull, rightMass := op(VSUBPD, pull, leftPull), op(VSUBPD, mass, leftMass)
	above := op(VMULPD, op(VMULPD, leftPull, leftPull), rightMass)
	VFMADD231PD(op(VMULPD, rightPull, rightPull), leftMass, above)
	VCMPPD(greater, op(VMULPD, op(VMULPD, leftMass, rightMass), bar), above, above)
	VMOVMSKPD(above, hits)
	TESTL(hits, hits)
	JNZ(LabelRef("done"))
	ADDQ(U8(4), i)
	CMPQ(i, p["n"].Base)
	JL(LabelRef("four"))
	Label("done")
	Store(i, ReturnIndex(0))
	VZEROUPPER()
	RET()
}

// meet takes a query's columns, stride floats apart, from the first partner on, and n partners, a multiple of 8.
func meet() {
	p := function("meetAVX2", "(columns *float32, stride, n int, upper *float32, totals *[3][8]float32)", "columns", "stride", "n", "upper", "totals")
	const score, odds, gain, discount, weight, pull, curvature = 0, 1, 2, 3, 4, 5, 6
	const floor, slope = 5, 6
	column := []Mem{p["columns"]}
	for range curvature {
		next := GP64()
		LEAQ(column[len(column)-1].Idx(p["stride"].Base, 4), next)
		column = append(column, Mem{Base: next})
	}
	var upper []VecVirtual
	for i := range slope + 1 {
		upper = append(upper, from(VBROADCASTSS, p["upper"].Offset(4*i)))
	}
	pulls, curvatures, lambdas := cleared(), cleared(), cleared()
	i := GP64()
	XORQ(i, i)
	lower := func(c int) Mem { return column[c].Idx(i, 4) }
	Label("eight")
	change := op(VMULPS, op(VSUBPS, upper[gain], lower(gain)), op(VSUBPS, upper[discount], lower(discount)))
	VMULPS(op(VMULPS, upper[weight], lower(weight)), change, change)
	gap := op(VSUBPS, upper[score], lower(score))
	VFMADD213PS(upper[floor], upper[slope], gap)
	VDIVPS(gap, change, change)
	swapped := from(VMOVUPS, lower(odds))
	VDIVPS(op(VADDPS, upper[odds], swapped), swapped, swapped)
	force := op(VMULPS, change, swapped)
	bend := from(VMOVUPS, force)
	VFNMADD231PS(force, swapped, bend)
	VBLENDVPS(change, op(VSUBPS, change, force), force, force)
	sign := op(VPSLLD, op(VPSRLD, change, U8(31)), U8(31))
	VXORPS(sign, bend, bend)
	VADDPS(force, pulls, pulls)
	VADDPS(bend, curvatures, curvatures)
	VADDPS(op(VXORPS, force, sign), lambdas, lambdas)
	VMOVUPS(op(VSUBPS, from(VMOVUPS, lower(pull)), force), lower(pull))
	VMOVUPS(op(VADDPS, bend, lower(curvature)), lower(curvature))
	ADDQ(U8(8), i)
	CMPQ(i, p["n"].Base)
	JL(LabelRef("eight"))
	for i, total := range []VecVirtual{pulls, curvatures, lambdas} {
		VMOVUPS(total, p["totals"].Offset(i*vector))
	}
	VZEROUPPER()
	RET()
}

// score adds n words of leaves, laid out as tree.word and tree.test, to 64 rows' totals.
func score() {
	const vectors, testBytes = 8, 12
	const counts, last, values, wordBytes = 0, 8, 12, 12 + 4*32
	const exponentBias = 127
	p := function("scoreAVX2", "(columns *float32, tests, words *uint32, n int, totals *[64]float32)", "columns", "tests", "words", "n", "totals")
	active := AllocLocal(vectors * vector) // the rows whose leaf is not in an earlier word of the tree
	ones := cleared()
	VPCMPEQD(ones, ones, ones)
	for v := range vectors {
		VMOVUPS(ones, active.Offset(v*vector))
	}
	Label("word")
	var ruledOut []VecVirtual
	for range vectors {
		ruledOut = append(ruledOut, cleared())
	}
	for i, name := range []string{"missingLeft", "missingRight"} {
		count, column := GP32(), GP64()
		MOVL(p["words"].Offset(counts+4*i), count)
		TESTL(count, count)
		JZ(LabelRef(name + "Done"))
		Label(name)
		MOVL(p["tests"], column.As32())
		threshold, leaves := from(VBROADCASTSS, p["tests"].Offset(4)), from(VBROADCASTSS, p["tests"].Offset(8))
		for v, out := range ruledOut {
			right := YMM()
			VCMPPS([]U8{less, notAtLeast}[i], p["columns"].Idx(column, 4).Offset(v*vector), threshold, right)
			VORPS(op(VANDPS, right, leaves), out, out)
		}
		ADDQ(U8(testBytes), p["tests"].Base)
		DECL(count)
		JNZ(LabelRef(name))
		Label(name + "Done")
	}
	isLast := from(VBROADCASTSS, p["words"].Offset(last))
	for v, out := range ruledOut {
		// The first leaf left is the exponent of the lowest clear bit, taken as a float.
		lowest := from(VCVTDQ2PS, op(VANDNPS, out, op(VPSUBD, out, ones)))
		leaf := op(VPSRLD, op(VPADDD, lowest, lowest), U8(24))
		none, value := YMM(), cleared()
		VPCMPEQD(ones, out, none)
		VGATHERDPS(op(VANDNPS, none, active.Offset(v*vector)), p["words"].Offset(values-4*exponentBias).Idx(leaf, 4), value)
		VMOVUPS(op(VORPS, none, isLast), active.Offset(v*vector))
		VMOVUPS(op(VADDPS, value, p["totals"].Offset(v*vector)), p["totals"].Offset(v*vector))
	}
	ADDQ(U32(wordBytes), p["words"].Base)
	DECQ(p["n"].Base)
	JNZ(LabelRef("word"))
	VZEROUPPER()
	RET()
}

// merge takes n words, a multiple of 4.
func merge() {
	p := function("mergeAVX2", "(into, a, b, c, d *uint64, n int)", "into", "a", "b", "c", "d", "n")
	i := GP64()
	XORQ(i, i)
	Label("four")
	all := from(VMOVUPS, p["into"].Idx(i, 8))
	for _, name := range []string{"a", "b", "c", "d"} {
		VORPS(p[name].Idx(i, 8), all, all)
	}
	VMOVUPS(all, p["into"].Idx(i, 8))
	ADDQ(U8(4), i)
	CMPQ(i, p["n"].Base)
	JL(LabelRef("four"))
	VZEROUPPER()
	RET()
}
