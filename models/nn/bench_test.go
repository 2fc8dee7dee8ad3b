package nn

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nodecast/nodecast/models/internal/cores"
	"github.com/nodecast/nodecast/models/nn/internal/kernel"
)

// peak returns one core's float32 operations a second, or 0 if that is unknown.
// It takes the best of many short runs, so that other work does not lower it.
func peak() (best float64) {
	for range 50 {
		start := time.Now()
		best = max(best, float64(kernel.Spin(200_000))/time.Since(start).Seconds())
	}
	return best
}

// operations counts the multiplications and additions in one window's matrix
// products. The first step has no hidden state, so that part is left out.
func operations(s Shape, training bool) float64 {
	columns := directions * kernel.Gates * s.Cells
	inputs, rest := columns*s.window(), columns*s.Cells*(s.Steps-1)+(directions*s.Cells+1)*s.Dense
	if training { // again for the weights' gradient and, but for the inputs, once more to pass the gradient on
		return 2 * float64(2*inputs+3*rest)
	}
	return 2 * float64(inputs+rest)
}

func reportRates(b *testing.B, rows int, each float64) {
	rate := float64(rows*b.N) / b.Elapsed().Seconds()
	b.ReportMetric(rate, "windows/s")
	b.ReportMetric(rate*each/1e9, "GFLOPS")
	if p := peak(); p > 0 {
		b.ReportMetric(100*rate*each/p/float64(cores.Count()), "%FMA-peak")
	}
}

func benchmarkTraining(b *testing.B, signals int) {
	const rows = 10_240
	net, random := mustLSTM(b, Shape{Signals: signals, Steps: 24}), rand.New(rand.NewPCG(1, 2))
	examples := Examples{Fill: fillFrom(normals(rows*net.shape.window(), 1))}
	for range rows {
		examples.Failed = append(examples.Failed, random.Float64() < 0.05)
	}
	for b.Loop() {
		if _, err := net.NewTrainer(TrainOptions{Batch: 256}).Epoch(b.Context(), examples); err != nil {
			b.Fatal(err)
		}
	}
	reportRates(b, rows, operations(net.shape, true))
}

// BenchmarkTrainLSTM is one epoch of 10,240 windows of 24 steps and 32 signals.
func BenchmarkTrainLSTM(b *testing.B) { benchmarkTraining(b, 32) }

// BenchmarkTrainLSTM137 is the same with the MING paper's 137 signals.
func BenchmarkTrainLSTM137(b *testing.B) { benchmarkTraining(b, 137) }

// BenchmarkPredictLSTM scores 50,000 windows of 24 steps. In fixed point it can pass the float32 peak.
func BenchmarkPredictLSTM(b *testing.B) {
	for _, signals := range []int{32, 137} {
		b.Run(fmt.Sprint("signals=", signals), func(b *testing.B) {
			const rows, distinct = 50_000, 5_000 // more than a cache holds
			net := mustLSTM(b, Shape{Signals: signals, Steps: 24})
			fill := fillFrom(normals(distinct*net.shape.window(), 1))
			for b.Loop() {
				predict(b, net, rows, func(row int, window []float32) { fill(row%distinct, window) })
			}
			reportRates(b, rows, operations(net.shape, false))
		})
	}
}

// BenchmarkMLP runs the forecaster's kind of network, with two hidden layers of 20.
func BenchmarkMLP(b *testing.B) {
	for _, rows := range []int{1, 8, 32} {
		m, inputs, gradient := mustMLP(b, rows, 8, 20, 20, 2), normals(rows*8, 1), normals(rows*2, 2)
		b.Run(fmt.Sprint("forward/rows=", rows), func(b *testing.B) {
			for b.Loop() {
				m.Forward(inputs)
			}
		})
		b.Run(fmt.Sprint("train/rows=", rows), func(b *testing.B) {
			for b.Loop() {
				m.Forward(inputs)
				m.Backward(gradient)
				m.Step(Adam{WeightDecay: 1})
			}
		})
	}
}
