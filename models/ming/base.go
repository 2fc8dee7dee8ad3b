package ming

import (
	"context"
	"errors"

	"github.com/fxamacker/cbor/v2"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/forest"
	"github.com/nodecast/nodecast/models/nn"
	"github.com/nodecast/nodecast/models/tree"
)

// Base is MING's first phase: the temporal and the spatial learner. Either is
// absent from a fleet that has no signals or no labels.
type Base struct {
	schema *dataset.Schema
	lstm   *nn.LSTM
	forest *forest.Model
}

const (
	// lstmWindows is how many windows the LSTM learns from in all, over at most
	// mostEpochs. Longer training overfits the few failures that fleets have.
	lstmWindows, mostEpochs = 40_000, 8
	lstmBatch               = 128
	lstmRate                = 3e-3
	lstmDecay               = 1e-2
	lstmClip                = 1
)

// FitBase trains the LSTM and the forest on the failed rows and 20 healthy ones for each.
func FitBase(ctx context.Context, schema *dataset.Schema, rows []dataset.Row, opt Options) (*Base, error) {
	rows = dataset.Balance(rows)
	b, failed := &Base{schema: schema}, outcomes(rows)
	var err error
	if len(schema.Labels) > 0 {
		settings := forest.Defaults()
		settings.Seed, settings.Progress = opt.Seed, opt.stage("growing the forest")
		if b.forest, err = forest.Fit(ctx, forest.Data{Table: labelTable(rows, nil), Failed: failed}, settings); err != nil {
			return nil, err
		}
	}
	if len(schema.Signals) > 0 {
		b.lstm, err = FitLSTM(ctx, len(schema.Signals), nn.Examples{Fill: b.fill(rows), Failed: failed}, opt)
	}
	return b, err
}

// FitLSTM trains the temporal learner on windows of some number of signals.
func FitLSTM(ctx context.Context, signals int, examples nn.Examples, opt Options) (*nn.LSTM, error) {
	lstm, err := nn.NewLSTM(nn.Shape{Signals: signals, Steps: dataset.Steps}, opt.Seed)
	if err != nil {
		return nil, err
	}
	epoch, epochs := 0, min(max(lstmWindows/max(len(examples.Failed), 1), 1), mostEpochs)
	progress := opt.stage("training the LSTM")
	trainer := lstm.NewTrainer(nn.TrainOptions{
		Batch: lstmBatch, Seed: opt.Seed, Adam: nn.Adam{Rate: lstmRate, WeightDecay: lstmDecay, Clip: lstmClip},
		Progress: func(done, total int) { progress(epoch*total+done, epochs*total) },
	})
	for ; epoch < epochs && err == nil; epoch++ {
		_, err = trainer.Epoch(ctx, examples)
	}
	return lstm, err
}

func (b *Base) fill(rows []dataset.Row) nn.Fill {
	return func(row int, window []float32) { b.schema.Standardise(rows[row].Window, window) }
}

// labelTable gathers rows' labels, reusing buffer.
func labelTable(rows []dataset.Row, buffer []int32) tree.Table {
	t := tree.Table{Rows: len(rows), Labels: buffer[:0]}
	for i := range rows {
		t.Labels = append(t.Labels, rows[i].Labels...)
	}
	return t
}

// Temporal is the length of the LSTM's vector, which comes first in the joined one.
func (b *Base) Temporal() int {
	if b.lstm == nil {
		return 0
	}
	return b.lstm.Shape().Dense
}

// Spatial is the length of the forest's vector.
func (b *Base) Spatial() int {
	if b.forest == nil {
		return 0
	}
	return b.forest.Trees()
}

// Width is the length of the joined vector: 256, as in the paper, given both signals and labels.
func (b *Base) Width() int { return b.Temporal() + b.Spatial() }

// joiner makes joined vectors on one goroutine.
type joiner struct {
	*Base
	scorer *nn.Scorer
	labels tree.Table
}

func (b *Base) newJoiner() *joiner {
	j := &joiner{Base: b}
	if b.lstm != nil {
		j.scorer = b.lstm.NewScorer()
	}
	return j
}

// join writes the vector of each of up to blockRows rows to out[i*stride:],
// and returns the LSTM's logits, if there is one.
func (j *joiner) join(rows []dataset.Row, out []float32, stride int) (logits []float32) {
	temporal := j.Temporal()
	if j.lstm != nil {
		var vectors []float32
		vectors, logits = j.scorer.Score(0, len(rows), j.fill(rows))
		for i := range rows {
			copy(out[i*stride:], vectors[i*temporal:][:temporal])
		}
	}
	if j.forest != nil {
		j.labels = labelTable(rows, j.labels.Labels)
		j.forest.Vectors(j.labels, out[temporal:], stride)
	}
	return logits
}

// Apply gives rows' joined vectors, one after another, and the verdict of each
// learner alone, which is zero for one that is absent.
func (b *Base) Apply(rows []dataset.Row) (vectors, lstmLogits, forestVotes []float32) {
	width := b.Width()
	vectors, lstmLogits, forestVotes = make([]float32, len(rows)*width), make([]float32, len(rows)), make([]float32, len(rows))
	inBlocks(len(rows), b.newJoiner, func(j *joiner, from, to int) {
		copy(lstmLogits[from:], j.join(rows[from:to], vectors[from*width:], width))
		for i := from; i < to; i++ {
			forestVotes[i] = b.vote(vectors[i*width:])
		}
	})
	return vectors, lstmLogits, forestVotes
}

// vote is the mean of the forest's part of a joined vector, or zero without a forest.
func (b *Base) vote(joined []float32) float32 {
	return blas32.Asum(vector(joined[b.Temporal():b.Width()])) / float32(max(1, b.Spatial()))
}

// spatialEffect is what the forest's own verdict adds to a score.
func (b *Base) spatialEffect(joined []float32) float32 {
	if b.forest == nil {
		return 0
	}
	return spatialShare * voteOdds(b.vote(joined))
}

// storedBase is a Base in a model file.
type storedBase struct {
	LSTM   *nn.LSTMState
	Forest *forest.Model
}

// MarshalCBOR stores both learners.
func (b *Base) MarshalCBOR() ([]byte, error) {
	stored := storedBase{Forest: b.forest}
	if b.lstm != nil {
		stored.LSTM = new(b.lstm.State())
	}
	return cbor.Marshal(stored)
}

// UnmarshalCBOR restores both learners. They work once bound to their schema.
func (b *Base) UnmarshalCBOR(data []byte) error {
	decoder, err := cbor.DecOptions{MaxArrayElements: len(data) + 16}.DecMode()
	if err != nil {
		return err
	}
	var stored storedBase
	if err = decoder.Unmarshal(data, &stored); err == nil && stored.LSTM != nil {
		b.lstm, err = nn.RestoreLSTM(*stored.LSTM)
	}
	b.forest = stored.Forest
	return err
}

func (b *Base) bind(schema *dataset.Schema) error {
	b.schema = schema
	if b.lstm != nil && (b.lstm.Shape().Signals != len(schema.Signals) || b.lstm.Shape().Steps != dataset.Steps) ||
		b.forest != nil && b.forest.Shape() != (tree.Shape{Labels: len(schema.Labels)}) {
		return errors.New("the LSTM or the forest does not fit the model's schema")
	}
	return nil
}
