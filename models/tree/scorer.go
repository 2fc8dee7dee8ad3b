package tree

import (
	"math"
	"sync"
)

const (
	// blockRows is how many rows the kernel scores at once: eight vectors of eight.
	blockRows = 64
	// fewRows is the most rows for which walking the trees beats scoring a block.
	fewRows = 4
	// wordLeaves is how many leaves fit one lane of a vector.
	wordLeaves = 32
)

// Scorer adds up the outputs of trees over numbers. With AVX2 it tests every
// split on a block of rows at once, as leafBits describes, and has no branch to
// mispredict. Otherwise it walks the trees. The sums are the same to the bit.
type Scorer struct {
	ensemble *Ensemble
	used     []int32 // the feature in each column of a block
	words    []word
	tests    []test    // those of each word in turn
	blocks   sync.Pool // of *[]float32: blockRows values for each column
}

// word is up to wordLeaves leaves of a tree. The kernel knows its layout.
type word struct {
	tests  [2]uint32 // how many send NaN left, and how many after those send it right
	last   uint32    // all ones in a tree's last word
	values [wordLeaves]float32
}

// test rules out leaves for the rows above a threshold. The kernel knows its layout.
type test struct {
	column    uint32 // where it starts in a block
	threshold float32
	leaves    uint32
}

// NewScorer prepares a checked ensemble that has no labels.
func NewScorer(e *Ensemble) *Scorer {
	s := &Scorer{ensemble: e}
	columns := map[int32]int{}
	for _, t := range e.Trees {
		values, below := t.leafBits()
		for first := 0; below[0]>>first != 0; first += wordLeaves {
			w := word{values: [wordLeaves]float32(values[first:])}
			if below[0]>>(first+wordLeaves) == 0 {
				w.last = math.MaxUint32
			}
			for side := range w.tests {
				for _, n := range t {
					leaves := uint32(below[n.Left] >> first)
					if n.Left == 0 || leaves == 0 || bit(!n.MissingLeft) != side {
						continue
					}
					if _, ok := columns[n.Feature]; !ok {
						columns[n.Feature], s.used = len(s.used), append(s.used, n.Feature)
					}
					s.tests = append(s.tests, test{uint32(columns[n.Feature] * blockRows), n.Threshold, leaves})
					w.tests[side]++
				}
			}
			s.words = append(s.words, w)
		}
	}
	s.blocks.New = func() any { return new(make([]float32, len(s.used)*blockRows)) }
	return s
}

// Sum writes the total of the trees' outputs for each row of x to out.
func (s *Scorer) Sum(x Table, out []float32) {
	width, from := s.ensemble.Shape.Numbers, 0
	out = out[:x.Rows]
	if avx2 && len(s.tests) > 0 {
		block := s.blocks.Get().(*[]float32)
		for ; x.Rows-from > fewRows; from += blockRows {
			s.transpose(*block, x.Numbers[from*width:min(from+blockRows, x.Rows)*width])
			var totals [blockRows]float32
			scoreAVX2(&(*block)[0], &s.tests[0].column, &s.words[0].tests[0], len(s.words), &totals)
			copy(out[from:], totals[:])
		}
		s.blocks.Put(block)
	}
	// One tree at a time for a few hundred rows keeps both in cache.
	const together = 4 * blockRows
	for ; from < x.Rows; from += together {
		totals := out[from:min(from+together, x.Rows)]
		clear(totals)
		for _, t := range s.ensemble.Trees {
			for i := range totals {
				totals[i] += t.Value(x.Numbers[(from+i)*width:][:width], nil)
			}
		}
	}
}

// transpose copies the used features of up to blockRows rows into columns, four rows at a time.
func (s *Scorer) transpose(block, rows []float32) {
	width := s.ensemble.Shape.Numbers
	n := len(rows) / width
	row := func(i int) []float32 { return rows[min(i, n-1)*width:][:width] }
	for first := 0; first < n; first += 4 {
		a, b, c, d := row(first), row(first+1), row(first+2), row(first+3)
		for column, f := range s.used {
			out := (*[4]float32)(block[column*blockRows+first:])
			out[0], out[1], out[2], out[3] = a[f], b[f], c[f], d[f]
		}
	}
}
