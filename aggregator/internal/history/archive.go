package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// segmentRollups keeps a segment near 2 MB at 32 signals.
	segmentRollups = 1 << 15
	// A day's segments under smallSegment roll-ups are merged once there are
	// mergeAt of them, so that late reports do not leave thousands.
	smallSegment, mergeAt = segmentRollups / 4, 8
	// readAhead segments are decoded while an earlier hour is in use.
	readAhead = 8
	// wholeHours are never thinned or dropped: a restart replays them.
	wholeHours = 3 * HoursPerDay
)

// Segment is an entry in the index of an archive. Its roll-ups are of one day.
type Segment struct {
	_              struct{} `cbor:",toarray"`
	Blob           string
	First, Last    Hour
	Rollups, Bytes int
	Thinned        bool
}

func (s Segment) day() Hour { return s.First / HoursPerDay }

// Index lists an archive's segments. It is never changed in place.
type Index []Segment

// Bytes is the disk that the segments take.
func (x Index) Bytes() (total int64) {
	for _, s := range x {
		total += int64(s.Bytes)
	}
	return total
}

// Filter picks roll-ups by node and time.
type Filter func(fleet.ID, wire.Millis) bool

// All is the Filter that picks every roll-up.
func All(fleet.ID, wire.Millis) bool { return true }

// Below is the Filter that picks the first nodes.
func Below(nodes int) Filter {
	return func(id fleet.ID, _ wire.Millis) bool { return int(id) < nodes }
}

// Archive reads and writes segments. It never deletes one: a segment is gone
// when no index names it.
type Archive struct {
	// Read gives a blob. One that is lost for good gives durable.ErrDamaged.
	Read func(ctx context.Context, name string) ([]byte, error)
	// Write stores a blob under a new name.
	Write func(ctx context.Context, data []byte) (name string, err error)
	// Damaged is told of each segment that is skipped.
	Damaged func(error)
}

func (a Archive) load(ctx context.Context, s Segment, keep Filter) ([]Rollup, error) {
	var rollups []Rollup
	data, err := a.Read(ctx, s.Blob)
	if err == nil {
		rollups, err = decodeSegment(data, keep)
	}
	if errors.Is(err, durable.ErrDamaged) {
		a.Damaged(fmt.Errorf("skipping %d roll-ups of %s in %s: %w", s.Rollups, s.First.End().Time().Format("2006-01-02"), s.Blob, err))
		return nil, nil
	}
	return rollups, err
}

// Append stores roll-ups, which it reorders, and returns the longer index.
func (a Archive) Append(ctx context.Context, index Index, rollups []Rollup) (Index, error) {
	return a.append(ctx, slices.Clip(index), rollups, false)
}

func (a Archive) append(ctx context.Context, index Index, rollups []Rollup, thinned bool) (Index, error) {
	for rollups = Consolidate(rollups); len(rollups) > 0; {
		first, n := rollups[0].Hour(), 1
		for n < min(len(rollups), segmentRollups) && rollups[n].Hour()/HoursPerDay == first/HoursPerDay {
			n++
		}
		data, err := encodeSegment(rollups[:n])
		if err != nil {
			return nil, err
		}
		name, err := a.Write(ctx, data)
		if err != nil {
			return nil, err
		}
		index = append(index, Segment{Blob: name, First: first, Last: rollups[n-1].Hour(), Rollups: n, Bytes: len(data), Thinned: thinned})
		rollups = rollups[n:]
	}
	return index, nil
}

// Range is the hours from First to Last, inclusive.
type Range struct{ First, Last Hour }

// Since is the range that starts at an hour and never ends.
func Since(first Hour) Range { return Range{first, math.MaxInt32} }

