package replay

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/forecast"
)

const header = "time,mem_available,mem_total,cpu,disk_read"

// leaking makes up the rows of a host whose memory leaks away in their second half.
func leaking(n int, every time.Duration) []string {
	random, start := rand.New(rand.NewPCG(1, 1)), time.Date(2025, 3, 3, 0, 0, 0, 0, time.UTC)
	rows := make([]string, n)
	for i := range rows {
		free := 0.8 - 0.75*max(2*float64(i)/float64(n)-1, 0) + 0.01*random.Float64()
		rows[i] = fmt.Sprintf("%s,%.0f,8000000000,%.1f,%d", stamp(start.Add(time.Duration(i)*every)), free*8e9, 100*random.Float64(), random.IntN(1e6))
	}
	return rows
}

func file(t testing.TB, name string, lines ...string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func traceFile(t testing.TB, rows []string) string {
	return file(t, "trace.csv", append([]string{header}, rows...)...)
}

// replayed returns the lines of the wide CSV, without its header.
func replayed(t *testing.T, path, node string) ([]string, *Result) {
	t.Helper()
	trace, err := Read(path, node, table.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	rows := NewRows(&out, table.CSV, true)
	result, err := Run(t.Context(), trace, rows)
	if err != nil || rows.Close() != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	const fixed = "time,state,exhaustion_time,mem_available_10m,mem_available_20m,mem_available_1h,mem_available_6h,mem_available_24h,"
	if !strings.HasPrefix(lines[0], fixed) {
		t.Fatal(lines[0])
	}
	return lines[1:], result
}

func TestLaterDataChangesNoEarlierOutput(t *testing.T) {
	rows := leaking(1200, 3*time.Minute)
	whole, _ := replayed(t, traceFile(t, rows), "")
	if len(whole) != len(rows) || !strings.Contains(whole[len(whole)-1], ",critical,") {
		t.Fatalf("%d rows, ending %s", len(whole), whole[len(whole)-1])
	}
	for _, n := range []int{1, 17, 700, 1100} {
		if cut, _ := replayed(t, traceFile(t, rows[:n]), ""); !slices.Equal(cut, whole[:n]) {
			t.Errorf("the first %d rows differ when the rest is cut off", n)
		}
	}
}

func TestUntidyRowsGiveTheSameResult(t *testing.T) {
	rows := leaking(200, time.Minute)
	want, _ := replayed(t, traceFile(t, rows), "")

	untidy := append(slices.Clone(rows), rows[50], "2025-03-03T00:10:30Z,,8000000000,,")
	rand.New(rand.NewPCG(2, 2)).Shuffle(len(untidy), func(i, j int) { untidy[i], untidy[j] = untidy[j], untidy[i] })
	got, result := replayed(t, traceFile(t, untidy), "")
	if len(got) != len(untidy) || !strings.HasPrefix(got[11], "2025-03-03T00:10:30Z,unknown,,,,") || len(result.Notes) != 3 {
		t.Fatalf("%d rows, with %s; notes: %q", len(got), got[11], result.Notes)
	}
	if got = slices.Compact(slices.Delete(got, 11, 12)); !slices.Equal(got, want) {
		t.Error("the other rows changed")
	}

	fleet := []string{"node," + header}
	for _, row := range rows {
		fleet = append(fleet, "a,"+row[:20]+",1,2,3,4", "b,"+row)
	}
	if got, _ := replayed(t, filepath.Dir(file(t, "samples.csv", fleet...)), "b"); !slices.Equal(got, want) {
		t.Error("a node of a fleet differs from its trace")
	}
}

func TestSteppedClockKeepsTheFilesOrder(t *testing.T) {
	got, result := replayed(t, file(t, "t.csv", "time,mem_available,mem_total,uptime",
		"2025-03-03T01:00:00Z,5e9,8e9,100", "2025-03-03T01:01:00Z,5e9,8e9,160", "2025-03-03T00:02:00Z,5e9,8e9,220"), "")
	if !strings.HasPrefix(got[2], "2025-03-03T00:02:00Z,ok,") || len(result.Notes) > 0 {
		t.Errorf("%q, %q", got, result.Notes)
	}
}

func TestOnlyWorkloadColumnsCountAsWorkload(t *testing.T) {
	trace, err := Read(file(t, "t.csv", "time,mem_available,mem_total,mem_free,net_rx,net_tx,disk_model", "2025-03-03T01:00:00Z,5,8,1,20,30,ST4000"), "", table.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var want signal.Values
	want.Set(signal.MemAvailable, 5)
	want.Set(signal.MemTotal, 8)
	want.Set(signal.NetOut, 50)
	if got := trace.rows[0].values(); got != want {
		t.Errorf("%v", got)
	}
}

func TestAMistypedColumnIsNoted(t *testing.T) {
	trace, err := Read(traceFile(t, leaking(3, time.Minute)), "", table.Options{Rename: map[string]string{"swap_used": "Swp"}})
	if err != nil || len(trace.Notes) != 1 || !strings.Contains(trace.Notes[0], `no column "Swp"`) {
		t.Errorf("got %+v, with error %v", trace, err)
	}
}

func TestFaultsNameTheirCause(t *testing.T) {
	const row = "2025-03-03T00:00:00Z,5,8,1,1"
	for _, c := range []struct{ want, node, text string }{
		{`line 1: no column "mem_total"`, "", "time,mem_available\n1700000000,5"},
		{"line 3, column cpu", "", header + "\n" + row + "\n2025-03-03T00:01:00Z,5,8,busy,1"},
		{"line 2, column time: the time is missing", "", header + "\n,5,8,1,1"},
		{"line 3: the time 2025-03-03T00:00:00Z is also on line 2, with another mem_available", "", header + "\n" + row + "\n2025-03-03T00:00:00Z,6,8,1,1"},
		{"it has no rows", "", header},
		{`such as ["a" "b"]; choose one with --node`, "", "node," + header + "\na," + row + "\nb," + row},
		{`no node "c"; its nodes include ["a"]`, "c", "node," + header + "\na," + row},
		{"names no nodes", "c", header + "\n" + row},
		{"input -- -A | nodecast-agent replay -", "", "\x96\xd5\x75\x21"},
		{"sadf -d /var/log/sysstat/saDD -- -A", "", "Linux 6.1.0 (web1) \t03/03/25 \t_x86_64_\t(2 CPU)\n\n00:00:01 kbmemfree"},
		{"no records of memory", "", "# hostname;interval;timestamp;proc/s;cswch/s\nh;600;2025-03-03 00:10:00 UTC;1;2"},
		{`line 2: cswch/s is "x"`, "", "# hostname;interval;timestamp;proc/s;cswch/s\nh;600;2025-03-03 00:10:00 UTC;1;x"},
		{"line 2: 4 fields", "", "# hostname;interval;timestamp;proc/s;cswch/s\nh;600;2025-03-03 00:10:00 UTC;1"},
		{"without -d", "", "h\t600\t2025-03-03 00:10:00 UTC\t-\tkbmemfree\t5"},
		{"without -d", "", "{\"sysstat\": {\n\t\"hosts\": ["},
		{"without -d", "", "<?xml version=\"1.0\"?>\n<sysstat\nxmlns=\"\">"},
		{"without -h", "", "# hostname;interval;timestamp;CPU;%idle[...];proc/s"},
	} {
		path := file(t, "input", c.text)
		if _, err := Read(path, c.node, table.Options{}); err == nil || !strings.Contains(err.Error(), c.want) || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

const sadf = `web1;-1;2025-03-03 00:05:00 UTC;LINUX-RESTART	(2 CPU)
# hostname;interval;timestamp;CPU;%user;%iowait;%idle
web1;600;2025-03-03 00:10:00 UTC;-1;20,00;5,00;75,00
web1;600;2025-03-03 00:10:00 UTC;0;40,00;10,00;50,00
# hostname;interval;timestamp;IFACE;rxkB/s;txkB/s
web1;600;2025-03-03 00:10:00 UTC;lo;99.00;99.00
web1;600;2025-03-03 00:10:00 UTC;eth0;1.00;2.00
web1;600;2025-03-03 00:10:00 UTC;eth1;3.00;4.00
# hostname;interval;timestamp;kbswpfree;kbswpused
web1;600;2025-03-03 00:10:00 UTC;900;100
# hostname;interval;timestamp;kbmemfree;kbmemused;%memused;kbbuffers;kbcached
web1;600;2025-03-03 00:10:00 UTC;1000000;3000000;75.00;100000;900000
web1;-1;2025-03-03 00:15:00 UTC;COM upgrading
web1;-1;2025-03-03 00:18:00 UTC;LINUX-RESTART
# hostname;interval;timestamp;kbmemfree;kbavail;kbmemused;%memused;kbbuffers;kbcached;kbslab
web1;600;1740961200;2000000;3100000;900001;22.50;100000;900000;99999`

func TestSadf(t *testing.T) {
	trace, err := Read(file(t, "sadf.txt", strings.ReplaceAll(sadf, "\n", "\r\n")), "", table.Options{})
	if err != nil || len(trace.rows) != 2 {
		t.Fatal(trace, err)
	}
	for i, readings := range []map[signal.ID]float64{
		{signal.MemAvailable: 2e6 * kib, signal.MemTotal: 4e6 * kib, signal.Uptime: 300, signal.CPU: 20,
			signal.NetIn: 4 * kib, signal.NetOut: 6 * kib, signal.SwapUsed: 100 * kib, signal.SwapTotal: 1000 * kib},
		{signal.MemAvailable: 3.1e6 * kib, signal.MemTotal: 4e6 * kib, signal.Uptime: 120},
	} {
		var want signal.Values
		for id, x := range readings {
			want.Set(id, x)
		}
		if got := trace.rows[i].values(); got != want {
			t.Errorf("row %d is %v", i, trace.rows[i])
		}
	}
}

func TestSadfFromAPipe(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := w.WriteString(sadf); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	stdin := os.Stdin
	os.Stdin = r
	defer func() { os.Stdin = stdin }()
	if got, _ := replayed(t, "-", "web1"); len(got) != 2 {
		t.Errorf("%q", got)
	}
}

func TestSadfTotalByVersion(t *testing.T) {
	const head = "# hostname;interval;timestamp;kbmemfree;kbavail;kbmemused;%memused;kbbuffers;kbcached"
	for name, c := range map[string]struct {
		line   string
		within float64
	}{
		"used is all but free":      {head + "\nh;1;1740961200;1000000;2500000;3000000;75.00;100000;900000", 0},
		"used leaves out cache":     {head + ";kbslab\nh;1;1740961200;1000000;2500000;1876543;46.91;100000;900000;123457", 0},
		"and slab is not given":     {head + "\nh;1;1740961200;1000000;2500000;1876543;46.91;100000;900000", 500},
		"used is all but available": {head + "\nh;1;1740961200;1000000;2512345;1487655;37.19;100000;900000", 0},
	} {
		rows, err := readSadf(strings.NewReader(c.line), &hostFilter{seen: map[string]bool{}}, table.Options{})
		if err != nil || math.Abs(float64(*rows[0].reading(signal.MemTotal))/kib-4e6) > c.within {
			t.Errorf("%s: %v, %v", name, rows, err)
		}
	}
}

func FuzzSadf(f *testing.F) {
	f.Add(sadf)
	f.Fuzz(func(t *testing.T, text string) {
		rows, err := readSadf(strings.NewReader(text), &hostFilter{seen: map[string]bool{}}, table.Options{})
		if trace := (&Trace{rows: rows}); err == nil && trace.arrange() == nil {
			result, err := Run(t.Context(), trace, nil)
			if err != nil || result.WriteSummary(io.Discard) != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestSummaryReportAndPaper(t *testing.T) {
	path := file(t, "<b>.csv", append([]string{header}, leaking(400, 5*time.Minute)...)...)
	_, result := replayed(t, path, "")
	var summary, page, paper bytes.Buffer
	trace, _ := Read(path, "", table.Options{})
	e, err := forecast.Evaluate(trace.Samples())
	if err != nil || result.WriteSummary(&summary) != nil || result.WriteReport(&page) != nil || WritePaper(&paper, table.CSV, e) != nil {
		t.Fatal(err)
	}
	for got, wants := range map[string][]string{
		summary.String():                     {"400 rows over 33 h", "At the end: critical", "Exhaustion: 2025-03-04T10:", "warning   memory: lost"},
		page.String():                        {"&lt;b&gt;.csv", "<svg", "24 h ahead", "direct network"},
		paper.String():                       {"\nworkload,5,mem_available,", "\nworkload,30,", "\ntwo steps,20,"},
		strings.Join(DescribePaper(e), "\n"): {"Swap is left out", "past the point where shedding load would help"},
	} {
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("no %q in %.2000s", want, got)
			}
		}
	}
}

// BenchmarkReplayMonth reads 30 days from a file, replays them and writes the CSV.
func BenchmarkReplayMonth(b *testing.B) {
	for _, every := range []time.Duration{5 * time.Minute, 15 * time.Second} {
		b.Run(every.String(), func(b *testing.B) {
			path := traceFile(b, leaking(int(30*24*time.Hour/every), every))
			for b.Loop() {
				trace, err := Read(path, "", table.Options{})
				if err != nil {
					b.Fatal(err)
				}
				rows := NewRows(io.Discard, table.CSV, false)
				if _, err := Run(b.Context(), trace, rows); err != nil || rows.Close() != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/month")
		})
	}
}
