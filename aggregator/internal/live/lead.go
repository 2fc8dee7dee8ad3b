package live

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/checkpoint"
	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/dataset"
)

// judgeEvery is how soon an event becomes a record.
const judgeEvery = 500 * time.Millisecond

// lead does what only one aggregator may, until its term ends. A leader that
// was paused past its term can do no harm: every write swaps a known revision.
func (n *session) lead(ctx context.Context) {
	if await(ctx, func() bool { return n.heard().caughtUp }) != nil {
		return
	}
	var loops sync.WaitGroup
	loops.Go(func() { n.models.Lead(ctx, source{n}) })
	loops.Go(func() {
		for bus.Sleep(ctx, judgeEvery) {
			if err := n.judgeAll(ctx); err != nil && ctx.Err() == nil {
				n.faults.Error().Err(err).Msg("cannot write a record yet")
			}
		}
	})
	loops.Go(func() {
		for last := time.Now(); bus.Sleep(ctx, judgeEvery); {
			if time.Since(last) < n.config.Load().Storage.CheckpointEvery.Duration {
				continue
			}
			last = time.Now()
			if err := n.checkpoint(ctx); err != nil && !errors.Is(err, errBehind) && ctx.Err() == nil {
				n.faults.Error().Err(err).Msg("cannot write a checkpoint; the last one and the reports since are kept")
			}
		}
	})
	loops.Wait()
}

func (n *session) checkpoint(ctx context.Context) error {
	n.saving.Lock()
	defer n.saving.Unlock()
	return n.save(ctx, nil)
}

// save writes a checkpoint, with some more roll-ups. The caller holds saving.
func (n *session) save(ctx context.Context, more []history.Rollup) error {
	previous, err := n.reach(ctx)
	if err != nil {
		return err
	}
	now := time.Now().UTC()
	n.mu.Lock()
	if n.ledger.Position == previous.Position && !n.imported {
		n.mu.Unlock()
		return nil
	}
	c := checkpoint.Contents{Time: now, Ledger: n.ledger.Capture(), Track: n.track.Load(), Imported: n.imported}
	n.mu.Unlock()
	// The checkpoint says that these reports need not be read again, so what they told goes on record first.
	if err := n.judgeNotices(ctx, c.Ledger.Position); err != nil {
		return err
	}
	c.Ledger.Closed = append(c.Ledger.Closed, more...)
	c.Retention = history.Retention{
		Now: history.HourOf(wire.At(now)), Days: ingest.MaxDays + 1, Bytes: n.config.Load().Storage.historyBytes(),
		Wanted: func(id fleet.ID, t wire.Millis) bool { return n.ledger.Features.Wanted(dataset.NodeID(id), t.Time()) },
	}
	m, err := n.keeper.Save(ctx, previous, c)
	if err != nil {
		return err
	}
	if m.Index.Bytes() > c.Retention.Bytes {
		n.faults.Warn().Msg("the last three days of history alone pass their part of storage.disk_budget; raise it")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.manifest, n.imported = m, false
	n.ledger.Stored(m.Position)
	return nil
}
