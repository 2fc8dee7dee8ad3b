package transfer

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/dataset"
)

// Parts cuts a fleet that was read in hourly steps into parts of whole nodes,
// and gives each to send with the count of nodes so far. It returns how many
// hours of a node it left out for being older than the live models look.
func Parts(r *dataset.Recording, now time.Time, send func(part *live.Recorded, done int) error) (tooOld int, err error) {
	if r.Last.After(now) {
		return 0, fmt.Errorf("the fleet runs until %s, which is in the future; --timezone gives the zone of its times", r.Last.Format(time.RFC3339))
	}
	// An hour's margin keeps a sample from ageing past the limit on its way.
	oldest, begun := now.Add(time.Hour-ingest.MaxAge), now
	if first, _ := r.Span(); !first.IsZero() && first.Before(now) {
		begun = first.Add(-time.Hour)
	}
	part, size := &live.Recorded{Signals: r.Signals()}, 0
	var values []float32
	var means history.Means
	byStep := map[int32][]history.Rollup{} // the order of storage, which spares the aggregator a sort
	for id := range dataset.NodeID(r.Len()) {
		b := r.Biography(id)
		for _, step := range b.Steps {
			at := r.Layout().End(step)
			if at.Before(oldest) {
				tooOld++
				continue
			}
			values = r.Get(id, at, values)
			means = history.Gather(means, values, 1)
			byStep[step] = append(byStep[step], history.Rollup{Node: fleet.ID(len(part.Nodes)), Time: min(wire.At(at), wire.At(r.Last)), Means: slices.Clone(means)})
			size += 2 + len(means)
		}
		part.Nodes = append(part.Nodes, profileOf(r.Name(id), b, begun))
		part.Records = append(part.Records, recordsOf(r.Name(id), b)...)
		if size >= partValues || len(part.Nodes) == partNodes || int(id)+1 == r.Len() {
			for _, step := range slices.Sorted(maps.Keys(byStep)) {
				part.Rollups, byStep[step] = append(part.Rollups, byStep[step]...), byStep[step][:0]
			}
			if err := send(part, int(id)+1); err != nil {
				return tooOld, err
			}
			part, size = &live.Recorded{Signals: r.Signals()}, 0
		}
	}
	return tooOld, nil
}

// profileOf dates what has always been so to the beginning of the recording.
func profileOf(name string, b dataset.Biography, begun time.Time) ingest.Profile {
	p := ingest.Profile{Name: name, First: wire.At(b.Born)}
	if b.Born.IsZero() {
		p.First = wire.At(begun)
	}
	for _, set := range b.Labels {
		next := ingest.LabelSet{Since: max(wire.At(set.Since), p.First)}
		for _, label := range slices.Sorted(maps.Keys(set.Labels)) {
			next.Labels = append(next.Labels, wire.Label{Name: label, Value: set.Labels[label]})
		}
		if n := len(p.Labels); n > 0 && p.Labels[n-1].Since == next.Since {
			p.Labels = p.Labels[:n-1]
		}
		p.Labels = append(p.Labels, next)
	}
	return p
}

func recordsOf(name string, b dataset.Biography) (records []outcome.Record) {
	for _, f := range b.Failures {
		records = append(records, outcome.Record{Node: name, Kind: outcome.Failure, Start: f.Start, End: f.End, Cause: f.Cause})
	}
	for _, e := range b.Events {
		records = append(records, outcome.Record{Node: name, Kind: outcome.Kind(e.Kind), Start: e.Start, End: e.End})
	}
	return records
}
