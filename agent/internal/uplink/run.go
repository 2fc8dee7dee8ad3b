package uplink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// joinPoll is how often a host that has not joined looks for a credential.
	joinPoll = 2 * time.Second
	// refreshInterval, less up to half at random, is how soon a node learns of a new CA or address.
	refreshInterval = time.Hour
	// pingTimeout is how long a server that may be frozen gets to show that it is not.
	pingTimeout = 3 * time.Second
	// A backlog starts with parcels this small, and doubles them while they are
	// stored, so that a fleet which is told to wait has wasted little.
	firstParcel = 8
)

// errRedial ends a connection that is sound, but was made with an old credential.
var errRedial = errors.New("the credential has changed")

// Run keeps the host connected and empties the spool, until ctx ends. It never gives up.
func (u *Uplink) Run(ctx context.Context) {
	backoff := bus.NodeBackoff()
	for wait := time.Duration(0); u.await(ctx, wait); {
		id, _, _ := u.current()
		if id == nil {
			wait = joinPoll
			continue
		}
		s := session{Uplink: u, id: id, parcel: firstParcel, backoff: bus.NodeBackoff()}
		err := s.run(ctx)
		if s.answered {
			backoff.Reset()
		}
		if wait = 0; !errors.Is(err, errRedial) && ctx.Err() == nil {
			u.note(err)
			wait = backoff.Next()
		}
	}
}

// await waits, but no longer than until the host joins anew. It reports false if ctx has ended.
func (u *Uplink) await(ctx context.Context, wait time.Duration) bool {
	for ; wait > 0 && bus.Sleep(ctx, min(wait, joinPoll)) && !u.rejoined(); wait -= joinPoll {
	}
	return ctx.Err() == nil
}

func (u *Uplink) rejoined() bool {
	changed := u.reload()
	if changed {
		signal(u.joins)
	}
	return changed
}

// note records the outcome of an exchange, and logs only a change.
func (u *Uplink) note(problem error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	was := u.status
	u.status.Connected, u.status.Problem = problem == nil, ""
	if problem != nil {
		u.status.Problem = problem.Error()
	}
	if problem == nil && !was.Connected {
		u.log.Info().Str("node", was.Node).Msg("connected to the fleet")
	} else if problem != nil && was.Problem == "" {
		u.log.Warn().Err(problem).Msg("out of contact with the fleet; reports are spooled")
	}
}

func (u *Uplink) setConn(conn *nats.Conn) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.conn = conn
}

// session is the life of one connection.
type session struct {
	*Uplink
	id        *identity
	conn      *nats.Conn
	answered  bool // an aggregator was heard
	refreshAt time.Time
	parcel    int // reports in the next one
	backoff   bus.Backoff
	// While held, the backlog waits, and only new reports may go ahead of it.
	held      wire.Receipt
	heldUntil time.Time
	ahead     []byte // the last report that did
}

func (s *session) run(ctx context.Context) (err error) {
	closed := make(chan struct{})
	if s.conn, err = s.id.dial(ctx, nats.ClosedHandler(func(*nats.Conn) { close(closed) })); err != nil {
		return err
	}
	s.setConn(s.conn)
	defer s.setConn(nil)
	defer s.conn.Close()
	for {
		wait, err := s.step(ctx)
		if errors.Is(err, errRedial) || ctx.Err() != nil {
			return err
		}
		if err != nil {
			s.note(fmt.Errorf("NATS at %s: %w", s.conn.ConnectedAddr(), err))
			if err := s.ping(); err != nil {
				return err
			}
			wait = s.backoff.Next()
		}
		if err := s.idle(ctx, wait, closed); err != nil {
			return err
		}
	}
}

// idle waits for a time or a new report, and fails if the connection does.
func (s *session) idle(ctx context.Context, wait time.Duration, closed <-chan struct{}) error {
	for due := time.After(wait); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-closed:
			return errors.Join(errors.New("the NATS server closed the connection"), s.conn.LastError())
		case <-s.doubt:
			if err := s.ping(); err != nil {
				return err
			}
		case <-s.wake:
			return nil
		case <-due:
			return nil
		}
	}
}

