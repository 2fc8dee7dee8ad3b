package ingest

import (
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// A trace holds a day at five minutes, and a new node's first reports as they come.
	tracePoints, traceEvery, traceEager = 288, 5 * time.Minute, 15
	// The first tracedNodes nodes are always traced, and as many again while
	// they are aging or worse. That is at most 80 MB.
	tracedNodes = 4096
	// traceAhead is the forecast that a trace keeps, in seconds.
	traceAhead = 3600
)

// TracePoint is a node's available memory at some time, and what its agent
// then expected an hour later. Forecast.Ahead is zero if it did not say.
type TracePoint struct {
	Time      wire.Millis
	Available float32
	Forecast  wire.Forecast
}

// Trace copies a node's recent memory, oldest first. It is for display and is not stored.
func (l *Ledger) Trace(id fleet.ID) []TracePoint { return slices.Clone(l.traces[id]) }

func (l *Ledger) trace(id fleet.ID, r *wire.Report, at wire.Millis) {
	points := l.traces[id]
	if id >= tracedNodes && (r.Hint.State <= hint.OK || points == nil && len(l.traces) >= 2*tracedNodes) {
		if points != nil {
			delete(l.traces, id)
		}
		return
	}
	available, ok := r.Signals.Get(signal.MemAvailable)
	if n := len(points); !ok || n >= traceEager && between(points[n-1].Time, at) < traceEvery {
		return
	}
	point := TracePoint{Time: at, Available: float32(available)}
	if i := slices.IndexFunc(r.Hint.Forecast, func(f wire.Forecast) bool { return f.Ahead == traceAhead }); i >= 0 {
		point.Forecast = r.Hint.Forecast[i]
	}
	if len(points) == tracePoints {
		points = slices.Delete(points, 0, 1)
	}
	l.traces[id] = append(points, point)
}
