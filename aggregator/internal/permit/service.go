package permit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/wire"
)

// ErrNoPermit is the answer to releasing a permit that is not held.
var ErrNoPermit = errors.New("holds no permit")

// Service is one aggregator's part in permits. Every replica shows and controls them; only the leader grants.
type Service struct {
	broker   *broker.Broker
	ledgers  *store.Table[ledger]
	trail    *trail
	restored time.Time // when the store last came from a backup
	fleet    func() *fleet.Snapshot
	log      zerolog.Logger
	now      func() time.Time
	config   atomic.Pointer[Config]
	leader   atomic.Pointer[leader] // nil on a follower
}

// New makes the service. It grants nothing until Run is called.
func New(ctx context.Context, b *broker.Broker, config Config, snapshot func() *fleet.Snapshot, log zerolog.Logger) (*Service, error) {
	s := &Service{
		broker: b, fleet: snapshot, log: log, now: time.Now, trail: newTrail(b.Store),
		ledgers: store.NewTable(b.Store, ledgerFormat),
	}
	s.Reload(config)
	var err error
	if s.restored, err = b.Store.RestoredAt(ctx); err != nil {
		return nil, err
	}
	return s, s.found(ctx)
}

// Reload replaces the configuration. Permits already held stay, and count against the new limits.
func (s *Service) Reload(config Config) { s.config.Store(&config) }

// Run follows the audit trail, and grants permits whenever this replica leads, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	following.Go(func() {
		if err := s.trail.follow(ctx); err != nil {
			s.log.Error().Err(err).Msg("the audit trail is incomplete on this replica")
		}
	})
	s.broker.Lead(ctx, func(term *broker.Term) {
		l := s.newLeader(term.Number, term.Held)
		l.lead(term.Context(), func() error { return broker.ServeAsLeader(term, wire.VerbPermit, l.handle) })
	})
	return nil
}

// change applies an operator's order, and records the entry that it returns.
func (s *Service) change(ctx context.Context, apply func(*ledger, time.Time) ([]Entry, error)) error {
	for {
		l, revision, _, err := s.load(ctx)
		if err != nil {
			return err
		}
		entries, err := apply(l, s.now())
		if err != nil {
			return err
		}
		switch _, err = s.ledgers.Swap(ctx, ledgerKey, l, revision); {
		case err == nil:
			s.audit(ctx, entries)
			return nil
		case !errors.Is(err, store.ErrConflict):
			return fmt.Errorf("storing the permits: %w", err)
		}
	}
}

// audit records changes that have been made already, so a failure only goes to the log.
func (s *Service) audit(ctx context.Context, entries []Entry) {
	for _, e := range entries {
		s.log.Warn().Str("node", e.Node).Str("reason", e.Reason).Msg("permits: " + string(e.Event))
		if err := s.trail.add(ctx, e, e.Time); err != nil {
			s.log.Error().Err(err).Msg("that is missing from the audit trail")
		}
	}
}

// Pause stops all granting. Once it returns, no leader grants or confirms a permit.
func (s *Service) Pause(ctx context.Context, reason string) error {
	return s.change(ctx, func(l *ledger, now time.Time) ([]Entry, error) {
		l.Paused = &Stop{now, reason}
		return []Entry{{Time: now, Event: EventPaused, Reason: reason}}, nil
	})
}

// Resume lifts the pause. It leaves a tripped breaker as it is.
func (s *Service) Resume(ctx context.Context) error {
	return s.change(ctx, func(l *ledger, now time.Time) ([]Entry, error) {
		if l.Paused == nil {
			return nil, nil
		}
		l.Paused = nil
		return []Entry{{Time: now, Event: EventResumed}}, nil
	})
}

// ResetBreaker forgets the run of failures.
func (s *Service) ResetBreaker(ctx context.Context) error {
	return s.change(ctx, func(l *ledger, now time.Time) ([]Entry, error) {
		l.Tripped, l.Failing = nil, nil
		return []Entry{{Time: now, Event: EventReset}}, nil
	})
}

// Release stops a node's permit from counting.
func (s *Service) Release(ctx context.Context, node string) error {
	return s.change(ctx, func(l *ledger, now time.Time) ([]Entry, error) {
		p := l.find(node)
		if p == nil {
			return nil, fmt.Errorf("%q %w", node, ErrNoPermit)
		}
		entry := p.entry(now, EventReleased, "by an operator, while "+string(p.State))
		l.remove(node)
		return []Entry{entry}, nil
	})
}

// Status is how permits stand.
type Status struct {
	Paused     *Stop     `json:"paused,omitempty"`
	Tripped    *Stop     `json:"tripped,omitempty" doc:"Present while the breaker stops granting"`
	Failing    []string  `json:"failing" doc:"The nodes on which remedies have failed since one last helped"`
	Doubt      time.Time `json:"doubt,omitzero" doc:"Present if the record of permits was lost: none is granted before this time"`
	FleetLimit int       `json:"fleet_limit"`
	Permits    []Permit  `json:"permits"`
	Waiting    []Waiter  `json:"waiting" doc:"The most urgent of the waiting nodes. Only the leading replica knows them"`
	Queued     int       `json:"queued" doc:"The number of waiting nodes, on the leading replica"`
}

// Status reads the ledger, so it shows every change that any replica has acknowledged.
func (s *Service) Status(ctx context.Context) (Status, error) {
	l, _, _, err := s.load(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{
		Paused: l.Paused, Tripped: l.Tripped, FleetLimit: s.config.Load().Fleet.of(s.fleet().Len()),
		Failing: append([]string{}, l.Failing...), Permits: append([]Permit{}, l.Permits...), Waiting: []Waiter{},
	}
	if l.Doubt.After(s.now()) {
		status.Doubt = l.Doubt
	}
	if leader := s.leader.Load(); leader != nil {
		status.Waiting, status.Queued = leader.waiting()
	}
	return status, nil
}
