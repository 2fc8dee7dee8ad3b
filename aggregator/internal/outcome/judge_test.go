package outcome

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/dataset"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func at(minutes int) time.Time { return noon.Add(time.Duration(minutes) * time.Minute) }

type step func([]Record) []Record

func event(kind wire.EventKind, minute int) step {
	return func(r []Record) []Record { return Event(r, "a", wire.Event{Kind: kind, Time: wire.At(at(minute))}) }
}

func crash(from, to int) step {
	e := wire.Event{Kind: wire.EventUncleanBoot, Since: wire.At(at(from)), Time: wire.At(at(to))}
	return func(r []Record) []Record { return Event(r, "a", e) }
}

func remedy(remedy wire.Remedy, outcome wire.Outcome, minute int) step {
	e := wire.Event{Kind: wire.EventAction, Time: wire.At(at(minute)), Action: &wire.Action{ID: "x", Remedy: remedy, Outcome: outcome}}
	return func(r []Record) []Record { return Event(r, "a", e) }
}

// silence is of a node last heard at noon, and found dead a minute later by two of its ten peers.
func silence(minute int, changes ...func(*Silence)) step {
	s := Silence{Node: "a", Boot: "b1", LastSeen: noon, Overdue: 3 * time.Minute, Witnesses: []string{"p", "q"}, DeadSince: at(1),
		Pool: "r1", PoolSize: 10, PoolSilent: 1, FleetSize: 100, FleetSilent: 1}
	for _, change := range changes {
		change(&s)
	}
	return func(r []Record) []Record { return Silent(r, s, at(minute)) }
}

func back(boot string, minute int) step {
	return func(r []Record) []Record { return Returned(r, Return{boot, at(minute), at(minute)}) }
}

func marked(kind Kind, from, to int) step {
	mark := Record{Node: "a", Kind: kind, Start: at(from), End: at(to), Source: FromOperator}.Identified()
	return func(r []Record) []Record { return append(Excuse(r, mark), mark) }
}

func removeAll(records []Record) (changed []Record) {
	for _, r := range records {
		r.Removed, r.Corrected = true, true
		changed = append(changed, r)
	}
	return changed
}

func play(records []Record, steps []step) []Record {
	for _, s := range steps {
		for _, r := range s(records) {
			records = append(slices.DeleteFunc(slices.Clone(records), func(o Record) bool { return o.ID == r.ID }), r)
		}
	}
	return records
}

func summary(records []Record) string {
	var parts []string
	for _, r := range slices.SortedFunc(slices.Values(records), ByStart) {
		if !r.Removed && r.Kind != Maintenance && r.Kind != Retirement {
			end := ""
			if !r.End.IsZero() {
				end = fmt.Sprint(r.End.Sub(noon).Minutes())
			}
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s %v-%s", r.Cause, r.Start.Sub(noon).Minutes(), end)))
		}
	}
	return strings.Join(parts, ", ")
}

