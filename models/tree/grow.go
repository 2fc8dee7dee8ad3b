package tree

import (
	"fmt"
	"math"
	"slices"
)

// Limits bound a tree's growth.
type Limits struct {
	Leaves  int // 2 to MaxLeaves
	Depth   int // splits from the root to a leaf; 0 for no limit
	MinLeaf int // rows in a leaf, at least 1
}

// Check reports limits that no tree can be grown within.
func (l Limits) Check() error {
	if l.Leaves < 2 || l.Leaves > MaxLeaves || l.Depth < 0 || l.MinLeaf < 1 {
		return fmt.Errorf("%d leaves of at least %d rows, depth %d: want 2 to %d leaves, at least 1 row, and depth 0 or more",
			l.Leaves, l.MinLeaf, l.Depth, MaxLeaves)
	}
	return nil
}

// split is a way to divide a node's rows. The zero value is no split.
type split struct {
	gain        float64
	trust       float64 // the share of the difference between the sides that is not put down to chance
	feature     int
	left        sums
	bin         uint8 // numbers: bins from 1 up to this go left
	missingLeft bool
	right       []int32 // labels: the codes that go right, in any order
}

// bud is a node while its tree grows.
type bud struct {
	rows  []uint32 // ascending until the node is split
	total sums
	depth int
	open  bool // whether the limits allow a split
	best  split
}

// grower grows trees best split first. What makes a split good is left to its user.
type grower struct {
	*Binned
	Limits
	packing
	each  []sums // by row
	buds  []bud  // by node
	spare []uint32
	side  []uint8 // by label bin: 1 for right; all 0 between splits
}

func newGrower(b *Binned, limits Limits) grower {
	widest := 0
	for _, n := range b.values {
		widest = max(widest, n)
	}
	return grower{
		Binned: b, Limits: limits,
		each: make([]sums, b.rows), spare: make([]uint32, b.rows), side: make([]uint8, widest),
		buds: make([]bud, 0, 2*limits.Leaves),
	}
}

// grow builds a tree without values over rows, which it reorders. search sets
// the best split of the open buds among the newest: the root, for which parent
// is -1, or the last two.
func (g *grower) grow(rows []uint32, a, b []float32, search func(parent int)) Tree {
	g.buds = g.buds[:0]
	g.sprout(rows, g.pack(g.each, rows, a, b), 0)
	t := make(Tree, 1, 2*g.Leaves-1)
	for parent := -1; len(t) < cap(t); {
		search(parent)
		parent = -1
		gain := 0.0
		for i := range g.buds {
			if t[i].Left == 0 && g.buds[i].best.gain > gain {
				parent, gain = i, g.buds[i].best.gain
			}
		}
		if parent < 0 {
			break
		}
		p := &g.buds[parent]
		t[parent] = g.node(&p.best, len(t))
		t = append(t, Node{}, Node{})
		n := g.partition(p.rows, &p.best)
		g.sprout(p.rows[:n], p.best.left, p.depth+1)
		g.sprout(p.rows[n:], p.total-p.best.left, p.depth+1)
	}
	return t
}

func (g *grower) sprout(rows []uint32, total sums, depth int) {
	open := len(rows) >= 2*g.MinLeaf && (g.Depth == 0 || depth < g.Depth)
	g.buds = append(g.buds, bud{rows: rows, total: total, depth: depth, open: open})
}

func (g *grower) node(s *split, left int) Node {
	n := Node{Feature: int32(s.feature), Left: uint8(left), Gain: float32(min(s.gain, math.MaxFloat32))}
	if s.feature < g.Numbers {
		n.Threshold, n.MissingLeft = g.edges[s.feature][s.bin-1], s.missingLeft
	} else {
		slices.Sort(s.right)
		n.Right = s.right
	}
	return n
}

// partition moves the rows that go left to the front, keeping their order, and counts them.
func (g *grower) partition(rows []uint32, s *split) int {
	spare := g.spare[:len(rows)]
	left := 0
	if s.feature < g.Numbers {
		block, lane := g.blocks[s.feature/lanes], uint(s.feature)%lanes
		// Where missing values go right, bin 0 wraps round to the top.
		shift := uint8(bit(!s.missingLeft))
		last := s.bin - shift
		for i, row := range rows {
			rows[left], spare[i-left] = row, row
			left += bit(block[row][lane]-shift <= last)
		}
	} else {
		column, side := g.labels[s.feature-g.Numbers], g.side
		for _, code := range s.right {
			side[code+1] = 1
		}
		for i, row := range rows {
			rows[left], spare[i-left] = row, row
			left += 1 - int(side[column[row]])
		}
		for _, code := range s.right {
			side[code+1] = 0
		}
	}
	copy(rows[left:], spare)
	return left
}