// ping tells a server that is frozen or cut off from one that has no aggregator behind it.
func (s *session) ping() error {
	if err := s.conn.FlushTimeout(pingTimeout); err != nil {
		return fmt.Errorf("the NATS server has stopped answering: %w", err)
	}
	return nil
}

// step does what is due, and returns how long there is until more is.
func (s *session) step(ctx context.Context) (time.Duration, error) {
	if s.rejoined() {
		return 0, errRedial
	}
	wait, err := s.deliver(ctx)
	if err == nil && time.Now().After(s.refreshAt) {
		err = s.refresh(ctx)
	}
	return min(wait, time.Until(s.refreshAt)), err
}

func (s *session) heard() {
	s.answered = true
	s.note(nil)
}

func (s *session) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	next, err := s.id.refresh(ctx, s.conn)
	if err != nil {
		return fmt.Errorf("refreshing the credential: %w", err)
	}
	s.heard()
	s.refreshAt = time.Now().Add(refreshInterval - rand.N(refreshInterval/2))
	if s.rejoined() {
		return errRedial
	}
	if saved, err := loadIdentity(s.state); err == nil && reflect.DeepEqual(next, saved) {
		return nil
	}
	// A new key is used only once it is on disk, since using it ends the old one.
	if err := identityFormat.Save(identityPath(s.state), next); err != nil {
		s.seldom.Error().Err(err).Msg("cannot save the refreshed credential; keeping the old one")
		return nil
	}
	s.reload()
	renewed := next.Access.Credential != s.id.Access.Credential
	if s.id = next; renewed {
		return errRedial
	}
	return nil
}

// ship sends a parcel and returns its receipt.
func (s *session) ship(ctx context.Context, parcel wire.Parcel) (wire.Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answer, err := s.conn.RequestWithContext(ctx, s.id.sender().Reports(), parcel)
	if err != nil {
		return "", fmt.Errorf("no aggregator takes reports: %w", err)
	}
	receipt := wire.Receipt(answer.Data)
	if receipt == wire.Unstored {
		return "", errors.New("the aggregator cannot store reports; see its log")
	}
	s.heard()
	if receipt == wire.Stored {
		s.mu.Lock()
		s.status.LastAck = time.Now()
		s.mu.Unlock()
	}
	return receipt, nil
}

// deliver sends the oldest reports, and returns how long to wait before the next.
func (s *session) deliver(ctx context.Context) (time.Duration, error) {
	if time.Now().Before(s.heldUntil) {
		return time.Until(s.heldUntil), s.sendAhead(ctx)
	}
	s.spoolMu.Lock()
	l := s.spool.front(wire.At(time.Now()), s.parcel)
	s.unlockSpool()
	if l.reports == 0 {
		s.parcel = firstParcel
		return refreshInterval, nil
	}
	receipt, err := s.ship(ctx, l.parcel)
	switch {
	case err != nil:
		s.parcel = firstParcel
		return 0, err
	case receipt == wire.Malformed:
		s.seldom.Error().Int("reports", l.reports).Msg("the aggregator cannot read these reports; dropping them")
	case receipt != wire.Stored:
		s.parcel, s.held, s.heldUntil = firstParcel, receipt, time.Now().Add(s.backoff.Next())
		return 0, nil
	}
	s.backoff.Reset()
	s.spoolMu.Lock()
	defer s.unlockSpool()
	s.spool.acknowledge(l)
	if s.spool.pending() == 0 {
		s.parcel = firstParcel
		return refreshInterval, nil
	}
	s.parcel = min(2*s.parcel, wire.MaxParcel)
	return 0, nil
}

// sendAhead lets the fleet see this node's present state while it is too busy
// for the backlog. The report stays in the spool, and is sent again in its turn.
func (s *session) sendAhead(ctx context.Context) error {
	s.spoolMu.Lock()
	newest := s.spool.newest
	s.unlockSpool()
	if s.held != wire.Busy || bytes.Equal(newest, s.ahead) {
		return nil
	}
	s.ahead = newest
	_, err := s.ship(ctx, wire.NewParcel(wire.At(time.Now())).Add(newest))
	return err
}
