// This program writes the AVX2 kernels. It is a module of its own, so that avo
// stays out of nodecast's dependencies. Run it with
//
//	go generate ./models/nn/...
//
// What each kernel computes is defined by its portable twin in package kernel.
// Strides and counts are in elements. Operands are in Go's order: the last is written.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const (
	vector = 32         // bytes
	line   = 2 * vector // kernel.Lanes float32 values
)

func main() {
	mulPanel()
	gather()
	spin()
	apply()
	forward()
	backward()
	adam()
	quantise()
	fixedPanel()
	fixedGates()
	Generate()
}

func begin(name, signature string) {
	TEXT(name, NOSPLIT, "func("+signature+")")
	Pragma("noescape")
}

func end() {
	VZEROUPPER()
	RET()
}

func load(name string) Register { return Load(Param(name), GP64()) }

func pointer(name string) Mem { return Mem{Base: load(name)} }

// scaled loads a count of elements as a count of bytes, 1<<shift each.
func scaled(name string, shift uint8) Register {
	r := load(name)
	SHLQ(U8(shift), r)
	return r
}

func splat(name string) VecVirtual {
	v := YMM()
	VBROADCASTSS(Load(Param(name), XMM()), v)
	return v
}

func clone(r Register) Register {
	c := GP64()
	MOVQ(r, c)
	return c
}

func read(m Mem) VecVirtual {
	v := YMM()
	VMOVUPS(m, v)
	return v
}

func zero() VecVirtual {
	v := YMM()
	VXORPS(v, v, v)
	return v
}

func advance(by Op, pointers ...Mem) {
	for _, p := range pointers {
		ADDQ(by, p.Base)
	}
}

// countDown runs body, and again while taking step from count leaves it positive.
func countDown(label string, count Register, step int, body func()) {
	Label(label)
	body()
	SUBQ(U32(step), count)
	JG(LabelRef(label))
}
