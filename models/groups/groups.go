// Package groups finds the label values, such as racks or builds, whose nodes
// fail more than their share.
//
// The evidence is how many of a group's nodes failed, not how often: one node
// that fails again and again is a bad node, not a bad rack.
package groups

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"
)

const (
	// FalseAlarm bounds the chance that any group at all stands out in a fleet whose labels mean nothing.
	FalseAlarm = 0.05
	// Confidence is that of each group's interval, taken alone.
	Confidence = 0.95
)

// Fleet is what happened to some nodes over a period. Its lists are by node.
type Fleet struct {
	Exposure []float64 // time in service, in any one unit
	Failures []int
	// Labels holds, by label and then node, the index of the node's value in a
	// dictionary of the caller's, or a negative number if it has none.
	Labels [][]int32
}

// Group is the nodes that share a label's value.
type Group struct {
	Label       int
	Value       int32
	Nodes       int
	FailedNodes int     // those that failed at least once
	Failures    int     // with repeats
	Expected    float64 // FailedNodes, if the label meant nothing
	// Ratio is how many times as likely a member was to fail as a node outside
	// the group, given their exposures. Low and High are its exact interval. Ratio
	// and High may be +Inf; Ratio is NaN with no failures or no node outside.
	Ratio, Low, High float64
	// Chance is the probability of so many failed nodes by luck, multiplied up for the number of groups looked at.
	Chance    float64
	StandsOut bool // whether Chance is at most FalseAlarm
	// ExplainedBy, if set, is a group with stronger evidence whose members
	// account for this one's excess, as a bad rack does for its row.
	ExplainedBy *Group

	looks float64 // the multiplier of Chance
}

// Compare returns every group with members, the strongest evidence first.
// Its time is linear in nodes × labels, apart from sorting the groups.
func Compare(f Fleet) ([]*Group, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	expected, failed := f.expectations()
	var all []*Group
	byValue := make([][]Group, len(f.Labels))
	for label, values := range f.Labels {
		groups := f.tally(values, expected)
		first := len(all)
		for value := range groups {
			if g := &groups[value]; g.Nodes > 0 {
				g.Label, g.Value = label, int32(value)
				all = append(all, g)
			}
		}
		// Each label has an equal part of FalseAlarm, so that 20,000 racks do not hide one of five builds.
		for _, g := range all[first:] {
			g.looks = float64(len(f.Labels) * (len(all) - first))
		}
		byValue[label] = groups
	}
	bounds := map[int][2]float64{} // by failed nodes, of which there are few different counts
	for _, g := range all {
		if _, ok := bounds[g.FailedNodes]; !ok {
			bounds[g.FailedNodes] = shareInterval(g.FailedNodes, failed)
		}
		g.judge(failed, bounds[g.FailedNodes])
	}
	slices.SortFunc(all, func(a, b *Group) int {
		if a.Chance != b.Chance {
			return cmp.Compare(a.Chance, b.Chance)
		}
		return cmp.Or(cmp.Compare(b.Low, a.Low), a.Label-b.Label, int(a.Value-b.Value))
	})
	f.explain(all, byValue, expected, failed)
	return all, nil
}

func (f Fleet) check() error {
	if len(f.Failures) != len(f.Exposure) {
		return fmt.Errorf("comparing groups: failure counts for %d nodes, but exposures for %d", len(f.Failures), len(f.Exposure))
	}
	for label, values := range f.Labels {
		if len(values) != len(f.Exposure) {
			return fmt.Errorf("comparing groups: label %d has values for %d nodes, not %d", label, len(values), len(f.Exposure))
		}
	}
	for node, exposure := range f.Exposure {
		if !(exposure >= 0) || math.IsInf(exposure, 1) || f.Failures[node] < 0 {
			return fmt.Errorf("comparing groups: node %d has exposure %v and %d failures", node, exposure, f.Failures[node])
		}
	}
	return nil
}

// expectations gives each node's chance of failing at least once, 1-exp(-rate×exposure),
// at the one rate for which the chances add up to the number of nodes that did.
func (f Fleet) expectations() (expected []float64, failed int) {
	exposure, total := slices.Clone(f.Exposure), 0.0
	for _, e := range exposure {
		total += e
	}
	// A node that failed was in service, however briefly the records say.
	const leastShare = 0.01 // of the mean exposure
	least := cmp.Or(leastShare*total/float64(len(exposure)), 1)
	for node, n := range f.Failures {
		if n > 0 {
			failed++
			exposure[node] = max(exposure[node], least)
		}
	}
	expected = make([]float64, len(exposure))
	const steps, tolerance = 50, 1e-9 // of Newton's method, which rises to the root from 0
	rate := 0.0
	for range steps {
		var sum, slope float64
		for node, e := range exposure {
			expected[node] = -math.Expm1(-rate * e)
			sum, slope = sum+expected[node], slope+e*(1-expected[node])
		}
		if float64(failed)-sum <= tolerance*float64(failed) {
			break
		}
		rate += (float64(failed) - sum) / slope
	}
	return expected, failed
}

