//go:build e2e

package scale

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// connections are shared by the simulated nodes.
const connections = 4

// generator sends the nodes' reports in turn.
type generator struct {
	*madeUp
	state  string
	sent   atomic.Int64
	alarms uint64
}

// run sends so many reports a second, or as many as are taken for zero, until stop is called.
func (g *generator) run(b *testing.B, rate float64) (stop func()) {
	publisher, err := broker.NewPublisher(b.Context(), g.state, connections)
	harness.Must(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error, 1)
	go func() {
		var report wire.Report
		for start, before := time.Now(), g.sent.Load(); ; g.sent.Add(1) {
			sent := g.sent.Load()
			for rate > 0 && float64(sent-before) > rate*time.Since(start).Seconds() && bus.Sleep(ctx, 10*time.Millisecond) {
			}
			node := int(sent) % len(g.names)
			g.report(node, uint64(2+int(sent)/len(g.names)), time.Now(), &report)
			if err := publisher.Publish(ctx, g.names[node], &report); err != nil {
				done <- err
				return
			}
		}
	}()
	return func() {
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			b.Fatal(err)
		}
		harness.Must(b, publisher.Flush(b.Context()))
		publisher.Close()
	}
}

// turnCritical sends one report, in an epoch of its own so as not to disturb the node's others.
func (g *generator) turnCritical(b *testing.B, publisher *broker.Publisher, node int) {
	var report wire.Report
	g.alarms++
	g.report(node, g.alarms+1, time.Now(), &report)
	report.Epoch, report.Hint.State, report.Hint.Resource = 2, hint.Critical, "memory"
	harness.Must(b, publisher.Publish(b.Context(), g.names[node], &report))
}
