package policy

import (
	"math"
	"time"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/common/hint"
)

const (
	// trusted is the part of the time left that a plan may use, since the time
	// of exhaustion is commonly wrong by a quarter.
	trusted = 0.7
	// week is as far as a plan looks: by then every window has come round.
	week = 7 * day
	// quieter is how much of the workload's daily range a later moment must
	// gain to be worth the risk of waiting for.
	quieter = 0.1
)

// moment picks when to rejuvenate for a finding: the quietest minute inside a
// window and safely before exhaustion. A zero time means none, for the reason given.
func (c *Config) moment(look *finding.Look, f finding.Finding) (time.Time, string) {
	now := look.Time
	if f.State == hint.Critical {
		if c.CriticalOverridesWindow || c.inWindow(now) {
			return now, ""
		}
		return time.Time{}, "outside the maintenance windows, and critical_overrides_window is off"
	}
	deadline := safeUntil(now, f)
	if f.State == hint.Aging {
		deadline = c.closing(now, deadline)
	}
	var best time.Time
	load, margin := workload(look.Workload), quieter*spread(look.Workload)
	least := math.Inf(1)
	// A window must stay open a while after a planned moment, for the drain.
	lead := min(c.Timeout.Duration, c.shortestWindow()/2)
	for t := now; !t.After(deadline); t = t.Add(time.Minute) {
		level := load.at(t)
		if (best.IsZero() || level < least) && c.inWindow(t) && (t.Equal(now) || c.inWindow(t.Add(lead))) {
			if t.Equal(now) {
				level -= margin
			}
			best, least = t, level
		}
	}
	if best.IsZero() {
		return best, "no maintenance window opens safely before exhaustion"
	}
	return best, ""
}

func (c *Config) shortestWindow() time.Duration {
	shortest := day
	for _, w := range c.Windows {
		shortest = min(shortest, w.close-w.open)
	}
	return shortest
}

func safeUntil(now time.Time, f finding.Finding) time.Time {
	left := max(0, trusted*float64(f.Exhaustion.Sub(now)))
	return now.Add(time.Duration(min(left, float64(week))))
}

// closing is the last minute of the window that is open at from, or limit if that is sooner.
func (c *Config) closing(from, limit time.Time) time.Time {
	for from.Before(limit) && c.inWindow(from.Add(time.Minute)) {
		from = from.Add(time.Minute)
	}
	return from
}

// lastChance reports whether a window is open now and no other opens safely
// before exhaustion. Then an aging host cannot wait to become a warning.
func (c *Config) lastChance(now time.Time, f finding.Finding) bool {
	if len(c.Windows) == 0 || f.Exhaustion.IsZero() || !c.inWindow(now) {
		return false
	}
	deadline := safeUntil(now, f)
	end := c.closing(now, deadline)
	for t := end.Add(time.Minute); !t.After(deadline); t = t.Add(time.Minute) {
		if c.inWindow(t) {
			return false
		}
	}
	return end.Before(deadline)
}

// workload reads a forecast at rising times.
type workload []finding.Workload

// at is the level of the last point at or before t, or of the first.
func (w *workload) at(t time.Time) float64 {
	for len(*w) > 1 && !(*w)[1].Time.After(t) {
		*w = (*w)[1:]
	}
	if len(*w) == 0 {
		return 0
	}
	return (*w)[0].Level
}

func spread(forecast []finding.Workload) float64 {
	low, high := math.Inf(1), math.Inf(-1)
	for _, w := range forecast {
		low, high = min(low, w.Level), max(high, w.Level)
	}
	return max(0, high-low)
}
