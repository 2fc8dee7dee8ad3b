package table

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

type row struct {
	time  time.Time
	node  string
	value float64
}

func save(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readRows(path string, opt Options) ([]row, error) {
	r, err := Open(path, opt, "time", "node")
	if err != nil {
		return nil, err
	}
	defer r.Close()
	var rows []row
	for at, node, value := r.Index("time"), r.Index("node"), r.Index("mem_total"); r.Next(); {
		rows = append(rows, row{r.Time(at), r.Text(node), r.Number(value)})
	}
	return rows, r.Err()
}

func zipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(s))
	_ = w.Close()
	return b.String()
}

const clean = "time,node,mem_total\n2024-02-01T15:04:00Z,a,1.234\n2024-02-13T00:00:00Z,b,1234.5\n"

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := []row{{time.Date(2024, 2, 1, 15, 4, 0, 0, time.UTC), "a", 1.234}, {time.Date(2024, 2, 13, 0, 0, 0, 0, time.UTC), "b", 1234.5}}
	for name, content := range map[string]string{
		"clean":        clean,
		"gzip":         zipped(clean),
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"lone CR":      strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 tabs":  "\xff\xfe" + strings.Join(strings.Split(strings.ReplaceAll(clean, ",", "\t"), ""), "\x00") + "\x00",
		"title":        "Fleet export, by node\n,,\n\n" + clean + ",,\n\n",
		"German":       "sep=;\nTime;Node;Mem Total;\n01.02.2024 15:04;a;1,234;\n13.02.2024;b;1.234,5;\n",
		"American":     "TIME, Node ,MemTotal,Notes\n2/1/2024 3:04 PM, a ,1.234,\"two\nlines\"\n2/13/24,\"b\",\"1,234.5\",3.5\" disk\n",
		"British":      "time,node,mem_total\n01/02/2024 15:04,a,1.234\n13/02/2024,b,1.2345E+03",
		"Unix":         "node|time|mem_total\na|1706799840|1.234\nb|1707782400000|1 234.5\n",
		"joined":       "time,node,mem_total\n1 Feb 2024 16:04 +0100,a,1.234\ntime,node,mem_total\n\"February 13th, 2024\",b,1234.5\n",
	} {
		if got, err := readRows(save(t, content), Options{}); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	got, err := readRows(save(t, "When;Host;node;mem_total\n01/02/2024 16:04;a;x;1,234\n"),
		Options{Zone: berlin, Rename: map[string]string{"time": "when", "node": "HOST"}, Dates: DayFirst, Decimal: ','})
	if err != nil || !slices.Equal(got, want[:1]) {
		t.Errorf("with options: %v, %v", got, err)
	}
}

func TestFaultsNameFileLineAndCause(t *testing.T) {
	const head = "time,node,mem_total\n"
	for content, want := range map[string]string{
		"":                                          "t.csv: line 1: no header",
		"Report\ntime,host\n":                       `t.csv: line 2: no column "node"`,
		"time,node,Node\n":                          `columns 2 and 3 are both called "node"`,
		clean + "2024-03-01,c,12x":                  `t.csv: line 4, column mem_total: "12x" is not a number`,
		clean + "2024-03-01,c,Lots":                 "is not a number",
		clean + "2024-03-01,c":                      "line 4: 2 cells, but the header has 3",
		clean + "2024-03-01,c,1,5":                  "line 4: 4 cells",
		clean + "2024-02-30,c,1":                    `line 4, column time: "2024-02-30" is not a time`,
		clean + "2024-03-01,\"c,1":                  "line 4: a quote opens here",
		head + "2024-03-01,\xe9,1":                  "is not UTF-8",
		head + "01/02/2024,a,1":                     "line 2, column time: \"01/02/2024\" could have the day or the month first; pass --dates",
		head + "13/02/2024,a,1\n02/13/2024,a,1":     "line 3, column time: \"02/13/2024\" is not a date when read day first",
		head + "2024-03-01 10:00 EST,a,1":           "pass --timezone",
		"time;node;mem_total\n2024-03-01;a;1,234":   "pass --decimal",
		zipped(clean)[:len(zipped(clean))-12]:       "cut short",
		head + strings.Repeat("x", 2*maxRowBytes):   "line 2: the row is longer than the limit",
		"PK\x03\x04":                                "workbook",
		"PAR1 and then nothing like a Parquet file": "damaged Parquet",
	} {
		if _, err := readRows(save(t, content), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %s", content, err, want)
		}
	}
}

