package forecast_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/models/forecast"
)

func TestLeakIsCaughtAtEveryTimeScale(t *testing.T) {
	shapes := map[string]func(u float64) float64{
		"straight":     func(u float64) float64 { return u },
		"accelerating": func(u float64) float64 { return u * u },
		"stepped":      func(u float64) float64 { return math.Floor(u*30) / 30 },
	}
	for _, c := range []struct{ every, onset, span float64 }{
		{0.25, 5, minute}, {1, 0, 3 * minute}, {1, 40, 5 * minute}, {15, 0, 10 * minute}, {15, hour, 3 * hour},
		{60, day, day}, {600, day, 12 * hour}, {600, day, 7 * day},
	} {
		for name, shape := range shapes {
			t.Run(fmt.Sprintf("%s, %gs sampled every %gs", name, c.span, c.every), func(t *testing.T) {
				end := c.onset + c.span
				free := func(t float64) float64 { return 0.82 - 0.8*shape(max(t-c.onset, 0)/c.span) }
				got := host{every: c.every, until: end, free: free, noise: 0.002}.run(forecast.New())
				warning, critical := got.first(hint.Warning, 0), got.first(hint.Critical, 0)
				if warning < c.onset || warning > end-min(c.span/8, 12*hour) {
					t.Fatalf("warning at %.2f of the leak", (warning-c.onset)/c.span)
				}
				if critical < c.onset+c.span/2 || critical > end-min(c.span/12, hour) {
					t.Fatalf("critical at %.2f of the leak", (critical-c.onset)/c.span)
				}
				for _, h := range got.all[int(critical/c.every):] {
					if h.State != hint.Critical {
						t.Fatalf("%s after critical, at %s", h.State, h.Time)
					}
				}
				h := got.at(critical)
				if off := h.Exhaustion.Sub(at(end)).Seconds(); math.Abs(off) > 0.6*(end-critical) {
					t.Errorf("exhaustion is off by %.0f s with %.0f s left", off, end-critical)
				}
				if name == "straight" {
					lost := (0.82 - free(critical)) * ram
					if off := h.Onset.Sub(at(c.onset)).Seconds(); math.Abs(off) > c.span/5 || math.Abs(h.Lost-lost) > lost/4 {
						t.Errorf("onset is off by %.0f s, and %.3g was lost, not %.3g", off, h.Lost, lost)
					}
				}
			})
		}
	}
}

func TestHealthyHostsRaiseNoAlarm(t *testing.T) {
	sawtooth := func(period, depth float64) func(float64) float64 {
		return func(t float64) float64 { return 0.8 - depth*math.Mod(t, period)/period }
	}
	level := func(float64) float64 { return 0.5 }
	for name, h := range map[string]host{
		"noise":          {every: 15, until: day, free: level, noise: 0.03},
		"runs full":      {every: 15, until: day, free: func(float64) float64 { return 0.025 }, noise: 0.002},
		"quick warm-up":  {every: 1, until: hour, free: func(t float64) float64 { return 0.25 + 0.7*math.Exp(-t/minute) }},
		"slow warm-up":   {every: 60, until: 2 * day, free: func(t float64) float64 { return 0.3 + 0.65*math.Exp(-t/(3*hour)) }},
		"even warm-up":   {every: 15, until: day, free: func(t float64) float64 { return max(0.95-t/hour, 0.5) }},
		"quick sawtooth": {every: 1, until: hour, free: sawtooth(minute, 0.4)},
		"slow sawtooth":  {every: 60, until: 3 * day, free: sawtooth(4*hour, 0.4)},
		"a big job":      {every: 15, until: day, free: func(t float64) float64 { return 0.9 - 0.8*min(max(t-hour, 0)/30, 1) }, noise: 0.002},
		"daily cycle":    {every: 300, until: 7 * day, free: func(t float64) float64 { return 0.9 - daily(t)/250 }, noise: 0.005},
		"clock steps": {every: 15, until: day, free: func(t float64) float64 { return 0.8 - 0.01*t/day }, change: func(t float64, now *time.Time, _ *signal.Values) {
			*now = at(math.Mod(t, hour) + 10*day*math.Floor(t/(7*hour)))
		}},
		"a balloon": {every: 15, until: day, free: level, change: func(t float64, _ *time.Time, v *signal.Values) {
			taken := 0.48 * ram * min(math.Floor(t/(10*minute))/24, 1)
			v.Set(signal.MemTotal, ram-taken)
			v.Set(signal.MemAvailable, ram/2-taken)
		}},
		"swap turned off": {every: 15, until: hour, free: level, swap: 4, change: func(t float64, _ *time.Time, v *signal.Values) {
			v.Set(signal.SwapTotal, ram*max(4-math.Floor(t/minute)/4, 0))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			got := h.run(forecast.New())
			if first := got.first(hint.Warning, 0); first <= h.until {
				t.Errorf("alarm after %.0f s: %s", first, got.at(first).Reason("memory", forecast.Bytes))
			}
			if end := got.at(h.until); end.State != hint.OK && name != "clock steps" {
				t.Errorf("ends %s", end.State)
			}
		})
	}
}

