package ming

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/internal/cores"
	"github.com/nodecast/nodecast/models/nn"
	"github.com/nodecast/nodecast/models/tree"
)

// blockRows are scored together, and stay in cache from features to score.
const blockRows = nn.BlockRows

// Score is a node's standing.
type Score struct {
	Score    float32 // higher is more failure-prone; about the log of the node's rate against a typical one's
	Risk     float32 // the probability of failing within the horizon
	Baseline float32 // the node's past failures with a half-life of 90 days, which is the ranking to beat
}

// Ranker scores a fleet at one time. It is safe for concurrent use. Group
// statistics are fixed when it is made; a node's own data is read when it is scored.
type Ranker struct {
	model *Model
	state *dataset.State
	frame *dataset.Frame
	now   time.Time

	typicalOnce sync.Once
	typical     []float64 // effects, by source; known from the first explanation on
}

// NewRanker prepares to score a state that has no samples after now. Without a
// model it ranks by hints, fault signals and history.
func NewRanker(m *Model, state *dataset.State, now time.Time) *Ranker {
	if m == nil {
		m = untrained(state, state.Schema(now), now)
	}
	return &Ranker{model: m, state: state, frame: state.At(now, m.Schema), now: now}
}

// Model is the model that scores. It is never nil.
func (r *Ranker) Model() *Model { return r.model }

// Score scores some nodes, or with nil all of them by ID, on all cores.
func (r *Ranker) Score(ctx context.Context, ids []dataset.NodeID) ([]Score, error) {
	if ids == nil {
		ids = make([]dataset.NodeID, r.state.Len())
		for i := range ids {
			ids[i] = dataset.NodeID(i)
		}
	}
	type worker struct {
		*pipeline
		rows   []dataset.Row
		scores [blockRows]float32
	}
	start := func() *worker {
		return &worker{pipeline: r.model.newPipeline(), rows: r.model.Schema.NewRows(min(len(ids), blockRows))}
	}
	scores := make([]Score, len(ids))
	inBlocks(len(ids), start, func(w *worker, from, to int) {
		if ctx.Err() != nil {
			return
		}
		rows := w.rows[:to-from]
		for i := range rows {
			r.frame.Fill(ids[from+i], &rows[i])
		}
		w.score(rows, w.scores[:len(rows)])
		for i, score := range w.scores[:len(rows)] {
			scores[from+i] = Score{score, float32(r.model.Calibration.Risk(score)), baseline(&rows[i])}
		}
	})
	return scores, ctx.Err()
}

func baseline(row *dataset.Row) float32 {
	return float32(math.Expm1(float64(row.Features[dataset.FailuresQuarter])))
}

// Ranking scores the nodes that are present, and returns them with the most
// failure-prone first. Equal scores are in order of name.
func (r *Ranker) Ranking(ctx context.Context) ([]dataset.NodeID, []Score, error) {
	present := r.state.Present(r.now)
	scored, err := r.Score(ctx, present)
	if err != nil {
		return nil, nil, err
	}
	order := make([]int, len(present))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int {
		if c := cmp.Compare(scored[b].Score, scored[a].Score); c != 0 {
			return c
		}
		return cmp.Compare(r.state.Name(present[a]), r.state.Name(present[b]))
	})
	ids, scores := make([]dataset.NodeID, len(order)), make([]Score, len(order))
	for rank, i := range order {
		ids[rank], scores[rank] = present[i], scored[i]
	}
	return ids, scores, nil
}

// inBlocks shares the rows [0, rows) out in blocks among the cores, each with its own scratch.
func inBlocks[W any](rows int, start func() *W, work func(scratch *W, from, to int)) {
	scratch := make([]*W, cores.Count())
	cores.Each(len(scratch), (rows+blockRows-1)/blockRows, func(worker, block int) {
		if scratch[worker] == nil {
			scratch[worker] = start()
		}
		work(scratch[worker], block*blockRows, min(rows, (block+1)*blockRows))
	})
}

// pipeline takes blocks of rows through a model, on one goroutine.
type pipeline struct {
	model            *Model
	joiner           *joiner
	features, joined tree.Table
	part             [blockRows]float32
}

func (m *Model) newPipeline() *pipeline {
	p := &pipeline{model: m}
	if m.Base != nil {
		p.joiner = m.Base.newJoiner()
		p.joined.Numbers = make([]float32, blockRows*(m.Base.Width()+m.Schema.Width()))
	}
	return p
}

// score adds up the cold-start score and MING's corrections to it.
func (p *pipeline) score(rows []dataset.Row, out []float32) {
	m := p.model
	m.Hazard.scores(rows, out)
	part := p.part[:len(rows)]
	if m.Trees != nil {
		p.features = featureTable(rows, p.features.Numbers)
		m.Trees.add(p.features, out, part)
	}
	if m.Base == nil {
		return
	}
	p.joined.Rows, p.joined.Numbers = len(rows), p.joined.Numbers[:len(rows)*(m.Base.Width()+m.Schema.Width())]
	p.joiner.extend(rows, p.joined.Numbers)
	m.Ranker.Predict(p.joined, part)
	for i, x := range part {
		out[i] += rankerShare*x + m.Base.spatialEffect(p.joined.Slice(i, i+1).Numbers)
	}
}

// extend writes the ranker's input for each row: the joined vector, then the features.
func (j *joiner) extend(rows []dataset.Row, out []float32) {
	stride := j.Width() + j.schema.Width()
	j.join(rows, out, stride)
	for i := range rows {
		copy(out[i*stride+j.Width():], rows[i].Features)
	}
}

// featureTable gathers rows' features, reusing buffer.
func featureTable(rows []dataset.Row, buffer []float32) tree.Table {
	t := tree.Table{Rows: len(rows), Numbers: slices.Grow(buffer[:0], len(rows)*len(rows[0].Features))}
	for i := range rows {
		t.Numbers = append(t.Numbers, rows[i].Features...)
	}
	return t
}

// scoreRows scores rows of the model's own schema.
func (m *Model) scoreRows(rows []dataset.Row) []float32 {
	scores := make([]float32, len(rows))
	inBlocks(len(rows), m.newPipeline, func(p *pipeline, from, to int) { p.score(rows[from:to], scores[from:to]) })
	return scores
}
