package track

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodecast/nodecast/models/dataset"
)

func TestRankingsAreJudgedOnceTheirHorizonHasPassed(t *testing.T) {
	start := time.Date(2026, 3, 2, 0, 0, 30, 0, time.UTC)
	features := dataset.NewState(dataset.LiveLayout(), dataset.KeepWindow)
	for i := range 4 {
		features.AddNode(fmt.Sprint(i), time.Time{})
	}
	features.SetFailures(0, []dataset.Failure{{Start: start.Add(12 * time.Hour), End: start.Add(13 * time.Hour)}})
	features.SetEvents(3, []dataset.Event{{Start: start.Add(time.Hour), Kind: dataset.Rejuvenation}})
	r, judgedAt := &Record{}, 0
	for hour := range 10 * 24 {
		now := start.Add(time.Duration(hour) * time.Hour)
		if !r.Wants(now) {
			t.Fatalf("hour %d is not wanted", hour)
		}
		r = r.With(Cut{Time: now, Nodes: 4, Ranks: []int32{1, 2, 3, 4}, Scores: []float32{4, 3, 2, 1}, Baseline: []float32{0, 1, 0, 0}}, features)
		if r.Wants(now.Add(time.Minute)) {
			t.Fatalf("hour %d is wanted twice", hour)
		}
		if judgedAt == 0 && len(r.Verdicts) > 0 {
			judgedAt = hour
		}
	}
	if judgedAt != 30 || len(r.Verdicts) != 9 || len(r.Ranks(2)) != 7*24+1 {
		t.Fatalf("first judged at hour %d; %d verdicts and %d ranks", judgedAt, len(r.Verdicts), len(r.Ranks(2)))
	}
	// The rescued node is left out. The baseline has the failure tied for second place of three.
	v := r.Verdicts[0]
	if v.Nodes != 3 || v.Failed != 1 || v.Model.AveragePrecision != 1 || v.Baseline.AveragePrecision != 1.0/3 || v.Model.Caught != 1 || r.Verdicts[1].Model != nil {
		t.Errorf("%+v: model %+v, baseline %+v", v, v.Model, v.Baseline)
	}
}
