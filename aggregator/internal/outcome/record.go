// Package outcome keeps what happened to nodes: their failures, which the
// models learn from, and the times that say nothing of their health, such as
// maintenance. It makes the records from events and from what peers witness.
package outcome

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/nodecast/nodecast/models/dataset"
)

// Kind is what a record is of.
type Kind string

// The kinds. All but Failure censor: the node is neither failed nor healthy then.
const (
	Failure      Kind = "failure"
	Maintenance  Kind = "maintenance"
	Drain        Kind = "drain"
	Rejuvenation Kind = "rejuvenation"
	Retirement   Kind = "retirement"
)

// Source is who made a record.
type Source string

// The sources.
const (
	FromAgent     Source = "agent"
	FromPeers     Source = "peers"
	FromOperator  Source = "operator"
	FromScheduler Source = "scheduler"
	FromImport    Source = "import"
)

// The causes of the failures that are recorded without hand work.
const (
	CauseUncleanBoot = "unclean_boot"
	CauseOOM         = "oom"
	CauseSilence     = "silence"
	CauseRackLost    = "rack_lost"
)

// Record is one thing that happened to a node.
type Record struct {
	ID       string    `json:"id"`
	Node     string    `json:"node"`
	Kind     Kind      `json:"kind" enum:"failure,maintenance,drain,rejuvenation,retirement"`
	Start    time.Time `json:"start"`
	End      time.Time `json:"end,omitzero" doc:"Absent while it lasts, or if the time of repair is unknown"`
	Cause    string    `json:"cause,omitempty"`
	Evidence string    `json:"evidence,omitempty"`
	Source   Source    `json:"source" enum:"agent,peers,operator,scheduler,import"`
	Boot     string    `json:"boot,omitempty" doc:"The boot that fell silent, until the next one tells how it ended"`
	// Corrected marks a record that an operator changed or removed. Nothing automatic touches it again.
	Corrected bool `json:"corrected,omitempty"`
	// A removed record is kept, so that its evidence cannot bring it back when it comes again.
	Removed bool `json:"removed,omitempty"`
}

// identify gives the same ID to the same thing, whoever records it and however often.
func identify(node string, kind Kind, what string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%s\x00%s", node, kind, what))
	return fmt.Sprintf("%x", sum[:7])
}

// Identified gives a new record its ID, and its times the precision of a report's.
func (r Record) Identified() Record {
	r.Start, r.End = r.Start.UTC().Truncate(time.Millisecond), r.End.UTC().Truncate(time.Millisecond)
	r.ID = identify(r.Node, r.Kind, fmt.Sprint(r.Start.UnixMilli(), " ", r.Cause))
	return r
}

// Check finds what cannot be right in a record that a person wrote.
func (r Record) Check(now time.Time) error {
	switch {
	case r.Start.Unix() <= 0:
		return errors.New("it needs a start after 1970")
	case !r.End.IsZero() && r.End.Before(r.Start):
		return fmt.Errorf("it ends at %s, before its start at %s", r.End.Format(time.RFC3339), r.Start.Format(time.RFC3339))
	case r.Kind == Failure && r.Start.After(now.Add(sameIncident)):
		return fmt.Errorf("a failure cannot start in the future, at %s; times without an offset are in UTC", r.Start.Format(time.RFC3339))
	}
	return nil
}

// longestRemedy ends a rejuvenation whose outcome never came.
const longestRemedy = time.Hour

// Covers reports whether the record lasts over a time.
func (r Record) Covers(t time.Time) bool {
	end := r.End
	if end.IsZero() && r.Kind == Rejuvenation {
		end = r.Start.Add(longestRemedy)
	}
	return !r.Removed && !t.Before(r.Start) && (end.IsZero() || t.Before(end))
}

// Over reports whether the record neither lasts over a time nor lies ahead of it.
func (r Record) Over(t time.Time) bool { return r.Removed || r.Start.Before(t) && !r.Covers(t) }

// automatic reports whether a record is a failure that new evidence may still change.
func (r Record) automatic() bool {
	return r.Kind == Failure && !r.Corrected && !r.Removed && (r.Source == FromAgent || r.Source == FromPeers)
}

// Unresolved reports whether a record is of a silence that has not ended.
func (r Record) Unresolved() bool { return r.automatic() && r.Source == FromPeers && r.End.IsZero() }

// Teach gives a node's features all its records.
func Teach(features *dataset.State, node dataset.NodeID, records []Record) {
	var failures []dataset.Failure
	var events []dataset.Event
	for _, r := range records {
		switch {
		case r.Removed:
		case r.Kind == Failure:
			failures = append(failures, dataset.Failure{Start: r.Start, End: r.End, Cause: r.Cause})
		default:
			events = append(events, dataset.Event{Start: r.Start, End: r.End, Kind: dataset.EventKind(r.Kind)})
		}
	}
	features.SetFailures(node, failures)
	features.SetEvents(node, events)
}
