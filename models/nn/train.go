package nn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/nodecast/nodecast/models/internal/cores"
)

// At one failure in 20, a batch of 256 holds about a dozen.
const defaultBatch = 256

// TrainOptions sets how an LSTM is trained.
type TrainOptions struct {
	Batch    int // rows in each step of the optimiser; 0 means 256
	Adam     Adam
	Seed     uint64               // for the order of the rows
	Progress func(done, rows int) // if not nil, called after each batch
}

// Examples is a training set. Its windows are asked for as they are needed.
type Examples struct {
	Fill    Fill
	Failed  []bool    // one for each row
	Weights []float32 // each row's share of the loss, on any scale; nil means equal shares
}

func (e Examples) weight(row int) float64 {
	if e.Weights == nil {
		return 1
	}
	return float64(e.Weights[row])
}

func (e Examples) totalWeight() (total float64, err error) {
	if e.Weights != nil && len(e.Weights) != len(e.Failed) {
		return 0, fmt.Errorf("%d weights for %d rows", len(e.Weights), len(e.Failed))
	}
	for row := range e.Failed {
		if w := e.weight(row); !within(float32(w), 0, math.MaxFloat32) {
			return 0, fmt.Errorf("row %d has weight %g", row, w)
		}
		total += e.weight(row)
	}
	if total == 0 {
		return 0, errors.New("no rows to learn from")
	}
	return total, nil
}

// Trainer fits an LSTM by weighted binary cross-entropy, on all cores.
// Its options, but for the seed, may be changed between epochs.
type Trainer struct {
	TrainOptions
	net     *LSTM
	cores   int
	moments moments
	random  *rand.Rand
	tapes   []*tape // one for each goroutine
	shards  []shard
}

// A shard is the result of tapeRows rows of a batch. Shards are cut and added up
// the same way whichever goroutine ran them, so the number of cores changes nothing.
type shard struct {
	gradient *parts
	loss     float64
}

// NewTrainer returns a trainer that changes n.
func (n *LSTM) NewTrainer(options TrainOptions) *Trainer {
	return &Trainer{
		TrainOptions: options, net: n, cores: cores.Count(),
		moments: newMoments(len(n.weights.flat)), random: rand.New(rand.NewPCG(options.Seed, 1)),
	}
}

// Epoch shows the network every example once, in a new random order, and returns
// their weighted mean loss. If ctx ends, it stops within a batch and leaves the
// network as the last whole batch did.
func (t *Trainer) Epoch(ctx context.Context, examples Examples) (float64, error) {
	batch := cmp.Or(t.Batch, defaultBatch)
	total, err := examples.totalWeight()
	if err = cmp.Or(err, checkSize("the batch", batch, 1, maxBatch)); err != nil {
		return 0, fmt.Errorf("training the LSTM: %w", err)
	}
	defer t.net.quantise()
	order, loss := t.random.Perm(len(examples.Failed)), 0.0
	// Every row has the same pull on the weights, even in a short last batch.
	scale := float64(len(order)) / total / float64(min(batch, len(order)))
	for first := 0; first < len(order); first += batch {
		rows := order[first:min(first+batch, len(order))]
		sum, err := t.gradient(ctx, examples, rows, scale)
		if err != nil {
			return 0, err
		}
		if !t.moments.step(t.Adam, t.net.weights.flat, sum.gradient.flat) {
			return 0, fmt.Errorf("training the LSTM: the gradient overflowed after %d rows; lower the learning rate", first)
		}
		t.net.pack()
		loss += sum.loss
		if t.Progress != nil {
			t.Progress(first+len(rows), len(order))
		}
	}
	return loss / total, nil
}

// gradient returns the rows' weighted loss, and the gradient of scale times that.
func (t *Trainer) gradient(ctx context.Context, examples Examples, rows []int, scale float64) (shard, error) {
	count := blocks(len(rows), tapeRows)
	for len(t.shards) < count {
		t.shards = append(t.shards, shard{gradient: t.net.shape.newParts()})
	}
	workers := min(t.cores, count)
	for len(t.tapes) < workers {
		t.tapes = append(t.tapes, t.net.newTape())
	}
	err := cores.Until(ctx, workers, count, func(worker, i int) {
		t.shards[i].run(t.tapes[worker], examples, rows[i*tapeRows:min((i+1)*tapeRows, len(rows))], scale)
	})
	sum := t.shards[0]
	for _, s := range t.shards[1:count] {
		blas32.Axpy(1, vector(s.gradient.flat), vector(sum.gradient.flat))
		sum.loss += s.loss
	}
	return sum, err
}

func (s *shard) run(t *tape, examples Examples, rows []int, scale float64) {
	t.forward(0, len(rows), func(r int, window []float32) { examples.Fill(rows[r], window) })
	var dLogits [tapeRows]float32
	s.loss = 0
	for r, row := range rows {
		// With z the logit of the wrong answer, the loss is log(1 + e^z) and its slope 1/(1 + e^-z).
		sign := 1.0
		if examples.Failed[row] {
			sign = -1
		}
		z, weight := sign*float64(t.head.value(logitLevel, r)[0]), examples.weight(row)
		s.loss += weight * (max(z, 0) + math.Log1p(math.Exp(-math.Abs(z))))
		dLogits[r] = float32(sign * weight * scale / (1 + math.Exp(-z)))
	}
	t.backward(dLogits[:len(rows)], s.gradient)
}
