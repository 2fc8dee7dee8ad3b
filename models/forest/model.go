package forest

import (
	"fmt"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/models/tree"
)

var format = durable.Format[tree.Ensemble]{Name: "forest", Version: 1}

// Model is a fitted forest. Its methods take tables of its Shape, run on the
// caller's goroutine, and may be called from several at once.
type Model struct {
	ensemble *tree.Ensemble
	lookup   *tree.Lookup
	scorer   *tree.Scorer // nil if there are labels; it votes faster on many numbers
}

func newModel(e *tree.Ensemble) (*Model, error) {
	if err := e.Check(); err != nil {
		return nil, fmt.Errorf("forest: %w", err)
	}
	lookup, err := tree.NewLookup(e)
	if err != nil {
		return nil, fmt.Errorf("forest: %w", err)
	}
	m := &Model{ensemble: e, lookup: lookup}
	if e.Shape.Labels == 0 {
		m.scorer = tree.NewScorer(e)
	}
	return m, nil
}

// Shape is the width of the rows that the forest takes.
func (m *Model) Shape() tree.Shape { return m.ensemble.Shape }

// Trees is the length of a row's vector.
func (m *Model) Trees() int { return len(m.ensemble.Trees) }

// Vectors writes each tree's failure rate for row i of x to out[i*stride:]: the paper's spatial vector.
func (m *Model) Vectors(x tree.Table, out []float32, stride int) { m.lookup.Outputs(x, out, stride) }

// Vote writes the mean of each row's vector to out. It is a soft vote: at a
// fleet's failure rates hardly any tree would ever vote "faulty" outright.
func (m *Model) Vote(x tree.Table, out []float32) {
	const block = 64 // rows whose vectors stay in cache
	trees := m.Trees()
	if m.scorer != nil {
		m.scorer.Sum(x, out)
		for row := range x.Rows {
			out[row] /= float32(trees)
		}
		return
	}
	vectors := make([]float32, min(block, x.Rows)*trees)
	for from := 0; from < x.Rows; from += block {
		part := x.Slice(from, min(from+block, x.Rows))
		m.Vectors(part, vectors, trees)
		for row := range part.Rows {
			var sum float32
			for _, v := range vectors[row*trees:][:trees] {
				sum += v
			}
			out[from+row] = sum / float32(trees)
		}
	}
}

// Attribute writes each feature's part in one row's vote to out. With base, they add up to the vote.
func (m *Model) Attribute(x tree.Table, row int, out []float64) (base float64) {
	base = m.ensemble.Attribute(x, row, out)
	for f := range m.Shape().Features() {
		out[f] /= float64(m.Trees())
	}
	return base / float64(m.Trees())
}

// Gain totals the information gained by each feature.
func (m *Model) Gain() []float64 { return m.ensemble.Gain() }

// MarshalBinary gives the forest's versioned, checksummed form.
func (m *Model) MarshalBinary() ([]byte, error) { return format.Encode(m.ensemble) }

// UnmarshalBinary restores a forest, or reports what is wrong with data.
func (m *Model) UnmarshalBinary(data []byte) error {
	e, err := format.Decode(data)
	if err != nil {
		return fmt.Errorf("forest: %w", err)
	}
	restored, err := newModel(e)
	if err != nil {
		return fmt.Errorf("%w: %w", durable.ErrDamaged, err)
	}
	*m = *restored
	return nil
}
