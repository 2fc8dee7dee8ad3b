package tree

// Scorer adds up the outputs of trees over numbers.
type Scorer struct{ e *Ensemble }

// NewScorer prepares a checked ensemble that has no labels.
func NewScorer(e *Ensemble) *Scorer { return &Scorer{e} }

// Sum writes the total of the trees' outputs for each row of x to out.
func (s *Scorer) Sum(x Table, out []float32) {
	width := s.e.Shape.Numbers
	for row := range x.Rows {
		var sum float32
		for _, t := range s.e.Trees {
			sum += t.Value(x.Numbers[row*width:][:width], nil)
		}
		out[row] = sum
	}
}
