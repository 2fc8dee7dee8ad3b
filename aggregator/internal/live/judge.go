package live

import (
	"context"
	"math"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/common/wire"
)

// lately is how recently a node must have reported to count towards the share that fell silent together.
const lately = time.Hour

type rule struct {
	node  string
	judge func([]outcome.Record) []outcome.Record
}

func (n *session) apply(ctx context.Context, r rule) error {
	written, err := n.book.Judge(ctx, r.node, r.judge)
	for _, w := range written {
		if w.Kind == outcome.Failure && time.Since(w.Start) < ingest.WindowHours*time.Hour {
			n.log.Info().Str("node", w.Node).Str("cause", w.Cause).Str("id", w.ID).Bool("withdrawn", w.Removed).Msg("failure: " + w.Evidence)
		}
	}
	return err
}

// judgeAll turns what the ledger shows into records.
func (n *session) judgeAll(ctx context.Context) error {
	unresolved := n.book.Unresolved()
	n.mu.Lock()
	rules := append(n.returns(unresolved), n.silences()...)
	n.mu.Unlock()
	// Events go first: the boot that ends a silence says what kind it was.
	if err := n.judgeNotices(ctx, math.MaxUint64); err != nil {
		return err
	}
	for _, r := range rules {
		if err := n.apply(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// judgeNotices records the events up to a position in the stream.
func (n *session) judgeNotices(ctx context.Context, position uint64) error {
	n.judging.Lock()
	defer n.judging.Unlock()
	n.mu.RLock()
	notices, position := n.ledger.Notices(), min(position, n.ledger.Position)
	n.mu.RUnlock()
	settled := position
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.ledger.Settle(settled)
	}()
	for _, notice := range notices {
		if notice.Position > position {
			break
		}
		if err := n.judgeNotice(ctx, notice); err != nil {
			settled = notice.Position - 1
			return err
		}
	}
	return nil
}

func (n *session) judgeNotice(ctx context.Context, notice ingest.Notice) error {
	node, e := notice.Node, notice.Event
	if e.Kind == ingest.EventClone {
		n.log.Warn().Str("node", node).Msg("two hosts report under one name; join one of them under another")
		return n.apply(ctx, rule{node, func(records []outcome.Record) []outcome.Record { return outcome.Cloned(records, e.Time.Time()) }})
	}
	err := n.apply(ctx, rule{node, func(records []outcome.Record) []outcome.Record { return outcome.Event(records, node, e) }})
	if err != nil || n.OnEvent == nil {
		return err
	}
	return n.OnEvent(ctx, node, e)
}

// returns looks again at the nodes that are recorded as silent. The caller holds mu.
func (n *session) returns(nodes []string) (rules []rule) {
	for _, name := range nodes {
		if id, ok := n.ledger.Roster.Find(name); ok {
			node := n.ledger.Node(id)
			back := outcome.Return{Boot: node.Boot, BootSince: node.BootSince.Time(), Latest: node.Latest.Time()}
			rules = append(rules, rule{name, func(records []outcome.Record) []outcome.Record { return outcome.Returned(records, back) }})
		}
	}
	return rules
}

// silences looks at the silent nodes that peers speak of. It goes by the time of
// the latest report, so a backlog or an outage of ours makes no node silent.
// The caller holds mu.
func (n *session) silences() (rules []rule) {
	l, least := n.ledger, n.config.Load().Failures.SilentAfter.Duration
	silent := func(node *ingest.Node) bool {
		return l.Heard-node.LastSeen > wire.Millis(node.Overdue(least).Milliseconds())
	}
	var census map[string]*headcount
	for id, testimony := range l.Testimony() {
		node := l.Node(id)
		if !silent(node) || node.Stopped || node.LastSeen == 0 {
			continue
		}
		s := outcome.Silence{Node: l.Roster.Name(id), Boot: node.Boot, LastSeen: node.LastSeen.Time(), Overdue: node.Overdue(least), Pool: node.Pool}
		for _, t := range testimony {
			switch witness := l.Node(t.Witness); {
			case silent(witness) || witness.Clone(l.Heard):
			case !t.Dead:
				s.Vouched = true
			// A node that says so, or reported after its peer gave it up, is behind a firewall. A third of the wait allows for their clocks.
			case node.NoGossip || s.LastSeen.Sub(t.Since.Time()) > s.Overdue/3:
			default:
				s.Witnesses = append(s.Witnesses, l.Roster.Name(t.Witness))
				if s.DeadSince.IsZero() || t.Since.Time().Before(s.DeadSince) {
					s.DeadSince = t.Since.Time()
				}
			}
		}
		if !outcome.Undecided(n.book.Of(s.Node), s) {
			continue
		}
		if census == nil {
			census = countHeads(l, least)
		}
		if pool := census[s.Pool]; pool != nil {
			s.PoolSize, s.PoolSilent = pool.size, pool.missing
		}
		s.FleetSize, s.FleetSilent = census[wholeFleet].size, census[wholeFleet].missing
		now := l.Heard.Time()
		rules = append(rules, rule{s.Node, func(records []outcome.Record) []outcome.Record { return outcome.Silent(records, s, now) }})
	}
	return rules
}

type headcount struct{ size, missing int }

// wholeFleet is the key of the count across pools. No pool can have this name.
const wholeFleet = "\x00"

// countHeads counts, by pool, the nodes that reported lately and those of them
// that are missing. Nodes that die together fall due up to a report apart, so
// half the usual wait makes one missing.
func countHeads(l *ingest.Ledger, least time.Duration) map[string]*headcount {
	all := &headcount{}
	census := map[string]*headcount{wholeFleet: all}
	for id := range fleet.ID(l.Roster.Len()) {
		node := l.Node(id)
		unheard := l.Heard.Time().Sub(node.LastSeen.Time())
		if node.Stopped || unheard > node.Overdue(lately) {
			continue
		}
		pool := census[node.Pool]
		if pool == nil {
			pool = &headcount{}
			census[node.Pool] = pool
		}
		pool.size, all.size = pool.size+1, all.size+1
		if unheard > node.Overdue(least)/2 {
			pool.missing, all.missing = pool.missing+1, all.missing+1
		}
	}
	return census
}
