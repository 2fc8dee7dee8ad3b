package scheduler

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet/fleettest"
	"github.com/nodecast/nodecast/aggregator/internal/migration"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
)

var start = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// oneNode is a scheduler that keeps the last verdict applied.
type oneNode struct{ Verdict }

func (*oneNode) Names() []string { return []string{"a"} }
func (*oneNode) Remove() Plan    { return Plan{} }

func (n *oneNode) Follow(a Answer) Plan {
	return Plan{Apply: func(context.Context) error {
		n.Verdict = a.Nodes[0]
		return nil
	}}
}

func TestBandsOverTime(t *testing.T) {
	says := func(b placement.Band) *Answer { return &Answer{Nodes: []Verdict{{Known: true, Band: b}}} }
	var answer *Answer
	node := new(oneNode)
	r := Reconciler{
		Hold:   3 * time.Minute,
		Survey: func(context.Context) (Survey, error) { return node, nil },
		Ask: func(context.Context, Question) (Answer, error) {
			if answer == nil {
				return Answer{}, errors.New("down")
			}
			return *answer, nil
		},
	}
	for _, step := range []struct {
		why    string
		minute time.Duration
		answer *Answer
		want   placement.Band
		fails  bool
	}{
		{"worse at once", 0, says(placement.High), placement.High, false},
		{"better only after the hold", 2, says(placement.Low), placement.High, false},
		{"the hold is over", 3, says(placement.Low), placement.Low, false},
		{"worse again", 4, says(placement.Avoid), placement.Avoid, false},
		{"stale is neutral at once", 5, new(neutral(1, "old")), placement.Typical, false},
		{"fresh again", 6, says(placement.Avoid), placement.Avoid, false},
		{"an answer about other nodes", 7, &Answer{}, placement.Avoid, true},
		{"a short outage changes nothing", 11, nil, placement.Avoid, true},
		{"a long one is neutral", 12, nil, placement.Typical, false},
	} {
		answer = step.answer
		if _, err := r.pass(t.Context(), start.Add(step.minute*time.Minute), true); (err != nil) != step.fails || node.Band != step.want {
			t.Errorf("%s: %s, %v", step.why, node.Band, err)
		}
	}
}

func TestOnlyAFreshRankingMigrates(t *testing.T) {
	ranking := fleettest.Snapshot(start, fleettest.Node{Name: "a.example", Score: 1, Faulty: true}, fleettest.Node{Name: "b"})
	list := migration.List{Entries: []migration.Entry{{Node: "a.example", Listed: true, Reason: "why"}, {Node: "b"}}}
	judge := func(at time.Time) Answer {
		return Judge(Question{[]string{"a", "b", "c"}}, new(placement.Names).In(ranking).Advise(at), list, 1)
	}
	if n := judge(start).Nodes; n[0] != (Verdict{true, placement.Avoid, true, 1, "why"}) || n[1].Migrate || n[2] != (Verdict{Band: placement.Typical}) {
		t.Errorf("fresh: %+v", n)
	}
	if a := judge(start.Add(time.Hour)); a.Stale == "" || a.Nodes[0].Migrate || a.Nodes[0].Band != placement.Typical {
		t.Errorf("stale: %+v", a)
	}
}
