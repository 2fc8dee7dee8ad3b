package nn

import (
	"context"

	"github.com/nodecast/nodecast/models/internal/cores"
	"github.com/nodecast/nodecast/models/nn/internal/kernel"
)

// BlockRows is the most rows that a Scorer takes at once. It is a whole number
// of every kernel's tiles, and its vectors are still in the cache for the caller.
const BlockRows = 96

// Scorer runs an LSTM on blocks of rows. Each goroutine needs its own.
//
// With AVX2 the recurrent products are in 16-bit fixed point, which moves a logit
// by about a thousandth. A row's result never depends on the rest of its block.
type Scorer struct {
	net             *LSTM
	vectors, logits []float32

	tape *tape // for float32; otherwise nil, and the rest is set

	batch  *kernel.FixedBatch
	window []float32
	head   pass
}

// NewScorer returns a Scorer for n.
func (n *LSTM) NewScorer() *Scorer { return n.newScorer(n.fixed[0] != nil) }

func (n *LSTM) newScorer(fixed bool) *Scorer {
	s := &Scorer{net: n, vectors: make([]float32, BlockRows*n.shape.Dense), logits: make([]float32, BlockRows)}
	if !fixed {
		s.tape = n.newTape()
		return s
	}
	s.batch = kernel.NewFixedBatch(n.shape.Steps, n.shape.Signals, n.shape.Cells)
	s.window, s.head = make([]float32, n.shape.window()), n.head.newPass(kernel.FixedRows)
	return s
}

// Score runs n rows, at most BlockRows, from row first on. It returns their
// vectors, one after another, and their logits. Both are valid until the next call.
func (s *Scorer) Score(first, n int, fill Fill) (vectors, logits []float32) {
	dense := s.net.shape.Dense
	vectors, logits = s.vectors[:n*dense], s.logits[:n]
	for done := 0; done < n; {
		head, rows := s.run(first+done, n-done, fill)
		for r := range rows {
			copy(vectors[(done+r)*dense:], head.value(vectorLevel, r))
			logits[done+r] = head.value(logitLevel, r)[0]
		}
		done += rows
	}
	return vectors, logits
}

// run scores as many of n rows as the kernel takes at once.
func (s *Scorer) run(first, n int, fill Fill) (head *pass, rows int) {
	if s.tape != nil {
		rows = min(n, tapeRows)
		s.tape.forward(first, rows, fill)
		return &s.tape.head, rows
	}
	rows = min(n, kernel.FixedRows)
	for r := range rows {
		fill(first+r, s.window)
		s.batch.SetWindow(r, s.window)
	}
	for d, lstm := range s.net.fixed {
		lstm.Run(s.batch, rows, d > 0)
		for r := range rows {
			s.batch.Hidden(r, s.head.value(hiddenLevel, r)[d*s.net.shape.Cells:])
		}
	}
	s.head.forward(rows)
	return &s.head, rows
}

// Predict scores rows 0 to rows-1 on all cores. It hands each block's results
// to emit, from several goroutines at once and in no fixed order; they are valid
// only during that call. The only error is that of ctx.
func (n *LSTM) Predict(ctx context.Context, rows int, fill Fill, emit func(first int, vectors, logits []float32)) error {
	count := blocks(rows, BlockRows)
	scorers := make([]*Scorer, min(cores.Count(), count))
	return cores.Until(ctx, len(scorers), count, func(worker, block int) {
		if scorers[worker] == nil {
			scorers[worker] = n.NewScorer()
		}
		first := block * BlockRows
		vectors, logits := scorers[worker].Score(first, min(BlockRows, rows-first), fill)
		emit(first, vectors, logits)
	})
}

// blocks returns how many blocks of a size it takes to hold rows.
func blocks(rows, size int) int { return (rows + size - 1) / size }
