// Package forecast watches a host's resources for software aging. It turns
// samples into hints and forecasts, online: every output is a function of the
// samples so far, so live and recorded data give the same answers.
package forecast

import (
	"time"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/signal"
)

// Horizons are how far ahead Forecasts looks.
var Horizons = [...]time.Duration{10 * time.Minute, 20 * time.Minute, time.Hour, 6 * time.Hour, 24 * time.Hour}

// Coverage is the share of outcomes that a forecast's interval aims to hold.
const Coverage = 0.9

// Forecast is the memory expected at one horizon, in bytes.
type Forecast struct {
	Ahead     time.Duration
	Available float64
	Low, High float64 // the interval around Available
	SwapUsed  float64
}

var watcherFormat = durable.Format[watcherState]{Name: "watcher", Version: 1}

// Forecaster follows one host's memory and swap. It is not safe for concurrent use.
type Forecaster struct {
	memory                 Watcher
	hint                   Hint
	available, total, swap float64
	load                   [24]float64
	paused                 bool
}

// New returns a forecaster that has seen nothing.
func New() *Forecaster { return &Forecaster{} }

// Observe takes a sample and gives the outlook for memory. It needs MemAvailable
// and MemTotal, and uses swap, workload and Uptime where v has them. Uptime
// reveals reboots and steps of the clock. An impossible sample gives unknown.
func (f *Forecaster) Observe(now time.Time, v *signal.Values) Hint {
	available, ok := v.Get(signal.MemAvailable)
	total, _ := v.Get(signal.MemTotal)
	swap, _ := v.Get(signal.SwapUsed)
	swapTotal, _ := v.Get(signal.SwapTotal)
	if !ok || available > total {
		return Hint{Time: now}
	}
	if cpu, ok := v.Get(signal.CPU); ok && !f.paused {
		f.load[now.UTC().Hour()] += (cpu - f.load[now.UTC().Hour()]) / 100
	}
	f.available, f.total, f.swap = available, total, swap
	f.hint = f.memory.Observe(now, total-available+swap, total+swapTotal)
	return f.hint
}

// Forecasts looks ahead from the last valid sample, if there was one.
func (f *Forecaster) Forecasts() (out [len(Horizons)]Forecast, ok bool) {
	for i, ahead := range Horizons {
		y := max(f.available-f.hint.Rate*ahead.Seconds(), 0)
		out[i] = Forecast{Ahead: ahead, Available: y, Low: y, High: f.available, SwapUsed: f.swap}
	}
	return out, f.total > 0
}

// ExpectedLoad is how busy the host usually is at t's time of day. Only the order
// of its answers means anything. It is false for a time of day not yet seen.
func (f *Forecaster) ExpectedLoad(t time.Time) (float64, bool) {
	load := f.load[t.UTC().Hour()]
	return load, load > 0
}

// PauseTraining stops or resumes the networks' learning. Hints and forecasts go on.
func (f *Forecaster) PauseTraining(paused bool) { f.paused = paused }

// Rejuvenated says that a remedy was applied, so that the memory it frees is not
// learnt as the host's habit. A hint clears without it, once memory is back.
func (f *Forecaster) Rejuvenated() { f.memory.Reset() }

// MarshalBinary saves the forecaster whole, with a version and a checksum.
func (f *Forecaster) MarshalBinary() ([]byte, error) { return f.memory.MarshalBinary() }

// UnmarshalBinary restores what MarshalBinary saved, or leaves the forecaster as it was.
func (f *Forecaster) UnmarshalBinary(data []byte) error { return f.memory.UnmarshalBinary(data) }
