// Package kernel is the arithmetic under the networks: matrix products,
// activations, LSTM gates and Adam. Each routine has a portable form and, where
// it pays, AVX2 or NEON assembly that is chosen at run time. The Go functions
// check every length, so the assembly only ever sees memory that it may touch.
//
// Each output element is summed in one fixed order, so a row's result does not
// depend on the rows around it.
package kernel

//go:generate go run -C ../../_gen . -out ../internal/kernel/avx2_amd64.s -stubs ../internal/kernel/avx2_amd64.go -pkg kernel

// Lanes is the number of columns that the kernels handle at once: two AVX2
// vectors, four NEON vectors, one cache line.
const Lanes = 16

// Pad rounds n up to a multiple of Lanes.
func Pad(n int) int { return (n + Lanes - 1) / Lanes * Lanes }

// Matrix is a view whose element (i, j) is Data[i*RowStride+j*ColStride].
type Matrix struct {
	Data                 []float32
	Rows, Cols           int
	RowStride, ColStride int

	packed bool // Data is panels of Rows x Lanes, one after another
}

// T returns the transposed view of a matrix that is not packed.
func (m Matrix) T() Matrix {
	return Matrix{Data: m.Data, Rows: m.Cols, Cols: m.Rows, RowStride: m.ColStride, ColStride: m.RowStride}
}

// Row returns row i of a matrix whose ColStride is 1.
func (m *Matrix) Row(i int) []float32 { return m.Data[i*m.RowStride:][:m.Cols] }

// Pack makes m a copy of src, padded with zero columns and laid out in the order
// in which Mul reads its right operand. It reuses m's memory, so src must have
// the same shape every time.
func (m *Matrix) Pack(src Matrix) {
	if !m.packed {
		cols := Pad(src.Cols)
		*m = Matrix{Data: make([]float32, src.Rows*cols), Rows: src.Rows, Cols: cols, RowStride: Lanes, ColStride: 1, packed: true}
	}
	for j := 0; j < src.Cols; j += Lanes {
		width := min(Lanes, src.Cols-j)
		for i := range src.Rows {
			line, at := m.Data[j*m.Rows+i*Lanes:][:width], i*src.RowStride+j*src.ColStride
			if src.ColStride == 1 {
				copy(line, src.Data[at:])
				continue
			}
			for l := range line {
				line[l] = src.Data[at]
				at += src.ColStride
			}
		}
	}
}

func (m *Matrix) inBounds() bool {
	if m.packed {
		return m.RowStride == Lanes && m.Rows*m.Cols <= len(m.Data)
	}
	return m.RowStride >= 0 && m.ColStride >= 0 && (m.Rows-1)*m.RowStride+(m.Cols-1)*m.ColStride < len(m.Data)
}

const (
	// From this many rows of a, copying each panel of b costs less than reading it scattered.
	packFromRows = 24
	// A slab of this depth keeps the LSTM's operands in a 32 KiB cache.
	slabDepth = 64
)

// Mul sets c to a·b, or adds a·b to it. The matrices b and c must have
// ColStride 1, b a multiple of Lanes columns, and c at least as many.
func Mul(c, a, b *Matrix, add bool) {
	if a.Rows <= 0 || a.Cols <= 0 || a.Cols != b.Rows || a.Rows != c.Rows || b.Cols > c.Cols || b.Cols%Lanes != 0 ||
		b.ColStride != 1 || c.ColStride != 1 || a.packed || c.packed || !a.inBounds() || !b.inBounds() || !c.inBounds() {
		panic("kernel: matrices do not fit together")
	}
	if !b.packed && a.Rows >= packFromRows && a.Cols >= packFromRows {
		mulSlabs(c, a, b, add)
		return
	}
	panelStride := 1
	if b.packed {
		panelStride = b.Rows
	}
	for j := 0; j < b.Cols; j += Lanes {
		mulPanel(c.Data[j:], a.Data, b.Data[j*panelStride:], a.Rows, a.Cols, c.RowStride, a.RowStride, a.ColStride, b.RowStride, add)
	}
}

// mulSlabs is Mul for a large b that is used once, and so is packed piece by piece.
func mulSlabs(c, a, b *Matrix, add bool) {
	var panel [slabDepth * Lanes]float32
	for k := 0; k < a.Cols; k += slabDepth {
		depth := min(slabDepth, a.Cols-k)
		for j := 0; j < b.Cols; j += Lanes {
			gather(panel[:depth*Lanes], b.Data[k*b.RowStride+j:], b.RowStride)
			mulPanel(c.Data[j:], a.Data[k*a.ColStride:], panel[:], a.Rows, depth, c.RowStride, a.RowStride, a.ColStride, Lanes, add || k > 0)
		}
	}
}

func gatherGo(panel, src []float32, stride int) {
	for i := range len(panel) / Lanes {
		copy(panel[i*Lanes:][:Lanes], src[i*stride:])
	}
}

// mulPanelGo multiplies a (rows x depth) by Lanes columns of b.
func mulPanelGo(c, a, b []float32, rows, depth, cRow, aRow, aCol, bRow int, add bool) {
	for i := range rows {
		out := c[i*cRow:][:Lanes]
		if !add {
			clear(out)
		}
		for j := 0; j < Lanes; j += 8 { // eight sums fit in any machine's registers
			s := (*[8]float32)(out[j:])
			s0, s1, s2, s3, s4, s5, s6, s7 := s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]
			for k := range depth {
				x, w := a[i*aRow+k*aCol], (*[8]float32)(b[k*bRow+j:])
				s0, s1, s2, s3 = s0+x*w[0], s1+x*w[1], s2+x*w[2], s3+x*w[3]
				s4, s5, s6, s7 = s4+x*w[4], s5+x*w[5], s6+x*w[6], s7+x*w[7]
			}
			*s = [8]float32{s0, s1, s2, s3, s4, s5, s6, s7}
		}
	}
}
