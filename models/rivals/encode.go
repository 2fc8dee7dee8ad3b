package rivals

import (
	"math"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/nn"
	"github.com/nodecast/nodecast/models/tree"
)

// folds part the nodes, so that no training row is encoded with its own node's outcomes.
const folds = 5

// encoder converts rows for classifiers that cannot read them as they are. A
// label's value becomes the log of its failure rate against the fleet's, and a
// signal's window becomes its last value, mean, deviation and change.
type encoder struct {
	schema *dataset.Schema
	// lift is by label, then the value's position plus one. It holds the figure
	// without each fold's nodes, and last the figure from all.
	lift [][][folds + 1]float32
}

func newEncoder(schema *dataset.Schema, rows []dataset.Row) *encoder {
	e := &encoder{schema: schema}
	rate := 0.0
	for i := range rows {
		if rows[i].Failed {
			rate += 1 / float64(len(rows))
		}
	}
	type tally struct{ failed, expected float64 }
	for label, l := range schema.Labels {
		tallies := make([][folds + 1]tally, len(l.Values)+1)
		for i := range rows {
			value := &tallies[rows[i].Labels[label]+1]
			for fold := range value {
				if fold == int(rows[i].Node%folds) {
					continue
				}
				if value[fold].expected += rate; rows[i].Failed {
					value[fold].failed++
				}
			}
		}
		lift := make([][folds + 1]float32, len(tallies))
		for value := range tallies {
			for fold, t := range tallies[value] {
				const prior = 2 // failures' worth of the fleet's rate, which steadies small groups
				lift[value][fold] = float32(math.Log((t.failed + prior) / (t.expected + prior)))
			}
		}
		e.lift = append(e.lift, lift)
	}
	return e
}

func (e *encoder) appendLabels(out []float32, row *dataset.Row, training bool) []float32 {
	fold := folds
	if training {
		fold = int(row.Node % folds)
	}
	for label, value := range row.Labels {
		out = append(out, e.lift[label][value+1][fold])
	}
	return out
}

// tables gives the rows as numbers alone, and as numbers with their labels left as labels.
func (e *encoder) tables(rows []dataset.Row, training bool) (numeric, mixed tree.Table) {
	numeric.Rows, mixed.Rows = len(rows), len(rows)
	signals := len(e.schema.Signals)
	window := make([]float32, dataset.Steps*signals)
	for i := range rows {
		e.schema.Standardise(rows[i].Window, window)
		from := len(mixed.Numbers)
		for signal := range signals {
			var mean, square float32
			for step := range dataset.Steps {
				v := window[step*signals+signal]
				mean, square = mean+v/dataset.Steps, square+v*v/dataset.Steps
			}
			last, deviation := window[(dataset.Steps-1)*signals+signal], math.Sqrt(float64(max(0, square-mean*mean)))
			mixed.Numbers = append(mixed.Numbers, last, mean, float32(deviation), last-window[signal])
		}
		mixed.Labels = append(mixed.Labels, rows[i].Labels...)
		numeric.Numbers = e.appendLabels(append(numeric.Numbers, mixed.Numbers[from:]...), &rows[i], training)
	}
	return numeric, mixed
}

// windows gives the rows to an LSTM, with each label as one more signal that never changes.
func (e *encoder) windows(rows []dataset.Row, training bool) nn.Fill {
	signals := len(e.schema.Signals)
	width := signals + len(e.schema.Labels)
	return func(row int, window []float32) {
		e.schema.Standardise(rows[row].Window, window[:dataset.Steps*signals])
		for step := dataset.Steps - 1; step >= 0; step-- { // backwards, as the steps spread out in place
			copy(window[step*width:], window[step*signals:][:signals])
			e.appendLabels(window[step*width:][:signals], &rows[row], training)
		}
	}
}
