package lambdamart

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/nodecast/nodecast/models/internal/cores"
	"github.com/nodecast/nodecast/models/tree"
)

// logOdds is the best constant score. Half a row of each kind keeps it finite.
func (d Data) logOdds() float32 {
	failed, healthy := 0.5, 0.5
	for row, w := range d.Weight {
		if d.Relevance[row] > 0 {
			failed += float64(w)
		} else {
			healthy += float64(w)
		}
	}
	return float32(math.Log(failed / healthy))
}

// differentiateLogistic sets pull = w(y-p) and curvature = wp(1-p), where p = 1/(1+exp(-score)).
func (d Data) differentiateLogistic(scores []float32, out tree.Targets) {
	const chunk, stepsPerRow = 4096, 10
	cores.Each(tree.Workers(stepsPerRow*d.Rows), (d.Rows+chunk-1)/chunk, func(_, i int) {
		for row := i * chunk; row < min((i+1)*chunk, d.Rows); row++ {
			p, w := 1/(1+math.Exp(-float64(scores[row]))), float64(d.Weight[row])
			out.Pull[row] = float32(w * (float64(min(d.Relevance[row], 1)) - p))
			out.Curvature[row] = float32(w * p * (1 - p))
		}
	})
}

// pairs is the ranking objective: each pair of a query's rows pulls by the change
// in NDCG if it were swapped, as tree.Ranking sets out. When normalised, that λ
// is divided by the gap between the scores, and a query whose rows' λs total S
// is scaled by log2(1+S)/S, so that no query drowns the others.
type pairs struct {
	Data
	truncation int
	normalised bool
	queries    []query   // those with two grades or more
	discount   []float32 // by rank
	spaces     []workspace
}

type query struct {
	order    []uint64 // rows in the lower half, by falling score; ties stay as they were, at first shuffled
	perIdeal float32  // one over the DCG of the best order
	lowest   uint8    // its lowest grade
}

type workspace struct {
	tree.Ranking
	spare    []uint64
	relevant []int // the ranks of the rows above the lowest grade
}

func gain(relevance uint8) float32 { return float32(int(1)<<relevance - 1) }

func newPairs(d Data, o Options, random *rand.Rand) *pairs {
	sizes := d.Queries
	if len(sizes) == 0 {
		sizes = []int{d.Rows}
	}
	longest := slices.Max(sizes)
	p := &pairs{
		Data: d, truncation: o.Truncation, normalised: o.Objective == LambdaRank,
		discount: make([]float32, longest), spaces: make([]workspace, cores.Count()),
	}
	if p.truncation == 0 {
		p.truncation = longest
	}
	for rank := range p.discount {
		p.discount[rank] = float32(1 / math.Log2(float64(rank+2)))
	}
	from := 0
	for _, size := range sizes {
		grades := slices.Sorted(slices.Values(d.Relevance[from : from+size]))
		if size > 1 && grades[0] != grades[size-1] {
			var ideal float32
			for rank := range min(size, p.truncation) {
				ideal += gain(grades[size-1-rank]) * p.discount[rank]
			}
			order := make([]uint64, size)
			for i, j := range random.Perm(size) {
				order[i] = uint64(from + j)
			}
			p.queries = append(p.queries, query{order, 1 / ideal, grades[0]})
		}
		from += size
	}
	return p
}

func (p *pairs) differentiate(scores []float32, out tree.Targets) {
	const stepsPerRow = 30
	cores.Each(min(tree.Workers(stepsPerRow*p.Rows), len(p.spaces)), len(p.queries), func(worker, i int) {
		q, w := &p.queries[i], &p.spaces[worker]
		p.rank(q, w, scores)
		total := p.meet(q, w)
		scale := float32(1)
		if p.normalised && total > 0 {
			scale = float32(math.Log1p(2*total) / math.Ln2 / (2 * total))
		}
		for rank, item := range q.order {
			out.Pull[uint32(item)], out.Curvature[uint32(item)] = scale*w.Pull[rank], scale*w.Curvature[rank]
		}
	})
}

// rank lays out a query's rows by falling score.
func (p *pairs) rank(q *query, w *workspace, scores []float32) {
	for i, item := range q.order {
		q.order[i] = uint64(^tree.Key(scores[uint32(item)]))<<32 | uint64(uint32(item))
	}
	w.spare = slices.Grow(w.spare, len(q.order))
	tree.SortHigh(q.order, w.spare)
	w.Reset(len(q.order))
	w.relevant = w.relevant[:0]
	copy(w.Discount, p.discount)
	const reach = 60 // of a score below the best, within which its odds are a normal float32
	best := scores[uint32(q.order[0])]
	for rank, item := range q.order {
		row := uint32(item)
		w.Score[rank], w.Odds[rank] = scores[row], float32(math.Exp(float64(max(scores[row]-best, -reach))))
		w.Gain[rank], w.Weight[rank] = gain(p.Relevance[row])*q.perIdeal, p.Weight[row]
		if p.Relevance[row] > q.lowest {
			w.relevant = append(w.relevant, rank)
		}
	}
}

// meet adds every pair that has a row within the truncation, and returns the sum of their λs.
func (p *pairs) meet(q *query, w *workspace) (total float64) {
	// The gap's floor keeps near ties from dominating. With all scores equal there are no gaps to go by.
	floor, slope := float32(1), float32(0)
	if p.normalised && w.Score[0] != w.Score[len(q.order)-1] {
		floor, slope = 0.01, 1
	}
	below := w.relevant
	for upper := 0; upper < min(p.truncation, len(q.order)) && len(below) > 0; upper++ {
		if upper == below[0] {
			below = below[1:]
			total += float64(w.MeetAll(upper, floor, slope))
			continue
		}
		// Nearly all rows have the lowest grade, and need meet only the few that do not.
		for _, lower := range below {
			total += float64(w.Meet(upper, lower, floor, slope))
		}
	}
	return total
}
