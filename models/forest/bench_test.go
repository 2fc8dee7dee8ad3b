package forest_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nodecast/nodecast/models/forest"
	"github.com/nodecast/nodecast/models/tree"
)

// labelled draws 24 labels a row, of which the first 12 bear on the riskiest 5% failing.
func labelled(rows int) forest.Data {
	random := rand.New(rand.NewPCG(1, 2))
	sizes := slices.Repeat([]int{2, 3, 4, 5, 8, 12, 16, 24, 40, 64, 100, 200}, 2)
	d := forest.Data{Table: tree.Table{Rows: rows, Labels: make([]int32, rows*len(sizes))}}
	risk := make([]float64, rows)
	for label, size := range sizes {
		effect := make([]float64, size)
		for value := range effect {
			if label < len(sizes)/2 {
				effect[value] = random.NormFloat64()
			}
		}
		for row := range rows {
			value := random.IntN(size)
			d.Labels[row*len(sizes)+label] = int32(value)
			risk[row] += effect[value]
		}
	}
	for row := range risk {
		risk[row] += 2 * random.NormFloat64()
	}
	limit := slices.Sorted(slices.Values(risk))[rows*95/100]
	for _, r := range risk {
		d.Failed = append(d.Failed, r >= limit)
	}
	return d
}

func fit(t testing.TB, d forest.Data, o forest.Options) *forest.Model {
	t.Helper()
	m, err := forest.Fit(t.Context(), d, o)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func BenchmarkFitForest(b *testing.B) {
	d := labelled(50_000)
	for b.Loop() {
		fit(b, d, forest.Defaults())
	}
}

func BenchmarkFitSmallForest(b *testing.B) {
	d := labelled(2000)
	for b.Loop() {
		fit(b, d, forest.Defaults())
	}
}

func BenchmarkVectors(b *testing.B) {
	d := labelled(50_000)
	m := fit(b, d, forest.Defaults())
	out := make([]float32, d.Rows*m.Trees())
	for b.Loop() {
		m.Vectors(d.Table, out, m.Trees())
	}
}
