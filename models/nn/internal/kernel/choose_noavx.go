//go:build !amd64

package kernel

// FixedIsFaster reports whether a FixedLSTM beats float32 on this processor.
func FixedIsFaster() bool { return false }

// Spin returns 0: the processor's peak is measured on amd64 only.
func Spin(int) int { return 0 }

func gather(panel, src []float32, stride int) { gatherGo(panel, src, stride) }

func forward(s *Step, bias, hidden []float32, stride int) { forwardGo(s, bias, hidden, stride) }

func backward(s *Step, dHidden, dCell, dBias []float32) { backwardGo(s, dHidden, dCell, dBias) }

func adam(a *Adam, weight, gradient, mean, square []float32) {
	adamGo(a, weight, gradient, mean, square)
}

func quantise(out []int16, values []float32) { quantiseGo(out, values) }

func fixedStep(f *FixedLSTM, b *FixedBatch, inputs []int16, rows, remembered int) {
	fixedStepGo(f, b, inputs, rows, remembered)
}
