// Package forecast watches a host's resources for software aging. It turns
// samples into hints and forecasts, online: every output is a function of the
// samples so far, so live and recorded data give the same answers.
//
// Hints come from falls in the upper envelope of what is left, sought at every
// time scale. Forecasts blend the BP network of Jia et al. (2015) with an
// extended network and simple rules, each weighed by its recent errors.
package forecast

import (
	"math"
	"time"

	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
)

// Horizons are how far ahead Forecasts looks.
var Horizons = [...]time.Duration{10 * time.Minute, 20 * time.Minute, time.Hour, 6 * time.Hour, 24 * time.Hour}

// Coverage is the share of outcomes that a forecast's interval aims to hold.
const Coverage = 0.9

const (
	swapTime    = 15 * minute     // over which the growth of swap is measured
	swapDrawn   = 0.002           // of RAM: less growth than this is the kernel's housekeeping
	explainRows = 3 * hour / step // of history before workload can be said to explain anything
	loadSlot    = 15 * minute     // the finest that a quiet moment can be chosen
	loadRate    = 0.1             // of a row in its slot's expected load, which then remembers about three days
)

// Forecast is the memory expected at one horizon, in bytes.
type Forecast struct {
	Ahead     time.Duration
	Available float64
	Low, High float64 // the interval around Available
	SwapUsed  float64
}

// Forecaster follows one host's memory and swap. It is not safe for concurrent use.
type Forecaster struct {
	s      *state
	nets   networks
	paused bool
}

// state is all that a forecaster knows, but for its networks' weights.
type state struct {
	Clock               clock
	sample                      // the last valid one
	SwapMean, SwapFloor float64 // lately, and before the present fall
	Trend               trend
	Outlook             outlook
	Recorder            recorder
	Predictor           predictor
	Shedding            Shedding
	Load                [day / loadSlot]float32 // by time of day; 0 if not yet seen
}

// New returns a forecaster that has seen nothing.
func New() *Forecaster {
	s := new(state)
	return &Forecaster{s: s, nets: newNetworks(&s.Predictor.Scales)}
}

func unixSeconds(t time.Time) float64 { return float64(t.Unix()) }

// Observe takes a sample and gives the outlook for memory. It needs MemAvailable
// and MemTotal, and uses swap, workload, OOMKills and Uptime where v has them. Uptime
// reveals reboots and steps of the clock. An impossible sample gives unknown, and changes nothing.
func (f *Forecaster) Observe(now time.Time, v *signal.Values) Hint {
	in, ok := readSample(v, f.s.sample)
	if !ok {
		return Hint{Time: now}
	}
	s := f.s
	uptime, _ := v.Get(signal.Uptime)
	dt, rebooted := s.Clock.advance(now, uptime)
	if rebooted {
		s.Recorder.reboot()
		s.Trend.Samples = 0
	}
	if rebooted || resized(s.Total, in.Total) {
		s.Trend.forget()
		s.Predictor.restart()
		s.SwapMean, s.SwapFloor = in.Swap, in.Swap
	} else if resized(s.Total+s.SwapTotal, s.Total+in.SwapTotal) {
		s.Trend.forget()
	}
	if kills, _ := v.Get(signal.OOMKills); kills > 0 && s.Trend.Held.State.Alarm() {
		s.Trend.Remedied = true
	}
	s.sample = in

	r := s.observeTrend(dt)
	s.Recorder.add(v, dt)
	p := &s.Predictor
	if n := p.History.Next; n == 0 || s.Trend.Now-p.moment(n-1).At >= step-min(dt, step/5)/2 {
		f.record(now)
	}
	o := s.Outlook
	if o.State == hint.Aging && s.Shedding == SheddingHelps {
		o.State = hint.OK
	}
	h := s.Trend.hint(now, o, r)
	if h.State >= hint.Aging {
		h.Shedding = s.Shedding
	}
	return h
}

// observeTrend takes the last sample into the outlook, and that into the forecasts' slope.
func (s *state) observeTrend(dt float64) room {
	r := room{
		left: s.Available + s.SwapTotal - s.Swap, limit: s.Total + s.SwapTotal,
		reserve: exhausted * s.Total, spare: s.SwapTotal - s.Swap, spareIdle: s.Swap-s.SwapFloor < swapDrawn*s.Total,
	}
	before := s.Outlook
	s.Outlook = s.Trend.observe(dt, r)
	s.SwapMean += (s.Swap - s.SwapMean) * dt / (swapTime + dt)
	s.SwapFloor = min(s.Swap, s.SwapFloor+(s.Swap-s.SwapFloor)*dt/(day+dt))

	p, ceiling := &s.Predictor, 1.0
	if before.State >= hint.Aging && r.left-before.Fall.Level > brink*s.Total {
		p.restart()
	}
	if p.Slope = s.slope(r); p.Slope.Rate > 0 {
		ceiling = p.Slope.Level
	}
	p.Rhythm.follow(s.Available/s.Total, dt, p.Slope.Rate, ceiling)
	return r
}