func (f Fleet) tally(values []int32, expected []float64) []Group {
	if len(values) == 0 {
		return nil
	}
	groups := make([]Group, max(int(slices.Max(values))+1, 0))
	for node, value := range values {
		if value >= 0 {
			g := &groups[value]
			g.Nodes++
			g.Failures += f.Failures[node]
			g.FailedNodes += min(f.Failures[node], 1)
			g.Expected += expected[node]
		}
	}
	return groups
}

// judge tests the group's share of the fleet's failed nodes against the share expected of it.
func (g *Group) judge(failed int, bounds [2]float64) {
	share := g.Expected / float64(failed)
	const nearlyAll = 1 - 1e-6
	if !(share > 0 && share < nearlyAll) {
		g.Ratio, g.High, g.Chance = math.NaN(), math.Inf(1), 1
		return
	}
	ratio := func(observed float64) float64 { return observed / (1 - observed) * (1 - share) / share }
	g.Ratio, g.Low, g.High = ratio(float64(g.FailedNodes)/float64(failed)), ratio(bounds[0]), ratio(bounds[1])
	g.Chance = 1
	if g.Low > 1 || g.looks*(1-Confidence)/2 < 1 { // otherwise the product is above 1
		g.Chance = min(1, g.looks*tail(g.FailedNodes, failed, share))
	}
	g.StandsOut = g.Chance <= FalseAlarm
}

// tail is the binomial probability of k or more in n.
func tail(k, n int, p float64) float64 {
	if k == 0 || p >= 1 {
		return 1
	}
	return mathext.RegIncBeta(float64(k), float64(n-k+1), p)
}

// shareInterval is the Clopper-Pearson interval for k in n.
func shareInterval(k, n int) [2]float64 {
	bounds := [2]float64{0, 1}
	if k > 0 {
		bounds[0] = mathext.InvRegIncBeta(float64(k), float64(n-k+1), (1-Confidence)/2)
	}
	if k < n {
		bounds[1] = mathext.InvRegIncBeta(float64(k+1), float64(n-k), (1+Confidence)/2)
	}
	return bounds
}

// explain goes through the groups that stand out, strongest first. One is put
// down to an earlier group if that accounts for most of its excess, and it no
// longer stands out given the earlier ones. Otherwise it is a cause itself, and
// its members' expectations are raised to match what happened.
func (f Fleet) explain(sorted []*Group, byValue [][]Group, expected []float64, failed int) {
	members := map[*Group][]int32{}
	for label, values := range f.Labels {
		if !slices.ContainsFunc(byValue[label], func(g Group) bool { return g.StandsOut }) {
			continue
		}
		for node, value := range values {
			if value >= 0 && byValue[label][value].StandsOut {
				g := &byValue[label][value]
				members[g] = append(members[g], int32(node))
			}
		}
	}
	raised, raisedBy := slices.Clone(expected), make([]*Group, len(expected))
	total := float64(failed)
	for _, g := range sorted[:len(members)] {
		var sum float64
		var cause *Group
		excess := map[*Group]float64{}
		for _, node := range members[g] {
			sum += raised[node]
			if by := raisedBy[node]; by != nil {
				if excess[by] += raised[node] - expected[node]; excess[by] > excess[cause] {
					cause = by
				}
			}
		}
		mostly := cause != nil && 2*excess[cause] >= float64(g.FailedNodes)*total/float64(failed)-g.Expected
		if mostly && g.looks*tail(g.FailedNodes, failed, sum/total) > FalseAlarm {
			g.ExplainedBy = cause
			continue
		}
		// Half a failure outside keeps the ratio finite.
		ratio := max(1, float64(g.FailedNodes)/max(float64(failed-g.FailedNodes), 0.5)*(total-sum)/sum)
		for _, node := range members[g] {
			raised[node] *= ratio
			if by := raisedBy[node]; by == nil || by.Ratio < ratio {
				raisedBy[node] = g
			}
		}
		total += sum * (ratio - 1)
	}
}
