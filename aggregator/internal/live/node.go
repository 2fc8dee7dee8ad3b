package live

import (
	"slices"
	"strconv"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/aggregator/internal/track"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/models/dataset"
)

func (v *view) find(name string) (fleet.ID, error) {
	id, ok := v.session.ledger.Features.Find(name)
	if !ok || ingest.Lost(name) {
		return 0, fleet.NeverReported(name)
	}
	return fleet.ID(id), nil
}

func (s *Service) find(name string) (*view, fleet.ID, error) {
	v, err := s.current()
	if err != nil {
		return nil, 0, err
	}
	id, err := v.find(name)
	return v, id, err
}

// Detail is what is known of a node now.
type Detail struct {
	Ranked
	Of        int               `json:"of" doc:"Ranked nodes. A retired node has rank 0"`
	Labels    map[string]string `json:"labels"`
	FirstSeen time.Time         `json:"first_seen"`
	Agent     string            `json:"agent,omitempty" doc:"Its version"`
	Boot      string            `json:"boot,omitempty"`
	Reports   Reports           `json:"reports"`
	Records   []outcome.Record  `json:"records" nullable:"false" doc:"Its failures, maintenance and remedies, oldest first"`
}

// Reports counts a node's reports.
type Reports struct {
	Counted uint64    `json:"counted" doc:"Ever, each once"`
	Epoch   string    `json:"epoch" doc:"Of the newest"`
	Seq     uint64    `json:"seq" doc:"Of the newest"`
	Latest  time.Time `json:"latest,omitzero" doc:"The time of the newest"`
}

// Node describes a node.
func (s *Service) Node(name string) (Detail, error) {
	v, id, err := s.find(name)
	if err != nil {
		return Detail{}, err
	}
	d := Detail{Of: v.snapshot.Len(), Labels: map[string]string{}, Records: []outcome.Record{}}
	var flags fleet.Flags
	for _, r := range s.book.Of(name) {
		if !r.Removed {
			d.Records = append(d.Records, r)
			flags |= fleet.Flags(0).With(fleet.Retired, r.Kind == outcome.Retirement && r.Covers(time.Now()))
		}
	}
	v.session.mu.RLock()
	defer v.session.mu.RUnlock()
	l := v.session.ledger
	n := l.Node(id)
	d.Ranked = Ranked{Node: name, Hint: n.State.String(), Flags: flags.Names(), LastSeen: n.LastSeen.Time()}
	if ranked, ok := v.snapshot.Find(name); ok {
		d.Ranked = RankedOf(ranked)
	}
	for _, label := range l.Roster.LabelsOf(nil, id) {
		d.Labels[label.Name] = label.Value
	}
	d.FirstSeen, d.Agent, d.Boot = l.FirstSeen(id).Time(), n.Agent, n.Boot
	d.Reports = Reports{n.Counted, strconv.FormatUint(n.Epoch, 10), n.Seq, n.Latest.Time()}
	return d, nil
}

// NodeHistory is a node's last day.
type NodeHistory struct {
	Memory    []Observed     `json:"memory" doc:"Available bytes, oldest first"`
	Predicted []Expected     `json:"predicted" doc:"What the agent expected an hour before each time"`
	Forecast  []Expected     `json:"forecast" doc:"What it expects now"`
	Hours     []time.Time    `json:"hours" doc:"The end of each hour of the signals; the last is in progress"`
	Peers     Peers          `json:"peers"`
	Signals   []SignalSeries `json:"signals" doc:"Furthest from the peers first"`
	Ranks     []track.Rank   `json:"ranks" doc:"Hourly, oldest first, and then now"`
}

// Observed is a reading.
type Observed struct {
	Time  time.Time `json:"time"`
	Value float32   `json:"value"`
}

// Expected is a forecast of available bytes, with its interval.
type Expected struct {
	Time  time.Time `json:"time"`
	Value float32   `json:"value"`
	Low   float32   `json:"low"`
	High  float32   `json:"high"`
}

// History gives a node's last day, beside the peers that share its value of a label.
func (s *Service) History(name, peersBy string) (NodeHistory, error) {
	v, id, err := s.find(name)
	if err != nil {
		return NodeHistory{}, err
	}
	now, l := time.Now(), v.session.ledger
	h := NodeHistory{Ranks: v.session.track.Load().Ranks(id)}
	if n, ok := v.snapshot.Find(name); ok {
		h.Ranks = append(h.Ranks, track.Rank{Time: v.snapshot.Time, Rank: n.Rank(), Of: v.snapshot.Len()})
	}
	layout := l.Features.Layout()
	for back := int32(dataset.Steps - 1); back >= 0; back-- {
		h.Hours = append(h.Hours, layout.End(layout.StepOf(now)-back))
	}
	var peers []fleet.ID
	h.Peers, peers = peersOf(v.snapshot, name, peersBy)
	h.Signals = compareSignals(l.Features, id, peers, h.Hours)

	v.session.mu.RLock()
	defer v.session.mu.RUnlock()
	n := l.Node(id)
	for _, f := range n.Forecast {
		h.Forecast = append(h.Forecast, Expected{n.Latest.Time().Add(time.Duration(f.Ahead) * time.Second), f.Value, f.Low, f.High})
	}
	h.fillMemory(l.Trace(id), now)
	return h, nil
}

// fillMemory uses the trace, and hourly means for the time before it.
func (h *NodeHistory) fillMemory(trace []ingest.TracePoint, now time.Time) {
	since, traced := h.Hours[0].Add(-time.Hour), now.Add(time.Hour)
	trace = slices.DeleteFunc(trace, func(p ingest.TracePoint) bool { return p.Time.Time().Before(since) })
	if len(trace) > 0 {
		traced = trace[0].Time.Time()
	}
	if i := slices.IndexFunc(h.Signals, func(s SignalSeries) bool { return s.Name == signal.MemAvailable.String() }); i >= 0 {
		for k, value := range h.Signals[i].Values {
			if middle := h.Hours[k].Add(-time.Hour / 2); value != nil && !h.Hours[k].After(traced) {
				h.Memory = append(h.Memory, Observed{slices.MinFunc([]time.Time{middle, now}, time.Time.Compare).UTC(), *value})
			}
		}
	}
	for _, p := range trace {
		h.Memory = append(h.Memory, Observed{p.Time.Time(), p.Available})
		if f := p.Forecast; f.Ahead > 0 {
			if at := p.Time.Time().Add(time.Duration(f.Ahead) * time.Second); !at.After(now) {
				h.Predicted = append(h.Predicted, Expected{at, f.Value, f.Low, f.High})
			}
		}
	}
}
