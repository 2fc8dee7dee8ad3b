package forecast

import (
	"math"
	"time"
)

const (
	firstInterval = 1.0  // assumed before the first sample
	minInterval   = 1e-3 // keeps every slope finite
	// clockSlack is how far the wall clock and uptime may disagree in one interval without a step.
	// Uptime comes as a float32, which after a year counts in twos.
	clockSlack = 5.0
)

// clock measures the time between samples, whatever the wall clock does.
type clock struct {
	Wall     time.Time
	Uptime   float64 // at the last sample, or 0 if unknown
	Interval float64 // between the last two samples
}

// advance moves on to a sample, whose uptime is 0 if unknown.
func (c *clock) advance(now time.Time, uptime float64) (dt float64, rebooted bool) {
	dt = now.Sub(c.Wall).Seconds()
	if up := uptime - c.Uptime; uptime > 0 && c.Uptime > 0 && up != 0 && math.Abs(up-dt) > clockSlack {
		// A host that booted during a long gap may show more uptime than before it.
		rebooted = up < -clockSlack || uptime < dt && up > 2*c.Interval+clockSlack
		if !rebooted {
			dt = up
		}
	}
	if dt <= 0 {
		dt = c.Interval
	}
	if c.Wall.IsZero() {
		dt = firstInterval
	}
	dt = min(max(dt, minInterval), year)
	*c = clock{Wall: now, Uptime: uptime, Interval: dt}
	return dt, rebooted
}
