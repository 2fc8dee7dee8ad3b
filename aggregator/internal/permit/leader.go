package permit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/wire"
)

var errDeposed = errors.New("this aggregator no longer leads")

const (
	// fresh is how long a read of the ledger may serve for refusals. A grant never rests on it alone.
	fresh = 100 * time.Millisecond
	// sweep is how often leases are checked and the audit trail trimmed.
	sweep = time.Second
)

// leader answers nodes for one term. It writes its term to the ledger before
// anything else, and each grant is a compare-and-set, so a leader that was
// paused and has been replaced finds that its write fails.
type leader struct {
	*Service
	term uint64
	held func() bool

	mu sync.Mutex
	desk
	cached   *ledger
	revision uint64
	read     time.Time
}

func (s *Service) newLeader(term uint64, held func() bool) *leader {
	return &leader{Service: s, term: term, held: held, desk: desk{queue: newQueue()}}
}

// lead claims the ledger, starts serving, and sweeps until ctx ends. What fails is tried again.
func (l *leader) lead(ctx context.Context, serve func() error) {
	defer l.leader.CompareAndSwap(l, nil)
	tick := time.NewTicker(sweep)
	defer tick.Stop()
	var last string
	for serving := false; ctx.Err() == nil; {
		var err error
		if serving {
			err = errors.Join(l.expire(ctx), l.trail.trim(ctx))
		} else if err = l.claim(ctx); err == nil {
			err = serve()
			serving = err == nil
			l.leader.Store(l)
		}
		if err != nil && ctx.Err() == nil && err.Error() != last {
			l.log.Error().Err(err).Msg("permits")
		}
		last = fmt.Sprint(err)
		select {
		case <-ctx.Done():
		case <-tick.C:
		}
	}
}

func (l *leader) claim(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.refresh(ctx); err != nil {
		return err
	}
	l.opened = l.now()
	return l.commit(ctx, l.cached.clone())
}

func (l *leader) refresh(ctx context.Context) (err error) {
	var doubted bool
	if l.cached, l.revision, doubted, err = l.load(ctx); err != nil {
		return err
	}
	l.read = l.now()
	if !doubted {
		return nil
	}
	l.log.Warn().Time("until", l.cached.Doubt).Bool("paused", l.cached.Paused != nil).
		Msg("the record of permits is lost or comes from a backup; none is granted until a full lease has passed")
	return l.commit(ctx, l.cached.clone())
}

func (l *leader) commit(ctx context.Context, next *ledger) error {
	l.cached = nil
	if !l.held() {
		return errDeposed
	}
	next.Term = l.term
	revision, err := l.ledgers.Swap(ctx, ledgerKey, next, l.revision)
	if err != nil {
		return fmt.Errorf("storing the permits: %w", err)
	}
	l.cached, l.revision, l.read = next, revision, l.now()
	return nil
}

// transact applies a rule to the ledger as it was at most maxAge ago, and stores any change before it returns.
func (l *leader) transact(ctx context.Context, maxAge time.Duration, rule func(*ledger) answer) (a answer, err error) {
	defer func() { l.audit(ctx, a.entries) }()
	l.mu.Lock()
	defer l.mu.Unlock()
	for ctx.Err() == nil {
		if l.cached == nil || l.now().Sub(l.read) >= maxAge {
			err = l.refresh(ctx)
		}
		if err == nil && (l.cached.Term > l.term || !l.held()) {
			err = errDeposed
		}
		if err == nil {
			next := l.cached.clone()
			if a = rule(next); a.changed {
				err = l.commit(ctx, next)
			}
		}
		if err == nil {
			return a, nil
		}
		if !errors.Is(err, store.ErrConflict) {
			return answer{}, err
		}
	}
	return answer{}, ctx.Err()
}

func (l *leader) handle(ctx context.Context, node string, request *wire.PermitRequest) (*wire.PermitReply, error) {
	if err := request.Validate(); err != nil {
		return nil, err
	}
	maxAge := fresh
	if request.Op == wire.PermitDone {
		maxAge = 0 // the node will not say it twice
	}
	a, err := l.transact(ctx, maxAge, func(next *ledger) answer {
		return l.answer(next, question{request, node, l.config.Load(), l.fleet(), l.now()})
	})
	return &a.PermitReply, err
}

func (l *leader) expire(ctx context.Context) error {
	_, err := l.transact(ctx, sweep, func(next *ledger) (a answer) {
		now, config := l.now(), l.config.Load()
		l.queue.forget(now)
		// A node cannot be blamed for a lease that it had no leader to renew with.
		if now.Sub(l.opened) > config.Lease.Duration/2 {
			a.entries = next.expire(config.Breaker, now)
		}
		a.entries = append(a.entries, next.releaseRetired(l.fleet().Retired, now)...)
		a.changed = len(a.entries) > 0
		return a
	})
	return err
}

// waiting lists the head of the queue, and gives its length.
func (l *leader) waiting() ([]Waiter, int) {
	const shown = 100
	l.mu.Lock()
	defer l.mu.Unlock()
	head := []Waiter{}
	l.queue.order.Ascend(func(w *Waiter) bool {
		head = append(head, *w)
		return len(head) < shown
	})
	return head, l.queue.order.Len()
}