// Scan yields the roll-ups that keep accepts, an hour at a time and oldest
// first, with one for each node. Those in unstored are merged in. It
// calls keep and yield on two goroutines of its own.
func (a Archive) Scan(ctx context.Context, index Index, unstored []Rollup, hours Range, keep Filter, yield func([]Rollup) error) error {
	wanted := func(node fleet.ID, t wire.Millis) bool {
		return HourOf(t) >= hours.First && HourOf(t) <= hours.Last && keep(node, t)
	}
	waiting := map[Hour][]Rollup{}
	wait := func(rollups []Rollup) {
		for len(rollups) > 0 {
			hour, n := rollups[0].Hour(), 1
			for n < len(rollups) && rollups[n].Hour() == hour {
				n++
			}
			waiting[hour], rollups = append(waiting[hour], rollups[:n]...), rollups[n:]
		}
	}
	wait(slices.DeleteFunc(slices.Clone(unstored), func(r Rollup) bool { return !wanted(r.Node, r.Time) }))
	yieldBefore := func(ctx context.Context, limit Hour) error {
		for _, hour := range slices.Sorted(maps.Keys(waiting)) {
			if hour >= limit {
				break
			}
			if err := cmp.Or(ctx.Err(), yield(Consolidate(waiting[hour]))); err != nil {
				return err
			}
			delete(waiting, hour)
		}
		return nil
	}
	index = slices.DeleteFunc(oldestFirst(index), func(s Segment) bool { return s.Last < hours.First || s.First > hours.Last })
	loaded := make(chan []Rollup, readAhead)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for _, s := range index {
			rollups, err := a.load(ctx, s, wanted)
			if err != nil {
				return err
			}
			select {
			case loaded <- rollups:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	group.Go(func() error {
		for _, s := range index {
			if err := yieldBefore(ctx, s.First); err != nil {
				return err
			}
			select {
			case rollups := <-loaded:
				wait(rollups)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return yieldBefore(ctx, math.MaxInt32)
	})
	return group.Wait()
}

func oldestFirst(index Index) Index {
	return slices.SortedStableFunc(slices.Values(index), func(a, b Segment) int { return cmp.Compare(a.First, b.First) })
}

// Retention bounds an archive.
type Retention struct {
	Now Hour
	// Days counts days that have roll-ups, so that a clock that leaps ahead drops nothing.
	Days  int
	Bytes int64
	// Wanted picks what a thinned segment keeps: the windows of every failure, and a sample of the rest.
	Wanted Filter
}

// Tidy drops what is too old and merges small segments. Over the budget it
// thins the oldest segments, and when all are thin it drops the oldest.
func (a Archive) Tidy(ctx context.Context, index Index, r Retention) (Index, error) {
	index = oldestFirst(index)
	if days := slices.CompactFunc(slices.Clone(index), func(a, b Segment) bool { return a.day() == b.day() }); len(days) > r.Days {
		index = slices.DeleteFunc(index, func(s Segment) bool { return s.day() <= days[len(days)-r.Days-1].day() })
	}
	index, err := a.mergeSmall(ctx, index)
	if err != nil {
		return nil, err
	}
	excess := index.Bytes() - r.Bytes
	var kept Index
	for _, s := range oldestFirst(index) {
		if excess <= 0 || s.Thinned || s.Last >= r.Now-wholeHours {
			kept = append(kept, s)
			continue
		}
		rollups, err := a.load(ctx, s, r.Wanted)
		if err != nil {
			return nil, err
		}
		before := len(kept)
		if kept, err = a.append(ctx, kept, rollups, true); err != nil {
			return nil, err
		}
		excess += kept[before:].Bytes() - int64(s.Bytes)
	}
	for excess > 0 && len(kept) > 0 && kept[0].Last < r.Now-wholeHours {
		excess, kept = excess-int64(kept[0].Bytes), kept[1:]
	}
	return kept, nil
}

func (a Archive) mergeSmall(ctx context.Context, index Index) (Index, error) {
	type group struct {
		day     Hour
		thinned bool
	}
	var out Index
	small := map[group]Index{}
	for _, s := range index {
		if g := (group{s.day(), s.Thinned}); s.Rollups < smallSegment {
			small[g] = append(small[g], s)
		} else {
			out = append(out, s)
		}
	}
	for g, segments := range small {
		if len(segments) < mergeAt {
			out = append(out, segments...)
			continue
		}
		var rollups []Rollup
		for _, s := range segments {
			more, err := a.load(ctx, s, All)
			if err != nil {
				return nil, err
			}
			rollups = append(rollups, more...)
		}
		var err error
		if out, err = a.append(ctx, out, rollups, g.thinned); err != nil {
			return nil, err
		}
	}
	return out, nil
}
