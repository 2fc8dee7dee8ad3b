package forecast

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nodecast/nodecast/common/hint"
)

// Hint is the outlook for one resource. Amounts are in the resource's own unit.
// Onset, Lost, Rate and Exhaustion are zero while the state is ok or unknown.
type Hint struct {
	State      hint.State
	Time       time.Time // of the sample that gave this hint
	Exhaustion time.Time // when nothing will be left; zero if the loss has stopped
	Onset      time.Time // when the loss began
	Lost       float64   // since the onset
	Rate       float64   // lost each second, lately
	Left       float64   // free now; for memory, with free swap
	Limit      float64   // for memory, RAM and swap
	Shedding   Shedding  // known for memory only
}

// Shedding says whether less load would bring memory back.
type Shedding uint8

// The answers.
const (
	SheddingUnknown Shedding = iota // no loss, no workload signals, too little history, or a poor fit
	SheddingHelps                   // workload accounts for most of the loss
	SheddingFutile                  // the host is past that: only rejuvenation frees the memory
)

func (s Shedding) String() string {
	switch s {
	case SheddingHelps:
		return "shedding load would help"
	case SheddingFutile:
		return "shedding load would not help"
	default:
		return ""
	}
}

// Bytes words an amount of memory or disk space, for Reason.
func Bytes(amount float64) string { return humanize.IBytes(uint64(max(amount, 0))) }

// Count words a number of handles, PIDs or inodes, for Reason.
func Count(amount float64) string { return humanize.Comma(int64(amount + 0.5)) }

// Reason words the hint for people, as in Reason("memory", Bytes).
func (h Hint) Reason(resource string, amount func(float64) string) string {
	switch h.State {
	case hint.Unknown:
		return resource + ": too little valid data yet"
	case hint.OK:
		return fmt.Sprintf("%s: no sustained loss, %s of %s left", resource, amount(h.Left), amount(h.Limit))
	}
	text := fmt.Sprintf("%s: lost %s in %s, %s left", resource, amount(h.Lost), Span(h.Time.Sub(h.Onset)), amount(h.Left))
	if h.Exhaustion.IsZero() {
		text += "; the loss has stopped, but nothing was given back"
	} else {
		rest := h.Exhaustion.Sub(h.Time)
		text += fmt.Sprintf("; at %s an hour it runs out in %s", amount(h.Rate*hour), Span(rest))
		if 2*h.Rate*rest.Seconds() < h.Left { // the figures would not seem to add up
			text += ", allowing for dips and a rising pace"
		}
	}
	return strings.TrimSuffix(text+"; "+h.Shedding.String(), "; ")
}

// Span words a length of time as roughly as a forecast deserves.
func Span(d time.Duration) string {
	switch s := max(d.Seconds(), 0); {
	case s < 2*minute:
		return fmt.Sprintf("%.0f s", s)
	case s < 2*hour:
		return fmt.Sprintf("%.0f min", s/minute)
	case s < 2*day:
		return fmt.Sprintf("%.0f h", s/hour)
	default:
		return fmt.Sprintf("%.0f days", s/day)
	}
}

// Inside the package, times and lengths of time are seconds.
const (
	minute = 60.0
	hour   = 60 * minute
	day    = 24 * hour
	year   = 365 * day
)

func duration(seconds float64) time.Duration {
	const longest = 100 * year // well inside a Duration
	return time.Duration(min(max(seconds, -longest), longest) * float64(time.Second))
}
