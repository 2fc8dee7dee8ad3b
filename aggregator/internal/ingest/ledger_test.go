package ingest

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

var noon = wire.At(time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC))

const minute, hour wire.Millis = 60_000, 3_600_000

func report(epoch, seq uint64, at wire.Millis, cpu float64) *wire.Report {
	r := &wire.Report{Epoch: epoch, Seq: seq, Boot: fmt.Sprint("boot", epoch), Time: at, Hint: wire.Hint{State: hint.OK}}
	r.Signals.Set(signal.CPU, cpu)
	return r
}

// send delivers a report at a time, from a node whose clock is right.
func send(l *Ledger, node string, now wire.Millis, r *wire.Report) {
	l.Count(Arrival{Node: node, Position: l.Position + 1, Received: now, Sent: now, Report: r})
}

// cpuByHour reads the first node's roll-ups.
func cpuByHour(l *Ledger) map[history.Hour]history.Mean {
	index, _ := l.Signal(signal.CPU.String())
	means := map[history.Hour]history.Mean{}
	for _, r := range history.Consolidate(l.Unstored(history.Below(1))) {
		if i := slices.IndexFunc(r.Means, func(m history.Mean) bool { return m.Signal == index }); i >= 0 {
			means[r.Hour()] = r.Means[i]
		}
	}
	return means
}

func TestAnyOrderAndRepeatsCountOnceAtTheirOwnTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const reports, perBoot, every = 40, 15, 7 * minute
		var deliveries []int
		sums, counts := map[history.Hour]float64{}, map[history.Hour]int{}
		for i := range reports {
			deliveries = append(deliveries, slices.Repeat([]int{i}, rapid.IntRange(1, 3).Draw(t, "times"))...)
			h := history.HourOf(noon + wire.Millis(i)*every)
			sums[h], counts[h] = sums[h]+float64(i*i), counts[h]+1
		}
		l := New()
		for _, i := range rapid.Permutation(deliveries).Draw(t, "order") {
			send(l, "a", noon+6*hour, report(uint64(9-i/perBoot), uint64(1+i%perBoot), noon+wire.Millis(i)*every, float64(i*i)))
		}
		n := l.Node(0)
		if n.Counted != reports || l.Counters.Repeated != uint64(len(deliveries)-reports) || n.Latest != noon+(reports-1)*every || len(n.Seen) != 3 {
			t.Fatalf("%+v; %+v", l.Counters, n)
		}
		if n.CloneSeen != 0 || n.WrongClock || l.FirstSeen(0) != noon {
			t.Fatalf("first seen %d; %+v", l.FirstSeen(0), n)
		}
		stored := cpuByHour(l)
		for h, sum := range sums {
			want, feature := sum/float64(counts[h]), l.Features.Get(0, h.End().Time(), nil)[1]
			if int(stored[h].Count) != counts[h] || math.Abs(float64(stored[h].Value)-want) > want/1e5 || math.Abs(float64(feature)-want) > want/100 {
				t.Fatalf("hour %d holds %v and its feature %v; want %d reports with a mean of %v", h, stored[h], feature, counts[h], want)
			}
		}
	})
}

func TestWrongClocks(t *testing.T) {
	const year = 365 * 24 * hour
	for name, c := range map[string]struct {
		stamped, sent wire.Millis // by the node's clock, for a report that arrives at noon
		at            wire.Millis // where its signals belong; zero for nowhere
		flagged       bool
	}{
		"right, and late":            {noon - 5*hour, noon, noon - 5*hour, false},
		"a little fast":              {noon + minute/2, noon + minute/2, noon, false},
		"a year fast, and late":      {noon + year - 5*hour, noon + year, noon - 5*hour, true},
		"in 1970":                    {5000, 5000, noon, true},
		"set back while it waited":   {noon + year, noon, 0, true},
		"set on while it waited":     {5000, noon, 0, true},
		"at the ends of the numbers": {math.MinInt64, math.MaxInt64 - 3*year, 0, true},
	} {
		l := New()
		l.Count(Arrival{Node: "a", Received: noon, Sent: c.sent, Report: report(1, 1, c.stamped, 7)})
		means := cpuByHour(l)
		if placed := means[history.HourOf(c.at)].Value == 7; placed != (c.at != 0) || len(means) > int(min(c.at, 1)) || l.Node(0).WrongClock != c.flagged || l.Node(0).Latest > noon {
			t.Errorf("%s: roll-ups %v, node %+v", name, means, l.Node(0))
		}
		if send(l, "a", noon+minute, report(1, 2, noon+minute, 1)); l.Node(0).WrongClock || l.Node(0).Counted != 2 {
			t.Errorf("%s: after the clock was set: %+v", name, l.Node(0))
		}
	}
}

