// Package uplink is an agent's connection to its fleet. It joins, keeps the
// credential fresh, spools reports until an aggregator has stored them, and
// carries requests. Nothing in it makes the agent wait for the network.
package uplink

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
)

// The errors of Ask, beside an aggregator's wire.Refusal.
var (
	ErrNotJoined = errors.New("this host has not joined a fleet")
	// ErrNoContact means that no answer came. The request may still have been acted on.
	ErrNoContact = errors.New("no contact with an aggregator")
)

// answerTimeout outlasts an election in a NATS cluster.
const answerTimeout = 10 * time.Second

// Status is the state of the uplink.
type Status struct {
	// Joined is true even if the credential cannot be read: such a host is out of contact, not alone.
	Joined bool
	// Connected is true while there is a connection on which an aggregator answered the last time.
	Connected bool
	Node      string
	Spooled   int       // reports that await a receipt
	LastAck   time.Time // of the last receipt in this run
	Problem   string    // why it is not connected, and what to try
}

// Uplink is safe for concurrent use. Only one may be open on a state folder.
type Uplink struct {
	state  string
	log    zerolog.Logger
	seldom zerolog.Logger // for what may recur with every report
	joins  chan struct{}
	wake   chan struct{} // there is a new report
	doubt  chan struct{} // a request went unanswered

	mu     sync.Mutex
	id     *identity // nil unless a credential could be read
	conn   *nats.Conn
	status Status

	// The spool has its own lock, so that a stalled disk does not hold up Ask or Status.
	spoolMu sync.Mutex
	spool   *spool
	spooled atomic.Int64 // its pending reports, as of unlockSpool
}

// Open reads the credential and the spool, if there are any. See Run.
func Open(state string, log zerolog.Logger) (*Uplink, error) {
	u := &Uplink{
		state: state, log: log, seldom: log.Sample(&zerolog.BurstSampler{Burst: 5, Period: time.Hour}),
		joins: make(chan struct{}, 1), wake: make(chan struct{}, 1), doubt: make(chan struct{}, 1),
	}
	var err error
	if u.spool, err = openSpool(filepath.Join(state, "spool"), usualLimits, u.seldom); err != nil {
		return nil, err
	}
	u.spooled.Store(int64(u.spool.pending()))
	u.reload()
	return u, nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// reload reads the credential, and reports whether someone else has changed it.
// One that has become unreadable stays in use for as long as this process runs.
func (u *Uplink) reload() (changed bool) {
	id, err := loadIdentity(u.state)
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case errors.Is(err, ErrNotJoined):
		changed, u.id, u.status = u.status.Joined, nil, Status{}
	case err != nil && u.id == nil:
		if u.status.Problem != err.Error() {
			u.log.Error().Err(err).Msg("cannot read the credential")
		}
		u.status.Joined, u.status.Problem = true, err.Error()
	case err == nil && !reflect.DeepEqual(id, u.id):
		changed, u.id = true, id
		u.status.Joined, u.status.Node = true, id.Node
	}
	return changed
}

// Joins signals that the host has joined a fleet since Open. The fleet knows
// nothing of it yet, so the next report should have a Profile and come at once.
func (u *Uplink) Joins() <-chan struct{} { return u.joins }

// Status returns the present state.
func (u *Uplink) Status() Status {
	u.mu.Lock()
	status := u.status
	u.mu.Unlock()
	status.Spooled = int(u.spooled.Load())
	return status
}

func (u *Uplink) unlockSpool() {
	u.spooled.Store(int64(u.spool.pending()))
	u.spoolMu.Unlock()
}

func (u *Uplink) current() (*identity, *nats.Conn, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.id, u.conn, u.status.Joined
}

// Send sets a report's Version, Epoch and Seq, trims it to the limits and puts it
// in the spool, from where no crash loses it. It does nothing if the host has not joined.
func (u *Uplink) Send(r *wire.Report) error {
	if _, _, joined := u.current(); !joined {
		return nil
	}
	if err := r.Trim(); err != nil {
		u.seldom.Warn().Err(err).Msg("left part of a report out")
	}
	u.spoolMu.Lock()
	defer u.unlockSpool()
	defer signal(u.wake)
	err := u.spool.add(r)
	if errors.Is(err, wire.ErrTooLarge) {
		u.seldom.Warn().Err(err).Msg("left the extra signals and the sightings out of a report")
		r.Extra, r.Witness = nil, nil
		err = u.spool.add(r)
	}
	return err
}

// Flush waits until the spool is empty. It does not wait for a connection that is down.
func (u *Uplink) Flush(ctx context.Context) error {
	for {
		status := u.Status()
		switch {
		case !status.Joined || status.Spooled == 0:
			return nil
		case status.Problem != "":
			return fmt.Errorf("%d reports stay in the spool: %w", status.Spooled, ErrNoContact)
		case !bus.Sleep(ctx, 10*time.Millisecond):
			return fmt.Errorf("%d reports stay in the spool: %w", status.Spooled, ctx.Err())
		}
	}
}

// Ask sends a request once, and decodes the answer into reply unless that is nil.
func (u *Uplink) Ask(ctx context.Context, verb wire.Verb, request, reply any) error {
	id, conn, joined := u.current()
	if !joined {
		return ErrNotJoined
	}
	if id == nil || conn == nil {
		return ErrNoContact
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	err := bus.Ask(ctx, conn, id.sender().Asks(verb), request, reply)
	if ctx.Err() != nil && err != nil || errors.Is(err, nats.ErrNoResponders) || err != nil && conn.IsClosed() {
		signal(u.doubt)
		return fmt.Errorf("%w: %w", ErrNoContact, err)
	}
	return err
}

// Close closes the spool, once Run has returned.
func (u *Uplink) Close() error {
	u.spoolMu.Lock()
	defer u.unlockSpool()
	return u.spool.close()
}
