// Package eval measures a ranking against what then failed, chooses MING's
// cost-sensitive cut, and calibrates scores into probabilities.
//
// Rows with equal scores are never told apart: a measure that ends among them
// takes its share of their failures, so the order of the input does not matter.
package eval

import (
	"math"
	"sort"

	"github.com/nodecast/nodecast/models/tree"
)

// Curve is a ranking reduced to what lies at or above each score. A measure
// that is undefined, such as recall where nothing failed, is NaN.
type Curve struct {
	points []point // by falling score, after a first point of nothing
}

// point is the weight of the rows that score at least score.
type point struct {
	failed, healthy float64
	score           float32
}

func (p point) all() float64 { return p.failed + p.healthy }

// NewCurve ranks rows by falling score, NaN last. A row of weight w stands for
// w nodes; weight may be nil.
func NewCurve(scores []float32, failed []bool, weight []float32) Curve {
	c := Curve{[]point{{score: float32(math.Inf(1))}}}
	var p point
	order := rank(scores)
	for i, item := range order {
		row, w := uint32(item), 1.0
		if weight != nil {
			w = float64(weight[row])
		}
		if failed[row] {
			p.failed += w
		} else {
			p.healthy += w
		}
		if i+1 == len(order) || order[i+1]>>32 != item>>32 {
			p.score = scores[row]
			c.add(p)
		}
	}
	return c
}

// rank returns the rows, each in the lower half of an item, by falling score.
// Equal scores have equal upper halves.
func rank(scores []float32) []uint64 {
	order := make([]uint64, len(scores))
	for row, score := range scores {
		order[row] = uint64(^tree.Key(score))<<32 | uint64(row)
	}
	return tree.SortHigh(order, make([]uint64, len(order)))
}

// add extends the curve. A stretch without failures is a straight line, and keeps only its end.
func (c *Curve) add(p point) {
	switch n := len(c.points); {
	case p.all() == c.points[n-1].all():
	case n > 1 && p.failed == c.points[n-2].failed:
		c.points[n-1] = p
	default:
		c.points = append(c.points, p)
	}
}

func (c Curve) end() point { return c.points[len(c.points)-1] }

// Tied is the curve of the same rows if all scored alike: a ranking by chance.
func (c Curve) Tied() Curve { return Curve{[]point{c.points[0], c.end()}} }

// Nodes is the weight of all rows.
func (c Curve) Nodes() float64 { return c.end().all() }

// Failures is the weight of the failed rows.
func (c Curve) Failures() float64 { return c.end().failed }

// AveragePrecision is the mean, over failures, of the precision among the rows that score at least as high.
func (c Curve) AveragePrecision() float64 {
	sum := 0.0
	for i, p := range c.points[1:] {
		sum += (p.failed - c.points[i].failed) * p.failed / p.all()
	}
	return sum / c.Failures()
}

// AUC is the area under the ROC curve: the chance that a failed row outscores a healthy one, a tie counting half.
func (c Curve) AUC() float64 {
	sum := 0.0
	for i, p := range c.points[1:] {
		sum += (p.healthy - c.points[i].healthy) * (p.failed + c.points[i].failed) / 2
	}
	return sum / (c.end().failed * c.end().healthy)
}

// Top is the result of calling the first k rows faulty, or all if there are fewer.
func (c Curve) Top(k float64) Confusion {
	k = min(max(k, 0), c.Nodes())
	i := sort.Search(len(c.points)-1, func(i int) bool { return c.points[i].all() >= k })
	caught := c.points[i].failed
	if i > 0 {
		from, to := c.points[i-1], c.points[i]
		caught -= (to.failed - from.failed) * (to.all() - k) / (to.all() - from.all())
	}
	return Confusion{Caught: caught, FalseAlarms: k - caught, Missed: c.Failures() - caught}
}

// Capture is the share of the failures that lie in the top share of the rows.
func (c Curve) Capture(share float64) float64 { return c.Top(share * c.Nodes()).Recall() }

// HealthyGain is how much less often the healthiest half fails than all rows:
// 0 for a ranking by chance, and 1 if none of that half fails.
func (c Curve) HealthyGain() float64 { return 2*c.Capture(0.5) - 1 }

// Confusion counts the results of calling some rows faulty.
type Confusion struct{ Caught, FalseAlarms, Missed float64 }

// Precision is the share of the rows called faulty that failed.
func (c Confusion) Precision() float64 { return c.Caught / (c.Caught + c.FalseAlarms) }

// Recall is the share of the failed rows that were called faulty.
func (c Confusion) Recall() float64 { return c.Caught / (c.Caught + c.Missed) }

// Cut divides a ranking into faulty and healthy rows.
type Cut struct {
	Rank  float64 // the paper's r: the weight of the faulty rows
	Share float64 // Rank as a share of all rows
	Score float32 // rows that score at least this are faulty; +Inf if no cut pays
	Pays  bool    // whether any cut costs less than calling no row faulty
}

// Cut finds r = argmin(costRatio × FP + FN), where costRatio is the cost of a
// false alarm over that of a missed failure. It never parts equal scores, and
// of equally good cuts takes the shortest.
func (c Curve) Cut(costRatio float64) Cut {
	best, saving := Cut{Score: c.points[0].score}, 0.0
	for _, p := range c.points {
		if s := p.failed - costRatio*p.healthy; s > saving && p.score == p.score {
			best, saving = Cut{Rank: p.all(), Share: p.all() / c.Nodes(), Score: p.score, Pays: true}, s
		}
	}
	return best
}
