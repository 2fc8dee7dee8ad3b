// Package gate is where nodes' messages enter an aggregator. It holds each node
// to its rate before anything is stored, so that a flood can neither evict nor
// delay the reports of others, and it stores reports in bundles, so that every
// one is on disk before it is acknowledged.
package gate

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"golang.org/x/time/rate"

	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
)

// Queue is the NATS queue group in which aggregators share work.
const Queue = "aggregators"

const (
	// A node may send 8 KiB of reports a second, which is 500 times the usual,
	// and 2 MiB at once, which is over two days' worth. Small reports count as
	// minReportBytes.
	byteCost       = time.Second / (8 << 10)
	reportBurst    = 256 * time.Second
	minReportBytes = 512
	// A node may make 20 requests a second, and 100 at once.
	askCost, askBurst = 50 * time.Millisecond, 5 * time.Second
	// backlogRate is the reports a second that one aggregator takes from nodes
	// that are catching up: a third of what it can ingest.
	backlogRate = 10_000
	// commitInterval is the least time between bundles that are not full.
	commitInterval = 25 * time.Millisecond
	// maxWaiting bounds the bundles in memory while JetStream is slow.
	maxWaiting = 16
	// receiptLife is how long a sender can be expected to wait for a receipt.
	receiptLife = 10 * time.Second
)

// Stats count what has come to the gate since it opened.
type Stats struct {
	Stored    uint64 // reports
	Unstored  uint64 // reports that JetStream did not take; their nodes send them again
	Deferred  uint64 // reports put off until the fleet has caught up
	Malformed uint64 // parcels and requests that could not be read, or that named another's inbox
	Throttled uint64 // parcels and requests past their node's rate
	Expelled  uint64 // times that a flooding node was disconnected
}

// Log is where reports are stored.
type Log interface {
	Append(context.Context, store.Bundle) error
}

// Gate takes reports and requests from a connection to the nodes' account.
type Gate struct {
	conn          *nats.Conn
	log           zerolog.Logger
	expel         func(wire.Sender)
	reports, asks *allowance
	backlog       *rate.Limiter
	working       chan struct{} // one for each request being handled

	mu      sync.Mutex
	waiting []*bundle
	arrived chan struct{}

	stored, unstored, deferred, malformed, throttled, expelled atomic.Uint64
}

// bundle is parcels that wait to be stored, and where their receipts go.
type bundle struct {
	data    store.Bundle
	replies []string
	reports uint64
	newest  time.Time
}

// New makes a gate. It calls expel, which must not block, to disconnect a node that floods.
func New(conn *nats.Conn, log zerolog.Logger, expel func(wire.Sender)) *Gate {
	now := time.Now()
	return &Gate{
		conn: conn, log: log, expel: expel,
		reports: newAllowance(now, reportBurst), asks: newAllowance(now, askBurst),
		backlog: rate.NewLimiter(backlogRate, backlogRate),
		working: make(chan struct{}, maxRequests), arrived: make(chan struct{}, 1),
	}
}

// Stats returns the counts so far.
func (g *Gate) Stats() Stats {
	return Stats{
		Stored: g.stored.Load(), Unstored: g.unstored.Load(), Deferred: g.deferred.Load(),
		Malformed: g.malformed.Load(), Throttled: g.throttled.Load(), Expelled: g.expelled.Load(),
	}
}

// Barred reports whether a sender was expelled too lately to be let back in.
func (g *Gate) Barred(sender wire.Sender) bool {
	now := time.Now()
	return g.reports.barred(now, sender) || g.asks.barred(now, sender)
}

// screen charges a message to its sender, and says what to do with it.
func (g *Gate) screen(now time.Time, msg *nats.Msg, budget *allowance, cost time.Duration) (wire.Sender, verdict) {
	sender, ownInbox := wire.Origin(msg.Subject, msg.Reply)
	v := budget.spend(now, sender, cost)
	if v != allowed {
		g.throttled.Add(1)
	}
	if v == expelled {
		g.expelled.Add(1)
		g.log.Warn().Str("node", string(sender)).Msg("disconnecting a node that floods")
		g.expel(sender)
	}
	if !ownInbox {
		g.malformed.Add(1)
		return sender, ignored
	}
	return sender, v
}

func (g *Gate) answer(subject string, data []byte) {
	_ = g.conn.Publish(subject, data) // a node that hears nothing asks again
}

// TakeReports starts to take reports, which wait for Commit.
func (g *Gate) TakeReports() error {
	_, err := g.conn.QueueSubscribe(wire.AnySender.Reports(), Queue, func(msg *nats.Msg) {
		if receipt := g.take(time.Now(), msg); receipt != "" {
			g.answer(msg.Reply, []byte(receipt))
		}
	})
	return err
}

// take puts a parcel in a bundle, or returns the receipt, if any, that refuses it.
func (g *Gate) take(now time.Time, msg *nats.Msg) wire.Receipt {
	parcel := wire.Parcel(msg.Data)
	reports, badParcel := parcel.Check()
	cost := time.Duration(max(len(parcel), max(reports, 1)*minReportBytes)) * byteCost
	sender, v := g.screen(now, msg, g.reports, cost)
	if v == throttled {
		return wire.Throttled
	} else if v != allowed {
		return ""
	}
	node, badName := sender.Node()
	if badParcel != nil || badName != nil {
		g.malformed.Add(1)
		return wire.Malformed
	}
	if reports > 1 && !g.backlog.AllowN(now, reports) || !g.enqueue(now, node, msg, reports) {
		g.deferred.Add(uint64(reports))
		g.reports.refund(sender, cost-cost/refusalShare)
		return wire.Busy
	}
	return ""
}

func (g *Gate) enqueue(now time.Time, node string, msg *nats.Msg, reports int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n := len(g.waiting); n == 0 || g.waiting[n-1].data.Full() {
		if n == maxWaiting {
			return false
		}
		g.waiting = append(g.waiting, &bundle{})
	}
	b := g.waiting[len(g.waiting)-1]
	b.data, b.replies, b.newest = b.data.Add(node, now, msg.Data), append(b.replies, msg.Reply), now
	b.reports += uint64(reports)
	select {
	case g.arrived <- struct{}{}:
	default:
	}
	return true
}

// Commit stores the waiting reports and sends their receipts, until ctx ends.
func (g *Gate) Commit(ctx context.Context, to Log) {
	for bus.Sleep(ctx, commitInterval) {
		select {
		case <-ctx.Done():
		case <-g.arrived:
		}
		g.mu.Lock()
		waiting := g.waiting
		g.waiting = nil
		g.mu.Unlock()
		for _, b := range waiting {
			g.commit(ctx, to, b)
		}
	}
}

func (g *Gate) commit(ctx context.Context, to Log, b *bundle) {
	ctx, cancel := context.WithDeadline(ctx, b.newest.Add(receiptLife))
	defer cancel()
	receipt, count := []byte(wire.Stored), &g.stored
	if err := to.Append(ctx, b.data); err != nil {
		receipt, count = []byte(wire.Unstored), &g.unstored
		if !errors.Is(err, context.Canceled) {
			g.log.Error().Err(err).Msg("cannot store reports; agents keep them and will send them again")
		}
	}
	count.Add(b.reports)
	for _, reply := range b.replies {
		g.answer(reply, receipt)
	}
}
