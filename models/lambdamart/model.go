package lambdamart

import (
	"errors"
	"fmt"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/models/tree"
)

var format = durable.Format[tree.Ensemble]{Name: "booster", Version: 1}

// Model is a fitted booster. Its methods take tables of its Shape, run on the
// caller's goroutine, and may be called from several at once.
type Model struct {
	ensemble *tree.Ensemble
	scorer   *tree.Scorer
}

func newModel(e *tree.Ensemble) (*Model, error) {
	if err := e.Check(); err != nil {
		return nil, fmt.Errorf("booster: %w", err)
	}
	if e.Shape.Labels > 0 {
		return nil, errors.New("booster: its trees take labels")
	}
	return &Model{e, tree.NewScorer(e)}, nil
}

// Shape is the width of the rows that the booster takes.
func (m *Model) Shape() tree.Shape { return m.ensemble.Shape }

// Predict writes each row's score to out. Higher is more relevant.
func (m *Model) Predict(x tree.Table, out []float32) { m.scorer.Sum(x, out) }

// Attribute writes each feature's part in one row's score to out. With base, they add up to the score.
func (m *Model) Attribute(x tree.Table, row int, out []float64) (base float64) {
	return m.ensemble.Attribute(x, row, out)
}

// Gain totals the gain of the splits on each feature.
func (m *Model) Gain() []float64 { return m.ensemble.Gain() }

// MarshalBinary gives the booster's versioned, checksummed form.
func (m *Model) MarshalBinary() ([]byte, error) { return format.Encode(m.ensemble) }

// UnmarshalBinary restores a booster, or reports what is wrong with data.
func (m *Model) UnmarshalBinary(data []byte) error {
	e, err := format.Decode(data)
	if err != nil {
		return fmt.Errorf("booster: %w", err)
	}
	restored, err := newModel(e)
	if err != nil {
		return fmt.Errorf("%w: %w", durable.ErrDamaged, err)
	}
	*m = *restored
	return nil
}
