package lambdamart

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"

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
	tree.Each(tree.Workers(stepsPerRow*d.Rows), (d.Rows+chunk-1)/chunk, func(_, i int) {
		for row := i * chunk; row < min((i+1)*chunk, d.Rows); row++ {
			p, w := 1/(1+math.Exp(-float64(scores[row]))), float64(d.Weight[row])
			out.Pull[row] = float32(w * (float64(min(d.Relevance[row], 1)) - p))
			out.Curvature[row] = float32(w * p * (1 - p))
		}
	})
}

// pairs is the ranking objective. For rows i and j of one query, i the more relevant,
//
//	λ = wᵢwⱼ |ΔNDCG| ρ, where ρ = 1/(1+exp(sᵢ-sⱼ)),
//
// pulls i up and j down, and adds λ(1-ρ) to the curvature of both. When
// normalised, λ is divided by the gap between the scores, and a query whose λs
// total S is scaled by log2(1+S)/S, so that no query drowns the others.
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
	lowest   float32  // the gain of its lowest grade
}

// ranked is a row at its place in a query.
type ranked struct {
	score, odds, gain, discount, weight float32
	pull, curvature                     float32
}

type workspace struct {
	spare    []uint64
	rows     []ranked
	relevant []int32 // the ranks of the rows above the lowest grade
	all      []int32 // every rank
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
		discount: make([]float32, longest), spaces: make([]workspace, runtime.GOMAXPROCS(0)),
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
			p.queries = append(p.queries, query{order, 1 / ideal, gain(grades[0])})
		}
		from += size
	}
	return p
}

func (p *pairs) differentiate(scores []float32, out tree.Targets) {
	const stepsPerRow = 50
	tree.Each(min(tree.Workers(stepsPerRow*p.Rows), len(p.spaces)), len(p.queries), func(worker, i int) {
		q, w := &p.queries[i], &p.spaces[worker]
		rows := p.rank(q, w, scores)
		// The gap's floor keeps near ties from dominating. With all scores equal there are no gaps to go by.
		floor, slope := float32(1), float32(0)
		if p.normalised && rows[0].score != rows[len(rows)-1].score {
			floor, slope = 0.01, 1
		}
		total, relevant := 0.0, w.relevant
		for rank := range min(p.truncation, len(rows)) {
			// Nearly all rows have the lowest grade, and need meet only the few that do not.
			partners := relevant
			if rows[rank].gain > q.lowest {
				relevant, partners = relevant[1:], w.all[rank+1:len(rows)]
			}
			total += float64(meet(&rows[rank], rows, partners, q.perIdeal, floor, slope))
		}
		scale := float32(1)
		if p.normalised && total > 0 {
			scale = float32(math.Log1p(2*total) / math.Ln2 / (2 * total))
		}
		for rank, item := range q.order {
			out.Pull[uint32(item)], out.Curvature[uint32(item)] = scale*rows[rank].pull, scale*rows[rank].curvature
		}
	})
}

// rank sorts a query's rows by falling score.
func (p *pairs) rank(q *query, w *workspace, scores []float32) []ranked {
	for len(w.all) < len(q.order) {
		w.all, w.rows, w.spare = append(w.all, int32(len(w.all))), append(w.rows, ranked{}), append(w.spare, 0)
	}
	for i, item := range q.order {
		q.order[i] = uint64(^tree.Key(scores[uint32(item)]))<<32 | uint64(uint32(item))
	}
	tree.SortHigh(q.order, w.spare)
	const reach = 60 // of a score below the best, within which its odds are a normal float32
	rows, best := w.rows[:len(q.order)], scores[uint32(q.order[0])]
	w.relevant = w.relevant[:0]
	for rank, item := range q.order {
		row := uint32(item)
		rows[rank] = ranked{
			score: scores[row], odds: float32(math.Exp(float64(max(scores[row]-best, -reach)))),
			gain: gain(p.Relevance[row]), discount: p.discount[rank], weight: p.Weight[row],
		}
		if rows[rank].gain > q.lowest {
			w.relevant = append(w.relevant, int32(rank))
		}
	}
	return rows
}

// meet adds the pairs of one row with partners that rank below it, and returns the sum of their λs.
func meet(upper *ranked, rows []ranked, partners []int32, perIdeal, floor, slope float32) (total float32) {
	u := *upper
	weight := u.weight * perIdeal
	for _, rank := range partners {
		lower := &rows[rank]
		// change is positive if the upper row is the more relevant, and 0 for equal grades.
		change := (u.gain - lower.gain) * (u.discount - lower.discount) * weight * lower.weight / (floor + slope*(u.score-lower.score))
		swapped := lower.odds / (u.odds + lower.odds)
		pull, curvature := change*swapped, change*swapped*(1-swapped)
		if change < 0 {
			pull, curvature = change-pull, -curvature
			total -= pull
		} else {
			total += pull
		}
		u.pull, u.curvature = u.pull+pull, u.curvature+curvature
		lower.pull, lower.curvature = lower.pull-pull, lower.curvature+curvature
	}
	*upper = u
	return total
}
