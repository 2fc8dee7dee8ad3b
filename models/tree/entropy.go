package tree

import (
	"math"
	"math/rand/v2"
)

// Classifier grows a random forest's trees: each split is the one of highest
// information gain among a few features drawn at random. It serves one goroutine.
//
// A label with thousands of values can always be split so as to set the failed
// rows apart. So a split pays for naming its k values out of n, in proportion to
// ln C(n,k), and the difference between its sides is believed only as far as its gain exceeds that price.
type Classifier struct {
	grower
	tried               int
	failed, healthy     []float32 // each row's weight, in one or the other
	caution, dispersion float64
	features            []int
	random              *rand.Rand
	gathered            []sums // the sums of one bud's rows, in their order
	histogram           []sums // all 0 between uses
	present             []uint32
	order, scratch      []uint64
}

// NewClassifier prepares to grow trees that try that many features at a split.
// Each row has its weight in failed or in healthy. Caution scales the price of naming values.
func NewClassifier(b *Binned, limits Limits, tried int, caution float64, failed, healthy []float32) *Classifier {
	c := &Classifier{
		grower: newGrower(b, limits), tried: tried, failed: failed, healthy: healthy,
		caution: caution, dispersion: dispersion(failed, healthy), features: make([]int, b.Features()), gathered: make([]sums, b.rows),
	}
	bins := max(len(c.side), MaxBins+1)
	c.histogram, c.scratch = make([]sums, bins), make([]uint64, bins)
	return c
}

// dispersion is how much the weights inflate the gain that chance alone gives. It is 1 for weights of 1.
func dispersion(failed, healthy []float32) float64 {
	var f, ff, h, hh float64
	for i := range failed {
		a, b := float64(failed[i]), float64(healthy[i])
		f, ff, h, hh = f+a, ff+a*a, h+b, hh+b*b
	}
	if f == 0 || h == 0 {
		return 1
	}
	return (h*ff/f + f*hh/h) / (f + h)
}

// Grow builds a tree over rows, which it reorders. Its values are failure rates.
func (c *Classifier) Grow(rows []uint32, random *rand.Rand) Tree {
	c.random = random
	for i := range c.features {
		c.features[i] = i
	}
	t := c.grow(rows, c.failed, c.healthy, func(int) {
		for i := max(len(c.buds)-2, 0); i < len(c.buds); i++ {
			c.search(&c.buds[i])
		}
	})
	t[0].Value = float32(c.rate(c.buds[0].total))
	for i, n := range t {
		if n.Left == 0 {
			continue
		}
		parent := &c.buds[i]
		for child := n.Left; child <= n.Left+1; child++ {
			lift := c.rate(c.buds[child].total) / c.rate(parent.total)
			t[child].Value = min(1, n.Value*float32(1+parent.best.trust*(lift-1)))
		}
	}
	return t
}

func (c *Classifier) rate(s sums) float64 {
	if c.a(s) == 0 {
		return 0
	}
	return c.a(s) / (c.a(s) + c.b(s))
}

// entropy is the rows' weight times the entropy of their outcomes, in nats.
func (c *Classifier) entropy(s sums) float64 {
	a, b := c.a(s), c.b(s)
	if a == 0 || b == 0 {
		return 0
	}
	rate := a / (a + b)
	return -a*math.Log(rate) - b*math.Log(1-rate)
}

// search tries features until enough of them have varied within the bud and one has given a split.
func (c *Classifier) search(b *bud) {
	entropy := c.entropy(b.total)
	if !b.open || entropy == 0 {
		return
	}
	gathered := c.gathered[:len(b.rows)]
	for i, row := range b.rows {
		gathered[i] = c.each[row]
	}
	// A bud in which nothing is left to find is given up after this many times the usual tries.
	const patience = 2
	tried := 0
	for i := range c.features {
		if tried >= c.tried && (b.best.gain > 0 || tried >= patience*c.tried) {
			return
		}
		j := i + c.random.IntN(len(c.features)-i)
		c.features[i], c.features[j] = c.features[j], c.features[i]
		if f := c.features[i]; f < c.Numbers {
			tried += bit(c.searchNumber(b, f, entropy))
		} else {
			tried += bit(c.searchLabel(b, f, entropy))
		}
	}
}

// gain is the information gained by setting part of a bud apart, or 0 if a side would be too small.
func (c *Classifier) gain(b *bud, part sums, entropy float64) float64 {
	if n := c.count(part); n < c.MinLeaf || len(b.rows)-n < c.MinLeaf {
		return 0
	}
	return entropy - c.entropy(part) - c.entropy(b.total-part)
}