// record closes a row of history, and learns from it.
func (f *Forecaster) record(now time.Time) {
	s, p := f.s, &f.s.Predictor
	m, busy, loaded := s.Recorder.moment(s.Trend.Now, s.sample)
	p.Scales.Load = s.Recorder.Typical
	p.record(&f.nets, m, unixSeconds(now))
	if !f.paused {
		p.train(&f.nets)
	}
	s.Shedding = SheddingUnknown
	if !loaded {
		return
	}
	if load := &s.Load[slot(unixSeconds(now), loadSlot, len(s.Load))]; *load == 0 {
		*load = float32(busy)
	} else {
		*load += loadRate * (float32(busy) - *load)
	}
	f.explain()
}

// explain trains the workload network on the time before the present loss, and
// asks whether its error has grown since.
func (f *Forecaster) explain() {
	s, p := f.s, &f.s.Predictor
	first, end := p.History.first(), p.History.Next
	onset := end
	if s.Outlook.State >= hint.Aging {
		onset = firstSince(&p.History, s.Outlook.Fall.Onset)
	}
	// Where the loss is as old as history, its first third must serve.
	trained := min(max(onset, first+(end-first)/3), end)
	if !f.paused {
		f.nets.explainer.learn(first, trained, end, f.nets.explainer.steadyLoss(first, trained, p.moment), p.moment)
	}
	if onset < end && trained-first >= explainRows {
		third := max((end-onset)/3, 1)
		from := max(min(onset, end-2*third), first)
		if days := math.Floor((p.moment(end-third).At - p.moment(from).At) / day); days > 0 { // compare like times of day
			from = firstSince(&p.History, p.moment(end-third).At-days*day)
		}
		lost, growth := f.nets.explainer.errorGrowth([2]int{from, from + third}, [2]int{end - third, end}, p.moment)
		s.Shedding = shedding(lost, growth, s.Outlook.Fall.Pace*(p.moment(end-third).At-p.moment(from).At)/s.Total)
	}
}

// Forecasts looks ahead from the last valid sample, if there was one.
func (f *Forecaster) Forecasts() (out [len(Horizons)]Forecast, ok bool) {
	s, p := f.s, &f.s.Predictor
	if p.History.Next == 0 {
		return out, false
	}
	memory, promised := s.Available/s.Total, *p.Promises.at(p.Promises.Next - 1)
	if last := p.History.Next - 1; p.moment(last).At != s.Trend.Now {
		if s.Trend.Now-p.moment(last).At < step/2 {
			last--
		}
		c := p.clues(memory, unixSeconds(s.Clock.Wall), last)
		promised = p.promise(&f.nets, memory, &c)
	}
	share := func(x float64) float64 { return min(max(x, 0), 1) * s.Total }
	for h, ahead := range Horizons {
		y, trend, hz := float64(promised.Blend[h]), float64(promised.Trend[h]), &p.Horizons[h]
		low, high := p.interval(h)
		// What the trend would take beyond RAM goes to swap.
		swap := p.Slope.Loss[h] + max(trend, -memory)
		swap += hz.Blend.Weights[PaperNetwork] * (float64(hz.PaperSwap) - swap)
		out[h] = Forecast{
			Ahead: ahead, Available: share(y), Low: share(y + low + trend/4), High: share(y + high - trend/4),
			SwapUsed: min(max(s.Swap+swap*s.Total, 0), s.SwapTotal),
		}
	}
	return out, true
}

// Weights are the shares that the experts have earned in the forecast at Horizons[h], by Expert.
// They are all zero until a forecast has fallen due.
func (f *Forecaster) Weights(h int) []float64 {
	weights := f.s.Predictor.Horizons[h].Blend.Weights
	return weights[:]
}

// ExpectedLoad is how busy the host usually is at t's time of day, where 1 is
// typical. It is false for a time of day not yet seen.
func (f *Forecaster) ExpectedLoad(t time.Time) (float64, bool) {
	load := f.s.Load[slot(unixSeconds(t), loadSlot, len(f.s.Load))]
	return float64(load), load > 0
}

// PauseTraining stops or resumes the networks' learning. Hints and forecasts go on.
func (f *Forecaster) PauseTraining(paused bool) { f.paused = paused }

// Rejuvenated says that a remedy was applied, so that the memory it frees is not learnt
// as the host's habit. It clears no hint: that happens when memory comes back, and only then.
func (f *Forecaster) Rejuvenated() {
	if t := &f.s.Trend; t.Held.State.Alarm() {
		t.Remedied = true
	} else if f.s.Outlook.State < hint.Aging {
		t.forget()
	}
}
