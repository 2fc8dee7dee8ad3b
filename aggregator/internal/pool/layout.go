package pool

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"slices"
	"sort"

	"github.com/nodecast/nodecast/common/wire"
)

const (
	// smallest leaves two witnesses when one member dies.
	smallest = 3
	// largest holds a usual rack, whose members all get probed within minutes.
	largest = 48
	// outsiders is twice the witnesses that a failure needs.
	outsiders = 4
)

type member struct {
	wire.GossipPeer
	hash    uint64
	pool    *pool
	watches *pool
}

type pool struct {
	name               string
	members, witnesses []*member
}

// layout is every node's place. It depends only on the set of listings.
type layout map[string]*member

func hash(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:])
}

// realm names the addresses that can reach one another.
func realm(addr string) string {
	switch parsed, _ := netip.ParseAddrPort(addr); { // checked before it was stored
	case parsed.Addr().IsLoopback():
		return " (loopback)"
	case parsed.Addr().Is6():
		return " (IPv6)"
	}
	return ""
}

func arrange(listings map[string]listing) layout {
	type group struct{ realm, rack string }
	l, groups := make(layout, len(listings)), map[group][]*member{}
	for node, at := range listings {
		m, g := &member{GossipPeer: wire.GossipPeer{Node: node, Addr: at.Addr}, hash: hash(node)}, group{realm(at.Addr), at.Rack}
		l[node], groups[g] = m, append(groups[g], m)
	}
	for g, members := range groups {
		if rest := (group{realm: g.realm}); g != rest && len(members) < smallest {
			groups[rest] = append(groups[rest], members...)
			delete(groups, g)
		}
	}
	rings := map[string][]*pool{}
	for g, members := range groups {
		name := "rack " + g.rack
		if g.rack == "" {
			name = "automatic"
		}
		slices.SortFunc(members, func(a, b *member) int { return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(a.Node, b.Node)) })
		rings[g.realm] = split(rings[g.realm], name+g.realm, "", members)
	}
	for _, ring := range rings {
		appoint(ring)
	}
	return l
}

// split halves a group by its members' hashes until the parts are small, so
// that a node that comes or goes changes no pool but its own.
func split(pools []*pool, name, bits string, members []*member) []*pool {
	if len(members) > largest && len(bits) < 64 {
		half := sort.Search(len(members), func(i int) bool { return members[i].hash<<len(bits)>>63 == 1 })
		return split(split(pools, name, bits+"0", members[:half]), name, bits+"1", members[half:])
	}
	if len(members) == 0 {
		return pools
	}
	if bits != "" {
		name += " part " + bits
	}
	p := &pool{name: name, members: members}
	for _, m := range members {
		m.pool = p
	}
	return append(pools, p)
}

// appoint gives each pool witnesses from the pools that follow it on a ring. No node watches two.
func appoint(ring []*pool) {
	if len(ring) < 2 {
		return
	}
	places := make(map[*pool]uint64, len(ring))
	for _, p := range ring {
		places[p] = hash(p.name)
	}
	slices.SortFunc(ring, func(a, b *pool) int { return cmp.Compare(places[a], places[b]) })
	for i, p := range ring {
		for k := range outsiders {
			if from := ring[(i+1+k%(len(ring)-1))%len(ring)]; k < len(from.members) {
				from.members[k].watches, p.witnesses = p, append(p.witnesses, from.members[k])
			}
		}
	}
}

// plan is empty for a node that has no place yet.
func (l layout) plan(node string) *wire.GossipPlan {
	m := l[node]
	if m == nil {
		return &wire.GossipPlan{}
	}
	plan := &wire.GossipPlan{Pool: m.pool.name}
	peers := slices.Concat(m.pool.members, m.pool.witnesses)
	if m.watches != nil {
		plan.Watches, peers = m.watches.name, append(peers, m.watches.members...)
	}
	for i, peer := range peers {
		if peer != m && !slices.Contains(peers[:i], peer) {
			plan.Peers = append(plan.Peers, peer.GossipPeer)
		}
	}
	return plan
}
