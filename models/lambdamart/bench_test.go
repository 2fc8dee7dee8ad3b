package lambdamart

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nodecast/nodecast/models/tree"
)

// joined draws rows like MING's joined vector, half smooth and half in 64 steps,
// from 16 hidden causes. The riskiest 5% are relevant, and there are 30 queries.
func joined(rows, width int) Data {
	const causes, queries = 16, 30
	random := rand.New(rand.NewPCG(1, 2))
	normal := func(n int) []float64 {
		out := make([]float64, n)
		for i := range out {
			out[i] = random.NormFloat64()
		}
		return out
	}
	d := Data{Table: tree.Table{Rows: rows, Numbers: make([]float32, 0, rows*width)}}
	mixing, risk := normal(width*causes), make([]float64, rows)
	for row := range rows {
		z := normal(causes)
		for f := range width {
			v := 0.0
			for i, m := range mixing[f*causes:][:causes] {
				v += m * z[i] / 4
			}
			if f < width/2 {
				v = math.Tanh(v + 0.3*random.NormFloat64())
			} else {
				v = math.Floor(64/(1+math.Exp(-v-random.NormFloat64()))) / 64
			}
			d.Numbers = append(d.Numbers, float32(v))
		}
		risk[row] = z[0] + z[1] + z[2] + z[3] + z[4] + z[5] + z[6]*z[7] + 1.5*random.NormFloat64()
	}
	limit := slices.Sorted(slices.Values(risk))[rows*95/100]
	d.Relevance = make([]uint8, rows)
	for row, r := range risk {
		if r >= limit {
			d.Relevance[row] = 1
		}
	}
	for q := range queries {
		d.Queries = append(d.Queries, (q+1)*rows/queries-q*rows/queries)
	}
	return d
}

func fit(t testing.TB, d Data, o Options) *Model {
	t.Helper()
	m, err := Fit(t.Context(), d, o)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func BenchmarkFitRanker(b *testing.B) {
	d := joined(50_000, 256)
	for b.Loop() {
		fit(b, d, Defaults())
	}
}

// BenchmarkFitSmallBooster is a fit like the hundreds in a backtest.
func BenchmarkFitSmallBooster(b *testing.B) {
	d, o := joined(20_000, 96), Defaults()
	o.Objective, o.Leaves, o.Bins, o.RowShare, o.FeatureShare = Logistic, 8, 63, 0.7, 0.4
	for b.Loop() {
		fit(b, d, o)
	}
}

func BenchmarkPredict(b *testing.B) {
	d := joined(50_000, 256)
	m := fit(b, joined(5000, 256), Defaults())
	out := make([]float32, d.Rows)
	for b.Loop() {
		m.Predict(d.Table, out)
	}
}
