package dataset

import (
	"cmp"
	"math"
	"slices"
)

// Half-lives of a failure's weight, in the order of FailuresDay to FailuresYear.
const (
	overDay = iota
	overWeek
	overMonth
	overQuarter
	overYear
	spans
)

var halfLives = [spans]float64{1 * float64(daySeconds), 7 * float64(daySeconds), 30 * float64(daySeconds), 90 * float64(daySeconds), 365 * float64(daySeconds)}

// decayed counts failures with each half-life.
func decayed(failures []failure, now int64) (counts [spans]float64) {
	for _, f := range failures {
		for span, halfLife := range halfLives {
			counts[span] += math.Exp2(float64(f.start-now) / halfLife)
		}
	}
	return counts
}

// jointSpans are the half-lives of GroupsWeek, GroupsMonth and GroupsYear.
var jointSpans = [...]int{overWeek, overMonth, overYear}

// rates holds a value for each of jointSpans.
type rates [len(jointSpans)]float32

// group is the nodes that share one value of a label, or all lack the label.
type group struct {
	features [groupMeasures]float32
	factor   rates // what membership multiplies a node's failure rate by, given its other labels
	value    int32 // position among the schema's values, or -1
}

// grouping is a label's groups: those without it first, then by the state's code.
type grouping struct {
	column int32
	groups []group
}

// of finds a node's group. A value newer than the frame counts as none.
func (g *grouping) of(codes []int32) int {
	if i := int(codeOf(codes, g.column)) + 1; i < len(g.groups) {
		return i
	}
	return 0
}

// tally is a grouping's raw counts, while a frame is being built.
type tally struct {
	member   []int32 // each node's group
	size     []float64
	failures [][spans]float64
	occupied int
}

// failed is a node with a past.
type failed struct {
	node   int // position among the frame's nodes
	counts [spans]float64
}

// pseudoFailures are added to a group's observed and expected failures, so that
// a small group needs several to stand out.
const pseudoFailures = 2

// rateGroups works out every group's size and failure rates.
func (f *Frame) rateGroups() {
	var sets [][]int32
	var past []failed
	var total [spans]float64
	for _, n := range f.state.all() {
		n.mu.Lock()
		if n.born <= f.now {
			if failures := n.past(f.now); len(failures) > 0 {
				past = append(past, failed{len(sets), decayed(failures, f.now)})
			}
			sets = append(sets, n.labelsAt(f.now))
		}
		n.mu.Unlock()
	}
	for _, p := range past {
		for span, count := range p.counts {
			total[span] += count
		}
	}
	for span := range total {
		f.fleetRate[span] = total[span] / float64(max(1, len(sets)))
	}
	tallies := make([]tally, len(f.groupings))
	for j, g := range f.groupings {
		tallies[j] = tally{member: make([]int32, len(sets)), size: make([]float64, len(g.groups)), failures: make([][spans]float64, len(g.groups))}
	}
	for i, codes := range sets {
		for j := range tallies {
			k := f.groupings[j].of(codes)
			tallies[j].member[i] = int32(k)
			tallies[j].size[k]++
		}
	}
	for j := range tallies {
		f.describeGroups(f.groupings[j].groups, &tallies[j], past)
	}
	if len(past) > 0 {
		f.fitFactors(tallies, past, len(sets))
	}
}

func (f *Frame) describeGroups(groups []group, t *tally, past []failed) {
	for _, p := range past {
		for span, count := range p.counts {
			t.failures[t.member[p.node]][span] += count
		}
	}
	for k := range groups {
		g := &groups[k]
		g.factor = rates{1, 1, 1}
		if t.size[k] == 0 {
			continue
		}
		t.occupied++
		g.features[0] = float32(math.Log(t.size[k]))
		for i, span := range [...]int{overDay, overMonth, overYear} {
			g.features[int(GroupDay-GroupSize)+i] = float32(math.Log((t.failures[k][span] + pseudoFailures) / (t.size[k]*f.fleetRate[span] + pseudoFailures)))
		}
	}
}

const (
	// sweeps over the labels are enough for nested labels to share the blame.
	sweeps = 2
	// leastVariance of a label's factors, below which it is taken to have no effect.
	leastVariance = 1e-3
	// mostVariance stops one burst of failures from being taken at face value.
	mostVariance = 2
)

// fitFactors models a node's failure rate as the fleet's times a factor for each
// of its groups, fitting one label at a time given the others, coarsest first.
// A factor is the gamma-Poisson posterior mean (observed+a)/(expected+a), where
// 1/a is the variance between the label's groups, found by moments. So a label
// that differs no more than chance, or only through other labels, gets factors of 1.
func (f *Frame) fitFactors(tallies []tally, past []failed, nodes int) {
	order := make([]int, len(tallies))
	for j := range order {
		order[j] = j
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(tallies[a].occupied, tallies[b].occupied) })
	var fleet rates
	var noise [len(jointSpans)]float64 // variance of a count over its mean, were labels idle
	for lane, span := range jointSpans {
		fleet[lane] = float32(f.fleetRate[span])
		for _, p := range past {
			noise[lane] += p.counts[span] * p.counts[span] / (f.fleetRate[span] * float64(nodes))
		}
	}
	expected := slices.Repeat([]rates{fleet}, nodes)
	for range sweeps {
		for _, j := range order {
			refit(f.groupings[j].groups, &tallies[j], expected, noise)
		}
	}
}

// refit fits one label's factors, and updates each node's expected failures.
func refit(groups []group, t *tally, expected []rates, noise [len(jointSpans)]float64) {
	sums := make([][len(jointSpans)]float64, len(groups))
	for i, k := range t.member {
		sum, e := &sums[k], &expected[i]
		sum[0], sum[1], sum[2] = sum[0]+float64(e[0]), sum[1]+float64(e[1]), sum[2]+float64(e[2])
	}
	change := slices.Repeat([]rates{{1, 1, 1}}, len(groups))
	for lane, span := range jointSpans {
		var excess, scale float64
		for k := range groups {
			e := sums[k][lane] / float64(groups[k].factor[lane])
			sums[k][lane] = e
			if e > 0 {
				// Weighted so that neither the largest groups nor the smallest decide.
				w, miss := 1/(e+noise[lane]), t.failures[k][span]-e
				excess, scale = excess+w*(miss*miss-noise[lane]*e), scale+w*e*e
			}
		}
		if !(scale > 0) {
			continue
		}
		a := noise[lane] / min(max(excess/scale, leastVariance), mostVariance)
		for k := range groups {
			factor := float32((t.failures[k][span] + a) / (sums[k][lane] + a))
			change[k][lane], groups[k].factor[lane] = factor/groups[k].factor[lane], factor
		}
	}
	for i, k := range t.member {
		e, c := &expected[i], &change[k]
		e[0], e[1], e[2] = e[0]*c[0], e[1]*c[1], e[2]*c[2]
	}
}
