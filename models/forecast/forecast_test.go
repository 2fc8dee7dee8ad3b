package forecast_test

import (
	"bytes"
	"errors"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/models/forecast"
)

// busy has a daily cycle in its load, which its memory follows.
var busy = host{every: 300, until: 10 * day, noise: 0.01, cpu: daily, free: func(t float64) float64 { return 0.9 - daily(t)/250 }}

func TestForecastsBeatLastValueAndIntervalsHold(t *testing.T) {
	f := forecast.New()
	var said [][len(forecast.Horizons)]forecast.Forecast
	var seen []float64
	busy.each(func(_ float64, now time.Time, v *signal.Values) {
		f.Observe(now, v)
		forecasts, _ := f.Forecasts()
		available, _ := v.Get(signal.MemAvailable)
		said, seen = append(said, forecasts), append(seen, available)
	})
	for h, ahead := range forecast.Horizons {
		var ours, last, held, n float64
		steps := int(ahead.Seconds() / busy.every)
		for i := len(seen) * 2 / 3; i+steps < len(seen); i++ {
			truth, p := seen[i+steps], said[i][h]
			miss, change := p.Available-truth, seen[i]-truth
			ours, last, n = ours+miss*miss, last+change*change, n+1
			if p.Low <= truth && truth <= p.High {
				held++
			}
		}
		// A day ahead, last value knows this host's cycle too.
		if ratio := math.Sqrt(ours / last); ratio > []float64{0.9, 0.9, 0.9, 0.5, 1.1}[h] || held/n < 0.85 {
			t.Errorf("%s ahead: %.2f of last value's error, and the interval held %.2f", ahead, ratio, held/n)
		}
	}
	if weights := f.Weights(3); weights[forecast.LastValue] > 0.01 || weights[forecast.DirectNetwork] < 0.05 {
		t.Errorf("six hours ahead, the weights are %.2f", weights)
	}
	night, _ := f.ExpectedLoad(at(20 * day))
	noon, ok := f.ExpectedLoad(at(20.5 * day))
	if _, early := forecast.New().ExpectedLoad(start); !ok || early || noon < 2*night {
		t.Errorf("expected load is %.2f at night and %.2f at noon", night, noon)
	}
}

func TestPausedNetworksLearnNothing(t *testing.T) {
	f := forecast.New()
	f.PauseTraining(true)
	short := busy
	short.until = 2 * day
	short.run(f)
	if w := f.Weights(2); w[forecast.DirectNetwork] != w[forecast.LastValue] || w[forecast.Regression] == w[forecast.LastValue] {
		t.Errorf("an untrained network should say just what last value does: %.3f", w)
	}
}

func TestEvaluate(t *testing.T) {
	evaluate := func(h host) forecast.Evaluation {
		e, err := forecast.Evaluate(func(yield func(time.Time, *signal.Values) bool) {
			h.each(func(_ float64, now time.Time, v *signal.Values) { yield(now, v) })
		})
		if err != nil {
			t.Fatal(err)
		}
		return e
	}
	e := evaluate(busy)
	if e.Step != 10*time.Minute || e.Train != 960 || len(e.Scores) != 6 {
		t.Fatalf("%+v", e)
	}
	for _, s := range e.Scores {
		if s.Network.R < 0.95 || s.Network.P > 0.001 || s.StepsAhead > 0 && s.Network.RMSE > s.LastValue.RMSE {
			t.Errorf("%+v", s)
		}
	}
	aged := busy
	aged.free = func(t float64) float64 { return busy.free(t) - 0.1*max(t-7*day, 0)/day }
	if e := evaluate(aged); e.Shedding != forecast.SheddingFutile || e.ErrorGrowth < 0.2 {
		t.Errorf("an aging host: %+v", e)
	}
}

func TestRestoredForecasterCarriesOnExactly(t *testing.T) {
	h := busy
	h.every, h.until, h.free = 120, 5*day, func(t float64) float64 { return min(busy.free(t), leak(3*day, 2*day)(t)) }
	steady, restored := forecast.New(), forecast.New()
	h.each(func(seconds float64, now time.Time, v *signal.Values) {
		if math.Mod(seconds, 14*hour) == 0 {
			data, err := restored.MarshalBinary()
			restored = forecast.New()
			if err = errors.Join(err, restored.UnmarshalBinary(data)); err != nil || len(data) > 400<<10 {
				t.Fatalf("%d bytes: %v", len(data), err)
			}
		}
		want, got := steady.Observe(now, v), restored.Observe(now, v)
		wantAhead, _ := steady.Forecasts()
		if gotAhead, _ := restored.Forecasts(); got != want || gotAhead != wantAhead {
			t.Fatalf("after %g h: got %+v %+v, want %+v %+v", seconds/hour, got, gotAhead, want, wantAhead)
		}
	})
}

