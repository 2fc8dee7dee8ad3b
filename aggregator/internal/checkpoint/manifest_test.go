package checkpoint

import (
	"context"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/track"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/models/dataset"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

// fuzz gives use whatever decodes. It seals each input, which the checksum would otherwise refuse.
func fuzz[T any](f *testing.F, format durable.Format[T], seed *T, use func(*testing.T, *T)) {
	sealed, err := format.Encode(seed)
	if err != nil {
		f.Fatal(err)
	}
	payload, _ := format.Unseal(sealed)
	f.Add(payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		if v, err := format.Decode(format.Seal(payload)); err == nil {
			use(t, v)
		}
	})
}

func FuzzManifest(f *testing.F) {
	seed := &Manifest{Serial: 2, Time: noon, Nodes: 1, Signals: []string{"hint"}, Shards: []Shard{{"p", "t"}}, Cuts: []StoredCut{{noon, "c"}},
		Index:    history.Index{{Blob: "a", First: 24, Last: 30, Rollups: 7, Bytes: 90}, {Blob: "b", First: 200, Last: 200, Rollups: 1, Bytes: 40}},
		Verdicts: []track.Verdict{{Time: noon, Model: &track.Result{Caught: 1}}}}
	lost := history.Archive{Read: func(context.Context, string) ([]byte, error) { return nil, durable.ErrDamaged }, Damaged: func(error) {}}
	fuzz(f, manifestFormat, seed, func(t *testing.T, m *Manifest) {
		named := map[string]bool{}
		m.blobs(named)
		index, err := lost.Tidy(t.Context(), m.Index, history.Retention{Now: 210, Days: 2, Bytes: 100, Wanted: history.All})
		if err == nil {
			err = lost.Scan(t.Context(), m.Index, nil, history.Since(0), history.All, func([]history.Rollup) error { return nil })
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, s := range index {
			if !named[s.Blob] {
				t.Errorf("%q is in use, and would be cleared away", s.Blob)
			}
		}
	})
}

func FuzzRanking(f *testing.F) {
	features := dataset.NewState(dataset.LiveLayout(), dataset.KeepWindow)
	for _, name := range []string{"a", "b", "c"} {
		features.AddNode(name, time.Time{})
	}
	features.SetFailures(0, []dataset.Failure{{Start: noon.Add(12 * time.Hour)}})
	seed := &track.Cut{Time: noon, Nodes: 3, Ranks: []int32{1, 2, 3}, Scores: []float32{3, 2, 1}, Baseline: []float32{0, 1, 0}}
	fuzz(f, cutFormat, seed, func(t *testing.T, cut *track.Cut) {
		past := (&track.Record{Cuts: []*track.Cut{cut}}).With(track.Cut{Time: seed.Due()}, features)
		for _, v := range past.Verdicts {
			if v.Failed > v.Nodes || v.Nodes > features.Len() {
				t.Errorf("%+v", v)
			}
		}
		if ranks := past.Ranks(1); len(ranks) > 1 {
			t.Errorf("one ranking gives %v", ranks)
		}
	})
}