func TestDeepSawtoothIsLearnt(t *testing.T) {
	free := func(t float64) float64 { return 0.9 - 0.7*math.Mod(t, 10*minute)/(10*minute) }
	got := host{every: 15, until: 6 * hour, free: free}.run(forecast.New())
	if first := got.first(hint.Warning, 11*minute); first <= 6*hour {
		t.Errorf("alarm after %.0f s, though the first tooth came back by itself", first)
	}
}

func TestRemedyClearsTheHintAndIsNoHabit(t *testing.T) {
	const period = 4 * minute
	f := forecast.New()
	got := host{every: 1, until: 4*period - 1, free: func(t float64) float64 { return leak(0, 5*minute)(math.Mod(t, period)) },
		change: func(t float64, _ *time.Time, _ *signal.Values) {
			if t > 0 && math.Mod(t, period) == 0 {
				f.Rejuvenated()
			}
		}}.run(f)
	for round := range 4 {
		from := float64(round) * period
		if after, before := got.at(from).State, got.at(from+period-1).State; before != hint.Critical || round > 0 && after != hint.OK {
			t.Errorf("round %d starts %s and ends %s", round, after, before)
		}
	}
}

func TestFailedRemedyClearsNothing(t *testing.T) {
	f := forecast.New()
	got := host{every: 1, until: 280, free: leak(0, 300), change: func(t float64, _ *time.Time, _ *signal.Values) {
		if t == 260 {
			f.Rejuvenated()
		}
	}}.run(f)
	if state := got.at(262).State; state != hint.Critical {
		t.Errorf("%s, though nothing was freed", state)
	}
}

func TestHostAtTheBrinkIsNotOK(t *testing.T) {
	for name, free := range map[string]func(float64) float64{
		"after a leak":        func(t float64) float64 { return max(leak(hour, hour)(t), 0.07) },
		"after a sudden loss": func(t float64) float64 { return max(leak(hour, 20)(t), 0.01) },
	} {
		got := host{every: 60, until: 20 * day, free: free, noise: 0.001}.run(forecast.New())
		for _, h := range got.all[120:] {
			if !h.State.Alarm() {
				t.Fatalf("%s: %s at %s", name, h.State, h.Time)
			}
		}
		if h := got.at(day); !h.Exhaustion.IsZero() || !strings.Contains(h.Reason("memory", forecast.Bytes), "stopped") {
			t.Errorf("%s: %+v", name, h)
		}
	}
}

func TestLeakThatStopsEarlyClears(t *testing.T) {
	free := func(t float64) float64 { return max(leak(0, 10*hour)(t), 0.3) }
	got := host{every: 60, until: 12 * hour, free: free}.run(forecast.New())
	if during, after := got.at(6.4*hour).State, got.at(12*hour).State; during != hint.Warning || after.Alarm() {
		t.Errorf("%s during the leak and %s after it", during, after)
	}
}