func TestMemoryAndWorkAreBounded(t *testing.T) {
	var w forecast.Watcher
	f, seconds := forecast.New(), 0.0
	var v signal.Values
	v.Set(signal.MemTotal, ram)
	tick := func() {
		seconds += 5 * minute
		v.Set(signal.CPU, daily(seconds))
		v.Set(signal.MemAvailable, busy.free(seconds)*ram)
		f.Observe(at(seconds), &v)
		f.Forecasts()
		w.Observe(at(seconds), daily(seconds), 100)
	}
	for range 4 * 288 {
		tick()
	}
	if allocations := testing.AllocsPerRun(500, tick); allocations > 0 {
		t.Errorf("%g allocations a sample", allocations)
	}
	if data, err := w.MarshalBinary(); err != nil || len(data) > 8<<10 {
		t.Errorf("a watcher takes %d bytes: %v", len(data), err)
	}
}

func TestAnyInputGivesSaneOutput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, now := forecast.New(), start
		number := rapid.OneOf(rapid.Float64Range(0, ram), rapid.Float64(), rapid.SampledFrom([]float64{0, 1e-30, ram, math.NaN()}))
		var v signal.Values
		v.Set(signal.MemTotal, ram)
		for range 60 {
			now = now.Add(rapid.SampledFrom([]time.Duration{0, time.Second, 5 * time.Minute, -time.Hour, 9000 * time.Hour}).Draw(t, "step"))
			v.Set(signal.MemAvailable, rapid.Float64Range(0, ram).Draw(t, "available"))
			v.Set(rapid.SampledFrom([]signal.ID{signal.MemTotal, signal.SwapUsed, signal.SwapTotal, signal.Uptime, signal.CPU}).Draw(t, "id"), number.Draw(t, "x"))
			f.Observe(now, &v)
			forecasts, _ := f.Forecasts()
			for _, p := range forecasts {
				if !(0 <= p.Low && p.Low <= p.Available && p.Available <= p.High && p.SwapUsed >= 0) {
					t.Fatalf("%+v", p)
				}
			}
		}
		data, err := f.MarshalBinary()
		if err = errors.Join(err, forecast.New().UnmarshalBinary(data)); err != nil {
			t.Fatal(err)
		}
	})
}

func saved(t testing.TB) (forecaster, watcher []byte) {
	f := forecast.New()
	var w forecast.Watcher
	host{every: 300, until: hour, free: leak(0, hour), cpu: daily}.each(func(seconds float64, now time.Time, v *signal.Values) {
		f.Observe(now, v)
		w.Observe(now, seconds, hour)
	})
	forecaster, err := f.MarshalBinary()
	watcher, err2 := w.MarshalBinary()
	if err = errors.Join(err, err2); err != nil {
		t.Fatal(err)
	}
	return forecaster, watcher
}

func TestDamagedStateIsRefusedAndHarmless(t *testing.T) {
	good, watcher := saved(t)
	f := forecast.New()
	if err := f.UnmarshalBinary(good); err != nil {
		t.Fatal(err)
	}
	flipped := bytes.Clone(good)
	flipped[len(good)/2] ^= 1
	empty := durable.Format[int]{Name: "forecaster", Version: 1}.Seal([]byte{0xa0})
	for name, data := range map[string][]byte{"cut": good[:len(good)-9], "flipped": flipped, "a watcher": watcher, "empty": empty} {
		if f.UnmarshalBinary(data) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	if after, _ := f.MarshalBinary(); !bytes.Equal(after, good) {
		t.Error("a refused state changed the forecaster")
	}
}

// FuzzRestore patches a saved state and seals it again, so as to get past the checksum.
func FuzzRestore(f *testing.F) {
	forecaster, watcher := saved(f)
	for offset := range uint(20) {
		f.Add(offset*997, []byte{byte(offset)})
	}
	f.Fuzz(func(t *testing.T, offset uint, patch []byte) {
		patched := func(name string, sealed []byte) []byte {
			format := durable.Format[int]{Name: name, Version: 1}
			payload, err := format.Unseal(bytes.Clone(sealed))
			if err != nil {
				t.Fatal(err)
			}
			copy(payload[offset%uint(len(payload)):], patch)
			return format.Seal(payload)
		}
		var w forecast.Watcher
		restored := forecast.New()
		if restored.UnmarshalBinary(patched("forecaster", forecaster)) != nil && w.UnmarshalBinary(patched("watcher", watcher)) != nil {
			return
		}
		host{every: 300, until: 2 * hour, free: leak(0, 2*hour), cpu: daily}.each(func(seconds float64, now time.Time, v *signal.Values) {
			restored.Observe(now.Add(time.Hour), v).Reason("memory", forecast.Bytes)
			restored.Forecasts()
			w.Observe(now.Add(time.Hour), seconds, hour)
		})
	})
}

// BenchmarkSample is the agent's work for one sample, with learning, at its usual interval.
func BenchmarkSample(b *testing.B) {
	h, f := busy, forecast.New()
	h.every, h.until = 15, 15*float64(b.N)
	h.each(func(_ float64, now time.Time, v *signal.Values) {
		f.Observe(now, v)
		f.Forecasts()
	})
}
