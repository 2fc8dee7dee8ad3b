package dataset

import (
	"iter"
	"slices"
	"time"
)

// healthyPerFailed is the paper's sampling of healthy nodes, 1:20.
const healthyPerFailed = 20

// Cuts yields the rows of each cut in turn. The rows must be in order of cut.
func Cuts(rows []Row) iter.Seq[[]Row] {
	return func(yield func([]Row) bool) {
		for rest := rows; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].Cut.Equal(rest[0].Cut) {
				n++
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// Failures is how many failures some rows stand for.
func Failures(rows []Row) (failures float64) {
	for i := range rows {
		if rows[i].Failed {
			failures += float64(rows[i].Weight)
		}
	}
	return failures
}

// From gives the rows whose cut is at or after a time.
func From(rows []Row, t time.Time) []Row {
	i, _ := slices.BinarySearchFunc(rows, t, func(r Row, t time.Time) int { return r.Cut.Compare(t) })
	return rows[i:]
}

// Before gives the rows whose horizons close before that of a cut opens.
func Before(rows []Row, layout Layout, cut time.Time) []Row {
	return rows[:len(rows)-len(From(rows, cut.Add(time.Second-layout.Horizon)))]
}

// SplitByTime holds back the fewest last cuts that stand for so many failures, and keeps those Before them.
func SplitByTime(rows []Row, layout Layout, failures float64) (kept, held []Row) {
	start := len(rows)
	for ; start > 0 && failures > 0; start-- {
		failures -= Failures(rows[start-1 : start])
	}
	if start == len(rows) {
		return rows, nil
	}
	held = From(rows, rows[start].Cut)
	return Before(rows, layout, held[0].Cut), held
}

// Split parts rows so that about a share of their failures lie in held, and
// nothing in kept has seen them. It splits by time; where history is too short
// for that to leave kept two thirds of its due, held is other nodes.
func Split(rows []Row, layout Layout, share float64) (kept, held []Row) {
	total := Failures(rows)
	kept, held = SplitByTime(rows, layout, share*total)
	if Failures(kept) >= (1-share)*total*2/3 {
		return kept, held
	}
	kept, held = nil, nil
	for _, row := range rows {
		// The row count makes a second split independent of the first.
		if lot(row.name, -int32(len(rows))) < share {
			held = append(held, row)
		} else {
			kept = append(kept, row)
		}
	}
	return kept, held
}

// Balance keeps every failed row, and healthy ones up to 20 for each, drawn so
// that they are a fair sample of the fleet. It is for training only.
func Balance(rows []Row) []Row {
	failed := 0
	for i := range rows {
		if rows[i].Failed {
			failed++
		}
	}
	return Thin(rows, failed*healthyPerFailed, func(int) float64 { return 1 })
}

// Thin keeps every failed row and up to about most healthy ones, each with a
// chance in proportion to its weight and its importance. Their weights rise to
// stand for the rest.
func Thin(rows []Row, most int, importance func(row int) float64) []Row {
	claims, total := make([]float64, len(rows)), 0.0
	for i := range rows {
		if !rows[i].Failed {
			claims[i] = float64(rows[i].Weight) * importance(i)
			total += claims[i]
		}
	}
	var kept []Row
	credit := 0.5
	for i, row := range rows {
		if chance := claims[i] * float64(most) / total; !row.Failed && chance < 1 {
			if credit += chance; credit < 1 {
				continue
			}
			credit, row.Weight = credit-1, row.Weight/float32(chance)
		}
		kept = append(kept, row)
	}
	return kept
}
