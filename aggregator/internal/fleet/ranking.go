package fleet

import (
	"cmp"
	"slices"
	"time"
)

// Score is a model's verdict on a node.
type Score struct {
	Score  float64
	Risk   float64
	Faulty bool
}

// Scored is a node with its score.
type Scored struct {
	ID ID
	Score
}

// Ranking is an immutable order of nodes. The zero value ranks none.
type Ranking struct {
	Time    time.Time
	Horizon time.Duration
	Model   Model

	order  []ID
	rank   []int32 // by ID, from 1; 0 for a node that is not ranked
	scores []Score // by ID
}

// Has reports whether a node is ranked.
func (r *Ranking) Has(id ID) bool { return int(id) < len(r.rank) && r.rank[id] > 0 }

// With gives a ranking in which the changed nodes have their new scores and
// the removed ones are gone. It sorts changed, and is linear in the rest.
// Equal scores are ordered by name, so that every aggregator agrees.
func (r *Ranking) With(d *Directory, changed []Scored, removed []ID) *Ranking {
	compare := func(a, b Scored) int {
		if c := cmp.Compare(b.Score.Score, a.Score.Score); c != 0 {
			return c
		}
		return cmp.Compare(d.names[a.ID], d.names[b.ID])
	}
	slices.SortFunc(changed, compare)
	next := &Ranking{Time: r.Time, Horizon: r.Horizon, Model: r.Model,
		order: make([]ID, 0, len(r.order)+len(changed)), rank: make([]int32, d.Len()), scores: make([]Score, d.Len())}
	copy(next.scores, r.scores)
	moved := make([]bool, d.Len())
	for _, id := range removed {
		moved[id] = true
	}
	for _, c := range changed {
		moved[c.ID], next.scores[c.ID] = true, c.Score
	}
	kept := slices.DeleteFunc(slices.Clone(r.order), func(id ID) bool { return moved[id] })
	for _, c := range changed {
		before, _ := slices.BinarySearchFunc(kept, c, func(id ID, c Scored) int { return compare(Scored{id, r.scores[id]}, c) })
		next.order = append(append(next.order, kept[:before]...), c.ID)
		kept = kept[before:]
	}
	next.order = append(next.order, kept...)
	for position, id := range next.order {
		next.rank[id] = int32(position + 1)
	}
	return next
}

// Cut marks the top nodes as faulty, and no others. It is for a ranking that no reader has yet.
func (r *Ranking) Cut(faulty int) {
	for id, rank := range r.rank {
		r.scores[id].Faulty = rank > 0 && int(rank) <= faulty
	}
}

// Len is the number of ranked nodes.
func (r *Ranking) Len() int { return len(r.order) }

// Ranks gives each node's rank by ID, or 0. The caller must not change it.
func (r *Ranking) Ranks() []int32 { return r.rank }
