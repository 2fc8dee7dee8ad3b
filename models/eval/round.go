package eval

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/nodecast/nodecast/models/internal/cores"
)

const (
	// resamples is enough to place the ends of a 95% interval to a tenth of its width.
	resamples = 200
	// namedRanks is how far down healthy nodes are resampled as themselves. Lower ones only space out the failures.
	namedRanks = 500
	// z95 is the normal quantile of a two-sided 95% interval.
	z95 = 1.959964
)

// Round is one ranking of a backtest with its outcomes. Its size follows the
// failures, not the fleet.
type Round struct {
	Curve
	Faulty int // how many at the top were called faulty
	items  []item
}

// item is one node, or a number of healthy ones that lie together.
type item struct {
	node      uint32
	anonymous int32 // the number, or 0 for one node
	failed    bool
	closes    bool // the next item scores lower
}

// NewRound keeps what measuring and resampling need of a ranking. A node has the same number in every round.
func NewRound[ID ~int32](nodes []ID, scores []float32, failed []bool, faulty int) Round {
	r := Round{Curve: NewCurve(scores, failed, nil), Faulty: faulty}
	order := rank(scores)
	for from, to := 0, 0; from < len(order); from = to {
		first, anonymous := len(r.items), int32(0)
		for ; to < len(order) && order[to]>>32 == order[from]>>32; to++ {
			if row := uint32(order[to]); failed[row] || to < namedRanks {
				r.items = append(r.items, item{node: uint32(nodes[row]), failed: failed[row]})
			} else {
				anonymous++
			}
		}
		if len(r.items) == first && first > 1 && r.items[first-1].anonymous > 0 && r.items[first-2].closes {
			r.items[first-1].anonymous += anonymous
			continue
		}
		if anonymous > 0 {
			r.items = append(r.items, item{anonymous: anonymous})
		}
		r.items[len(r.items)-1].closes = true
	}
	return r
}

// resample overwrites c with the round's curve in one Poisson bootstrap of the fleet.
func (r Round) resample(c *Curve, draw int, random *rand.Rand) {
	c.points = append(c.points[:0], point{})
	var p point
	for _, it := range r.items {
		switch n := float64(it.anonymous); {
		case n > 0:
			p.healthy += max(0, n+math.Sqrt(n)*random.NormFloat64())
		case it.failed:
			p.failed += copies(it.node, draw)
		default:
			p.healthy += copies(it.node, draw)
		}
		if it.closes {
			c.add(p)
		}
	}
}

// copies is how often a node appears in a draw: Poisson with mean 1, and the same in every round.
func copies(node uint32, draw int) float64 {
	var source rand.PCG
	source.Seed(uint64(node), uint64(draw))
	u, n := float64(source.Uint64()>>11)/(1<<53), 0.0
	for p := 1 / math.E; u > p && p > 0; p /= n {
		u, n = u-p, n+1
	}
	return n
}

// Measure is a figure from 0 to 1 over rounds: the sum of their parts over the sum of their wholes.
type Measure struct {
	Of func(c Curve, faulty float64) (part, whole float64)
	// Counted says that the part is a count out of the whole. Resampling cannot
	// doubt 3 out of 3, so the interval is then at least Wilson's.
	Counted bool
}

// Mean measures each round that has both kinds of outcome by f, and averages them.
func Mean(f func(Curve) float64) Measure {
	return Measure{Of: func(c Curve, _ float64) (float64, float64) {
		if v := f(c); !math.IsNaN(v) {
			return v, 1
		}
		return 0, 0
	}}
}

// PrecisionAt measures the share of the top k that failed; with k of 0, of those called faulty.
// A round of fewer than k nodes has no top k, and adds nothing.
func PrecisionAt(k int) Measure {
	return Measure{Counted: true, Of: func(c Curve, faulty float64) (float64, float64) {
		if float64(k) > c.Nodes() {
			return 0, 0
		}
		if k > 0 {
			faulty = float64(k)
		}
		top := c.Top(faulty)
		return top.Caught, top.Caught + top.FalseAlarms
	}}
}

// CapturedIn measures the share of failures in the top share of nodes; with a share of 0, among those called faulty.
func CapturedIn(share float64) Measure {
	return Measure{Counted: true, Of: func(c Curve, faulty float64) (float64, float64) {
		if share > 0 {
			faulty = share * c.Nodes()
		}
		return c.Top(faulty).Caught, c.Failures()
	}}
}

// F1AtCut measures the harmonic mean of precision and recall among those called faulty.
func F1AtCut() Measure {
	return Measure{Of: func(c Curve, faulty float64) (float64, float64) {
		top := c.Top(faulty)
		return 2 * top.Caught, 2*top.Caught + top.FalseAlarms + top.Missed
	}}
}

// Estimate is a figure with its 95% interval. All three are NaN if it is undefined.
type Estimate struct{ Value, Low, High float64 }

// Proportion estimates part out of whole, with Wilson's interval.
func Proportion(part, whole float64) Estimate {
	const zz = z95 * z95
	middle, reach := (part+zz/2)/(whole+zz), z95/(whole+zz)*math.Sqrt(max(0, part*(whole-part)/whole)+zz/4)
	return Estimate{part / whole, max(0, middle-reach), min(1, middle+reach)}
}

// Estimates takes each measure over the rounds. The intervals come from drawing
// nodes at random, each with its outcomes in all rounds, so that a node which
// fails every week counts as one piece of evidence. They are the same on every run.
func Estimates(rounds []Round, measures []Measure) []Estimate {
	type fraction struct{ part, whole float64 }
	draws := make([][]fraction, resamples+1) // the last is the rounds as they are
	cores.Each(cores.Count(), len(draws), func(_, draw int) {
		draws[draw] = make([]fraction, len(measures))
		random := rand.New(rand.NewPCG(uint64(draw), 0))
		var c Curve
		for _, r := range rounds {
			if draw == resamples {
				c = r.Curve
			} else {
				r.resample(&c, draw, random)
			}
			for i, m := range measures {
				part, whole := m.Of(c, float64(r.Faulty))
				draws[draw][i].part += part
				draws[draw][i].whole += whole
			}
		}
	})
	estimates := make([]Estimate, len(measures))
	for i, m := range measures {
		seen := draws[resamples][i]
		e := Estimate{seen.part / seen.whole, seen.part / seen.whole, seen.part / seen.whole}
		if m.Counted {
			e = Proportion(seen.part, seen.whole)
		}
		var values []float64
		for _, draw := range draws[:resamples] {
			if draw[i].whole > 0 {
				values = append(values, draw[i].part/draw[i].whole)
			}
		}
		if slices.Sort(values); len(values) > 0 {
			quantile := func(p float64) float64 { return stat.Quantile(p, stat.Empirical, values, nil) }
			// Copies of a node tie, which flatters average precision; the draws are scaled back by that bias.
			scale := 1.0
			if median := quantile(0.5); !m.Counted && median > e.Value {
				scale = e.Value / median
			}
			e.Low, e.High = min(e.Low, scale*quantile(0.025)), max(e.High, scale*quantile(0.975))
		}
		estimates[i] = e
	}
	return estimates
}
