package kernel

import "golang.org/x/sys/cpu"

var avx2 = cpu.X86.HasAVX2 && cpu.X86.HasFMA

// FixedIsFaster reports whether a FixedLSTM beats float32 on this processor.
func FixedIsFaster() bool { return avx2 }

// Spin does nothing but multiply and add in registers, and returns how many
// floating-point operations that was, or 0 if it cannot. Timing it gives the
// processor's peak.
func Spin(rounds int) int {
	if !avx2 || rounds <= 0 {
		return 0
	}
	spinAVX2(rounds)
	return rounds * 12 * 8 * 2 // registers, lanes, operations
}

func mulPanel(c, a, b []float32, rows, depth, cRow, aRow, aCol, bRow int, add bool) {
	if !avx2 {
		mulPanelGo(c, a, b, rows, depth, cRow, aRow, aCol, bRow, add)
		return
	}
	mulPanelAVX2(&c[0], &a[0], &b[0], rows, depth, cRow, aRow, aCol, bRow, add)
}

func gather(panel, src []float32, stride int) {
	if !avx2 {
		gatherGo(panel, src, stride)
		return
	}
	gatherAVX2(&panel[0], &src[0], len(panel)/Lanes, stride)
}

func apply(c *curve, values []float32) {
	if !avx2 {
		applyGo(c, values)
		return
	}
	applyAVX2(&c.low[0], &values[0], len(values))
}

func forward(s *Step, bias, hidden []float32, stride int) {
	if !avx2 {
		forwardGo(s, bias, hidden, stride)
		return
	}
	forwardAVX2(&tanh.low[0], &s.Gates[0], &bias[0], &s.Before[0], &s.After[0], &s.Squashed[0], &hidden[0], stride, s.Rows, s.Cells)
}

func backward(s *Step, dHidden, dCell, dBias []float32) {
	if !avx2 {
		backwardGo(s, dHidden, dCell, dBias)
		return
	}
	backwardAVX2(&s.Gates[0], &s.Before[0], &s.Squashed[0], &dHidden[0], &dCell[0], &dBias[0], s.Rows, s.Cells, 1, flush)
}

func adam(a *Adam, weight, gradient, mean, square []float32) {
	if !avx2 {
		adamGo(a, weight, gradient, mean, square)
		return
	}
	adamAVX2(&a.Scale, &weight[0], &gradient[0], &mean[0], &square[0], len(weight), flush, squareFlush)
}

func quantise(out []int16, values []float32) {
	done := 0
	if avx2 && len(values) >= Lanes {
		done = len(values) / Lanes * Lanes
		quantiseAVX2(&out[0], &values[0], done, -InputLimit, InputLimit, fixedOne)
	}
	quantiseGo(out[done:], values[done:])
}

func fixedStep(f *FixedLSTM, b *FixedBatch, inputs []int16, rows, remembered int) {
	if !avx2 {
		fixedStepGo(f, b, inputs, rows, remembered)
		return
	}
	for j := 0; j < Gates*f.cells; j += Lanes {
		fixedPanelAVX2(&b.sums[j], &inputs[0], &b.hidden[0], &f.panel(j)[0], rows, b.stride, f.padded, f.cells, remembered)
	}
	fixedGatesAVX2(&tanh.low[0], &b.sums[0], &f.scale[0], &f.bias[0], &b.cell[0], &b.hidden[0], rows, f.cells, fixedOne)
}
