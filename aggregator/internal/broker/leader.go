package broker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/durable"
)

// The leader rewrites one record. It trusts its lease for leaseLength from the
// start of its last successful write; the others take over after seeing no
// write for takeoverAfter. Each measures on its own monotonic clock, so clocks
// need only run at about the same rate, not agree.
const (
	renewInterval = time.Second
	leaseLength   = 5 * time.Second
	takeoverAfter = 6 * time.Second
	lookInterval  = 400 * time.Millisecond
	leaseKey      = "leader"
)

type lease struct {
	Holder string // empty once given up
	Term   uint64
}

var leaseFormat = durable.Format[lease]{Name: "lease", Version: 1}

// Term is one unbroken spell of leadership.
type Term struct {
	// Number is above that of every earlier term.
	Number uint64

	broker *Broker
	ctx    context.Context
	until  *atomic.Pointer[time.Time] // holds nil on the embedded server, which no other aggregator shares
}

// Context ends with the term.
func (t *Term) Context() context.Context { return t.ctx }

// Held reports whether the term still runs. Unlike Context, it is right even
// in the instant after the process wakes from a pause. The process can still
// pause after asking, so a write that must not outlive the term needs a Swap.
func (t *Term) Held() bool {
	until := t.until.Load()
	return t.ctx.Err() == nil && (until == nil || time.Now().Before(*until))
}

func (t *Term) extend(from time.Time) {
	until := from.Add(leaseLength)
	t.until.Store(&until)
}

// election is an aggregator's view of who leads.
type election struct {
	mu    sync.Mutex
	term  *Term         // our latest, which may have ended
	begun chan struct{} // closed when the next begins
}

func (e *election) latest() (*Term, <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.term, e.begun
}

func (e *election) begin(t *Term) {
	e.mu.Lock()
	defer e.mu.Unlock()
	close(e.begun)
	e.term, e.begun = t, make(chan struct{})
}

// Leading reports whether this aggregator is the leader.
func (b *Broker) Leading() bool {
	term, _ := b.election.latest()
	return term != nil && term.Held()
}

// Lead calls work once for each of this aggregator's terms, until ctx ends.
// The term that work sees also ends with ctx.
func (b *Broker) Lead(ctx context.Context, work func(*Term)) {
	for ctx.Err() == nil {
		term, begun := b.election.latest()
		if term != nil && term.Held() {
			own, cancel := context.WithCancel(term.ctx)
			stop := context.AfterFunc(ctx, cancel)
			context.AfterFunc(own, func() { stop() })
			work(&Term{Number: term.Number, broker: b, ctx: own, until: term.until})
		}
		select {
		case <-ctx.Done():
		case <-b.done:
			return
		case <-begun:
		}
	}
}

// campaign takes the lease whenever it is free, until ctx ends.
func (b *Broker) campaign(ctx context.Context) {
	leases := store.NewTable(b.Store, leaseFormat)
	var seen uint64
	var seenAt time.Time
	for wait := time.Duration(0); bus.Sleep(ctx, wait); wait = lookInterval {
		old, revision, err := leases.Get(ctx, leaseKey)
		if errors.Is(err, store.ErrNotFound) {
			old = &lease{}
		} else if err != nil {
			continue
		}
		if revision != seen {
			seen, seenAt = revision, time.Now()
		}
		if b.Clustered() && old.Holder != "" && old.Holder != b.name && time.Since(seenAt) < takeoverAfter {
			continue
		}
		start := time.Now()
		// The time keeps the number rising even if the record was lost.
		ours := &lease{Holder: b.name, Term: max(old.Term+1, uint64(start.UnixMilli()))}
		if revision, err = leases.Swap(ctx, leaseKey, ours, revision); err == nil {
			b.hold(ctx, leases, ours, revision, start)
		} else if !errors.Is(err, store.ErrConflict) && ctx.Err() == nil {
			b.complaints.Error().Err(err).Msg("cannot become the leader")
		}
	}
}

// hold runs one term.
func (b *Broker) hold(ctx context.Context, leases *store.Table[lease], ours *lease, revision uint64, start time.Time) {
	termCtx, end := context.WithCancel(ctx)
	defer end()
	term := &Term{Number: ours.Term, broker: b, ctx: termCtx, until: new(atomic.Pointer[time.Time])}
	if !b.Clustered() {
		b.election.begin(term)
		<-ctx.Done()
		return
	}
	term.extend(start)
	b.election.begin(term)
	b.log.Info().Uint64("term", term.Number).Msg("leading")
	for bus.Sleep(ctx, renewInterval) {
		start = time.Now()
		attempt, cancel := context.WithDeadline(ctx, *term.until.Load())
		renewed, err := leases.Swap(attempt, leaseKey, ours, revision)
		cancel()
		if ctx.Err() == nil && (err != nil || !term.Held()) {
			b.log.Warn().Err(err).Uint64("term", term.Number).Msg("no longer leading")
			return
		}
		if err == nil {
			revision = renewed
			term.extend(start)
		}
	}
	farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = leases.Swap(farewell, leaseKey, &lease{Term: ours.Term}, revision) // else the others wait out the lease
}
