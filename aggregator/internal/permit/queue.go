package permit

import (
	"cmp"
	"fmt"
	"time"

	"github.com/google/btree"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

// Waiter is a node that has asked for a permit and will ask again.
type Waiter struct {
	Node       string      `json:"node"`
	Remedy     wire.Remedy `json:"remedy"`
	Unit       string      `json:"unit,omitempty"`
	Exhaustion time.Time   `json:"exhaustion"`
	Reason     string      `json:"reason" doc:"Why it was last refused"`

	state hint.State
	until time.Time // when it loses its place
}

func moreUrgent(a, b *Waiter) bool {
	return cmp.Or(cmp.Compare(b.state, a.state), a.Exhaustion.Compare(b.Exhaustion), cmp.Compare(a.Node, b.Node)) < 0
}

// queue orders the waiting nodes. It lives in the leader's memory, and fills again as nodes ask again.
type queue struct {
	order  *btree.BTreeG[*Waiter]
	byNode map[string]*Waiter
}

func newQueue() *queue {
	const degree = 32
	return &queue{btree.NewG(degree, moreUrgent), map[string]*Waiter{}}
}

// put never moves a waiter's exhaustion later. Otherwise nodes whose time left
// holds steady would each go to the back by asking, and none would be served.
func (q *queue) put(w *Waiter) {
	if old, ok := q.byNode[w.Node]; ok && old.Exhaustion.Before(w.Exhaustion) {
		w.Exhaustion = old.Exhaustion
	}
	q.remove(w.Node)
	q.byNode[w.Node] = w
	q.order.ReplaceOrInsert(w)
}

func (q *queue) remove(node string) {
	if w, ok := q.byNode[node]; ok {
		q.order.Delete(w)
		delete(q.byNode, node)
	}
}

func (q *queue) forget(now time.Time) {
	for node, w := range q.byNode {
		if now.After(w.until) {
			q.remove(node)
		}
	}
}

// retry stretches the pause between requests so that a whole fleet may wait.
func (q *queue) retry(least time.Duration) time.Duration {
	const perRequest = time.Millisecond
	return max(least, time.Duration(len(q.byNode))*perRequest)
}

// refusal says why a waiter must go on waiting, or is empty if its turn has
// come. More urgent waiters are served first, but one that its own group holds
// back does not hold back the others.
func (q *queue) refusal(w *Waiter, node fleet.Node, u *usage, now time.Time) string {
	groups := u.groupsOf(node)
	why := u.full(groups)
	if why != "" {
		return why
	}
	q.order.AscendLessThan(w, func(ahead *Waiter) bool {
		other, known := u.fleet.Find(ahead.Node)
		if !known || now.After(ahead.until) {
			return true
		}
		if theirs := u.groupsOf(other); u.full(theirs) == "" {
			u.add(theirs)
			if u.full(groups) != "" {
				why = "more urgent nodes go first"
			}
		}
		return why == ""
	})
	return why
}

// group is the nodes that share a label's value. The zero group is the fleet.
type group struct{ label, value string }

func (g group) String() string {
	switch {
	case g.label == "":
		return "the fleet"
	case g.value == "":
		return "the group with no " + g.label
	}
	return fmt.Sprintf("%s %s", g.label, g.value)
}

// usage counts the permits in each group.
type usage struct {
	config *Config
	labels []string
	fleet  *fleet.Snapshot
	held   map[group]int
}

// newUsage counts a permit in the groups that its node was in and those it is in now.
func newUsage(c *Config, s *fleet.Snapshot, permits []Permit) *usage {
	u := &usage{c, c.labels(), s, map[group]int{{}: len(permits)}}
	for _, p := range permits {
		node, known := s.Find(p.Node)
		for _, label := range u.labels {
			then, pinned := p.Groups[label]
			if pinned || !known {
				u.held[group{label, then}]++
			}
			if known && (!pinned || node.Label(label) != then) {
				u.held[group{label, node.Label(label)}]++
			}
		}
	}
	return u
}

func (u *usage) groupsOf(node fleet.Node) []group {
	groups := make([]group, 1, 1+len(u.labels))
	for _, label := range u.labels {
		groups = append(groups, group{label, node.Label(label)})
	}
	return groups
}

func (u *usage) limit(g group) int {
	if g.label == "" {
		return u.config.Fleet.of(u.fleet.Len())
	}
	return u.config.Groups[g.label].of(u.fleet.GroupSize(g.label, g.value))
}

// full names the first of the groups that is at its limit.
func (u *usage) full(groups []group) string {
	for _, g := range groups {
		if held := u.held[g]; held > 0 && held >= u.limit(g) {
			return g.String() + " is at its limit"
		}
	}
	return ""
}

func (u *usage) add(groups []group) {
	for _, g := range groups {
		u.held[g]++
	}
}
