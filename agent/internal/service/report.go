package service

import (
	"time"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/probe"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/forecast"
)

// means averages each signal over the time for which it was present.
type means struct {
	sum, seconds [signal.Count]float64
	any          bool
}

func (m *means) add(s, before *probe.Sample) {
	span := time.Millisecond // of a boot's first sample
	if before != nil && before.Boot == s.Boot {
		span = max(s.Uptime-before.Uptime, span)
	} else {
		*m = means{}
	}
	m.any = true
	for id, x := range s.Signals.All() {
		m.sum[id] += float64(x) * span.Seconds()
		m.seconds[id] += span.Seconds()
	}
}

// take gives the means and starts afresh. With nothing added since the last time, the last sample stands.
func (m *means) take(last *probe.Sample) signal.Values {
	if !m.any {
		return last.Signals
	}
	var v signal.Values
	for id := range signal.Count {
		if m.seconds[id] > 0 {
			v.Set(id, m.sum[id]/m.seconds[id])
		}
	}
	v.Set(signal.Uptime, last.Uptime.Seconds()) // goes with the report's time
	*m = means{}
	return v
}

func setState(v *signal.Values, state hint.State) {
	if state != hint.Unknown {
		v.Set(signal.Hint, float64(state))
	}
}

func hintOf(f finding.Finding, forecasts []forecast.Forecast) wire.Hint {
	h := wire.Hint{State: f.State, Resource: f.Resource.String(), Exhaustion: wire.At(f.Exhaustion), Culprit: f.Culprit.String()}
	if f.State != hint.OK {
		h.Reason = f.Reason
	}
	for _, ahead := range forecasts {
		h.Forecast = append(h.Forecast, wire.Forecast{
			Ahead: uint32(ahead.Ahead.Seconds()), Value: float32(ahead.Available), Low: float32(ahead.Low), High: float32(ahead.High),
		})
	}
	return h
}
