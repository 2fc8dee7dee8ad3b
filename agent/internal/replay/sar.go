package replay

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/table"
)

const (
	sadfHeader  = "# hostname;"
	sadfRestart = "LINUX-RESTART"
	sadfLeading = 3 // hostname, interval and timestamp
	saFiles     = "/var/log/sysstat/saDD"
	bom         = "\ufeff"
	kib, sector = 1024, 512
)

func sadfCommand(file string) string { return "sadf -d " + file + " -- -A | nodecast-agent replay -" }

// sniffSar reports whether the input is `sadf -d` output. For sysstat's other forms, its error says how to get that.
func sniffSar(file io.ReaderAt, path string) (bool, error) {
	buf := make([]byte, 512)
	n, _ := file.ReadAt(buf, 0) // the reader that follows reports any fault
	head := strings.TrimLeft(string(buf[:n]), bom+" \r\n")
	switch raw := string(buf[:n]); {
	case strings.HasPrefix(raw, "\x96\xd5"), strings.HasPrefix(raw, "\xd5\x96"):
		if path == "-" {
			path = saFiles
		} else if !regexp.MustCompile(`^[\w./][\w./-]*$`).MatchString(path) {
			path = "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
		}
		return false, fmt.Errorf("this is a binary sysstat file; on the host that wrote it, run\n  %s", sadfCommand(path))
	case regexp.MustCompile(`^Linux \S+ \(.*\)\s`).MatchString(head):
		return false, fmt.Errorf("this is sar's text, whose layout depends on locale and version; read the binary file behind it "+
			"(DD is the day; Red Hat keeps them in /var/log/sa) with\n  %s", sadfCommand(saFiles))
	case regexp.MustCompile(`^\S+\t-?\d+\t[\d-]+ [\d:]+ UTC\t|^\{\s*"sysstat"|<!DOCTYPE sysstat|<sysstat\b`).MatchString(head):
		return false, fmt.Errorf("this is sadf's output without -d; run\n  %s", sadfCommand(saFiles))
	}
	return strings.HasPrefix(head, sadfHeader) || regexp.MustCompile(`^[^;\n]*;-1;[^;\n]*;(`+sadfRestart+`|COM )`).MatchString(head), nil
}

// sadfReader joins sadf's sections, one for each activity, into rows.
type sadfReader struct {
	opt      table.Options
	hosts    *hostFilter
	headings []string
	fields   []string
	err      error // the first bad number
	rows     []row
	index    map[int64]int // of rows, by time
	restarts []int64
	memTotal float64
	device   row // the network interfaces so far at one time, summed
}

func readSadf(in io.Reader, hosts *hostFilter, opt table.Options) ([]row, error) {
	s := sadfReader{opt: opt, hosts: hosts, index: map[int64]int{}}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 1<<20) // a line has a field for each CPU
	number := 0
	for lines.Scan() {
		number++
		if err := s.line(strings.Trim(lines.Text(), bom+" \t\r"), number); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("line %d: %w", number+1, err)
	}
	if s.memTotal == 0 && hosts.check() == nil {
		return nil, fmt.Errorf("this sadf output has no records of memory (kbmemfree); ask for every activity with\n  %s", sadfCommand(saFiles))
	}
	slices.SortFunc(s.rows, func(a, b row) int { return cmp.Compare(a.micros, b.micros) })
	s.setUptimes()
	return s.rows, nil
}

func (s *sadfReader) line(text string, number int) error {
	if strings.HasPrefix(text, sadfHeader) {
		if strings.Contains(text, "[...]") {
			return errors.New("sadf's -h puts all activities on one line; run it without -h")
		}
		s.headings, s.device = strings.Split(text, ";"), row{}
		return nil
	}
	if text == "" {
		return nil
	}
	if s.fields = strings.Split(text, ";"); len(s.fields) <= sadfLeading {
		return fmt.Errorf("%.60q is not a line of sadf -d", text)
	}
	event := s.fields[1] == "-1" // a restart or a comment
	if !s.hosts.keep([]byte(s.fields[0])) || !event && s.headings != nil && !slices.ContainsFunc(s.headings, wantedHeading) {
		return nil
	}
	at, err := s.time(s.fields[2])
	if err != nil {
		return err
	}
	if event {
		if strings.HasPrefix(s.fields[sadfLeading], sadfRestart) {
			s.restarts = append(s.restarts, at.UnixMicro())
		}
		return nil
	}
	if len(s.fields) != len(s.headings) {
		return fmt.Errorf("%d fields, but the header above has %d", len(s.fields), len(s.headings))
	}
	r := newRow(at, number)
	if s.record(&r); s.err != nil {
		return s.err
	}
	i, seen := s.index[r.micros]
	if !seen {
		i, s.index[r.micros], s.rows = len(s.rows), len(s.rows), append(s.rows, r)
	}
	if s.device.micros == r.micros {
		*s.rows[i].reading(signal.NetIn), *s.rows[i].reading(signal.NetOut) = *s.device.reading(signal.NetIn), *s.device.reading(signal.NetOut)
	}
	if err := s.rows[i].absorb(&r); err != nil {
		return fmt.Errorf("it conflicts with an earlier record of %s", at.Format(time.RFC3339))
	}
	return nil
}

