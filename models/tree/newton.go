package tree

import (
	"math"

	"github.com/nodecast/nodecast/models/internal/cores"
)

// minCurvature is the least total curvature of a leaf. Below it a Newton step is mostly noise.
const minCurvature = 1e-3

// Steps says how a Regressor turns gradients into values.
type Steps struct {
	Rate     float64 // the share of the Newton step that is taken
	L2       float64 // added to every leaf's curvature
	MaxStep  float64 // the largest step, before Rate; 0 for no limit
	Monotone []int8  // by number: 1 if values may only rise with it, -1 only fall; nil for neither
}

// Targets is what one tree is fitted to, by row.
type Targets struct {
	Pull      []float32 // the negative gradient of the loss
	Curvature []float32 // its second derivative
	Mass      []float32 // what divides Pull when splits are compared: Curvature, or Weight for least squares
	Weight    []float32
}

// Regressor grows a booster's trees on a table's numbers. A split maximises
// the sum over its sides of pull² / (mass + L2).
type Regressor struct {
	grower
	Steps
	offsets   []int      // by number: where its bins start in a histogram
	running   [][]sums   // by node: the running totals of every number's bins, while it is a leaf
	free      [][]sums   // histograms to use again
	chosen    [][]uint8  // by block: the lanes that this tree may use
	gathered  []sums     // the sums of one bud's rows, in their order
	found     [][2]split // by block: its best for the smaller and the larger bud
	workspace []*blockHistogram
}

// NewRegressor prepares to grow trees, one at a time, each on all cores.
func NewRegressor(b *Binned, limits Limits, steps Steps) *Regressor {
	r := &Regressor{
		grower: newGrower(b, limits), Steps: steps,
		offsets: make([]int, b.Numbers+1), running: make([][]sums, 2*limits.Leaves),
		chosen: make([][]uint8, len(b.blocks)), found: make([][2]split, len(b.blocks)), gathered: make([]sums, b.rows),
	}
	for f := range b.Numbers {
		r.offsets[f+1] = r.offsets[f] + b.bins(f)
	}
	for range min(cores.Count(), len(b.blocks)) {
		r.workspace = append(r.workspace, new(blockHistogram))
	}
	return r
}

// Grow builds a tree over rows, which it reorders, from the given features. It adds
// the tree's values to the scores of those rows and of the rest, which it also reorders.
func (r *Regressor) Grow(rows, rest []uint32, features []int, targets Targets, scores []float32) Tree {
	for block := range r.chosen {
		r.chosen[block] = r.chosen[block][:0]
	}
	for _, f := range features {
		r.chosen[f/lanes] = append(r.chosen[f/lanes], uint8(f%lanes))
	}
	t := r.grow(rows, targets.Pull, targets.Mass, func(parent int) { r.search(parent, len(features)) })
	for node, histogram := range r.running {
		if histogram != nil {
			r.free, r.running[node] = append(r.free, histogram), nil
		}
	}
	r.setValues(t, targets)
	others := [2 * MaxLeaves][]uint32{rest} // by node
	for i, n := range t {
		if n.Left != 0 {
			left := r.partition(others[i], &r.buds[i].best)
			others[n.Left], others[n.Left+1] = others[i][:left], others[i][left:]
			continue
		}
		for _, part := range [][]uint32{r.buds[i].rows, others[i]} {
			for _, row := range part {
				scores[row] += n.Value
			}
		}
	}
	return t
}

