package dataset

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
)

// GroupFactors gives each label's part in a node's GroupsWeek, GroupsMonth or GroupsYear.
func (f *Frame) GroupFactors(id NodeID, m Measure) []float64 {
	codes := f.state.codesOf(pick{id, f.step + 1}, f.now)
	parts := make([]float64, len(f.groupings))
	for j, g := range f.groupings {
		parts[j] = math.Log(float64(g.groups[g.of(codes)].factor[m-GroupsWeek]))
	}
	return parts
}

// Describe tells people what a node has for a feature's kind and name.
func (f *Frame) Describe(id NodeID, kind Kind, name string) string {
	if kind == OfGroup {
		return f.state.Label(id, name, time.Unix(f.now, 0))
	}
	column := int32(slices.Index(f.state.Signals(), name))
	n := f.state.all()[id]
	n.mu.Lock()
	defer n.mu.Unlock()
	ago := func(t int64) string {
		return humanize.RelTime(time.Unix(min(t, f.now), 0), time.Unix(f.now, 0), "ago", "")
	}
	switch {
	case kind == OfSignal:
		memory := f.state.grid.memory
		return readings(name, n.series.latest(column, f.step, memory), n.series.inWindow(column, f.step))
	case name == PastFailures:
		if past := n.past(f.now); len(past) > 0 {
			return fmt.Sprintf("%d, the last %s", len(past), ago(past[len(past)-1].start))
		}
	case name == PastRejuvenations:
		for _, e := range slices.Backward(n.events) {
			if e.kind == Rejuvenation && e.start <= f.now {
				return "the last " + ago(e.start)
			}
		}
	case name == LastSample:
		if rows := n.series.upTo(f.step); rows > 0 {
			return ago(f.state.grid.end(n.series.steps[rows-1]))
		}
	}
	return "none"
}

// inWindow gives a signal's readings within a cut's window, oldest first.
func (s *series) inWindow(column, cut int32) (values []float64) {
	from, to := s.visible(cut, 0)
	for i := from; i < to && uint(column) < uint(s.width); i++ {
		if c := s.row(i)[column]; c != Missing {
			values = append(values, float64(c.Value()))
		}
	}
	return values
}

// wordReading gives a reading to three digits, in the unit that people would use.
func wordReading(name string, x float64) string {
	const digits = 3
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 64), 64) // a formatted float parses
	id, builtIn := signal.Named(name)
	switch {
	case !builtIn || x < 0:
		return humanize.Commaf(rounded)
	case id == signal.Hint:
		return hint.State(x).String()
	case id.Unit() == signal.Bytes:
		return humanize.IBytes(uint64(x))
	case id.Unit() == signal.BytesPerSecond:
		return humanize.IBytes(uint64(x)) + "/s"
	case id.Unit() == signal.Seconds && x > 0 && x < 1:
		return humanize.SIWithDigits(rounded, digits, "s")
	case id.Unit() == signal.Seconds && x >= 60:
		return strings.TrimSpace(humanize.RelTime(time.Unix(0, 0), time.Unix(int64(x), 0), "", ""))
	}
	return strings.TrimSpace(humanize.Commaf(rounded) + " " + string(id.Unit()))
}

// spike is how many times both ends of a window its peak must be, for the ends not to tell the story.
const spike = 2

// readings words a signal's last reading, the window's first if it differs, and a spike between them.
func readings(name string, last Cell, window []float64) string {
	if last == Missing {
		return "missing"
	}
	now := float64(last.Value())
	text := wordReading(name, now)
	if len(window) == 0 {
		return text
	}
	if first := wordReading(name, window[0]); first != text {
		text += ", from " + first
	}
	if peak := slices.Max(window); peak > spike*max(now, window[0], 0) {
		text += ", with a peak of " + wordReading(name, peak)
	}
	return text
}
