package rejuvenate

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/journal"
	"github.com/nodecast/nodecast/agent/internal/policy"
	"github.com/nodecast/nodecast/agent/internal/uplink"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// callLimit bounds a question to systemd or the aggregator, allowing for a host that is thrashing.
	callLimit = 20 * time.Second
	// retry is the pause after something that may pass has gone wrong.
	retry = 5 * time.Second
	// poll is how stale the fleet's pause may be on a node that can act out of contact.
	poll = 30 * time.Second
)

// Uplink is the agent's link to the aggregator.
type Uplink interface {
	Ask(ctx context.Context, verb wire.Verb, request, reply any) error
	Status() uplink.Status
}

// contact is how talks with the aggregator stand.
type contact struct {
	next   time.Time // no question before this
	polled time.Time
	lost   time.Time // since when requests for a permit have had no answer
}

func (c *contact) due() bool { return !time.Now().Before(c.next) }

func (c *contact) wait(span time.Duration) { c.next = time.Now().Add(span + rand.N(span/4+1)) }

func (r *Runner) call(ctx context.Context, request wire.PermitRequest) (reply wire.PermitReply, err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	err = r.deps.Uplink.Ask(ctx, wire.VerbPermit, &request, &reply)
	return reply, err
}

// ask is call for Run's goroutine: it remembers a hold for when contact is lost.
func (r *Runner) ask(ctx context.Context, request wire.PermitRequest) (wire.PermitReply, error) {
	reply, err := r.call(ctx, request)
	if err != nil {
		r.contact.wait(retry)
		return reply, err
	}
	r.contact.polled, r.contact.lost = time.Now(), time.Time{}
	if !r.journal.Heard || r.journal.Hold != reply.Hold {
		r.journal.Heard, r.journal.Hold = true, reply.Hold
		r.save()
	}
	return reply, nil
}

func request(id string, step policy.Step, f finding.Finding, look *finding.Look) wire.PermitRequest {
	left := min(max(0, f.Exhaustion.Sub(look.Time).Seconds()), math.MaxUint32)
	return wire.PermitRequest{Op: wire.PermitAsk, ID: id, Boot: look.Boot, Remedy: step.Remedy, Unit: step.Unit, State: f.State, Left: uint32(left)}
}

// pursue begins a decided action, once the node has a permit or needs none.
func (r *Runner) pursue(ctx context.Context, d policy.Decision, look *finding.Look) {
	link := r.deps.Uplink.Status()
	if !link.Joined {
		r.begin(ctx, newID(), d.Step)
		return
	}
	if !r.contact.due() {
		return
	}
	var reply wire.PermitReply
	var err error
	if t := r.journal.Ticket; t != nil && t.Outcome != "" {
		err = r.release(ctx)
	}
	if err == nil && r.journal.Ticket == nil {
		// The ticket is on disk first, so that a permit whose reply is lost is still given back.
		if r.journal.Ticket = (&journal.Ticket{ID: newID()}); !r.save() {
			return
		}
	}
	if err == nil {
		reply, err = r.ask(ctx, request(r.journal.Ticket.ID, d.Step, d.Finding, look))
	}
	switch {
	case errors.Is(err, uplink.ErrNoContact):
		if r.contact.lost.IsZero() {
			r.contact.lost = time.Now()
		}
		if why := r.offline(d.Step); why != "" {
			r.sayWaiting(d, why)
			return
		}
		r.contact.lost = time.Time{}
		r.begin(ctx, newID(), d.Step)
	case err != nil:
		r.sayWaiting(d, "asking for a permit: "+err.Error())
	case !reply.Granted:
		r.contact.wait(time.Duration(reply.Retry) * time.Millisecond)
		r.sayWaiting(d, "no permit: "+reply.Reason)
	default:
		r.begin(ctx, r.journal.Ticket.ID, d.Step)
	}
}

func (r *Runner) offline(step policy.Step) string {
	return policy.Offline(r.config.Load(), step, policy.Isolation{
		Node: r.deps.Uplink.Status().Node, For: time.Since(r.contact.lost), Heard: r.journal.Heard, Hold: r.journal.Hold,
	})
}

// permitted reports whether an action was begun under a permit.
func (r *Runner) permitted(a *journal.Action) bool {
	return r.journal.Ticket != nil && r.journal.Ticket.ID == a.ID
}

// reconfirm asks for a held permit again, to learn of a pause or a release
// during the drain. It rides out a failover, and says why if the answer is no.
func (r *Runner) reconfirm(ctx context.Context, a *journal.Action) string {
	const patience = time.Minute
	if !r.permitted(a) {
		return ""
	}
	for start := time.Now(); ; {
		reply, err := r.ask(ctx, request(a.ID, a.Step, a.Finding, r.latest.Load()))
		switch {
		case err == nil && reply.Granted:
			return ""
		case err == nil:
			return "the permit was withdrawn: " + reply.Reason
		case time.Since(start) > patience || !sleep(ctx, time.Until(r.contact.next)):
			return "the permit could not be confirmed: " + err.Error()
		}
	}
}

// keep renews an action's lease until stop is called.
func (r *Runner) keep(ctx context.Context, a *journal.Action) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	if r.permitted(a) {
		request := wire.PermitRequest{Op: wire.PermitKeep, ID: a.ID, Boot: a.At.Boot, Remedy: a.Remedy, Unit: a.Unit}
		renewing.Go(func() {
			for wait := time.Duration(0); sleep(ctx, wait); {
				wait = retry
				if reply, err := r.call(ctx, request); err == nil && reply.Lease > 0 {
					wait = time.Duration(reply.Lease) * time.Millisecond / 3
				}
			}
		})
	}
	return func() {
		cancel()
		renewing.Wait()
	}
}

// release tells the aggregator that the node is done with its ticket.
func (r *Runner) release(ctx context.Context) error {
	t := r.journal.Ticket
	_, err := r.ask(ctx, wire.PermitRequest{Op: wire.PermitDone, ID: t.ID, Outcome: t.Outcome, Down: t.Down})
	if err != nil && !errors.Is(err, uplink.ErrNotJoined) {
		return err
	}
	r.journal.Ticket = nil
	r.save()
	return nil
}

// standBy is what a node that does not want to act now owes the aggregator.
func (r *Runner) standBy(ctx context.Context) {
	r.contact.lost = time.Time{}
	var err error
	switch {
	case !r.contact.due():
	case r.journal.Ticket != nil:
		err = r.release(ctx)
	case r.config.Load().OfflineRestarts && time.Since(r.contact.polled) >= poll && r.deps.Uplink.Status().Connected:
		_, err = r.ask(ctx, wire.PermitRequest{Op: wire.PermitPoll})
	}
	if err != nil {
		r.deps.Log.Debug().Err(err).Msg("the aggregator will be asked again")
	}
}

// sleep reports whether the span passed before ctx ended.
func sleep(ctx context.Context, span time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
	return ctx.Err() == nil
}
