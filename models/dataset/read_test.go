package dataset

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/common/table"
)

type files map[string]string

func (f files) write(t testing.TB) string {
	dir := t.TempDir()
	for name, text := range f {
		if err := os.WriteFile(filepath.Join(dir, name+".csv"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func (f files) with(name, text string) files {
	changed := maps.Clone(f)
	changed[name] = text
	return changed
}

func (f files) read(t testing.TB) (*Recording, error) {
	return Read(t.Context(), f.write(t), ReadOptions{Keep: KeepAll, Layout: Layout{Horizon: day}})
}

func cleanFiles() files {
	return files{
		"nodes":    "node,rack\na,r1\nb,r1\nc,r2\n",
		"failures": "node,start,end,cause\na,2026-01-01T00:10:00Z,2026-01-01T00:20:00Z,disk\n",
		"samples": "time,node,cpu,hint\n2026-01-01T00:30:00Z,a,1.5,1\n2026-01-01T00:30:00Z,b,4,1\n" +
			"2026-01-01T01:00:00Z,a,2.5,3\n2026-01-01T01:30:00Z,a,9,1\n",
	}
}

// seen is all that a model could learn of a recording's nodes.
func seen(r *Recording) map[string]Row {
	rows, f := map[string]Row{}, r.At(r.Last, r.Schema(r.Last))
	for _, id := range r.Present(r.Last) {
		row := rowOf(f, id)
		row.Node = 0
		rows[r.Name(id)] = row
	}
	return rows
}

func TestAStepIsTheMeanButForTheHint(t *testing.T) {
	r := must(cleanFiles().read(t))
	a, _ := r.Find("a")
	if got := r.Get(a, hour(1), nil); !slices.Equal(got, []float32{2, 3}) || !r.Last.Equal(hour(1.5)) || len(r.Notes) > 0 {
		t.Errorf("the step holds %v, the data ends at %v, and the notes are %q", got, r.Last, r.Notes)
	}
}

func TestUntidyFilesReadAsCleanOnes(t *testing.T) {
	want := seen(must(cleanFiles().read(t)))
	for name, c := range map[string]struct{ table, text, note string }{
		"unsorted": {"samples", "node,hint,time,cpu\na,1,2026-01-01T01:30:00Z,9\nb,1,2026-01-01T00:30:00Z,4\n" +
			"a,1,2026-01-01T00:30:00Z,1.5\na,3,2026-01-01T01:00:00Z,2.5\n", ""},
		"spreadsheet": {"samples", "\ufeffExport\r\n\r\nTime;Node;CPU;Hint;Remark\r\n2026-01-01 00:30;a;1,5;1;ok\r\n2026-01-01 00:30;b;4;1;\r\n" +
			"2026-01-01 01:00;a;2,5;3;slow\r\n2026-01-01 01:30;a;9;1;7\r\n", "not signals: remark"},
		"one signal a row": {"samples", strings.Replace(cleanFiles()["samples"], "b,4,1\n", "b,4,\n2026-01-01T00:30:00Z,b,,1\n", 1), ""},
		"repeated sample":  {"samples", cleanFiles()["samples"] + "2026-01-01T00:30:00Z,a,1.5,1\n", "1 repeated"},
		"repeated node":    {"nodes", "node,rack,serial\nc,r2,3\nb,r1,2\na,r1,1\nb,r1,2\n", "1 repeated"},
		"repeated failure": {"failures", cleanFiles()["failures"] + "a,2026-01-01T00:10:00Z,2026-01-01T00:20:00Z,disk\n", "1 repeated"},
	} {
		r, err := cleanFiles().with(c.table, c.text).read(t)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if notes := strings.Join(r.Notes, "\n"); !reflect.DeepEqual(seen(r), want) || !strings.Contains(notes, c.note) || (c.note == "") != (notes == "") {
			t.Errorf("%s: another result, or the notes %q", name, notes)
		}
	}
}

func TestFaultsNameFileLineAndCause(t *testing.T) {
	clean := cleanFiles()
	for _, c := range []struct{ table, text, want string }{
		{"samples", "node,cpu\na,1\n", `samples.csv: line 1: no column "time"`},
		{"samples", clean["samples"] + "2026-01-01T02:00:00Z,a,1x,1\n", `samples.csv: line 6, column cpu: "1x" is not a number`},
		{"samples", clean["samples"] + "2026-01-01T00:30:00Z,a,8,1\n", "samples.csv: line 6, column cpu: 8 conflicts with 1.5 on line 2"},
		{"samples", clean["samples"] + ",a,8,1\n", "samples.csv: line 6, column time: the time is missing"},
		{"samples", clean["samples"] + "2026-01-01T02:00:00Z,,8,1\n", "samples.csv: line 6, column node: no node is named"},
		{"nodes", clean["nodes"] + "a,r9\n", `nodes.csv: line 5, column rack: node "a" has another value on line 2`},
		{"failures", clean["failures"] + "z,2026-01-01,,\n", `failures.csv: line 3: node "z" is in neither nodes nor samples`},
		{"failures", clean["failures"] + "a,2026-01-01T00:10:00Z,,fan\n", "failures.csv: line 3: line 2 has the same node and start"},
		{"failures", clean["failures"] + "b,2026-01-02,2026-01-01,\n", "failures.csv: line 3, column end: 2026-01-01T00:00:00Z is before the start"},
		{"failures", "node,start\na,01/02/2026\n", "failures.csv: line 2, column start"},
		{"events", "node,start,end,kind\na,2026-01-01,,party\n", `events.csv: line 2, column kind: "party" is not one of`},
	} {
		if _, err := clean.with(c.table, c.text).read(t); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}
	if _, err := (files{}).read(t); err == nil || !strings.Contains(err.Error(), "has no nodes") {
		t.Errorf("an empty folder gives %v", err)
	}
}

func TestNodesAreMatchedByNameAndStrangersNoted(t *testing.T) {
	r := must(files{"nodes": "node\nzo\u00eb\n", "failures": "node,start\n", "samples": "time,node\n2026-01-01,zoe\u0308\n2026-01-01,zoe\n"}.read(t))
	if r.Len() != 2 || len(r.Notes) != 1 || !strings.Contains(r.Notes[0], `1, such as "zoe"`) {
		t.Errorf("%d nodes, and the notes %q", r.Len(), r.Notes)
	}
}

func TestColumnsUnderOtherNamesAreNoted(t *testing.T) {
	dir := cleanFiles().with("events", "node,start,Resolved,kind\na,2026-01-01,2026-01-02,drain\n").write(t)
	for heading, want := range map[string][]string{
		"resolved": nil,
		"Resolvd":  {`events.csv has no column end; if one of "resolved" is that, pass --column end=NAME`, `no column "Resolvd" to read as end`},
	} {
		r := must(Read(t.Context(), dir, ReadOptions{Table: table.Options{Rename: map[string]string{"end": heading}}, Layout: Layout{Horizon: day}}))
		if !slices.EqualFunc(r.Notes, want, strings.Contains) {
			t.Errorf("with end=%s, the notes are %q", heading, r.Notes)
		}
	}
}

func TestADescriptionShowsASpike(t *testing.T) {
	r := must(files{"samples": "time,node,disk_errors,x\n2026-01-01 01:00,a,0,4\n2026-01-01 02:00,a,3,6\n2026-01-01 03:00,a,0,5\n"}.read(t))
	f := r.At(r.Last, r.Schema(r.Last))
	for name, want := range map[string]string{"disk_errors": "0 /s, with a peak of 3 /s", "x": "5, from 4"} {
		if got := f.Describe(0, OfSignal, name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestLabelsAndEventsHaveTheirTimes(t *testing.T) {
	r := must(cleanFiles().with("nodes", "node,since,rack\na,2026-01-05,r2\na,,r1\nb,,r1\nlate,2026-01-03,r1\n").
		with("events", "node,start,end,kind\nb,2026-01-04,,Retirement\n").read(t))
	a, _ := r.Find("a")
	if was, is := r.Label(a, "rack", hour(95)), r.Label(a, "rack", hour(96)); was != "r1" || is != "r2" {
		t.Errorf("the rack goes from %q to %q", was, is)
	}
	for h, want := range map[float64]int{1: 2, 48: 3, 72: 2} {
		if got := len(r.Present(hour(h))); got != want {
			t.Errorf("%d nodes at hour %v", got, h)
		}
	}
}

func TestTheStepFollowsOnlyFromEarlierSamples(t *testing.T) {
	text := "time,node,x\n"
	for i := range 5 {
		text += fmt.Sprintf("%d,a,1\n", hour(24*float64(i)).Unix())
	}
	for i := range 3 * firstGaps {
		text += fmt.Sprintf("%d,a,1\n", hour(100).Unix()+60*int64(i))
	}
	dir := files{"samples": text}.write(t)
	for settled, want := range map[time.Time]time.Duration{hour(96): day, {}: time.Hour} {
		if r := must(Read(t.Context(), dir, ReadOptions{Keep: KeepAll, Layout: Layout{Horizon: day}, Settled: settled})); r.Layout().Step != want {
			t.Errorf("up to %v the step is %v", settled, r.Layout().Step)
		}
	}
}

func FuzzRead(f *testing.F) {
	clean := cleanFiles()
	f.Add(clean["nodes"], clean["failures"], clean["samples"])
	f.Fuzz(func(t *testing.T, nodes, failures, samples string) {
		if r, err := (files{"nodes": nodes, "failures": failures, "samples": samples}).read(t); err == nil {
			for name, row := range seen(r) {
				if slices.ContainsFunc(row.Features, func(x float32) bool { return x-x != 0 }) {
					t.Errorf("node %q has the features %v", name, row.Features)
				}
			}
		}
	})
}

// BenchmarkReadFleet reads two days of 2,000 nodes with 32 signals, keeping their windows.
func BenchmarkReadFleet(b *testing.B) {
	const nodes, hours, signals = 2000, 48, 32
	text, rng := []byte("time,node"), rand.New(rand.NewPCG(1, 1))
	for j := range signals {
		text = fmt.Appendf(text, ",s%d", j)
	}
	for i := range nodes * hours {
		text = fmt.Appendf(text, "\n%s,node%d", hour(float64(i/nodes)).Format(time.RFC3339), i%nodes)
		for range signals {
			text = fmt.Appendf(text, ",%.5g", 100*rng.ExpFloat64())
		}
	}
	dir := files{"samples": string(text)}.write(b)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		must(Read(b.Context(), dir, ReadOptions{Keep: KeepWindow, Layout: Layout{Horizon: day}}))
	}
}