func (s *sadfReader) time(field string) (time.Time, error) {
	if t, err := time.Parse(time.DateTime+" UTC", field); err == nil {
		return t, nil
	}
	return table.ParseTime(field, s.opt)
}

// sadfRates are the fields that are a signal as they stand, but for their unit.
var sadfRates = [...]struct {
	heading string
	id      signal.ID
	unit    float64
}{
	{"cswch/s", signal.ContextSwitches, 1}, {"proc/s", signal.Forks, 1}, {"pgpgin/s", signal.PageIns, 1}, {"ldavg-1", signal.Load1, 1},
	{"bread/s", signal.DiskRead, sector}, {"bwrtn/s", signal.DiskWrite, sector}, {"kbswpused", signal.SwapUsed, kib},
}

func wantedHeading(heading string) bool {
	for _, rate := range sadfRates {
		if rate.heading == heading {
			return true
		}
	}
	return heading == "kbmemfree" || heading == "%idle" || heading == "rxkB/s"
}

// text is the line's field under a heading, or "".
func (s *sadfReader) text(heading string) string {
	if i := slices.Index(s.headings, heading); i >= 0 {
		return s.fields[i]
	}
	return ""
}

// number is the line's field under a heading, or NaN. Sadf writes the locale's decimal mark, and never groups digits.
func (s *sadfReader) number(heading string) float64 {
	text := s.text(heading)
	if text == "" {
		return math.NaN()
	}
	x, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("%s is %.40q, which is not a number", heading, text)
	}
	return x
}

func (s *sadfReader) record(r *row) {
	for _, rate := range sadfRates {
		r.add(rate.id, s.number(rate.heading)*rate.unit)
	}
	r.add(signal.SwapTotal, (s.number("kbswpfree")+s.number("kbswpused"))*kib)
	if cpu := s.text("CPU"); cpu == "-1" || cpu == "all" {
		r.add(signal.CPU, max(100-s.number("%idle")-s.number("%iowait"), 0))
	}
	if device := s.text("IFACE"); device != "" && device != "lo" {
		if s.device.micros != r.micros {
			s.device = newRow(r.time(), 0)
		}
		s.device.add(signal.NetIn, s.number("rxkB/s")*kib)
		s.device.add(signal.NetOut, s.number("txkB/s")*kib)
	}
	if s.text("kbmemfree") != "" {
		available, total := s.memory()
		r.add(signal.MemAvailable, available*kib)
		r.add(signal.MemTotal, total*kib)
	}
}

// memory gives MemAvailable and MemTotal in KiB. Sysstat prints no total, and what it calls used has
// changed twice, so the total is whichever sum agrees with %memused.
func (s *sadfReader) memory() (available, total float64) {
	free, used, percent := s.number("kbmemfree"), s.number("kbmemused"), s.number("%memused")
	cache := s.number("kbbuffers") + s.number("kbcached")
	if available = s.number("kbavail"); !(available > 0) {
		available = free + cache // before sysstat 11.5.3 or Linux 3.14
	}
	const rounding = 0.0051 // of a percentage with two decimals
	sums := []float64{s.memTotal, free + used, free + used + cache + s.number("kbslab"), available + used}
	if i := slices.IndexFunc(sums, func(sum float64) bool { return math.Abs(100*used/sum-percent) <= rounding }); i >= 0 {
		s.memTotal = sums[i]
	} else if percent > 0 {
		s.memTotal = 100 * used / percent
	}
	return min(available, s.memTotal), s.memTotal
}

// setUptimes counts from the last restart, or else from just before the first record.
func (s *sadfReader) setUptimes() {
	slices.Sort(s.restarts)
	for i := range s.rows {
		r, boot := &s.rows[i], s.rows[0].micros
		if after, _ := slices.BinarySearch(s.restarts, r.micros); after > 0 {
			boot = s.restarts[after-1]
		}
		r.add(signal.Uptime, max(float64(r.micros-boot)/1e6, 1))
	}
}