func TestExhaustionCountsSwap(t *testing.T) {
	// RAM is gone after 10 hours, and swap 5 hours later.
	f := forecast.New()
	got := host{every: 60, until: 14.5 * hour, free: leak(0, 10*hour), swap: 0.4, noise: 0.001}.run(f)
	for _, when := range []float64{8 * hour, 11 * hour, 14 * hour} {
		if h := got.at(when); !h.State.Alarm() || h.Exhaustion.Sub(at(15*hour)).Abs() > 30*time.Minute {
			t.Errorf("after %g h: %s, exhaustion at %s", when/hour, h.State, h.Exhaustion)
		}
	}
	forecasts, _ := f.Forecasts()
	if last := got.at(14.5 * hour); last.State != hint.Critical || forecasts[0].SwapUsed < 0.365*ram || forecasts[4].SwapUsed < 0.399*ram {
		t.Errorf("ends %s, with forecasts %+v", last.State, forecasts)
	}
}

func TestRebootAndClockStep(t *testing.T) {
	plain := host{every: 15, until: 55 * minute, free: leak(0, hour)}
	want := plain.run(forecast.New())
	for _, step := range []time.Duration{-72 * time.Hour, time.Minute, 5000 * time.Hour} {
		stepped := plain
		stepped.change = func(t float64, now *time.Time, _ *signal.Values) {
			if t > 20*minute {
				*now = now.Add(step)
			}
		}
		for i, h := range stepped.run(forecast.New()).all {
			if w := want.all[i]; h.State != w.State || h.State.Alarm() && h.Exhaustion.Sub(h.Time) != w.Exhaustion.Sub(w.Time) {
				t.Fatalf("a step of %s turned %+v into %+v", step, w, h)
			}
		}
	}
	plain.change = func(t float64, _ *time.Time, v *signal.Values) {
		if t > 50*minute {
			v.Set(signal.Uptime, t-50*minute)
		}
	}
	if got := plain.run(forecast.New()); !got.at(50*minute).State.Alarm() || got.at(50*minute+15).State != hint.Unknown || got.at(51*minute).State != hint.OK {
		t.Error("a reboot did not start the trend afresh")
	}
}

func TestImpossibleSamplesChangeNothing(t *testing.T) {
	faults := []struct {
		id signal.ID
		x  float64
	}{{signal.MemAvailable, math.NaN()}, {signal.MemAvailable, -1}, {signal.MemAvailable, 2 * ram}, {signal.MemTotal, 0}, {signal.SwapUsed, 1 << 63}}
	h := host{every: 15, until: hour, free: leak(0, hour), noise: 0.01}
	want, f := h.run(forecast.New()), forecast.New()
	h.each(func(seconds float64, now time.Time, v *signal.Values) {
		bad, fault := *v, faults[int(seconds/15)%len(faults)]
		bad.Set(fault.id, fault.x)
		if got := f.Observe(now.Add(-time.Second), &bad); got.State != hint.Unknown {
			t.Fatalf("%s of %g gave %s", fault.id, fault.x, got.State)
		}
		if got := f.Observe(now, v); got != want.at(seconds) {
			t.Fatalf("got %+v, want %+v", got, want.at(seconds))
		}
	})
}

func TestAgingIsWhatWorkloadDoesNotExplain(t *testing.T) {
	growing := func(t float64) float64 { return daily(t)/2 + 12*max(t-2*day, 0)/day }
	for name, c := range map[string]struct {
		host
		state    hint.State
		shedding forecast.Shedding
	}{
		"a drift":                {host{free: func(t float64) float64 { return 0.8 - 0.005*t/day }, cpu: daily}, hint.Aging, forecast.SheddingFutile},
		"without workload":       {host{free: func(t float64) float64 { return 0.8 - 0.005*t/day }}, hint.Aging, forecast.SheddingUnknown},
		"load grows by chance":   {host{free: func(t float64) float64 { return 0.8 - 0.05*t/day }, cpu: func(t float64) float64 { return 10 + 10*t/day }}, hint.Aging, forecast.SheddingFutile},
		"load takes the memory":  {host{free: func(t float64) float64 { return 0.9 - growing(t)/200 }, cpu: growing}, hint.OK, forecast.SheddingUnknown},
		"the same loss, no load": {host{free: func(t float64) float64 { return 0.9 - growing(t)/200 }, cpu: daily}, hint.Aging, forecast.SheddingFutile},
	} {
		c.every, c.until, c.noise = 300, 7*day, 0.002
		got, matches := c.run(forecast.New()), 0
		last := got.all[len(got.all)-288:]
		for _, h := range last {
			if h.State == c.state && h.Shedding == c.shedding {
				matches++
			}
		}
		if matches < len(last)*3/4 {
			t.Errorf("%s: %s with %q in only %d of %d samples", name, c.state, c.shedding, matches, len(last))
		}
	}
}

