package outcome

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodecast/nodecast/common/wire"
)

// The functions here are pure. Each takes all of one node's records and some
// new evidence, and returns the records to write. Given the same evidence
// again, they return none.

const (
	// sameIncident is how far a person's idea of a failure's time may be from an agent's.
	sameIncident = 5 * time.Minute
	// oomStorm joins the kills of one shortage of memory into one failure.
	oomStorm = time.Hour
	// slowWitness is how long peers may take to find a host dead. Its next kernel may be running by then.
	slowWitness = time.Minute
)

// Event judges something that a node reported.
func Event(records []Record, node string, e wire.Event) []Record {
	switch e.Kind {
	case wire.EventUncleanBoot:
		return uncleanBoot(records, node, e)
	case wire.EventOOM:
		return oomKill(records, node, e)
	case wire.EventAction:
		return action(records, node, e)
	case wire.EventBoot, wire.EventStop:
		return withdraw(records, "the host was shut down, or its agent stopped, on purpose", func(r Record) bool {
			return r.silenceAt(e.Time.Time())
		})
	}
	return nil
}

// silenceAt reports whether a record is of a silence over a time, which no boot
// has accounted for. A node's newest report may end it before older ones arrive.
func (r Record) silenceAt(t time.Time) bool {
	return r.automatic() && r.Boot != "" && !t.Before(r.Start) && (r.End.IsZero() || !t.After(r.End))
}

// excused reports whether trouble at a time was to be expected.
func excused(records []Record, t time.Time) bool {
	return slices.ContainsFunc(records, func(r Record) bool { return r.excuses(t) })
}

func (r Record) excuses(t time.Time) bool {
	if r.Kind == Rejuvenation {
		// A host is last known alive at a report, which may be that of the remedy's start.
		return r.Cause == string(wire.RemedyReboot) && r.Covers(t)
	}
	return (r.Kind == Maintenance || r.Kind == Retirement) && r.Covers(t)
}

// last is the latest time that a record is known to have lasted to.
func (r Record) last() time.Time {
	if r.End.IsZero() {
		return r.Start
	}
	return r.End
}

// failureAround reports whether a record is of a failure at or near these times.
func (r Record) failureAround(start, end time.Time) bool {
	return r.Kind == Failure && !start.After(r.last().Add(sameIncident)) && !end.Before(r.Start.Add(-sameIncident))
}

// spokenFor reports whether a person has already recorded, corrected or removed a failure at these times.
func spokenFor(records []Record, start, end time.Time) bool {
	return slices.ContainsFunc(records, func(r Record) bool {
		byPerson := r.Source == FromOperator || r.Source == FromImport
		return (byPerson && !r.Removed || !byPerson && r.Corrected) && r.failureAround(start, end)
	})
}

// repeats reports whether a record that a person gives is one that is kept already.
// An import has its own times and causes for a failure that was also seen live,
// and for the other kinds, whole seconds and no cause.
func (r Record) repeats(kept Record) bool {
	if kept.ID == r.ID || kept.Kind == r.Kind && kept.Start.Equal(r.Start) && kept.Cause == r.Cause && !kept.Removed {
		return true
	}
	seenLive := kept.Source != FromImport && (!kept.Removed || kept.Corrected)
	switch {
	case r.Source != FromImport || !seenLive:
		return false
	case r.Kind != Failure:
		return kept.Kind == r.Kind && kept.Start.Sub(r.Start).Abs() < time.Second
	}
	return (kept.Cause == CauseOOM) == (r.Cause == CauseOOM) && kept.failureAround(r.Start, r.last())
}

func add(records []Record, r Record) []Record {
	r = r.Identified()
	if excused(records, r.Start) || spokenFor(records, r.Start, r.last()) || slices.ContainsFunc(records, func(o Record) bool { return o.ID == r.ID }) {
		return nil
	}
	return []Record{r}
}

