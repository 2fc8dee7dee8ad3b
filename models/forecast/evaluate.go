package forecast

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat"

	"github.com/nodecast/nodecast/common/signal"
)

const (
	minObservations  = 12   // eight to train on and four to test
	wantObservations = 150  // a trace too short for so many at the paper's step gets a shorter step
	trainingSteps    = 4000 // ten passes over a month of observations
)

// sweep is the paper's table 1: the sizes of both hidden layers.
var sweep = [...]int{5, 10, hiddenSize, 30}

// Fit says how well predictions match observations. It is NaN where nothing varies.
type Fit struct {
	RMSE float64 // as a share of the resource's range, since the paper normalises its data
	R, P float64 // Pearson's r, and its two-tailed p-value
}

// Score is one network's fit to one resource on the test data, beside "same as before".
type Score struct {
	StepsAhead         int // 0 for the workload model
	Hidden             int
	Resource           signal.ID // MemAvailable or SwapUsed
	Network, LastValue Fit
}

// Evaluation is the paper's experiment, repeated on one trace.
type Evaluation struct {
	Step        time.Duration
	Train, Test int     // observations: the first two thirds, and the rest
	Scores      []Score // without the workload model if there is no workload, or swap if it never moves
	// From the last third of the training data to the end of the test: the memory
	// and swap lost, and the growth of the workload model's error, as shares of RAM.
	Lost, ErrorGrowth float64
	Shedding          Shedding
}

// Evaluate trains fresh networks on the first two thirds of the samples, which it reads twice, and tests them on the rest.
func Evaluate(samples iter.Seq2[time.Time, *signal.Values]) (Evaluation, error) {
	seconds := evaluationStep(samples)
	var r recorder
	moments, loaded := r.observe(samples, seconds)
	if len(moments) < minObservations {
		return Evaluation{}, fmt.Errorf("the paper's evaluation needs %d valid observations, and there are %d", minObservations, len(moments))
	}
	train := len(moments) * 2 / 3
	e := Evaluation{Step: duration(seconds), Train: train, Test: len(moments) - train}
	at := func(number int) *moment { return &moments[number] }
	s := scales{Load: r.Typical}
	for i := 1; i < train; i++ {
		s.add(at(i-1), at(i))
	}
	explain := func(hidden int, detrend bool) explainer {
		model := newExplainer(&s, hidden)
		for seed := range trainingSteps {
			loss := 0.0
			if detrend {
				loss = model.steadyLoss(0, train, at)
			}
			model.learn(0, train, seed, loss, at)
		}
		return model
	}
	if loaded {
		for _, hidden := range sweep {
			model := explain(hidden, false)
			e.score(moments, 0, hidden, func(number int) (memory, swap float32) { return model.expect(at(number)) })
		}
		early, late := [2]int{train * 2 / 3, train}, [2]int{len(moments) - e.Test/3, len(moments)}
		e.Lost, e.ErrorGrowth = explain(hiddenSize, true).errorGrowth(early, late, at)
		e.Shedding = shedding(e.Lost, e.ErrorGrowth, e.Lost)
	}
	model := newStepper(&s, seconds)
	for seed := range trainingSteps {
		model.learn(0, train-1, seed, func(number int) (now, next *moment) { return at(number), at(number + 1) })
	}
	for steps := 1; steps <= 2; steps++ {
		e.score(moments, steps, hiddenSize, func(number int) (memory, swap float32) {
			m := moments[number-steps]
			for range steps {
				m = model.next(m)
			}
			return m.Memory, m.Swap
		})
	}
	return e, nil
}

// evaluationStep is the whole number of sampling intervals that comes closest to the paper's step.
func evaluationStep(samples iter.Seq2[time.Time, *signal.Values]) float64 {
	var c clock
	var intervals []float64
	for now := range samples {
		dt, _ := c.advance(now, 0)
		intervals = append(intervals, dt)
	}
	if len(intervals) == 0 {
		return paperStep
	}
	slices.Sort(intervals)
	usual := intervals[len(intervals)/2]
	return usual * max(math.Round(min(paperStep/usual, float64(len(intervals))/wantObservations)), 1)
}

// observe condenses all the samples into moments so many seconds apart.
func (r *recorder) observe(samples iter.Seq2[time.Time, *signal.Values], seconds float64) (moments []moment, loaded bool) {
	var c clock
	var last sample
	var elapsed float64
	for now, v := range samples {
		s, ok := readSample(v, last)
		if !ok {
			continue
		}
		uptime, _ := v.Get(signal.Uptime)
		dt, rebooted := c.advance(now, uptime)
		if rebooted {
			r.reboot()
		}
		r.add(v, dt)
		last, elapsed = s, elapsed+dt
		if len(moments) == 0 || elapsed-moments[len(moments)-1].At >= seconds-min(dt, seconds)/2 {
			m, _, known := r.moment(elapsed, s)
			moments, loaded = append(moments, m), loaded || known
		}
	}
	return moments, loaded
}

func (e *Evaluation) score(moments []moment, steps, hidden int, predict func(number int) (memory, swap float32)) {
	for r, resource := range []signal.ID{signal.MemAvailable, signal.SwapUsed} {
		observed := make([]float64, len(moments))
		for i, m := range moments {
			observed[i] = float64([]float32{m.Memory, m.Swap}[r])
		}
		span := slices.Max(observed) - slices.Min(observed)
		if span == 0 && resource == signal.SwapUsed {
			continue
		}
		predicted := make([]float64, e.Test)
		for i := range predicted {
			memory, swap := predict(e.Train + i)
			predicted[i] = float64([]float32{memory, swap}[r])
		}
		test, before := observed[e.Train:], observed[e.Train-max(steps, 1):][:e.Test]
		e.Scores = append(e.Scores, Score{steps, hidden, resource, fit(predicted, test, span), fit(before, test, span)})
	}
}

func fit(predicted, observed []float64, span float64) Fit {
	var squares float64
	for i, x := range predicted {
		squares += (x - observed[i]) * (x - observed[i])
	}
	n := float64(len(observed))
	f := Fit{RMSE: math.Sqrt(squares/n) / span, R: math.NaN(), P: math.NaN()}
	if slices.Min(predicted) < slices.Max(predicted) && slices.Min(observed) < slices.Max(observed) {
		f.R = min(max(stat.Correlation(predicted, observed, nil), -1), 1)
		f.P = mathext.RegIncBeta((n-2)/2, 0.5, 1-f.R*f.R) // Student's t with n-2 degrees of freedom
	}
	return f
}