func TestAHintFromABacklogIsNotThePresentState(t *testing.T) {
	for late, want := range map[wire.Millis]hint.State{5 * minute: hint.Critical, 48 * hour: hint.Unknown} {
		l, r := New(), report(1, 1, noon-late, 1)
		r.Hint.State = hint.Critical
		send(l, "a", noon, r)
		if n := l.Node(0); n.State != want || (n.Hint != nil) != want.Alarm() || n.Open.Means[history.HintSignal].Value != float32(hint.Critical) {
			t.Errorf("%d minutes late: %+v", late/minute, n)
		}
	}
}

func TestClones(t *testing.T) {
	type sent struct {
		epoch, seq   uint64
		at, received wire.Millis // in seconds after noon
	}
	for name, c := range map[string]struct {
		reports []sent
		clone   bool
	}{
		"a reboot":                          {[]sent{{1, 1, 0, 0}, {2, 1, 30, 30}, {2, 2, 90, 90}}, false},
		"a last report that comes late":     {[]sent{{1, 1, 0, 0}, {2, 1, 30, 30}, {1, 2, 10, 31}}, false},
		"a report that comes twice":         {[]sent{{1, 1, 0, 0}, {1, 1, 0, 5}}, false},
		"a copy of the disk":                {[]sent{{1, 1, 0, 0}, {2, 1, 30, 30}, {1, 2, 60, 60}}, true},
		"a copy of the machine while it is": {[]sent{{1, 1, 0, 0}, {1, 2, 60, 60}, {1, 2, 61, 61}}, true},
	} {
		l := New()
		for _, s := range c.reports {
			send(l, "a", noon+1000*s.received, report(s.epoch, s.seq, noon+1000*s.at, 1))
		}
		if n := l.Node(0); n.Clone(l.Heard) != c.clone || (len(l.Notices()) == 1) != c.clone || n.Clone(l.Heard+hour) {
			t.Errorf("%s: clone %v, notices %v", name, n.Clone(l.Heard), l.Notices())
		}
	}
}

func TestEndlessNamesAreRefusedAndLeaveRoomForOthers(t *testing.T) {
	l := New()
	for seq := range uint64(100) {
		r := report(1, seq+1, noon+wire.Millis(seq), 1)
		r.Profile, r.Events = &wire.Profile{}, make([]wire.Event, wire.MaxEvents)
		for i := range 10 {
			name := fmt.Sprint("x", seq, "_", i)
			r.Extra, r.Profile.Labels = append(r.Extra, wire.Reading{Name: name}), append(r.Profile.Labels, wire.Label{Name: name, Value: "v"})
		}
		send(l, "noisy", noon+minute, r)
	}
	r := report(1, 1, noon, 1)
	r.Extra, r.Profile = []wire.Reading{{Name: "smart_5", Value: 3}}, &wire.Profile{Labels: []wire.Label{{Name: "rack", Value: "r1"}}}
	send(l, "quiet", noon+minute, r)

	c := l.Counters
	if c.RefusedSignals != 1000-NewSignalsPerNode || c.RefusedLabels != 1000-NewLabelsPerNode || c.RefusedEvents != 100*wire.MaxEvents-eventBurst {
		t.Errorf("%+v", c)
	}
	if !slices.Contains(l.Signals(), "smart_5") || len(l.Roster.LabelsOf(nil, 1)) != 1 {
		t.Errorf("the other node lost its signal or its label: %v", l.Roster.LabelsOf(nil, 1))
	}
}

