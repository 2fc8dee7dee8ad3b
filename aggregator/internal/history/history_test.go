package history

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/wire"
)

const firstHour Hour = 20_000 * HoursPerDay

type shelf struct {
	Archive
	blobs   map[string][]byte
	damaged []error
}

func newShelf() *shelf {
	s := &shelf{blobs: map[string][]byte{}}
	s.Archive = Archive{
		Read: func(_ context.Context, name string) ([]byte, error) { return s.blobs[name], nil },
		Write: func(_ context.Context, data []byte) (string, error) {
			name := fmt.Sprint(len(s.blobs))
			s.blobs[name] = data
			return name, nil
		},
		Damaged: func(err error) { s.damaged = append(s.damaged, err) },
	}
	return s
}

func (s *shelf) add(t *testing.T, index Index, rollups ...Rollup) Index {
	t.Helper()
	index, err := s.Append(t.Context(), index, rollups)
	if err != nil {
		t.Fatal(err)
	}
	return index
}

func (s *shelf) all(t *testing.T, index Index, unstored ...Rollup) (all []Rollup) {
	t.Helper()
	err := s.Scan(t.Context(), index, unstored, Since(0), All, func(hour []Rollup) error {
		all = append(all, hour...)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func rollup(node fleet.ID, hour Hour, minutesLeft wire.Millis, means ...Mean) Rollup {
	return Rollup{Node: node, Time: (firstHour + hour).End() - minutesLeft*60_000, Means: means}
}

func equal(a, b Rollup) bool {
	return a.Node == b.Node && a.Time == b.Time && slices.Equal(a.Means, b.Means)
}

func TestPartsOfAnHourMergeByWeight(t *testing.T) {
	s := newShelf()
	index := s.add(t, nil, rollup(1, 2, 10, Mean{HintSignal, 3, 4}, Mean{2, 3, 10}), rollup(0, 30, 0, Mean{1, 1, -5}))
	index = s.add(t, index, rollup(1, 2, 40, Mean{HintSignal, 1, 1}, Mean{1, 1, 0}, Mean{2, 1, 30}), rollup(7, 1, 59, Mean{2, 1, 1}))
	got := s.all(t, index, rollup(1, 2, 50, Mean{2, 4, 25}))
	want := []Rollup{
		rollup(7, 1, 59, Mean{2, 1, 1}),
		rollup(1, 2, 10, Mean{HintSignal, 4, 4}, Mean{1, 1, 0}, Mean{2, 8, 20}),
		rollup(0, 30, 0, Mean{1, 1, -5}),
	}
	if !slices.EqualFunc(got, want, equal) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestADamagedSegmentCostsOnlyItself(t *testing.T) {
	s := newShelf()
	index := s.add(t, nil, rollup(0, 1, 0, Mean{1, 1, 1}), rollup(0, 25, 0, Mean{1, 1, 2}))
	blob := s.blobs[index[0].Blob]
	blob[len(blob)/2] ^= 1
	if got := s.all(t, index); len(got) != 1 || got[0].Means[0].Value != 2 || len(s.damaged) != 1 {
		t.Errorf("got %v, and was told of %v", got, s.damaged)
	}
}

func TestTidy(t *testing.T) {
	const nodes, days = 200, 10
	s := newShelf()
	var index Index
	for hour := range Hour(days * HoursPerDay) {
		var rollups []Rollup
		for node := range fleet.ID(nodes) {
			rollups = append(rollups, rollup(node, hour, 0, Mean{1, 1, float32(int(node) * int(hour) * 7919 % 1021)}))
		}
		index = s.add(t, index, rollups...)
	}
	r := Retention{Now: firstHour + days*HoursPerDay, Days: days, Bytes: 1 << 40, Wanted: func(id fleet.ID, _ wire.Millis) bool { return id == 3 }}
	tidy := func() (Index, []Rollup) {
		tidied, err := s.Tidy(t.Context(), index, r)
		if err != nil {
			t.Fatal(err)
		}
		return tidied, s.all(t, tidied)
	}
	merged, kept := tidy()
	if len(merged) != days || !slices.EqualFunc(kept, s.all(t, index), equal) {
		t.Fatalf("within the budget, %d segments hold %d roll-ups", len(merged), len(kept))
	}

	index, r.Bytes = merged, merged.Bytes()/2
	thinned, kept := tidy()
	counts := map[fleet.ID]int{}
	for _, rollup := range kept {
		counts[rollup.Node]++
	}
	if thinned.Bytes() > r.Bytes || counts[3] != days*HoursPerDay || counts[4] < wholeHours || counts[4] > days*HoursPerDay/2 {
		t.Errorf("%d bytes of %d hold %d hours of the wanted node and %d of another", thinned.Bytes(), r.Bytes, counts[3], counts[4])
	}

	r.Bytes = 1
	if _, kept = tidy(); len(kept) != nodes*wholeHours {
		t.Errorf("with no room, %d roll-ups are kept, and not just the last days'", len(kept))
	}
	r.Bytes, r.Days, r.Now = 1<<40, days-2, r.Now+1000*HoursPerDay
	if _, kept = tidy(); kept[0].Hour() != firstHour+2*HoursPerDay {
		t.Errorf("two days less start at hour %d", kept[0].Hour()-firstHour)
	}
}

func FuzzSegment(f *testing.F) {
	data, err := encodeSegment([]Rollup{rollup(1, 2, 10, Mean{0, 3, 4}, Mean{2, 3, 10}), rollup(4, 3, 0, Mean{2, 1, 1})})
	if err != nil {
		f.Fatal(err)
	}
	sealed, _ := decompressor.DecodeAll(data, nil)
	payload, _ := segmentFormat.Unseal(sealed)
	f.Add(payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		rollups, _ := decodeSegment(compressor.EncodeAll(segmentFormat.Seal(payload), nil), All)
		for _, r := range rollups {
			if r.Node < 0 || !slices.IsSortedFunc(r.Means, func(a, b Mean) int { return int(a.Signal) - int(b.Signal) }) {
				t.Fatalf("accepted %v", r)
			}
		}
	})
}
