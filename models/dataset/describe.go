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
		return readings(name, n.series.latest(column, f.step, memory), n.series.earliest(column, f.step))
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

// earliest is the first reading of a signal within a cut's window.
func (s *series) earliest(column, cut int32) Cell {
	from, to := s.visible(cut, 0)
	for i := from; i < to && uint(column) < uint(s.width); i++ {
		if c := s.row(i)[column]; c != Missing {
			return c
		}
	}
	return Missing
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

// readings words a signal's last reading, and the window's first if it differs.
func readings(name string, last, first Cell) string {
	word := func(c Cell) string { return wordReading(name, float64(c.Value())) }
	switch {
	case last == Missing:
		return "missing"
	case first == Missing || word(first) == word(last):
		return word(last)
	}
	return word(last) + ", from " + word(first)
}
