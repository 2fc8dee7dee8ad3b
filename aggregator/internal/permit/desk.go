package permit

import (
	"cmp"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/wire"
)

// desk holds the rules for answering nodes during one leader's term. It reads no clock and no store.
type desk struct {
	opened time.Time
	queue  *queue
}

// question is a node's request, with all that its answer depends on.
type question struct {
	*wire.PermitRequest
	node   string
	config *Config
	fleet  *fleet.Snapshot
	now    time.Time
}

// answer is a reply that may be sent once the ledger is stored, if it was changed.
type answer struct {
	wire.PermitReply
	changed bool
	entries []Entry
}

// answer applies a request to a ledger.
func (d *desk) answer(l *ledger, q question) answer {
	var a answer
	node, known := q.fleet.Find(q.node)
	p := l.find(q.node)
	switch {
	case q.Op == wire.PermitDone:
		d.queue.remove(q.node)
		if a.changed = p != nil && p.ID == q.ID && p.State != Down; a.changed {
			a.entries = l.done(p, q.PermitRequest, q.config.Breaker, q.now)
		}
	case q.Op == wire.PermitKeep && p == nil && q.now.Before(l.Doubt):
		// This is one of the permits that were lost, and its node may be busy for longer than a lease.
		l.Permits, a.changed = append(l.Permits, Permit{Node: q.node}), true
		d.enter(l.find(q.node), q)
	case q.Op == wire.PermitKeep:
		if a.changed = p != nil && p.ID == q.ID && p.State != Down; a.changed {
			p.State, p.Expires = Held, q.now.Add(q.config.Lease.Duration)
		}
	}
	if a.Hold = l.hold(); a.Hold == "" && known && node.Flags().Has(fleet.Clone) {
		a.Hold = "two live hosts report under this node's name"
	}
	if q.Op == wire.PermitAsk {
		a.Reason = d.ask(l, q, a.Hold)
		a.Granted = a.Reason == ""
		a.changed = a.Granted
	}
	a.Lease, a.Retry = q.config.Lease.Milliseconds(), d.queue.retry(q.config.Retry.Duration).Milliseconds()
	return a
}

// ask enters a permit in the ledger, or says why not.
func (d *desk) ask(l *ledger, q question, hold string) string {
	node, known := q.fleet.Find(q.node)
	p := l.find(q.node)
	var why string
	switch {
	case p != nil && p.Boot != q.Boot && (p.State != Down || p.ID == q.ID):
		why = "another boot of this node holds its permit"
	case p != nil && (p.ID == q.ID || p.State == Down) && hold == "":
		// It counts already. A node that is down may try its next remedy.
		d.enter(p, q)
		return ""
	case p != nil:
		why = "this node holds a permit for another action"
	case !known:
		why = "the aggregator has not ranked this node yet, or it is retired"
	case node.Flags().Has(fleet.Clone):
		why = hold
	}
	if why != "" {
		d.queue.remove(q.node)
		return cmp.Or(hold, why)
	}
	// A waiter keeps its place through two lost requests on a slow host.
	const missed, slack = 3, 2 * time.Second
	w := &Waiter{
		Node: q.node, Remedy: q.Remedy, Unit: q.Unit, Exhaustion: q.now.Add(time.Duration(q.Left) * time.Second),
		state: q.State, until: q.now.Add(missed*d.queue.retry(q.config.Retry.Duration) + slack),
	}
	d.queue.put(w)
	if w.Reason = cmp.Or(hold, d.closed(l, q)); w.Reason != "" {
		return w.Reason
	}
	u := newUsage(q.config, q.fleet, l.Permits)
	if w.Reason = d.queue.refusal(w, node, u, q.now); w.Reason != "" {
		return w.Reason
	}
	granted := Permit{Node: q.node, Groups: map[string]string{}}
	for _, label := range u.labels {
		granted.Groups[label] = node.Label(label)
	}
	d.enter(&granted, q)
	l.Permits = append(l.Permits, granted)
	return ""
}

func (d *desk) enter(p *Permit, q question) {
	d.queue.remove(q.node)
	if p.ID != q.ID {
		p.Granted = q.now
	}
	p.ID, p.Boot, p.Remedy, p.Unit = q.ID, q.Boot, q.Remedy, q.Unit
	p.State, p.Expires = Held, q.now.Add(q.config.Lease.Duration)
}

// closed says why no new permit can be granted yet.
func (d *desk) closed(l *ledger, q question) string {
	switch {
	case q.now.Before(l.Doubt):
		return "the record of permits was lost, so none is granted before " + l.Doubt.UTC().Format(time.RFC3339)
	case q.now.Sub(d.opened) < 2*q.config.Retry.Duration:
		return "a new leader is learning which nodes are most urgent"
	}
	return ""
}