// search counts the smaller of the two newest buds, and has the larger by subtraction from their parent.
func (r *Regressor) search(parent, features int) {
	small, large := len(r.buds)-1, len(r.buds)-2
	if parent >= 0 && len(r.buds[small].rows) > len(r.buds[large].rows) {
		small, large = large, small
	}
	nodes := []int{small, large}
	if parent < 0 {
		nodes = nodes[:1]
	}
	if !r.buds[nodes[len(nodes)-1]].open {
		return
	}
	if parent >= 0 {
		r.running[large], r.running[parent] = r.running[parent], nil
	}
	if last := len(r.free) - 1; last >= 0 {
		r.running[small], r.free = r.free[last], r.free[:last]
	} else {
		r.running[small] = make([]sums, r.offsets[r.Numbers])
	}
	rows := r.buds[small].rows
	gathered := r.gathered[:len(rows)]
	for i, row := range rows {
		gathered[i] = r.each[row]
	}
	workers := min(Workers(features*(len(rows)/2+2*r.offsets[r.Numbers]/max(r.Numbers, 1))), len(r.workspace))
	cores.Each(workers, len(r.blocks), func(worker, block int) {
		histogram := r.workspace[worker]
		histogram.add(r.blocks[block], r.chosen[block], rows, gathered)
		r.found[block] = [2]split{}
		for _, lane := range r.chosen[block] {
			f := block*lanes + int(lane)
			from, to := r.offsets[f], r.offsets[f+1]
			var rest []sums
			if parent >= 0 {
				rest = r.running[large][from:to]
			}
			drain(histogram[lane][:to-from], r.running[small][from:to], rest)
			for i, node := range nodes {
				if b := &r.buds[node]; b.open {
					r.searchNumber(b, f, r.running[node][from:to], &r.found[block][i])
				}
			}
		}
	})
	for _, found := range r.found {
		for i, node := range nodes {
			if found[i].gain > r.buds[node].best.gain {
				r.buds[node].best = found[i]
			}
		}
	}
}

// searchNumber improves best if it can, given the running totals of a feature's bins.
func (r *Regressor) searchNumber(b *bud, feature int, running []sums, best *split) {
	missing := running[0]
	if bin, gain := r.scan(b, feature, running, missing, best.gain); bin > 0 {
		left := running[bin] - missing
		*best = split{gain: gain, feature: feature, left: left, bin: uint8(bin), missingLeft: missing == 0 && 2*r.count(left) >= len(b.rows)}
	}
	if missing == 0 {
		return
	}
	if bin, gain := r.scan(b, feature, running, 0, best.gain); bin > 0 {
		*best = split{gain: gain, feature: feature, left: running[bin], bin: uint8(bin), missingLeft: true}
	}
}

// setValues gives each leaf its Newton step, from exact sums, and each other node the mean of its leaves.
func (r *Regressor) setValues(t Tree, targets Targets) {
	var nodes [2 * MaxLeaves]struct{ pull, curvature, weight, low, high float64 }
	for i := len(t) - 1; i >= 0; i-- {
		n := &nodes[i]
		if left := t[i].Left; left != 0 {
			a, b := &nodes[left], &nodes[left+1]
			n.pull, n.curvature, n.weight = a.pull+b.pull, a.curvature+b.curvature, a.weight+b.weight
			continue
		}
		var pull, curvature, weight float64
		for _, row := range r.buds[i].rows {
			pull += float64(targets.Pull[row])
			curvature += float64(targets.Curvature[row])
			weight += float64(targets.Weight[row])
		}
		n.pull, n.curvature, n.weight = pull, curvature, weight
	}
	step := func(i uint8) float64 {
		n := &nodes[i]
		return min(max(n.pull/max(n.curvature+r.L2, minCurvature), n.low), n.high)
	}
	nodes[0].low, nodes[0].high = math.Inf(-1), math.Inf(1)
	if r.MaxStep > 0 {
		nodes[0].low, nodes[0].high = -r.MaxStep, r.MaxStep
	}
	for i, n := range t {
		if n.Left == 0 {
			t[i].Value = float32(r.Rate * step(uint8(i)))
			continue
		}
		lower, upper := &nodes[n.Left], &nodes[n.Left+1]
		lower.low, lower.high, upper.low, upper.high = nodes[i].low, nodes[i].high, nodes[i].low, nodes[i].high
		if r.Monotone != nil && r.Monotone[n.Feature] != 0 {
			// Every leaf on one side stays below the midpoint, and every leaf on the other above it.
			middle := (step(n.Left) + step(n.Left+1)) / 2
			if r.Monotone[n.Feature] < 0 {
				lower, upper = upper, lower
			}
			lower.high, upper.low = middle, middle
		}
	}
	for i := len(t) - 1; i >= 0; i-- {
		if left := t[i].Left; left != 0 {
			share := float32(nodes[left].weight / nodes[i].weight)
			t[i].Value = share*t[left].Value + (1-share)*t[left+1].Value
		}
	}
}
