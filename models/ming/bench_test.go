package ming

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nodecast/nodecast/models/dataset"
)

const benchSignals = 32

// noisyFleet has 32 signals of normal noise and 24 labels of 2 to 200 values.
// Half the labels bear on who fails, and a node's first signal rises before it does.
func noisyFleet(nodes, days int, dailyRate float64, keep dataset.Keep) *dataset.State {
	s, rng := dataset.NewState(dataset.LiveLayout(), keep), rand.New(rand.NewPCG(1, 1))
	for j := range benchSignals {
		must(s.Signal(fmt.Sprint("signal", j)))
	}
	sizes := slices.Repeat([]int{2, 3, 4, 5, 8, 12, 16, 24, 40, 64, 100, 200}, 2)
	effects, names := make([][]float64, len(sizes)), make([]string, slices.Max(sizes))
	for i := range names {
		names[i] = fmt.Sprint("v", i)
	}
	for j, size := range sizes[:len(sizes)/2] {
		for range size {
			effects[j] = append(effects[j], 0.4+1.2*rng.Float64())
		}
	}
	noise, values, labels := make([]float32, 1<<16), make([]float32, benchSignals), map[string]string{}
	for i := range noise {
		noise[i] = float32(rng.NormFloat64())
	}
	for i := range nodes {
		id, rate := s.AddNode(fmt.Sprint("node", i), time.Time{}), dailyRate
		for j, size := range sizes {
			value := rng.IntN(size)
			if labels[names[j]] = names[value]; effects[j] != nil {
				rate *= effects[j][value]
			}
		}
		must(0, s.SetLabels(id, time.Time{}, labels))
		fails := 24 * rng.ExpFloat64() / rate
		if at := start.Add(time.Duration(fails * float64(time.Hour))); fails < float64(24*days) {
			s.SetFailures(id, []dataset.Failure{{Start: at, End: at.Add(time.Hour)}})
		}
		for hour := 1; hour <= 24*days; hour++ {
			copy(values, noise[rng.IntN(len(noise)-benchSignals):])
			if left := fails - float64(hour); left > 0 && left < 48 {
				values[0] += float32(1 - left/48)
			}
			s.Put(id, start.Add(time.Duration(hour)*time.Hour), values)
		}
	}
	return s
}

// BenchmarkScoreFleet takes 50,000 nodes from their stored samples and labels,
// through group statistics, features and every model, to scores, as serve does.
func BenchmarkScoreFleet(b *testing.B) {
	const days = 4
	m := must(Retrain(b.Context(), noisyFleet(4000, days, 0.05, dataset.KeepExamples), onDay(days), nil, Options{Kind: MING})).Model
	s := noisyFleet(50_000, 1, 0.05, dataset.KeepWindow)
	for b.Loop() {
		must(NewRanker(m, s, onDay(1)).Score(b.Context(), nil))
	}
}
