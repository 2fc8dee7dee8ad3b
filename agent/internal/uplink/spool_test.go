package uplink

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rs/zerolog"
	"pgregory.net/rapid"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

func ok(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// smallLimits put about five reports in a segment.
var smallLimits = spoolLimits{segmentBytes: 250, diskBytes: 1 << 20, reports: 1000, memoryBytes: 1 << 20}

func reopen(t tester, old *spool) *spool {
	t.Helper()
	ok(t, old.close())
	s, err := openSpool(old.dir, old.limits, zerolog.Nop())
	ok(t, err)
	return s
}

func newSpool(t *testing.T, limits spoolLimits) *spool {
	return reopen(t, &spool{dir: filepath.Join(t.TempDir(), "spool"), limits: limits})
}

// fill adds reports whose times count from one number to another.
func fill(t tester, s *spool, from, to wire.Millis) {
	t.Helper()
	for at := from; at <= to; at++ {
		ok(t, s.add(&wire.Report{Boot: "boot", Time: at}))
	}
}

func unpack(t tester, p wire.Parcel) (reports []wire.Report) {
	t.Helper()
	for data := range p.Reports() {
		var r wire.Report
		ok(t, wire.DecodeReport(data, &r))
		reports = append(reports, r)
	}
	return reports
}

func drain(t tester, s *spool) (reports []wire.Report) {
	t.Helper()
	for l := s.front(0, 3); l.reports > 0; l = s.front(0, 3) {
		reports = append(reports, unpack(t, l.parcel)...)
		s.acknowledge(l)
	}
	if s.pending() != 0 {
		t.Fatalf("%d reports are stuck", s.pending())
	}
	return reports
}

func times(reports []wire.Report) (at []wire.Millis) {
	for _, r := range reports {
		at = append(at, r.Time)
	}
	return at
}

func TestCountContinuesWithinABoot(t *testing.T) {
	s := newSpool(t, smallLimits)
	fill(t, s, 1, 12)
	first := drain(t, s)[0]
	s = reopen(t, s)
	fill(t, s, 13, 13)
	ok(t, s.add(&wire.Report{Boot: "next"}))
	got := drain(t, s)
	if len(got) != 2 || got[0].Epoch != first.Epoch || got[0].Seq != 13 || got[1].Epoch == first.Epoch || got[1].Seq != 1 {
		t.Fatalf("after epoch %d came %+v", first.Epoch, got)
	}
	if files, err := os.ReadDir(s.dir); len(files) != 2 || err != nil {
		t.Fatalf("an empty spool has the files %v, %v", files, err)
	}
}

// Whatever the order of sends, lost receipts and kills, every report arrives
// in order under a number that is its own.
func TestNothingIsLostOrRenumbered(t *testing.T) {
	newDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		s := reopen(t, &spool{dir: newDir(), limits: smallLimits})
		var added wire.Millis
		var flying *load
		arrived := map[[2]uint64]wire.Millis{}
		deliver := func(reports []wire.Report) {
			for _, r := range reports {
				id := [2]uint64{r.Epoch, r.Seq}
				if at, seen := arrived[id]; seen && at != r.Time || !seen && int(r.Time) != len(arrived)+1 {
					t.Fatalf("report %d came as %v after %v", r.Time, id, arrived)
				}
				arrived[id] = r.Time
			}
		}
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 5), 0, 16).Draw(t, "steps") {
			switch {
			case step < 3:
				added++
				fill(t, s, added, added)
			case step == 3:
				flying = new(s.front(0, 2))
				deliver(unpack(t, flying.parcel))
			case step == 4 && flying != nil && flying.reports > 0:
				s.acknowledge(*flying)
				flying = nil
			case step == 5:
				s, flying = reopen(t, s), nil
			}
		}
		deliver(drain(t, s))
		if ok(t, s.close()); len(arrived) != int(added) {
			t.Fatalf("%d of %d reports arrived", len(arrived), added)
		}
	})
}

func TestDamageLosesOnlyWhatItTouches(t *testing.T) {
	limits := smallLimits
	limits.segmentBytes = 1 << 20
	s := newSpool(t, limits)
	fill(t, s, 1, 3)
	path := s.path(s.segments[0].id)
	whole, err := os.ReadFile(path)
	ok(t, err)
	used := drain(t, s)
	for i := 0; i < len(whole); i += 5 {
		flipped := slices.Clone(whole)
		flipped[i] ^= 0x10
		for least, harmed := range [][]byte{whole[:i], append(slices.Clone(whole[:i]), make([]byte, 50)...), flipped} {
			ok(t, os.RemoveAll(s.dir))
			ok(t, os.Mkdir(s.dir, 0o700))
			ok(t, os.WriteFile(path, harmed, 0o600))
			s = reopen(t, s)
			fill(t, s, 4, 4)
			got := drain(t, s)
			last := got[len(got)-1]
			if least == 2 && len(got) < 3 || last.Time != 4 || !slices.IsSorted(times(got)) {
				t.Fatalf("harm %d at byte %d left %v", least, i, times(got))
			}
			if least > 0 && last.Epoch == used[0].Epoch && last.Seq <= 3 {
				t.Fatalf("harm %d at byte %d made the number %d be used again", least, i, last.Seq)
			}
		}
	}
}

func TestSpoolIsBounded(t *testing.T) {
	for _, tighten := range []func(*spoolLimits){func(l *spoolLimits) { l.reports = 20 }, func(l *spoolLimits) { l.diskBytes = 1100 }} {
		limits := smallLimits
		tighten(&limits)
		s := newSpool(t, limits)
		fill(t, s, 1, 3)
		overtaken := s.front(0, 3)
		fill(t, s, 4, 60)
		s.acknowledge(overtaken)
		if got := times(drain(t, s)); len(got) < 10 || len(got) > 20 || got[0] != wire.Millis(61-len(got)) {
			t.Fatalf("kept %v", got)
		}
	}
	if day := int64(24 * 60); usualLimits.diskBytes < day*wire.MaxReport+2*usualLimits.segmentBytes {
		t.Error("the spool cannot hold a day of the largest reports")
	}
}

func TestReportsFlowWhileTheDiskFails(t *testing.T) {
	s := newSpool(t, smallLimits)
	fill(t, s, 1, 1)
	sent := drain(t, s)
	good := s.dir
	ok(t, s.tail.Close()) // so that writing fails, as does making a new segment
	s.dir = filepath.Join(os.DevNull, "spool")
	fill(t, s, 2, 3)
	sent = append(sent, drain(t, s)...)
	fill(t, s, 4, 4)

	// A restart now must not give a new report the number of one that never reached the disk.
	restarted := reopen(t, &spool{dir: good, limits: smallLimits})
	if restarted.epoch == sent[1].Epoch {
		t.Fatalf("epoch %d would continue from %d", restarted.epoch, restarted.seq)
	}
	s.dir = good
	fill(t, s, 5, 5)
	if got := times(append(sent, drain(t, reopen(t, s))...)); !slices.Equal(got, []wire.Millis{1, 2, 3, 4, 5}) {
		t.Fatalf("sent %v", got)
	}
}

func FuzzSegment(f *testing.F) {
	f.Add(durable.AppendRecord(durable.AppendRecord(nil, segmentFormat.Seal(nil)), []byte("report")))
	f.Fuzz(func(t *testing.T, data []byte) {
		var last int64
		for report, end := range (&scan{data: data}).reports() {
			if end <= last || end > int64(len(data)) || len(report) == 0 {
				t.Fatalf("a report of %d bytes ends at %d, after %d", len(report), end, last)
			}
			last = end
		}
	})
}