func relabelled(t testing.TB) *Ledger {
	t.Helper()
	l := New()
	for i, build := range []string{"old", "old", "new"} {
		at := noon + wire.Millis(i)*hour
		r := report(1, uint64(i+1), at, 1)
		r.Profile = &wire.Profile{Labels: []wire.Label{{Name: "rack", Value: "r1"}, {Name: "build", Value: build}}}
		send(l, "a", at, r)
	}
	return l
}

func TestARestoredShardKeepsThePastOfLabels(t *testing.T) {
	c := relabelled(t).Capture()
	l := New()
	l.RestoreShard(1, c.ShardProfiles(0), &c.Tallies[0])
	send(l, "a", noon+3*hour, report(1, 2, noon+hour, 1))
	then, now := l.Features.Label(0, "build", (noon+hour).Time()), l.Features.Label(0, "build", (noon+2*hour).Time())
	if then != "old" || now != "new" || l.Node(0).Counted != 3 || l.Counters.Repeated != 1 {
		t.Errorf("build %q and then %q; %+v", then, now, l.Counters)
	}
}

func FuzzShard(f *testing.F) {
	c := relabelled(f).Capture()
	tallies, _ := TalliesFormat.Encode(&c.Tallies[0])
	profiles, _ := ProfilesFormat.Encode(c.ShardProfiles(0))
	tallies, _ = TalliesFormat.Unseal(tallies)
	profiles, _ = ProfilesFormat.Unseal(profiles)
	f.Add(tallies, profiles)
	f.Fuzz(func(t *testing.T, talliesData, profilesData []byte) {
		tallies, _ := TalliesFormat.Decode(TalliesFormat.Seal(talliesData))
		profiles, _ := ProfilesFormat.Decode(ProfilesFormat.Seal(profilesData))
		l := New()
		if l.RestoreShard(1, profiles, tallies); l.Roster.Len() != 1 {
			t.Fatalf("%d nodes", l.Roster.Len())
		}
		send(l, "a", noon, report(1, 9, noon, 1))
		l.Capture()
	})
}

func TestEveryPastSetOfLabelsCanBeToldAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, at := New(), noon
		id := l.Enrol("a", at)
		var want []LabelSet
		for range 6 {
			set := LabelSet{Since: at}
			for _, name := range []string{"build", "model", "rack"} {
				if value := rapid.SampledFrom([]string{"", "x", "y"}).Draw(t, name); value != "" {
					set.Labels = append(set.Labels, wire.Label{Name: name, Value: value})
				}
			}
			want = append(slices.DeleteFunc(want, func(s LabelSet) bool { return s.Since == at }), set)
			l.relabel(id, set)
			at += hour * wire.Millis(rapid.IntRange(0, 1).Draw(t, "hours"))
		}
		if got := l.Profiles().Of(id).Labels; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestOurOwnClockBeingSetBackHoldsNothingUp(t *testing.T) {
	l := New()
	l.Count(Arrival{Node: "a", Received: noon + 9000*hour, Sent: noon, Report: report(1, 1, noon, 1)})
	send(l, "a", noon+minute, report(2, 1, noon+minute, 7))
	if n := l.Node(0); n.LastSeen != noon+minute || n.Latest != noon+minute || n.Open.Time != noon+minute || n.Counted != 2 || l.Heard != noon+minute || !l.SetBack {
		t.Errorf("%+v", n)
	}
}

func TestASpooledReportWithAWrongTimeIsNotTheNewest(t *testing.T) {
	l, old := New(), report(1, 7, 5000, 1)
	old.Profile = &wire.Profile{Labels: []wire.Label{{Name: "kernel", Value: "old"}}}
	send(l, "a", noon, report(2, 1, noon, 1))
	send(l, "a", noon+1000, old)
	if n := l.Node(0); n.Boot != "boot2" || n.Counted != 2 || len(l.Roster.LabelsOf(nil, 0)) > 0 {
		t.Errorf("an earlier boot took over: %+v", n)
	}
	if send(l, "a", noon+minute, report(2, 2, noon+minute, 1)); l.Node(0).Clone(noon + minute) {
		t.Error("one host is taken for two")
	}
}
