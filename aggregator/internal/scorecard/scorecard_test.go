package scorecard_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/scorecard"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/ming"
)

// card observes rankings written as x for a failure, . for a healthy node and ?
// for one that is not judged. The top two are called faulty, and past failures ranks backwards.
func card(t *testing.T, compare bool, rankings ...string) *scorecard.Card {
	t.Helper()
	state := dataset.NewState(dataset.LiveLayout(), dataset.KeepAll)
	c := scorecard.New(compare, ming.Options{})
	for day, ranking := range rankings {
		cut := &ming.Cut{Time: time.Date(2026, 1, 1+day, 0, 0, 0, 0, time.UTC), Model: &ming.Model{}, Faulty: 2}
		for i, outcome := range ranking {
			id := state.AddNode(string(rune('a'+i)), time.Time{})
			if err := state.SetLabels(id, time.Time{}, map[string]string{"simulated": "true"}); err != nil {
				t.Fatal(err)
			}
			cut.Nodes, cut.Outcomes = append(cut.Nodes, id), append(cut.Outcomes, dataset.Outcome{Failed: outcome == 'x', Judged: outcome != '?'})
			cut.Scores = append(cut.Scores, ming.Score{Score: float32(-i), Risk: float32(math.Pow(0.1, float64(9*i))), Baseline: float32(i)})
		}
		if err := c.Observe(t.Context(), state, cut); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

func written(t *testing.T, c *scorecard.Card, format table.Format) string {
	t.Helper()
	var out strings.Builder
	if err := c.Write(&out, format); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func page(t *testing.T, c *scorecard.Card) string {
	t.Helper()
	var out strings.Builder
	if err := c.Page("<fleet>").Write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestFiguresWorkedByHand(t *testing.T) {
	var records []struct {
		Model, Measure   string
		Value, Low, High float64
		Cuts, Failures   int
		Simulated        bool
	}
	if err := json.Unmarshal([]byte(written(t, card(t, false, "x.x...", "?x...x.", "??"), table.JSON)), &records); err != nil {
		t.Fatal(err)
	}
	want := map[string]float64{
		"nodecast average_precision": (5.0/6 + 0.7) / 2, "nodecast roc_auc": (7.0/8 + 5.0/8) / 2, "nodecast healthiest_half_gain": 0.5,
		"nodecast precision_at_r": 2.0 / 3, "nodecast recall_at_r": 0.5, "nodecast f1_at_r": 4.0 / 7,
		"past failures roc_auc": (1.0/8 + 3.0/8) / 2,
	}
	for _, r := range records {
		key := r.Model + " " + r.Measure
		if value, ok := want[key]; ok && math.Abs(r.Value-value) > 1e-9 || r.Low > r.Value || r.High < r.Value || r.Cuts != 2 || r.Failures != 4 || !r.Simulated {
			t.Errorf("unexpected %+v (want %v)", r, value)
		}
		delete(want, key)
	}
	if len(want) > 0 {
		t.Errorf("missing: %v", want)
	}
}

func TestPrecisionAtKNeedsKNodes(t *testing.T) {
	mentions(t, written(t, card(t, false, "x.x......x.x"), table.CSV), "nodecast,precision_at_10,0.3,", "nodecast,precision_at_20,,,,")
}

func TestPeopleAreToldWhatWasJudged(t *testing.T) {
	c := card(t, true, "x.x...", "?x...x.", "??")
	mentions(t, written(t, c, table.Aligned), "average precision", "0.767", "P@10")
	html := page(t, c)
	mentions(t, html, "&lt;fleet&gt;", "Judged 2 cuts", "4 failures", "simulated", "1 cut could not be judged", "Left out", "0.767", "ROC", "Calibration")
	if strings.Contains(html, "NaN") {
		t.Error("the page shows NaN")
	}
}

func TestNothingToJudge(t *testing.T) {
	mentions(t, page(t, card(t, false, "....")), "No node failed")
	c := card(t, true, "??")
	mentions(t, page(t, c), "could not be judged")
	mentions(t, written(t, c, table.CSV), "nodecast,average_precision,,,,0,0,true")
}