// searchNumber improves b.best if it can, and reports whether the feature varies.
func (c *Classifier) searchNumber(b *bud, feature int, entropy float64) (varies bool) {
	block, lane := c.blocks[feature/lanes], uint(feature)%lanes
	histogram, gathered := (*[MaxBins + 1]sums)(c.histogram), c.gathered[:len(b.rows)]
	for i, row := range b.rows {
		histogram[block[row][lane]] += gathered[i]
	}
	bins := histogram[:c.bins(feature)]
	missing, below := bins[0], sums(0)
	try := func(bin int, left sums, missingLeft bool) {
		if gain := c.gain(b, left, entropy); gain > b.best.gain {
			b.best = split{gain: gain, trust: 1, feature: feature, left: left, bin: uint8(bin), missingLeft: missingLeft}
		}
	}
	for bin := 1; bin < len(bins); bin++ {
		if bins[bin] == 0 {
			continue
		}
		below += bins[bin]
		varies = varies || below != b.total
		// The best split never lies between two bins that both hold only healthy rows.
		if bin+1 < len(bins) && bins[bin+1] != 0 && c.a(bins[bin]+bins[bin+1]) == 0 {
			continue
		}
		try(bin, below, missing == 0 && 2*c.count(below) >= len(b.rows))
		if missing != 0 {
			try(bin, below+missing, true)
		}
	}
	clear(bins)
	return varies
}

// searchLabel is searchNumber for a label. With two classes the best subset is
// a run of the values in order of failure rate (Breiman and others, 1984).
func (c *Classifier) searchLabel(b *bud, feature int, entropy float64) (varies bool) {
	c.countLabel(b, feature)
	// Rates are drawn towards the bud's by one failure's worth of rows, so that small values do not lead.
	prior := c.dispersion / c.rate(b.total)
	c.order = c.order[:0]
	for _, bin := range c.present {
		if s := c.histogram[bin]; c.a(s) > 0 {
			rate := (c.a(s) + c.dispersion) / (c.a(s) + c.b(s) + prior)
			c.order = append(c.order, uint64(^Key(float32(rate)))<<32|uint64(bin))
		}
	}
	// By chance alone a subset gains about half its naming where values have many failures each, and all of it where they have few.
	perValue := c.a(b.total) / c.dispersion / float64(len(c.present))
	price := c.caution * c.dispersion * (1 + 1/(1+perValue)) / 2
	var risky sums
	taken, naming := 0, 0.0
	for i, item := range SortHigh(c.order, c.scratch) {
		if i+1 == len(c.present) {
			break
		}
		risky += c.histogram[uint32(item)]
		naming += math.Log(float64(len(c.present)-i) / float64(i+1))
		gain := c.gain(b, risky, entropy)
		if net := gain - price*naming; net > b.best.gain {
			b.best, taken = split{gain: net, trust: net / gain, feature: feature, left: b.total - risky}, i+1
		}
	}
	if taken > 0 {
		c.nameRight(b, c.order[:taken])
	}
	for _, bin := range c.present {
		c.histogram[bin] = 0
	}
	return len(c.present) > 1
}

// countLabel fills the histogram and lists the bins in use, in time that follows the bud's size.
func (c *Classifier) countLabel(b *bud, feature int) {
	column, histogram, gathered := c.labels[feature-c.Numbers], c.histogram[:c.bins(feature)], c.gathered[:len(b.rows)]
	c.present = c.present[:0]
	if len(histogram) > len(b.rows) {
		for i, row := range b.rows {
			bin := column[row]
			if histogram[bin] == 0 {
				c.present = append(c.present, bin)
			}
			histogram[bin] += gathered[i]
		}
		return
	}
	for i, row := range b.rows {
		histogram[column[row]] += gathered[i]
	}
	for bin, s := range histogram {
		if s != 0 {
			c.present = append(c.present, uint32(bin))
		}
	}
}

// nameRight lists the values of the lighter side, so that unseen values follow the heavier.
func (c *Classifier) nameRight(b *bud, risky []uint64) {
	s := &b.best
	if rest := b.total - s.left; c.a(rest)+c.b(rest) <= c.a(s.left)+c.b(s.left) {
		for _, item := range risky {
			s.right = append(s.right, int32(uint32(item))-1)
		}
		return
	}
	s.left = b.total - s.left
	for _, item := range risky {
		c.histogram[uint32(item)] = 0
	}
	for _, bin := range c.present {
		if c.histogram[bin] != 0 {
			s.right = append(s.right, int32(bin)-1)
		}
	}
}
