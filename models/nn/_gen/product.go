package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// tileRows rows of two vectors take 12 registers, and leave four for the operands.
const tileRows = 6

// rowsAt returns pointers that reach up to six rows, and the address of each row.
func rowsAt(first, stride Register, n int) (pointers, rows []Mem) {
	pointers = []Mem{{Base: clone(first)}}
	if n > 3 {
		fourth := GP64()
		LEAQ(Mem{Base: first, Index: stride, Scale: 2}, fourth)
		ADDQ(stride, fourth)
		pointers = append(pointers, Mem{Base: fourth})
	}
	for i := range n {
		row := pointers[i/3]
		if i%3 > 0 {
			row = row.Idx(stride, uint8(i%3))
		}
		rows = append(rows, row)
	}
	return pointers, rows
}

// A tile is the sums of a few rows of one panel.
type tile [][2]VecVirtual

func newTile(rows int) tile {
	t := make(tile, rows)
	for i := range t {
		t[i] = [2]VecVirtual{zero(), zero()}
	}
	return t
}

// store writes the tile and moves c past it.
func (t tile) store(c Mem, stride Register) {
	for _, sums := range t {
		VMOVUPS(sums[0], c)
		VMOVUPS(sums[1], c.Offset(vector))
		advance(stride, c)
	}
}

func mulPanel() {
	begin("mulPanelAVX2", "c, a, b *float32, rows, depth, cRow, aRow, aCol, bRow int, add bool")
	c, a, left := pointer("c"), pointer("a"), load("rows")
	cRow, aRow, aCol, bRow := scaled("cRow", 2), scaled("aRow", 2), scaled("aCol", 2), scaled("bRow", 2)
	for _, n := range []int{tileRows, 4, 2, 1} {
		name := fmt.Sprint("rows", n)
		Label(name)
		CMPQ(left, U8(n))
		JL(LabelRef(name + "done"))
		if n == tileRows {
			Comment("Two rows cannot hide the latency of FMA, so eight go as four and four.")
			CMPQ(left, U8(8))
			JE(LabelRef(name + "done"))
		}
		t := newTile(n)
		CMPB(Load(Param("add"), GP8()), U8(0))
		JE(LabelRef(name + "start"))
		old := Mem{Base: clone(c.Base)}
		for _, sums := range t {
			VMOVUPS(old, sums[0])
			VMOVUPS(old.Offset(vector), sums[1])
			advance(cRow, old)
		}
		Label(name + "start")
		b := pointer("b")
		pointers, rows := rowsAt(a.Base, aRow, n)
		countDown(name+"loop", load("depth"), 1, func() {
			w0, w1 := read(b), read(b.Offset(vector))
			for i, sums := range t {
				x := YMM()
				VBROADCASTSS(rows[i], x)
				VFMADD231PS(w0, x, sums[0])
				VFMADD231PS(w1, x, sums[1])
			}
			advance(aCol, pointers...)
			advance(bRow, b)
		})
		t.store(c, cRow)
		for range n {
			advance(aRow, a)
		}
		SUBQ(U8(n), left)
		JMP(LabelRef(name))
		Label(name + "done")
	}
	end()
}

func gather() {
	begin("gatherAVX2", "panel, src *float32, lines, stride int")
	panel, src, stride := pointer("panel"), pointer("src"), scaled("stride", 2)
	countDown("loop", load("lines"), 1, func() {
		VMOVUPS(read(src), panel)
		VMOVUPS(read(src.Offset(vector)), panel.Offset(vector))
		advance(stride, src)
		advance(U8(line), panel)
	})
	end()
}

func spin() {
	begin("spinAVX2", "rounds int")
	t, x := newTile(tileRows), zero()
	countDown("loop", load("rounds"), 1, func() {
		for _, sums := range t {
			VFMADD231PS(x, x, sums[0])
			VFMADD231PS(x, x, sums[1])
		}
	})
	end()
}

// fixedPanel multiplies the inputs and the hidden state by one panel of 16-bit
// weights. It rounds rows up to whole tiles.
func fixedPanel() {
	const pairs = 4 // half of kernel.fixedUnroll
	begin("fixedPanelAVX2", "sums *int32, inputs, hidden, weights *int16, rows, stride, signals, cells, remembered int")
	out, outRow := pointer("sums"), scaled("cells", 4)
	parts := []struct {
		count     string
		first     Mem
		rowStride Register
	}{{"signals", pointer("inputs"), scaled("stride", 1)}, {"remembered", pointer("hidden"), scaled("cells", 1)}}
	countDown("tile", load("rows"), tileRows, func() {
		t, w := newTile(tileRows), pointer("weights")
		for _, part := range parts {
			count := load(part.count)
			TESTQ(count, count)
			JE(LabelRef(part.count + "done"))
			pointers, rows := rowsAt(part.first.Base, part.rowStride, tileRows)
			countDown(part.count+"loop", count, 2*pairs, func() {
				for p := range pairs {
					w0, w1 := read(w.Offset(p*line)), read(w.Offset(p*line+vector))
					for i, sums := range t {
						x, product := YMM(), YMM()
						VPBROADCASTD(rows[i].Offset(4*p), x)
						VPMADDWD(w0, x, product)
						VPMADDWD(w1, x, x)
						VPADDD(product, sums[0], sums[0])
						VPADDD(x, sums[1], sums[1])
					}
				}
				advance(U8(4*pairs), pointers...)
				advance(U32(pairs*line), w)
			})
			Label(part.count + "done")
			for range tileRows / 2 {
				LEAQ(part.first.Idx(part.rowStride, 2), part.first.Base)
			}
		}
		t.store(out, outRow)
	})
	end()
}
