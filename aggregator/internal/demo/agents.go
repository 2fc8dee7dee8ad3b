// Package demo runs the whole system on one machine: the aggregator, this
// host's real agent, and a simulated fleet that reports over the real NATS.
package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/forecast"
	"github.com/nodecast/nodecast/models/sim"
)

const (
	// sampleEvery is as sparse as the forecaster is meant to work with.
	sampleEvery = 10 * time.Minute
	// forecastLead is how long before the present the forecasters start: the day
	// that the dashboard shows, and one before it to learn their errors from.
	forecastLead = 48 * time.Hour
	culprit      = "simulated.service"
)

// agent stands in for the agent of a simulated node. Its hints come from the
// real trend watcher and its forecasts from the real forecaster, which see only
// the node's samples. Like a fresh install, it only observes.
type agent struct {
	node     *sim.Node
	watcher  forecast.Watcher
	memory   *forecast.Forecaster // nil until forecastLead
	outlook  forecast.Hint
	told     hint.State // the worst alarm of this episode that it has said what it would do about
	sampled  time.Time
	booted   time.Time
	alive    time.Time // the last sample while up
	events   []wire.Event
	seq      uint64
	interval time.Duration // as last announced
}

// sample takes a reading at t, and notes a reboot as the real agent would.
func (a *agent) sample(t time.Time) (signal.Values, bool) {
	a.sampled = t
	values, up := a.node.Sample(t)
	if !up {
		return values, false
	}
	status := a.node.Status(t)
	if !status.Booted.Equal(a.booted) {
		if !a.booted.IsZero() {
			a.events = append(a.events, wire.Event{
				Kind: wire.EventUncleanBoot, Time: wire.At(status.Booted), Since: wire.At(a.alive), Detail: "a simulated crash",
			})
		}
		a.watcher.Reset()
		a.booted, a.seq, a.interval = status.Booted, 0, 0
	}
	get := func(id signal.ID) float64 {
		x, _ := values.Get(id)
		return x
	}
	a.alive = t
	a.outlook = a.watcher.Observe(t, get(signal.MemTotal)-get(signal.MemAvailable)+get(signal.SwapUsed), get(signal.MemTotal)+get(signal.SwapTotal))
	if a.memory == nil && time.Since(t) < forecastLead {
		a.memory = forecast.New()
	}
	if a.memory != nil {
		// Hundreds of networks learning at once would delay the demo, so only those of troubled nodes do.
		a.memory.PauseTraining(a.outlook.State < hint.Aging)
		a.memory.Observe(t, &values)
	}
	a.observe(t)
	return values, true
}

// observe tells what the agent would have done, once for each state of an episode.
func (a *agent) observe(t time.Time) {
	switch state := a.outlook.State; {
	case state < hint.Aging:
		a.told = hint.OK
	case state.Alarm() && state > a.told:
		a.told = state
		a.events = append(a.events, wire.Event{Kind: wire.EventAction, Time: wire.At(t), Action: &wire.Action{
			ID: fmt.Sprintf("simulated-%d", t.Unix()), Remedy: wire.RemedyRestart, Unit: culprit, Outcome: wire.OutcomeObserved,
			Reason: fmt.Sprintf("simulated, at %s: %s", state, a.outlook.Reason("memory", forecast.Bytes)),
		}})
	}
}

func (a *agent) forecasts() (out []wire.Forecast) {
	if a.memory == nil {
		return nil
	}
	if all, ok := a.memory.Forecasts(); ok {
		for _, f := range all {
			out = append(out, wire.Forecast{Ahead: uint32(f.Ahead.Seconds()), Value: float32(f.Available), Low: float32(f.Low), High: float32(f.High)})
		}
	}
	return out
}

// report is what the node sends at t, or nil while it is down.
func (a *agent) report(t time.Time, interval time.Duration) *wire.Report {
	for !a.sampled.IsZero() && t.Sub(a.sampled) > sampleEvery {
		a.sample(a.sampled.Add(sampleEvery))
	}
	values, up := a.sample(t)
	if !up {
		return nil
	}
	values.Set(signal.Hint, float64(a.outlook.State))
	a.seq++
	r := &wire.Report{
		Version: wire.ReportVersion, Epoch: uint64(a.booted.Unix()), Seq: a.seq, Boot: fmt.Sprintf("simulated-%d", a.booted.Unix()),
		Time: wire.At(t), Signals: values, Hint: wire.Hint{State: a.outlook.State, Forecast: a.forecasts()}, Events: a.events,
	}
	a.events = nil
	if a.outlook.State >= hint.Aging {
		r.Hint.Resource, r.Hint.Exhaustion = "memory", wire.At(a.outlook.Exhaustion)
		r.Hint.Culprit, r.Hint.Reason = culprit, a.outlook.Reason("memory", forecast.Bytes)
	}
	if a.interval != interval {
		a.interval, r.Profile = interval, &wire.Profile{Agent: cli.Version(), Simulated: true, Interval: uint32(interval.Seconds())}
		for i, name := range sim.LabelNames {
			r.Profile.Labels = append(r.Profile.Labels, wire.Label{Name: name, Value: a.node.Labels[i]})
		}
	}
	return r
}

// fleet is the agents of all simulated nodes.
type fleet struct {
	agents    []agent
	publisher *broker.Publisher
}

func newFleet(simulated *sim.Fleet, publisher *broker.Publisher) *fleet {
	f := &fleet{agents: make([]agent, len(simulated.Nodes)), publisher: publisher}
	for i := range f.agents {
		f.agents[i].node = &simulated.Nodes[i]
	}
	return f
}

// report has every node that is up report as of t.
func (f *fleet) report(ctx context.Context, t time.Time, interval time.Duration) error {
	for i := range f.agents {
		a := &f.agents[i]
		if r := a.report(t, interval); r != nil {
			if err := f.publisher.Publish(ctx, a.node.Name, r); err != nil {
				return fmt.Errorf("reporting for %s: %w", a.node.Name, err)
			}
		}
	}
	return nil
}