func TestJudging(t *testing.T) {
	rack := func(s *Silence) { s.PoolSilent, s.FleetSilent = 10, 10 }
	for _, c := range []struct {
		name, want string
		steps      []step
	}{
		{"an unclean reboot is a failure", "unclean_boot 0-5", []step{crash(0, 5)}},
		{"so is each of a loop of them", "unclean_boot 0-2, unclean_boot 3-5", []step{crash(0, 2), crash(3, 5)}},
		{"a planned reboot is not", "", []step{event(wire.EventStop, 0), event(wire.EventBoot, 5)}},
		{"nor ours, even if it ends badly", "reboot 0-9", []step{remedy(wire.RemedyReboot, wire.OutcomeStarted, 0), crash(0, 5), remedy(wire.RemedyReboot, wire.OutcomeHelped, 9)}},
		{"a crash during a restart is", "restart 0-, unclean_boot 1-5", []step{remedy(wire.RemedyRestart, wire.OutcomeStarted, 0), crash(1, 5)}},
		{"a vetoed remedy rescued nothing", "", []step{remedy(wire.RemedyReboot, wire.OutcomeStarted, 0), remedy(wire.RemedyReboot, wire.OutcomeVetoed, 1)}},
		{"nor one that was only observed", "", []step{remedy(wire.RemedyReboot, wire.OutcomeObserved, 0)}},
		{"a storm of OOM kills is one failure", "oom 0-50, oom 200-200", []step{event(wire.EventOOM, 10), event(wire.EventOOM, 50), event(wire.EventOOM, 0), event(wire.EventOOM, 200)}},
		{"maintenance excuses", "", []step{marked(Maintenance, -1, 60), crash(0, 5), event(wire.EventOOM, 9), silence(10)}},
		{"even when it is marked late", "unclean_boot 70-75", []step{crash(0, 5), crash(70, 75), marked(Maintenance, -1, 60)}},
		{"and so does retirement", "", []step{marked(Retirement, -1, 9999), silence(10)}},
		{"a failure that was removed stays so", "", []step{crash(0, 5), removeAll}},
		{"also a silence, and the boot after it", "", []step{silence(5), removeAll, silence(6), crash(0, 9)}},
		{"a clone's boot is no crash", "", []step{crash(0, 5), func(r []Record) []Record { return Cloned(r, at(6)) }}},

		{"silence with two witnesses is a failure", "silence 1-", []step{silence(4), silence(5)}},
		{"but not before it is overdue", "", []step{silence(2)}},
		{"nor with one witness", "", []step{silence(60, func(s *Silence) { s.Witnesses = s.Witnesses[:1] })}},
		{"nor if a peer finds it alive", "", []step{silence(5), silence(6, func(s *Silence) { s.Vouched = true })}},
		{"nor if most of the fleet is silent", "", []step{silence(60, func(s *Silence) { s.FleetSilent = 60 })}},
		{"the boot that follows completes it", "unclean_boot 1-30", []step{silence(5), back("b1", 0), crash(0, 30), back("b2", 31)}},
		{"even if newer reports come first", "unclean_boot 1-30", []step{silence(5), back("b2", 90), crash(0, 30)}},
		{"a reinstalled host ends it", "silence 1-90", []step{silence(5), event(wire.EventFirstBoot, 89), back("b2", 90)}},
		{"a boot before its peers noticed is the same failure", "unclean_boot 0-0", []step{silence(5), crash(0, 0), back("b2", 6)}},
		{"but not the boot before that", "unclean_boot -9--5, silence 1-", []step{silence(5), crash(-9, -5)}},
		{"a host that never went down was cut off", "", []step{silence(5), back("b1", 30)}},
		{"one that shut down in order did not fail", "", []step{silence(5), back("b2", 40), event(wire.EventBoot, 30)}},
		{"one that was cut off may fail later", "unclean_boot 20-30", []step{silence(5), back("b1", 20), crash(20, 30)}},
		{"a silent rack gets time to come back", "", []step{silence(5, rack)}},
		{"then it is lost", "rack_lost 1-30", []step{silence(10, rack), crash(0, 30)}},
		{"unless it was a partition", "", []step{silence(10, rack), back("b1", 30)}},
	} {
		records := play(nil, c.steps)
		if got := summary(records); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
		if again := summary(play(records, c.steps)); again != c.want {
			t.Errorf("%s: the same evidence again gives %q, not %q", c.name, again, c.want)
		}
	}
}

func TestAnImportDoesNotRepeatAFailureThatWasSeenLive(t *testing.T) {
	imported := Record{Node: "a", Kind: Failure, Start: at(-8), End: at(5), Cause: "inferred_reboot", Source: FromImport}.Identified()
	for name, c := range map[string]struct {
		steps []step
		want  bool
	}{
		"the same crash":            {[]step{crash(0, 5)}, true},
		"one that a person removed": {[]step{crash(0, 5), removeAll}, true},
		"a later crash":             {[]step{crash(30, 35)}, false},
		"an OOM kill before it":     {[]step{event(wire.EventOOM, -9)}, false},
		"a withdrawn silence":       {[]step{silence(5), back("b1", 6)}, false},
	} {
		if got := slices.ContainsFunc(play(nil, c.steps), imported.repeats); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAnExportedEventIsNotAddedAgain(t *testing.T) {
	kept := Record{Node: "a", Kind: Maintenance, Start: at(0).Add(-300 * time.Millisecond), Cause: "firmware", Source: FromOperator}.Identified()
	for _, c := range []struct {
		kind  Kind
		start time.Time
		want  bool
	}{{Maintenance, at(0), true}, {Maintenance, at(1), false}, {Drain, at(0), false}} {
		if got := (Record{Node: "a", Kind: c.kind, Start: c.start, Source: FromImport}).Identified().repeats(kept); got != c.want {
			t.Errorf("%s at %s: got %v", c.kind, c.start, got)
		}
	}
}

func FuzzRecord(f *testing.F) {
	for _, r := range play(nil, []step{silence(5), event(wire.EventOOM, -90), marked(Maintenance, 60, 90)}) {
		sealed, _ := format.Encode(&r)
		payload, _ := format.Unseal(sealed)
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		r, err := format.Decode(format.Seal(payload))
		if err != nil {
			return
		}
		book := &Book{onChanged: func() {}, byNode: map[string][]Record{}, places: map[string]place{}, changed: map[string]bool{}, unresolved: map[string]bool{}}
		book.apply(*r, 1)
		if book.apply(*r, 2); len(book.Of(r.Node)) != 1 || book.Failures() != r.countsAsFailure() {
			t.Fatalf("%+v is kept as %+v", r, book.Of(r.Node))
		}
		features := dataset.NewState(dataset.LiveLayout(), dataset.KeepWindow)
		Teach(features, features.AddNode("a", noon), play(book.Of(r.Node), []step{silence(5), crash(0, 9), back("b2", 10), event(wire.EventOOM, 20)}))
	})
}
