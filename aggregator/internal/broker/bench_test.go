package broker_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/broker/brokertest"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

func cpuTime(b *testing.B) time.Duration {
	var used syscall.Rusage
	ok(b, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// BenchmarkTransport takes one report from each of 500,000 nodes all the way:
// encoded, through TLS and the gate, synced, acknowledged, read back and decoded.
func BenchmarkTransport(b *testing.B) {
	const nodes = 500_000
	ctx, hub := b.Context(), brokertest.Start(b)
	p, err := broker.NewPublisher(ctx, hub.State(), 4)
	ok(b, err)
	defer p.Close()
	r := wire.Report{Epoch: 1, Boot: "5f0c1b0e-52c1-4d0a-9d3b-7a55d2f0c9aa", Time: wire.At(time.Now()), Hint: wire.Hint{Forecast: make([]wire.Forecast, 5)}}
	for id := range signal.ID(32) {
		r.Signals.Set(id, 1.1*float64(id))
	}
	var position uint64
	start := cpuTime(b)
	for b.Loop() {
		read := make(chan error)
		go func() {
			left, decoded := nodes, new(wire.Report)
			read <- hub.Store.Consume(ctx, position, func(batch store.Batch) error {
				for _, d := range batch.Reports {
					if err := wire.DecodeReport(d.Data, decoded); err != nil {
						return err
					}
				}
				if position, left = batch.Position, left-len(batch.Reports); left <= 0 {
					return context.Canceled
				}
				return nil
			})
		}()
		r.Seq++
		for node := range nodes {
			ok(b, p.Publish(ctx, fmt.Sprintf("node-%06d.example.org", node), &r))
		}
		ok(b, p.Flush(ctx))
		fails(b, <-read, context.Canceled.Error())
	}
	b.ReportMetric(float64(b.N*nodes)/b.Elapsed().Seconds(), "reports/s")
	b.ReportMetric(float64((cpuTime(b)-start).Microseconds())/float64(b.N*nodes), "CPU-µs/report")
}
