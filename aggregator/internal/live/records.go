package live

import (
	"context"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/outcome"
)

// changeShows bounds how long a change waits for the ranking to show it.
const changeShows = 2 * time.Second

// RecordQuery picks records.
type RecordQuery struct {
	Node    string    `query:"node"`
	Since   time.Time `query:"since" doc:"Only those that start at or after this"`
	Ongoing bool      `query:"ongoing" doc:"Only those that have not ended"`
	Removed bool      `query:"removed" doc:"Also those that were removed or withdrawn"`
	Offset  int       `query:"offset" minimum:"0"`
	Limit   int       `query:"limit" minimum:"1" maximum:"10000000" default:"1000"`
}

// RecordPage is some records, newest first.
type RecordPage struct {
	Total   int              `json:"total" doc:"That match, on all pages"`
	Records []outcome.Record `json:"records" nullable:"false" doc:"Newest first"`
}

// Records lists the records of some kinds.
func (s *Service) Records(q RecordQuery, kinds ...outcome.Kind) (RecordPage, error) {
	if _, err := s.current(); err != nil {
		return RecordPage{}, err
	}
	byNode := map[string][]outcome.Record{q.Node: s.book.Of(q.Node)}
	if q.Node == "" {
		byNode = s.book.All()
	} else if _, _, err := s.find(q.Node); err != nil {
		return RecordPage{}, err
	}
	var found []*outcome.Record
	now := time.Now()
	for _, records := range byNode {
		for i, r := range records {
			if slices.Contains(kinds, r.Kind) && (q.Removed || !r.Removed) && !r.Start.Before(q.Since) && (!q.Ongoing || !r.Over(now)) {
				found = append(found, &records[i])
			}
		}
	}
	slices.SortFunc(found, func(a, b *outcome.Record) int { return outcome.ByStart(*b, *a) })
	page := RecordPage{Total: len(found), Records: []outcome.Record{}}
	found = found[min(q.Offset, len(found)):]
	for _, r := range found[:min(q.Limit, len(found))] {
		page.Records = append(page.Records, *r)
	}
	return page, nil
}

// AddRecord records what an operator says of a node. A zero start is now.
func (s *Service) AddRecord(ctx context.Context, r outcome.Record) (outcome.Record, error) {
	if _, _, err := s.find(r.Node); err != nil {
		return r, err
	}
	now := time.Now()
	if r.Source = outcome.FromOperator; r.Start.IsZero() {
		r.Start = now
	}
	if err := r.Check(now); err != nil {
		return r, InvalidError{err}
	}
	r, _, err := s.book.Add(ctx, r)
	if err == nil {
		s.reflect(ctx, changeShows)
	}
	return r, err
}

// Correction changes the parts of a record that it gives.
type Correction struct {
	Start    *time.Time `json:"start,omitempty"`
	End      *time.Time `json:"end,omitempty" doc:"0001-01-01T00:00:00Z takes the end away"`
	Cause    *string    `json:"cause,omitempty" maxLength:"100"`
	Evidence *string    `json:"evidence,omitempty" maxLength:"2000"`
	Removed  *bool      `json:"removed,omitempty" doc:"False puts a removed record back"`
}

func replace[T any](to, with *T) {
	if with != nil {
		*to = *with
	}
}

// CorrectRecord changes a record for an operator.
func (s *Service) CorrectRecord(ctx context.Context, id string, c Correction) (outcome.Record, error) {
	if _, err := s.current(); err != nil {
		return outcome.Record{}, err
	}
	r, err := s.book.Correct(ctx, id, func(r *outcome.Record) error {
		replace(&r.Start, c.Start)
		replace(&r.End, c.End)
		replace(&r.Cause, c.Cause)
		replace(&r.Evidence, c.Evidence)
		replace(&r.Removed, c.Removed)
		r.Start, r.End = r.Start.UTC(), r.End.UTC()
		if err := r.Check(time.Now()); err != nil {
			return InvalidError{err}
		}
		return nil
	})
	if err == nil {
		s.reflect(ctx, changeShows)
	}
	return r, err
}

// Drained records that a scheduler has begun or ceased to keep work off a node
// on our advice, so that the models do not take the node for healthy. It is idempotent.
func (s *Service) Drained(ctx context.Context, node, scheduler string, drained bool) error {
	now := time.Now().UTC().Truncate(time.Millisecond)
	_, err := s.book.Judge(ctx, node, func(records []outcome.Record) []outcome.Record {
		i := slices.IndexFunc(records, func(r outcome.Record) bool {
			return r.Source == outcome.FromScheduler && r.Cause == scheduler && r.End.IsZero() && !r.Removed
		})
		switch {
		case drained && i < 0:
			return []outcome.Record{outcome.Record{Node: node, Kind: outcome.Drain, Start: now, Cause: scheduler, Source: outcome.FromScheduler}.Identified()}
		case !drained && i >= 0:
			r := records[i]
			r.End = now
			return []outcome.Record{r}
		}
		return nil
	})
	return err
}

// EndRecords ends now what a node has going on of one kind, and returns those records.
func (s *Service) EndRecords(ctx context.Context, node string, kind outcome.Kind) ([]outcome.Record, error) {
	if _, _, err := s.find(node); err != nil {
		return nil, err
	}
	now := time.Now().UTC().Truncate(time.Millisecond)
	ended, err := s.book.Judge(ctx, node, func(records []outcome.Record) (changed []outcome.Record) {
		for _, r := range records {
			if r.Kind == kind && r.Covers(now) {
				r.End, r.Corrected = now, true
				changed = append(changed, r)
			}
		}
		return changed
	})
	if err == nil {
		s.reflect(ctx, changeShows)
	}
	return ended, err
}
