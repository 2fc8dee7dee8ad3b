//go:build e2e

package scale

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/checkpoint"
	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/aggregator/internal/track"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const (
	signals, labels = 32, 24 // the hint is one of the signals
	rackSize        = 40
	// One node in a thousand fails each day, as in the paper, but enough for MING to be chosen.
	dailyFailures, leastFailures = 0.001, 400
	warning                      = 40 * time.Hour
)

// madeUp is a fleet in which nothing compresses well, and in which two signals
// move together before a failure. Each is as often high in a healthy node, so
// MING, the costlier model, is the one that serves.
type madeUp struct {
	names    []string
	failures map[int]time.Time
	start    time.Time
}

func makeUp(nodes, days int) *madeUp {
	f := &madeUp{names: make([]string, nodes), failures: map[int]time.Time{}, start: time.Now().AddDate(0, 0, -days)}
	for i := range f.names {
		f.names[i] = fmt.Sprintf("sim-r%05d-n%02d.example.com", i/rackSize, i%rackSize)
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for range min(nodes/4, max(leastFailures, int(dailyFailures*float64(nodes*days)))) {
		f.failures[rng.IntN(nodes)] = f.start.Add(time.Duration(rng.Int64N(int64(days) * int64(24*time.Hour))))
	}
	return f
}

func (f *madeUp) profile(node int) *wire.Profile {
	p := &wire.Profile{Simulated: true, Interval: 60, Labels: make([]wire.Label, 0, labels)}
	for j := range labels - 2 {
		value := mix(uint64(node/rackSize*labels+j)) % uint64(3+j*j)
		p.Labels = append(p.Labels, wire.Label{Name: fmt.Sprintf("label%02d", j), Value: fmt.Sprint("value-", value)})
	}
	p.Labels = append(p.Labels, wire.Label{Name: "rack", Value: fmt.Sprint("r", node/rackSize)}, wire.Label{Name: "simulated", Value: "true"})
	return p
}

// mix is SplitMix64's finaliser.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// readings gives the first signals, in order of ID.
func (f *madeUp) readings(node int, at time.Time, out *[signals - 1]float32) {
	level, noise := mix(uint64(node)+1), mix(uint64(node)<<32^uint64(at.Unix()))
	for j := range out {
		level, noise = level*6364136223846793005+1, noise*6364136223846793005+1
		out[j] = (100 + float32(level>>57)) * (1 + float32(noise>>54)/4096)
	}
	high := node%2 == 0
	left := f.failures[node].Sub(at)
	if high {
		out[signal.CPU] *= 8
	}
	if ailing := left > 0 && left < warning; high == ailing {
		out[signal.Load1] *= 8
	}
}

func (f *madeUp) report(node int, seq uint64, at time.Time, r *wire.Report) {
	var values [signals - 1]float32
	f.readings(node, at, &values)
	*r = wire.Report{Epoch: 1, Seq: seq, Boot: "5f0c1e9a-7c1d-4a55-9d0b-3f6f1c2a8e41", Time: wire.At(at),
		Hint: wire.Hint{State: hint.OK, Forecast: forecasts}}
	for j, x := range values {
		r.Signals.Set(signal.ID(j), float64(x))
	}
	if (uint64(node)+seq)%60 == 0 || seq == 1 {
		r.Profile = f.profile(node)
	}
}

var forecasts = []wire.Forecast{
	{Ahead: 600, Value: 1.1e9, Low: 1.05e9, High: 1.2e9}, {Ahead: 1200, Value: 1.1e9, Low: 1.04e9, High: 1.2e9}, {Ahead: 3600, Value: 1.1e9, Low: 1.03e9, High: 1.3e9},
	{Ahead: 21600, Value: 1.1e9, Low: 1.02e9, High: 1.4e9}, {Ahead: 86400, Value: 1.1e9, Low: 1.01e9, High: 1.5e9},
}

// store writes the state folder that an aggregator would have after the fleet's days, which would take as long to send.
func (f *madeUp) store(b *testing.B, state string) {
	ctx := b.Context()
	nats, err := broker.Open(ctx, broker.Options{State: state, Listen: "127.0.0.1:0", Log: zerolog.Nop()})
	harness.Must(b, err)
	defer func() { harness.Must(b, nats.Close()) }()
	ledger, book := ingest.New(), outcome.NewBook(nats.Store, func() {})
	for node, at := range f.failures {
		_, _, err := book.Add(ctx, outcome.Record{Node: f.names[node], Kind: outcome.Failure, Start: at, End: at, Cause: "simulated", Source: outcome.FromImport})
		harness.Must(b, err)
	}
	var report wire.Report
	now := time.Now()
	for node, name := range f.names {
		ledger.Adopt(ingest.Profile{Name: name, First: wire.At(f.start), Labels: []ingest.LabelSet{{Since: wire.At(f.start), Labels: f.profile(node).Labels}}})
		f.report(node, 1, now, &report)
		ledger.Count(ingest.Arrival{Node: name, Received: wire.At(now), Report: &report})
	}
	written := 0
	archive := history.Archive{Write: func(ctx context.Context, data []byte) (string, error) {
		written++
		name := fmt.Sprintf("fleet/0/rollups-%d", written)
		return name, nats.Store.PutBlob(ctx, name, bytes.NewReader(data))
	}}
	var index history.Index
	rollups, means := make([]history.Rollup, len(f.names)), make(history.Means, len(f.names)*signals)
	for hour := history.HourOf(wire.At(f.start)); hour < history.HourOf(wire.At(now)); hour++ {
		var values [signals - 1]float32
		for node := range f.names {
			at, own := hour.End()-wire.Millis(node%60*1000), means[node*signals:][:signals]
			f.readings(node, at.Time(), &values)
			own[history.HintSignal] = history.Mean{Count: 60, Value: float32(hint.OK)}
			for j, x := range values {
				own[j+1] = history.Mean{Signal: uint16(j + 1), Count: 60, Value: x}
			}
			rollups[node] = history.Rollup{Node: fleet.ID(node), Time: at, Means: own}
		}
		index, err = archive.Append(ctx, index, rollups)
		harness.Must(b, err)
	}
	_, err = checkpoint.NewKeeper(nats.Store, zerolog.Nop()).Save(ctx, &checkpoint.Manifest{Index: index},
		checkpoint.Contents{Time: now, Ledger: ledger.Capture(), Track: &track.Record{}, Retention: history.Retention{Days: ingest.MaxDays, Bytes: index.Bytes()}})
	harness.Must(b, err)
}
