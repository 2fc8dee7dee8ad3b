package forecast_test

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/models/forecast"
)

const (
	minute = 60.0
	hour   = 60 * minute
	day    = 24 * hour
	ram    = 8 << 30
)

var start = time.Date(2025, 3, 3, 0, 0, 0, 0, time.UTC)

func at(seconds float64) time.Time { return start.Add(time.Duration(seconds * float64(time.Second))) }

// host is a made-up machine. Its functions take seconds since the start.
type host struct {
	every, until float64
	free         func(t float64) float64 // share of RAM; what falls below 2% goes to swap, if there is any
	noise        float64
	swap         float64 // share of RAM
	cpu          func(t float64) float64
	change       func(t float64, now *time.Time, v *signal.Values)
}

// each yields the samples, with the seconds since the start.
func (h host) each(visit func(t float64, now time.Time, v *signal.Values)) {
	random := rand.New(rand.NewPCG(1, 2))
	for t := 0.0; t <= h.until; t += h.every {
		var v signal.Values
		free := h.free(t) + h.noise*random.NormFloat64()
		swapped := min(max(0.02-free, 0), h.swap)
		v.Set(signal.MemAvailable, min(max(free+swapped, 0), 1)*ram)
		v.Set(signal.MemTotal, ram)
		v.Set(signal.SwapUsed, swapped*ram)
		v.Set(signal.SwapTotal, h.swap*ram)
		v.Set(signal.Uptime, t+30)
		if h.cpu != nil {
			v.Set(signal.CPU, h.cpu(t))
		}
		now := at(t)
		if h.change != nil {
			h.change(t, &now, &v)
		}
		visit(t, now, &v)
	}
}

type hints struct {
	every float64
	all   []forecast.Hint
}

func (h host) run(f *forecast.Forecaster) hints {
	out := hints{every: h.every}
	h.each(func(_ float64, now time.Time, v *signal.Values) { out.all = append(out.all, f.Observe(now, v)) })
	return out
}

func (h hints) at(t float64) forecast.Hint { return h.all[int(t/h.every)] }

// first is the earliest time, from one on, with a state at least so urgent.
func (h hints) first(state hint.State, from float64) float64 {
	for i := int(from / h.every); i < len(h.all); i++ {
		if h.all[i].State >= state {
			return float64(i) * h.every
		}
	}
	return math.Inf(1)
}

// leak takes 80% of RAM at an even pace.
func leak(onset, span float64) func(float64) float64 {
	return func(t float64) float64 { return 0.82 - 0.8*max(t-onset, 0)/span }
}

// daily is a load that peaks at noon.
func daily(t float64) float64 { return 50 - 40*math.Cos(2*math.Pi*t/day) }
