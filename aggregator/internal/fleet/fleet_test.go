package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nodecast/nodecast/common/wire"
)

func TestRankingByStepsEqualsOneSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var roster Roster
		for i := range 30 {
			roster.Add(fmt.Sprint("n", i))
		}
		d, ranking, scores := roster.Freeze(), &Ranking{}, map[ID]float64{}
		for range 4 {
			var changed []Scored
			var removed []ID
			for _, id := range rapid.SliceOfDistinct(rapid.Int32Range(0, 29), rapid.ID).Draw(t, "ids") {
				if score := float64(rapid.IntRange(-1, 4).Draw(t, "score")); score < 0 {
					removed = append(removed, id)
					delete(scores, id)
				} else {
					changed, scores[id] = append(changed, Scored{id, Score{Score: score}}), score
				}
			}
			ranking = ranking.With(d, changed, removed)
		}
		want := slices.SortedFunc(maps.Keys(scores), func(a, b ID) int {
			return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(d.Name(a), d.Name(b)))
		})
		if !slices.Equal(ranking.order, want) {
			t.Fatalf("order %v, want %v", ranking.order, want)
		}
		for position, id := range want {
			if ranking.rank[id] != int32(position+1) {
				t.Fatalf("node %d at %d has rank %d", id, position, ranking.rank[id])
			}
		}
	})
}

func snapshotOf(r *Roster) *Snapshot {
	d := r.Freeze()
	var scored []Scored
	for id := range ID(d.Len()) {
		if !r.retired[id] {
			scored = append(scored, Scored{ID: id})
		}
	}
	return NewSnapshot(d, new(Ranking).With(d, scored, nil), make([]Status, d.Len()))
}

func TestSnapshotsDoNotSeeLaterChanges(t *testing.T) {
	var r Roster
	a, b := r.Add("a"), r.Add("b")
	r.Add("bare")
	r.SetLabels(a, []wire.Label{{Name: "os", Value: "old"}, {Name: "rack", Value: "r1"}})
	r.SetLabels(b, []wire.Label{{Name: "rack", Value: "r1"}})
	before := snapshotOf(&r)
	r.SetLabels(a, []wire.Label{{Name: "model", Value: "m"}, {Name: "rack", Value: "r2"}})
	r.Retire(b, true)
	for i := range 2 * foldAt {
		r.Add(fmt.Sprint("more", i))
	}
	after := snapshotOf(&r)

	for _, c := range []struct {
		s            *Snapshot
		labels       map[string]string
		inR1, noRack int
		hasMore      bool
	}{
		{before, map[string]string{"os": "old", "rack": "r1"}, 2, 1, false},
		{after, map[string]string{"model": "m", "rack": "r2"}, 0, 1 + 2*foldAt, true},
	} {
		n, _ := c.s.Find("a")
		_, hasMore := c.s.Find("more7")
		if !maps.Equal(n.Labels(), c.labels) || c.s.GroupSize("rack", "r1") != c.inR1 || c.s.GroupSize("rack", "") != c.noRack || hasMore != c.hasMore {
			t.Errorf("labels %v, %d in r1, %d in no rack, more %v; want %+v", n.Labels(), c.s.GroupSize("rack", "r1"), c.s.GroupSize("rack", ""), hasMore, c)
		}
	}
}