func TestWatcher(t *testing.T) {
	var w forecast.Watcher
	var h forecast.Hint
	for seconds := 0.0; seconds <= 9*hour; seconds += 15 {
		h = w.Observe(at(seconds), 1000*seconds/hour, 10_000)
	}
	want := "file handles: lost 9,000 in 9 h"
	if reason := h.Reason("file handles", forecast.Count); h.State != hint.Critical || !strings.HasPrefix(reason, want) ||
		!strings.HasSuffix(reason, "1,000 left; at 1,000 an hour it runs out in 60 min") {
		t.Errorf("%s: %s", h.State, reason)
	}
	if h := w.Observe(at(9*hour+15), math.NaN(), 10_000); h.State != hint.Unknown {
		t.Errorf("an impossible reading gave %s", h.State)
	}
	if h := w.Observe(at(9*hour+30), 9000, 100_000); h.State != hint.OK {
		t.Errorf("a raised limit gave %s", h.State)
	}
}

func TestSlowLeakClearsForGoodWhenMemoryReturns(t *testing.T) {
	for name, c := range map[string]struct {
		span  float64
		state hint.State
	}{"aging": {40 * day, hint.Aging}, "warning": {4.7 * day, hint.Warning}} {
		free := func(t float64) float64 {
			if t > 4*day {
				t = 0
			}
			return leak(0, c.span)(t)
		}
		got := host{every: 300, until: 8 * day, free: free, noise: 0.002}.run(forecast.New())
		if before, again := got.at(4*day).State, got.first(hint.Aging, 4*day+300); before != c.state || again <= 8*day {
			t.Errorf("%s: %s before the restart, and not ok %.1f h after it", name, before, (again-4*day)/hour)
		}
	}
}

func TestGapsHideNoLeakAndMakeNone(t *testing.T) {
	// Only every other two hours are sampled.
	gaps := func(t float64, _ *time.Time, v *signal.Values) {
		if math.Mod(t, 4*hour) >= 2*hour {
			*v = signal.Values{}
		}
	}
	got := host{every: 60, until: 4 * day, free: leak(2*day, 2*day), noise: 0.01, change: gaps}.run(forecast.New())
	if warning, critical := got.first(hint.Warning, 0), got.first(hint.Critical, 0); warning < 2.5*day || warning > 3.3*day || critical > 4*day-2*hour {
		t.Errorf("warning after %.1f h and critical after %.1f h", warning/hour, critical/hour)
	}
}

func TestJobThatNearlyFillsMemoryIsLearntButNotBeyondItsDepth(t *testing.T) {
	// Every two hours a job takes memory down to 8% in five minutes. The sixth does not stop.
	free := func(t float64) float64 {
		if since := math.Mod(t, 2*hour) - hour; since > 0 && (since <= 5*minute || t > 10*hour) {
			return 0.88 - 0.8*since/(5*minute)
		}
		return 0.88
	}
	got := host{every: 15, until: 11*hour + 330, free: free}.run(forecast.New())
	if first := got.first(hint.Warning, 4*hour); first <= 11*hour+5*minute || got.at(11*hour+330).State != hint.Critical {
		t.Errorf("after two such jobs, the next alarm came at %.3f h", first/hour)
	}
}