func TestTimeSpellings(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	want := time.Date(2024, 7, 14, 13, 5, 0, 0, time.UTC)
	for _, s := range []string{
		"2024-07-14 15:05", "2024/7/14 3:05:00 pm", "2024-07-14 13:05:00 UTC", "2024-07-14 15:05:00 +0200 CEST", "2024-07-14T08:05-05",
		"2024-07-14 18:35:00.000+05:30", "Sun Jul 14 15:05:00 CEST 2024", "Sun, 14 Jul 2024 13:05:00 GMT", "14-Jul-24 15:05",
		"14/Jul/24 3:05 PM", "20240714T130500Z", "20240714150500", "45487.62847222", "1720962300.0", "1720962300000000000",
	} {
		if got, err := ParseTime(s, Options{Zone: berlin}); err != nil || !got.Equal(want) {
			t.Errorf("%s: %v, %v", s, got, err)
		}
	}
	for s, want := range map[string]string{"2024-10-27 02:30": "comes twice", "2024-03-31 02:30": "does not exist", "12": "not a time"} {
		if _, err := ParseTime(s, Options{Zone: berlin}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", s, err)
		}
	}
}

func TestPlainNumbersMatchStrconv(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 50_000 {
		s := strconv.FormatFloat(rng.NormFloat64()*math.Pow(10, float64(rng.IntN(18)-3)), 'f', rng.IntN(12), 64)
		want, _ := strconv.ParseFloat(s, 64)
		if got, ok := plainNumber([]byte(s), true); !ok || got != want {
			t.Fatalf("%s: %v", s, got)
		}
	}
}

func TestWrittenTablesReadBackUnchanged(t *testing.T) {
	var want []row
	for i, node := range []string{"=SUM(A1)", "'=x", "'plain", "-1", "@a", `say "a,b"`, "two\nlines", "007", "né"} {
		want = append(want, row{time.UnixMilli(1_700_000_000_000 + int64(i)).UTC(), node, math.Pow(-123.456, float64(3*i-9))})
	}
	for _, format := range []Format{CSV, Parquet} {
		var out bytes.Buffer
		w := NewWriter(&out, format, "time", "node", "mem_total")
		for _, r := range want {
			w.Row(Time(r.time), Text(r.node), Number(r.value))
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		if format == CSV && strings.Contains(out.String(), ",=") {
			t.Errorf("a spreadsheet would run %s", &out)
		}
		if got, err := readRows(save(t, out.String()), Options{}); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %v, %v", format, got, err)
		}
	}
}

func TestFormatsForPeopleAndPrograms(t *testing.T) {
	for format, want := range map[Format]string{
		Aligned: "NODE  RISK    UP    END\na [m  0.1235  true  -\n",
		JSON:    "[\n" + `{"node":"a\u001b[m","risk":0.123456,"up":true,"end":null}` + "\n]\n",
	} {
		var out strings.Builder
		w := NewWriter(&out, format, "node", "risk", "up", "end")
		w.Row(Text("a\x1b[m"), Number(0.123456), Bool(true), Time(time.Time{}))
		if err := w.Close(); err != nil || out.String() != want {
			t.Errorf("%s: %q, %v", format, &out, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(clean)
	f.Add("x\ntime;node;mem_total\n1/2/24 3:04 pm;\"a\n\";1.234\r13/2/24;'=b;1,5")
	f.Fuzz(func(t *testing.T, content string) {
		if _, err := readRows(save(t, content), Options{}); err != nil && !strings.Contains(err.Error(), "t.csv: ") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}

func BenchmarkReadCSV(b *testing.B) {
	const rows, signals = 50_000, 32
	rng, text := rand.New(rand.NewPCG(1, 1)), []byte("time,node")
	for i := range signals {
		text = fmt.Appendf(text, ",s%d", i)
	}
	for i := range rows {
		text = fmt.Appendf(text, "\n2024-01-01T%02d:00:00Z,node%d", i/5000, i%5000)
		for range signals {
			text = strconv.AppendFloat(append(text, ','), rng.ExpFloat64()*1000, 'f', rng.IntN(4), 64)
		}
	}
	path := save(b, string(text))
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		r, err := Open(path, Options{}, "time", "node")
		if err != nil {
			b.Fatal(err)
		}
		for r.Next() {
			r.Time(0)
			r.Bytes(1)
			for i := range signals {
				r.Number(2 + i)
			}
		}
		if r.Close(); r.Err() != nil {
			b.Fatal(r.Err())
		}
	}
}

func TestUnseenCharactersAndInfinityAreNotValues(t *testing.T) {
	rows, err := readRows(save(t, "time,node,mem_total\n2024-02-01,rack\u00a07\x00\x00,+Inf\n"), Options{})
	if err != nil || len(rows) != 1 || rows[0].node != "rack 7" || !math.IsNaN(rows[0].value) {
		t.Errorf("got %v, %v", rows, err)
	}
}

func TestAWorkbookIsNotAMissingTable(t *testing.T) {
	csv := save(t, clean)
	dir := filepath.Dir(csv)
	for _, name := range []string{"t.xlsx", "events.xlsx"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if path, err := Find(dir, "t"); path != csv {
		t.Errorf("beside its workbook, the table is %q, with error %v", path, err)
	}
	if _, err := Find(dir, "events"); err == nil || !strings.Contains(err.Error(), "events.xlsx is a workbook") {
		t.Errorf("a workbook alone gives %v", err)
	}
}
