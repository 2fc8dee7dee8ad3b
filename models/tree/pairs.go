package tree

// The columns of a Ranking.
const (
	scoreColumn = iota
	oddsColumn
	gainColumn
	discountColumn
	weightColumn
	pullColumn
	curvatureColumn
	columns
)

// Ranking is one query's rows by falling score, laid out for LambdaRank's inner
// loop. For rows i and j, i the more relevant,
//
//	λ = wᵢwⱼ |Δgain × Δdiscount| ρ / (floor + slope×|Δscore|), where ρ = oddsⱼ / (oddsᵢ + oddsⱼ),
//
// pulls i up and j down, and adds λ(1-ρ) to the curvature of both.
type Ranking struct {
	Score, Odds, Gain, Discount, Weight []float32 // set by the caller; odds are exp(score), to any one scale
	Pull, Curvature                     []float32
	all                                 []float32 // the columns above, end to end
}

// Reset makes room for that many rows, with no pull or curvature.
func (r *Ranking) Reset(rows int) {
	if len(r.all) < columns*rows {
		r.all = make([]float32, columns*rows)
	}
	column := func(i int) []float32 { return r.all[i*rows:][:rows] }
	r.Score, r.Odds, r.Gain, r.Discount = column(scoreColumn), column(oddsColumn), column(gainColumn), column(discountColumn)
	r.Weight, r.Pull, r.Curvature = column(weightColumn), column(pullColumn), column(curvatureColumn)
	clear(r.Pull)
	clear(r.Curvature)
}

// MeetAll adds the pairs of one row with all that rank below it, and returns the sum of their λs.
func (r *Ranking) MeetAll(upper int, floor, slope float32) (total float32) {
	const together = 8
	lower := upper + 1
	if n := (len(r.Score) - lower) / together * together; avx2 && n > 0 {
		row := [...]float32{r.Score[upper], r.Odds[upper], r.Gain[upper], r.Discount[upper], r.Weight[upper], floor, slope}
		var totals [3][together]float32
		meetAVX2(&r.all[lower], len(r.Score), n, &row[0], &totals)
		for i := range together {
			r.Pull[upper] += totals[0][i]
			r.Curvature[upper] += totals[1][i]
			total += totals[2][i]
		}
		lower += n
	}
	for ; lower < len(r.Score); lower++ {
		total += r.Meet(upper, lower, floor, slope)
	}
	return total
}

// Meet adds one pair and returns its λ.
func (r *Ranking) Meet(upper, lower int, floor, slope float32) float32 {
	// change is positive if the upper row is the more relevant, and 0 for equal grades.
	change := (r.Gain[upper] - r.Gain[lower]) * (r.Discount[upper] - r.Discount[lower]) * (r.Weight[upper] * r.Weight[lower]) /
		(floor + slope*(r.Score[upper]-r.Score[lower]))
	swapped := r.Odds[lower] / (r.Odds[upper] + r.Odds[lower])
	pull, curvature := change*swapped, change*swapped*(1-swapped)
	lambda := pull
	if change < 0 {
		pull, curvature, lambda = change-pull, -curvature, pull-change
	}
	r.Pull[upper] += pull
	r.Pull[lower] -= pull
	r.Curvature[upper] += curvature
	r.Curvature[lower] += curvature
	return lambda
}