func withdraw(records []Record, why string, wrong func(Record) bool) (changed []Record) {
	for _, r := range records {
		if r.automatic() && wrong(r) {
			r.Removed, r.Evidence = true, r.Evidence+"; withdrawn: "+why
			changed = append(changed, r)
		}
	}
	return changed
}

func sentence(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "; ")
}

func uncleanBoot(records []Record, node string, e wire.Event) []Record {
	const evidence = "the host booted without having shut down"
	start, end := e.Since.Time(), e.Time.Time()
	for _, r := range records {
		if r.Kind != Failure || r.Removed || r.Cause == CauseOOM {
			continue
		}
		if r.End.Equal(end) && !r.silenceAt(end) {
			return nil
		}
		quick := end.Before(r.Start) && r.Start.Sub(end) <= slowWitness && r.silenceAt(r.Start)
		if quick || r.silenceAt(end) {
			// The host may have run on, cut off, after its peers lost it.
			if quick || start.After(r.Start) {
				r.Start = start
			}
			if r.Cause == CauseSilence {
				r.Cause = CauseUncleanBoot
			}
			r.End, r.Boot, r.Evidence = end, "", sentence(r.Evidence, evidence, e.Detail)
			return []Record{r}
		}
	}
	return add(records, Record{Node: node, Kind: Failure, Start: start, End: end,
		Cause: CauseUncleanBoot, Evidence: sentence(evidence, e.Detail), Source: FromAgent})
}

func oomKill(records []Record, node string, e wire.Event) []Record {
	at := e.Time.Time()
	for _, r := range records {
		if !r.automatic() || r.Cause != CauseOOM || at.Before(r.Start.Add(-oomStorm)) || at.After(r.End.Add(oomStorm)) {
			continue
		}
		switch {
		case at.Before(r.Start):
			r.Start = at
		case at.After(r.End):
			r.End = at
		default:
			return nil
		}
		return []Record{r}
	}
	return add(records, Record{Node: node, Kind: Failure, Start: at, End: at,
		Cause: CauseOOM, Evidence: sentence("the host ran out of memory and killed a process", e.Detail), Source: FromAgent})
}

// action records a remedy that was really tried, since a rescued node is not a healthy one.
func action(records []Record, node string, e wire.Event) []Record {
	a, at := e.Action, e.Time.Time()
	if a == nil {
		return nil
	}
	r := Record{ID: identify(node, Rejuvenation, a.ID), Node: node, Kind: Rejuvenation, Start: at,
		Cause: string(a.Remedy), Evidence: sentence(a.Unit, a.Reason), Source: FromAgent}
	i := slices.IndexFunc(records, func(o Record) bool { return o.ID == r.ID })
	if i >= 0 {
		if r = records[i]; r.Corrected || !r.End.IsZero() || a.Outcome == wire.OutcomeStarted {
			return nil
		}
	}
	switch a.Outcome {
	case wire.OutcomeStarted:
		return []Record{r}
	case wire.OutcomeHelped, wire.OutcomeNoHelp, wire.OutcomeFailed:
	case wire.OutcomeVetoed, wire.OutcomeCancelled:
		if r.Removed = true; i < 0 {
			return nil
		}
	default:
		return nil
	}
	if r.End = at; at.Before(r.Start) {
		r.End = r.Start
	}
	return []Record{r}
}

// Cloned judges the news that a second host has used the node's name since a
// time. A copy of a running host's disk boots as if after a crash, but nothing crashed.
func Cloned(records []Record, since time.Time) []Record {
	return withdraw(records, "it was a clone of the node that booted", func(r Record) bool {
		return r.Cause == CauseUncleanBoot && r.End.After(since.Add(-sameIncident))
	})
}

// Excuse withdraws the automatic failures that a new record, such as maintenance marked late, accounts for.
func Excuse(records []Record, by Record) []Record {
	return withdraw(records, fmt.Sprintf("it began during %s", by.Kind), func(r Record) bool { return by.excuses(r.Start) })
}
