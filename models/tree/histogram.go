package tree

import "slices"

// blockHistogram holds the histograms of one block's numbers. They are all 0 between uses.
// One more takes the counts that nobody asked for.
// The padding keeps equal bins of different lanes out of each other's cache sets.
type blockHistogram [lanes + 1][MaxBins + 1 + 8]sums

// add counts the rows, whose sums are given in the same order, in the chosen lanes.
func (h *blockHistogram) add(block [][lanes]uint8, chosen []uint8, rows []uint32, each []sums) {
	if len(chosen) == lanes {
		h.addAll(block, rows, each)
		return
	}
	for part := range slices.Chunk(chosen, 4) {
		four := [4]uint8{lanes, lanes, lanes, lanes}
		copy(four[:], part)
		h.addFour(block, four, rows, each)
	}
}

func (h *blockHistogram) addAll(block [][lanes]uint8, rows []uint32, each []sums) {
	each = each[:len(rows)]
	if avx2 && len(rows) > 0 {
		addAllAVX2((*int64)(&h[0][0]), &block[0][0], &rows[0], (*int64)(&each[0]), len(rows))
		return
	}
	for i, row := range rows {
		bins, s := &block[row], each[i]
		h[0][bins[0]] += s
		h[1][bins[1]] += s
		h[2][bins[2]] += s
		h[3][bins[3]] += s
		h[4][bins[4]] += s
		h[5][bins[5]] += s
		h[6][bins[6]] += s
		h[7][bins[7]] += s
		h[8][bins[8]] += s
		h[9][bins[9]] += s
		h[10][bins[10]] += s
		h[11][bins[11]] += s
		h[12][bins[12]] += s
		h[13][bins[13]] += s
		h[14][bins[14]] += s
		h[15][bins[15]] += s
	}
}

func (h *blockHistogram) addFour(block [][lanes]uint8, chosen [4]uint8, rows []uint32, each []sums) {
	a, b, c, d := uint(chosen[0])%lanes, uint(chosen[1])%lanes, uint(chosen[2])%lanes, uint(chosen[3])%lanes
	ha, hb, hc, hd := &h[chosen[0]], &h[chosen[1]], &h[chosen[2]], &h[chosen[3]]
	each = each[:len(rows)]
	for i, row := range rows {
		bins, s := &block[row], each[i]
		ha[bins[a]] += s
		hb[bins[b]] += s
		hc[bins[c]] += s
		hd[bins[d]] += s
	}
}

// drain empties bins into running totals, and takes those from rest unless it is nil.
func drain(bins, running, rest []sums) {
	running = running[:len(bins)]
	var total sums
	if rest == nil {
		for i, s := range bins {
			total += s
			running[i] = total
		}
	} else {
		rest = rest[:len(bins)]
		for i, s := range bins {
			total += s
			running[i] = total
			rest[i] -= total
		}
	}
	clear(bins)
}
