package dataset

import (
	"slices"
	"time"
)

// Biography is all that a State holds of one node, but for its signals' values.
type Biography struct {
	Born     time.Time // zero for always
	Labels   []LabelsSince
	Failures []Failure
	Events   []Event
	Steps    []int32 // that have a sample; see Layout.End and State.Get
}

// LabelsSince is a node's whole set of labels from a time on; the zero time means always.
type LabelsSince struct {
	Since  time.Time
	Labels map[string]string
}

// Biography reads a node back out, oldest first.
func (s *State) Biography(id NodeID) Biography {
	at := func(t int64) time.Time {
		if t == open {
			return time.Time{}
		}
		return time.Unix(t, 0).UTC()
	}
	n := s.all()[id]
	n.mu.Lock()
	b, sets := Biography{Born: at(n.born), Steps: slices.Clone(n.series.steps)}, slices.Clone(n.labels)
	for _, f := range n.failures {
		b.Failures = append(b.Failures, Failure{at(f.start), at(f.end), f.cause})
	}
	for _, e := range n.events {
		b.Events = append(b.Events, Event{at(e.start), at(e.end), e.kind})
	}
	n.mu.Unlock()

	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, set := range sets {
		labels := map[string]string{}
		for label, code := range set.codes {
			if code != noValue {
				labels[s.labels.names[label]] = s.values[label].names[code]
			}
		}
		b.Labels = append(b.Labels, LabelsSince{at(set.since), labels})
	}
	return b
}
