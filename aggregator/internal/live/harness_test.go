package live

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

// running is a service on a real broker. It writes a checkpoint only when a test says so, or when it stops.
type running struct {
	*Service
	t         *testing.T
	publisher *broker.Publisher
	stop      func()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, b *broker.Broker) *running {
	t.Helper()
	cfg := DefaultConfig()
	cfg.Ranking.RetrainEvery.Duration, cfg.Storage.CheckpointEvery.Duration = 0, time.Hour
	r := &running{Service: New(b, cfg, zerolog.Nop()), t: t, publisher: must(broker.NewPublisher(t.Context(), b.State(), 1))}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		r.publisher.Close()
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(r.stop)
	r.eventually("the first ranking", func() bool { return r.Vitals().CaughtUp })
	return r
}

func (r *running) eventually(what string, done func() bool) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	if await(ctx, done) != nil {
		r.t.Fatalf("waited in vain for %s", what)
	}
}

func (r *running) session() *session { return r.view.Load().session }

func (r *running) send(node string, reports ...*wire.Report) {
	r.t.Helper()
	for _, report := range reports {
		r.check(r.publisher.Publish(r.t.Context(), node, report))
	}
}

// settle waits until all that was sent is counted, judged and ranked.
func (r *running) settle() {
	r.t.Helper()
	r.check(r.publisher.Flush(r.t.Context()))
	r.check(r.session().settle(r.t.Context()))
	r.reflect(r.t.Context(), time.Minute)
}

func (r *running) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *running) flags(node string) fleet.Flags {
	if n, ok := r.Snapshot().Find(node); ok {
		return n.Flags()
	}
	return fleet.Retired
}

func (r *running) failures() []outcome.Record {
	return must(r.Records(RecordQuery{Limit: 1000}, outcome.Failure)).Records
}

// stored describes all the history, to the precision that it is kept in.
func (r *running) stored() (rollups []string) {
	past := must(r.Past())
	r.check(past.Scan(r.t.Context(), history.Since(0), history.All, func(hour []history.Rollup) error {
		for _, rollup := range hour {
			for _, m := range rollup.Means {
				rollups = append(rollups, fmt.Sprintf("%s %d %s %d %.0f", past.Name(rollup.Node), rollup.Hour(), past.Signals[m.Signal], m.Count, m.Value))
			}
		}
		return nil
	}))
	return rollups
}

func report(seq uint64, at time.Time, labels ...wire.Label) *wire.Report {
	r := &wire.Report{Epoch: 1, Seq: seq, Boot: "first", Time: wire.At(at), Hint: wire.Hint{State: hint.OK}, Profile: &wire.Profile{Labels: labels}}
	r.Signals.Set(signal.MemAvailable, float64(6*(seq%100)))
	return r
}

// halfDay gives reports every 20 minutes, which end on the hour.
func halfDay(end time.Time) (reports []*wire.Report) {
	const count = 36
	for i := range count {
		reports = append(reports, report(uint64(i+1), end.Add(-time.Duration(count-1-i)*20*time.Minute), wire.Label{Name: "rack", Value: "r1"}))
	}
	return reports
}
