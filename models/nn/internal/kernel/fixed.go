package kernel

import "math"

// InputLimit bounds the inputs of a FixedLSTM.
const InputLimit = 16

const (
	// fixedOne stands for 1.0 in inputs and hidden states: the most that lets InputLimit fit in an int16.
	fixedOne = math.MaxInt16 / InputLimit
	// sumBudget is the largest weighted sum, less room for the rounding of 8,000 weights.
	sumBudget = 2e9
	// The product's inner loop takes this many inputs a turn.
	fixedUnroll = 8
	// FixedRows is the number of rows that a FixedLSTM runs at once: whole
	// six-row tiles, whose sums for 64 cells stay in a 32 KiB cache.
	FixedRows = 24
)

// FixedLSTM is one direction of an LSTM with 16-bit weights, inputs and hidden
// state, which AVX2 multiplies twice as fast as float32. Sums are exact 32-bit
// integers; gates and cell state stay float32. It is safe for concurrent use.
type FixedLSTM struct {
	signals, cells int
	padded         int       // signals, rounded up to fixedUnroll with zero weights
	weights        []int16   // [panel][pair of inputs][Lanes][2]
	scale, bias    []float32 // by gate column: sum·scale + bias is the gate's argument
}

// NewFixedLSTM quantises weights, whose rows are the signals and then the cells.
// Each column gets the finest scale at which no input can overflow its sum.
func NewFixedLSTM(weights Matrix, bias []float32) *FixedLSTM {
	cells := weights.Cols / Gates
	mustFill(bias[:cells])
	f := &FixedLSTM{signals: weights.Rows - cells, cells: cells, scale: make([]float32, weights.Cols), bias: make([]float32, weights.Cols)}
	f.padded = (f.signals + fixedUnroll - 1) / fixedUnroll * fixedUnroll
	f.weights = make([]int16, (f.padded+cells)*weights.Cols)
	copy(f.bias, bias)
	for j := range weights.Cols {
		var largest, reach float64
		for i := range weights.Rows {
			w := math.Abs(float64(weights.Row(i)[j]))
			largest = max(largest, w)
			if i < f.signals {
				w *= InputLimit
			}
			reach += w * fixedOne
		}
		if largest == 0 {
			continue
		}
		unit := max(largest/math.MaxInt16, reach/sumBudget)
		f.scale[j] = float32(unit / fixedOne)
		panel := f.panel(j / Lanes * Lanes)
		for i := range weights.Rows {
			k := i
			if i >= f.signals {
				k += f.padded - f.signals
			}
			panel[k/2*2*Lanes+j%Lanes*2+k%2] = int16(math.Round(float64(weights.Row(i)[j]) / unit))
		}
	}
	return f
}

func (f *FixedLSTM) panel(column int) []int16 {
	depth := f.padded + f.cells
	return f.weights[column*depth:][:Lanes*depth]
}

// FixedBatch is the input and working memory for FixedRows windows.
type FixedBatch struct {
	steps, signals, cells int
	stride                int // between windows; the slack is what zero weights read past the last step
	windows, hidden       []int16
	sums                  []int32
	cell                  []float32
}

// NewFixedBatch returns a batch of windows that are all zero.
func NewFixedBatch(steps, signals, cells int) *FixedBatch {
	stride := steps*signals + 2*Lanes
	return &FixedBatch{
		steps: steps, signals: signals, cells: cells, stride: stride,
		windows: make([]int16, FixedRows*stride), hidden: make([]int16, FixedRows*cells),
		sums: make([]int32, FixedRows*Gates*cells), cell: make([]float32, FixedRows*cells),
	}
}

// SetWindow stores a row's steps x signals values, as Clamp would leave them.
func (b *FixedBatch) SetWindow(row int, window []float32) {
	n := b.steps * b.signals
	quantise(b.windows[row*b.stride:][:n], window[:n])
}

// Hidden writes the hidden state in which Run left a row.
func (b *FixedBatch) Hidden(row int, out []float32) {
	for j, h := range b.hidden[row*b.cells:][:b.cells] {
		out[j] = float32(h) * (1.0 / fixedOne)
	}
}

// Run reads the batch's first rows windows, from the last step to the first if reverse is set.
func (f *FixedLSTM) Run(b *FixedBatch, rows int, reverse bool) {
	if rows <= 0 || rows > FixedRows || b.signals != f.signals || b.cells != f.cells {
		panic("kernel: batch does not fit the LSTM")
	}
	clear(b.cell)
	for t := range b.steps {
		step := t
		if reverse {
			step = b.steps - 1 - t
		}
		remembered := min(t, 1) * f.cells // the first step has no hidden state to multiply
		fixedStep(f, b, b.windows[step*f.signals:], rows, remembered)
	}
}

// Clamp limits values to ±InputLimit and replaces NaN with zero.
func Clamp(values []float32) {
	for i, v := range values {
		values[i] = clamp(v)
	}
}

func clamp(v float32) float32 {
	if math.Float32bits(v)<<1 <= math.Float32bits(InputLimit)<<1 { // |v| <= InputLimit, in one branch
		return v
	}
	if math.IsNaN(float64(v)) {
		return 0
	}
	return min(max(v, -InputLimit), InputLimit)
}

func toFixed(v float32) int16 { return int16(math.RoundToEven(float64(v * fixedOne))) }

func quantiseGo(out []int16, values []float32) {
	for i, v := range values {
		out[i] = toFixed(clamp(v))
	}
}

func fixedStepGo(f *FixedLSTM, b *FixedBatch, inputs []int16, rows, remembered int) {
	n := f.cells
	gates, out := make([]float32, Gates*n), make([]float32, 2*n)
	for r := range rows {
		hidden, cell := b.hidden[r*n:][:n], b.cell[r*n:][:n]
		operands := append(append([]int16(nil), inputs[r*b.stride:][:f.padded]...), hidden[:remembered]...)
		for j := range gates {
			var sum int32
			panel := f.panel(j / Lanes * Lanes)
			for k, x := range operands {
				sum += int32(x) * int32(panel[k/2*2*Lanes+j%Lanes*2+k%2])
			}
			gates[j] = float32(sum) * f.scale[j]
		}
		forwardGo(&Step{Rows: 1, Cells: n, Gates: gates, Before: cell, After: cell, Squashed: out[n:]}, f.bias, out, 0)
		quantiseGo(hidden, out[:n])
	}
}
