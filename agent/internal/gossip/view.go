package gossip

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// missesNeeded knocks must go unanswered before a rumour of death becomes this node's testimony.
	missesNeeded = 2
	// A death or goodbye is repeated in reports for longer than an aggregator can take to judge it.
	tellDeath, tellGoodbye = 6 * time.Hour, time.Hour
	// maxPeers bounds those taken on without the aggregator's word.
	maxPeers = wire.MaxSightings
	// quietProbes without a ping in one direction mean that the port is blocked. One is due each probe.
	quietProbes = 24
)

// card is what a node tells its peers about itself.
type card struct {
	Run     uint64     `cbor:"0,keyasint"` // drawn at each start, so that an old goodbye does not count
	Pool    uint64     `cbor:"1,keyasint"`
	Watches uint64     `cbor:"2,keyasint,omitempty"`
	State   hint.State `cbor:"3,keyasint,omitempty"`
	CutOff  bool       `cbor:"4,keyasint,omitempty"`
}

// poolID keeps a card small, whatever a pool's name.
func poolID(name string) uint64 {
	if name == "" {
		return 0
	}
	h := fnv.New64a()
	h.Write([]byte(name))
	return h.Sum64()
}

func (c card) related(o card) bool {
	return c.Pool != 0 && o.Pool != 0 && (c.Pool == o.Pool || c.Pool == o.Watches || c.Watches == o.Pool)
}

type peer struct {
	addr   string
	card   card
	member bool      // memberlist holds it alive
	proven bool      // it has answered our own probe since it became a member
	cutOff time.Time // since when its card has said so
	lost   time.Time // when it ceased to be a member; zero if we cannot speak of that
	left   time.Time // when it said goodbye, or its host answered without it
	misses int
	knocks int // since it was last a member
	due    time.Time
}

func (p *peer) dead() bool {
	return !p.member && !p.lost.IsZero() && p.left.IsZero() && p.misses >= missesNeeded
}

// view is what a node knows of its peers. It has no clock, lock or network.
type view struct {
	self  card
	pool  string
	peers map[string]*peer
	// When a peer last answered our ping, when one last pinged us, and when we came to have peers.
	acked, pinged, since time.Time
}

// assign takes on a plan's peers, and forgets the others unless they are live members that belong here.
func (v *view) assign(plan *wire.GossipPlan, now time.Time) {
	if len(v.peers) == 0 {
		v.since = now
	}
	v.pool, v.self.Pool, v.self.Watches = plan.Pool, poolID(plan.Pool), poolID(plan.Watches)
	before := v.peers
	v.peers = maps.Clone(before)
	maps.DeleteFunc(v.peers, func(_ string, p *peer) bool { return !p.member || !v.self.related(p.card) })
	for _, given := range plan.Peers {
		p := before[given.Node]
		if p == nil || p.addr != given.Addr && !p.member {
			p = &peer{addr: given.Addr}
		}
		v.peers[given.Node] = p
	}
}

// admits keeps pools from merging through their outside witnesses.
func (v *view) admits(name string, c card) bool {
	return v.peers[name] != nil || v.self.related(c) && len(v.peers) < maxPeers
}

func (v *view) alive(name, addr string, c card, now time.Time) {
	if !v.admits(name, c) {
		return
	}
	if len(v.peers) == 0 {
		v.since = now
	}
	p := &peer{addr: addr, card: c, member: true}
	if c.CutOff {
		p.cutOff = now
	}
	if old := v.peers[name]; old != nil && old.member && old.card.Run == c.Run {
		if p.left, p.proven = old.left, old.proven; c.CutOff && old.card.CutOff {
			p.cutOff = old.cutOff
		}
	}
	v.peers[name] = p
}

// answered notes an answer to our own probe.
func (v *view) answered(name string, now time.Time) {
	if v.acked = now; v.peers[name] != nil {
		v.peers[name].proven = true
	}
}

func (v *view) lose(name string, now time.Time) {
	if p := v.peers[name]; p != nil && p.member {
		// A peer that is firewalled inbound keeps joining by itself, only to be lost again.
		if p.member = false; p.proven {
			p.lost = now
		}
	}
	if v.reached() == 0 {
		v.disown()
	}
}

// disown forgets who was lost, when the fault may be our own.
func (v *view) disown() {
	for _, p := range v.peers {
		p.member, p.lost = false, time.Time{}
	}
}

func (v *view) goodbye(name string, run uint64, now time.Time) {
	if p := v.peers[name]; p != nil && p.card.Run == run && p.left.IsZero() {
		p.left = now
	}
}

// knocked notes whether a lost peer's host answered. If it does, only its agent is gone.
func (v *view) knocked(name string, answered bool, now time.Time) {
	switch p := v.peers[name]; {
	case p == nil || p.member || p.lost.IsZero() || p.dead():
	case !answered:
		p.misses++
	case p.left.IsZero():
		p.left = now
	}
}

func (v *view) reached() (n int) {
	for _, p := range v.peers {
		if p.member {
			n++
		}
	}
	return n
}

// blocked says in which way gossip does not get through, if it does not.
func (v *view) blocked(now time.Time, probe time.Duration) string {
	quiet := func(t time.Time) bool { return now.Sub(t) > quietProbes*probe && now.Sub(v.since) > quietProbes*probe }
	switch {
	case len(v.peers) == 0:
		return ""
	case v.reached() == 0 || quiet(v.acked):
		return fmt.Sprintf("none of its %d peers answers", len(v.peers))
	case quiet(v.pinged):
		return "no peer's probes arrive"
	}
	return ""
}

// testify gives a report's testimony, and sets the signals of the node's own pool.
func (v *view) testify(now time.Time, probe time.Duration, signals *signal.Values) *wire.Witness {
	w := &wire.Witness{Pool: v.pool, Peers: uint16(len(v.peers))}
	if v.blocked(now, probe) != "" {
		return w
	}
	var living, aging, dead float64
	for _, name := range slices.Sorted(maps.Keys(v.peers)) {
		p, neighbour := v.peers[name], 0.0
		if p.card.Pool == v.self.Pool {
			neighbour = 1
		}
		if p.member {
			w.Reached++
		}
		switch {
		case !p.left.IsZero():
			if now.Sub(p.left) < tellGoodbye {
				w.Left = append(w.Left, wire.Sighting{Node: name, Since: wire.At(p.left)})
			}
		case p.member:
			if living += neighbour; p.card.State >= hint.Aging {
				aging += neighbour
			}
			if p.card.CutOff && !v.self.CutOff { // else it would only swell the spool
				w.CutOff = append(w.CutOff, wire.Sighting{Node: name, Since: wire.At(p.cutOff)})
			}
		case p.dead() && v.acked.After(p.lost) && now.Sub(p.lost) < tellDeath:
			dead += neighbour
			w.Dead = append(w.Dead, wire.Sighting{Node: name, Since: wire.At(p.lost)})
		}
	}
	if living > 0 {
		signals.Set(signal.PeersAging, 100*aging/living)
	}
	if living+dead > 0 {
		signals.Set(signal.PeersDead, 100*dead/(living+dead))
	}
	return w
}
