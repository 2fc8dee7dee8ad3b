package permit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// Event is what an entry tells of: a wire.Outcome from a node, or one of the aggregator's own.
type Event string

// The aggregator's own events.
const (
	EventPaused   Event = "paused"
	EventResumed  Event = "resumed"
	EventOverdue  Event = "overdue"
	EventReleased Event = "released"
	EventTripped  Event = "breaker_tripped"
	EventReset    Event = "breaker_reset"
)

// Entry is one line of the audit trail.
type Entry struct {
	Time   time.Time   `json:"time" doc:"By the clock of the node, for a node's own events"`
	Node   string      `json:"node,omitempty" doc:"Absent for an event of the whole fleet"`
	Action string      `json:"action,omitempty" doc:"The entries of one action share this"`
	Event  Event       `json:"event" doc:"observed, started, helped, no_help, failed, vetoed, cancelled, gave_up, overdue, released, paused, resumed, breaker_tripped or breaker_reset"`
	Remedy wire.Remedy `json:"remedy,omitempty"`
	Unit   string      `json:"unit,omitempty"`
	Permit string      `json:"permit,omitempty" doc:"Absent if the node acted without one"`
	Reason string      `json:"reason,omitempty"`
}

// record is an entry with when it arrived, which decides how long it is kept.
type record struct {
	Entry
	Arrived time.Time
}

// quota bounds the trail. Neither one noisy node nor a fleet that only observes
// can push out what was really done, and no node can push out a pause.
type quota struct{ perNode, observed, fleetWide, others int }

// trail is the audit trail: a table in the store, and each replica's copy of it.
type trail struct {
	table *store.Table[record]
	quota quota
	ready chan struct{}

	mu      sync.Mutex
	records map[string]*record
	grown   bool // since the last trim
}

func newTrail(s *store.Store) *trail {
	return &trail{
		table: store.NewTable(s, durable.Format[record]{Name: "action", Version: 1}),
		quota: quota{perNode: 200, observed: 5000, fleetWide: 1000, others: 15000},
		ready: make(chan struct{}), records: map[string]*record{},
	}
}

func (t *trail) follow(ctx context.Context) error {
	ready := sync.OnceFunc(func() { close(t.ready) })
	defer ready()
	err := t.table.Watch(ctx, func(e store.Entry[record]) { t.set(e.Key, e.Value) }, ready)
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("following the audit trail: %w", err)
}

func (t *trail) set(key string, r *record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r == nil {
		delete(t.records, key)
		return
	}
	t.records[key], t.grown = r, true
}

// add stores an entry once, however many replicas are handed it however often.
func (t *trail) add(ctx context.Context, e Entry, now time.Time) error {
	key := fmt.Sprintf("%s/%s/%s", e.Node, cmp.Or(e.Action, e.Time.UTC().Format(time.RFC3339Nano)), e.Event)
	t.mu.Lock()
	_, known := t.records[key]
	t.mu.Unlock()
	if known {
		return nil
	}
	r := &record{e, now}
	switch _, err := t.table.Swap(ctx, key, r, 0); {
	case err == nil:
		t.set(key, r)
	case !errors.Is(err, store.ErrConflict):
		return fmt.Errorf("adding to the audit trail: %w", err)
	}
	return nil
}

// trim deletes the oldest entries past each quota.
func (t *trail) trim(ctx context.Context) error {
	t.mu.Lock()
	var records map[string]*record
	if t.grown {
		records, t.grown = maps.Clone(t.records), false
	}
	t.mu.Unlock()
	byNode, room := map[string]int{}, t.quota
	for _, key := range slices.SortedFunc(maps.Keys(records), func(a, b string) int { return records[b].Arrived.Compare(records[a].Arrived) }) {
		r, left := records[key], &room.others
		if r.Node == "" {
			left = &room.fleetWide
		} else if r.Event == Event(wire.OutcomeObserved) {
			left = &room.observed
		}
		if byNode[r.Node]++; *left > 0 && (r.Node == "" || byNode[r.Node] <= room.perNode) {
			*left--
			continue
		}
		if err := t.table.Delete(ctx, key); err != nil {
			return fmt.Errorf("trimming the audit trail: %w", err)
		}
		t.set(key, nil)
	}
	return nil
}

// stops gives the pause and the tripped breaker that the trail leaves in force,
// by both the store and this replica's copy, since either may lack some.
func (t *trail) stops(ctx context.Context) (paused, tripped *Stop, err error) {
	stored, err := t.table.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	t.mu.Lock()
	records := slices.Collect(maps.Values(t.records))
	t.mu.Unlock()
	for _, e := range stored {
		records = append(records, e.Value)
	}
	records = slices.DeleteFunc(records, func(r *record) bool { return r.Node != "" })
	slices.SortFunc(records, func(a, b *record) int { return a.Time.Compare(b.Time) })
	for _, r := range records {
		switch r.Event {
		case EventPaused:
			paused = &Stop{r.Time, r.Reason}
		case EventResumed:
			paused = nil
		case EventTripped:
			tripped = &Stop{r.Time, r.Reason}
		case EventReset:
			tripped = nil
		case EventOverdue, EventReleased: // of one node
		}
	}
	return paused, tripped, nil
}

// Observe adds a node's event to the audit trail if it is an action. It is
// stored when Observe returns, and a repeat changes nothing.
func (s *Service) Observe(ctx context.Context, node string, e wire.Event) error {
	a := e.Action
	if e.Kind != wire.EventAction || a == nil {
		return nil
	}
	return s.trail.add(ctx, Entry{
		Time: e.Time.Time(), Node: node, Action: a.ID, Event: Event(a.Outcome),
		Remedy: a.Remedy, Unit: a.Unit, Permit: a.Permit, Reason: a.Reason,
	}, s.now())
}

// Filter picks entries. A zero field picks all.
type Filter struct {
	Node  string
	Since time.Time
	Limit int
}

// Actions lists entries of the audit trail, newest first.
func (s *Service) Actions(ctx context.Context, f Filter) ([]Entry, error) {
	select {
	case <-s.trail.ready:
	case <-ctx.Done():
		return nil, fmt.Errorf("reading the audit trail: %w", ctx.Err())
	}
	var picked []*record
	s.trail.mu.Lock()
	for _, r := range s.trail.records {
		if (f.Node == "" || r.Node == f.Node) && !r.Time.Before(f.Since) {
			picked = append(picked, r)
		}
	}
	s.trail.mu.Unlock()
	if ranked := s.fleet(); f.Node != "" && len(picked) == 0 && !ranked.Time.IsZero() && !ranked.Knows(f.Node) {
		return nil, fleet.NeverReported(f.Node)
	}
	slices.SortFunc(picked, func(a, b *record) int { return cmp.Or(b.Time.Compare(a.Time), b.Arrived.Compare(a.Arrived)) })
	entries := make([]Entry, min(len(picked), cmp.Or(f.Limit, len(picked))))
	for i := range entries {
		entries[i] = picked[i].Entry
	}
	return entries, nil
}
