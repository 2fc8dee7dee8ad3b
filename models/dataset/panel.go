package dataset

import (
	"math"
	"slices"
	"sync"
	"time"
)

// A cut's panel is a random sample of the fleet, drawn afresh for each cut from
// the nodes' names. Training takes its healthy nodes from the panel, so nothing
// else of a large fleet's past needs to be kept.

// lot is a node's draw at a cut, uniform in [0, 1). It is SplitMix64's finaliser.
func lot(node uint64, cut int32) float64 {
	x := node + uint64(cut)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return float64((x^x>>31)>>11) / (1 << 53)
}

// panelShare is the share of the fleet that a panel of some size takes at a time.
func (s *State) panelShare(size int, t int64) float64 {
	return min(1, float64(size)/float64(max(1, s.births.by(t))))
}

// Wanted reports whether training may read a node's step that holds t: the node
// is in the panel of a cut that sees the step, or fails after one. The answer
// can turn true until those cuts' horizons have passed.
func (s *State) Wanted(id NodeID, t time.Time) bool {
	n, step := s.all()[id], s.grid.stepOf(seconds(t))
	n.mu.Lock()
	defer n.mu.Unlock()
	return s.wanted(n, step, step+int32(s.grid.memory)+Steps)
}

// wanted reports whether any cut at the steps [from, until) takes the node.
func (s *State) wanted(n *node, from, until int32) bool {
	for cut := s.grid.cutFrom(from); cut < until; cut += s.grid.cutSteps {
		t := s.grid.end(cut)
		if len(n.failuresIn(t+gapSeconds, t+gapSeconds+s.grid.horizon)) > 0 || lot(n.hash, cut) < s.panelShare(s.grid.panel, t) {
			return true
		}
	}
	return false
}

// census counts the nodes that had joined the fleet by each midnight. A count
// ignores the day in progress, so it depends on nothing later than its time.
type census struct {
	mu     sync.RWMutex
	days   []int64 // rising
	joined []int   // by the end of each of days
}

// move changes the time at which a node joined; math.MaxInt64 is never.
func (c *census) move(from, to int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if from != math.MaxInt64 {
		c.add(from, -1)
	}
	c.add(to, 1)
}

func (c *census) add(t int64, nodes int) {
	day := -floorDiv(-t, daySeconds)
	i, found := slices.BinarySearch(c.days, day)
	if !found {
		before := 0
		if i > 0 {
			before = c.joined[i-1]
		}
		c.days, c.joined = slices.Insert(c.days, i, day), slices.Insert(c.joined, i, before)
	}
	for ; i < len(c.joined); i++ {
		c.joined[i] += nodes
	}
}

func (c *census) by(t int64) int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if i, _ := slices.BinarySearch(c.days, floorDiv(t, daySeconds)+1); i > 0 {
		return c.joined[i-1]
	}
	return 0
}
