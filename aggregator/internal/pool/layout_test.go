package pool

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nodecast/nodecast/common/wire"
)

func TestPoolsAreSmallMutualStableAndWatched(t *testing.T) {
	listings := map[string]listing{"local": {Addr: "127.0.0.1:7472", Rack: "usual"}}
	for rack, size := range map[string]int{"usual": 20, "huge": 300, "tiny": 2, "": 200} {
		for i := range size {
			listings[fmt.Sprint(rack, "-", i)] = listing{Addr: "10.0.0.1:7472", Rack: rack}
		}
	}
	l, again := arrange(listings), arrange(listings)
	listings["new"] = listing{Addr: "10.0.0.2:7472"}
	grown := arrange(listings)
	for node, m := range l {
		plan := l.plan(node)
		if !reflect.DeepEqual(plan, again.plan(node)) {
			t.Fatalf("%s has two plans", node)
		}
		if node != "local" && (len(m.pool.members) > largest || len(m.pool.witnesses) != outsiders) {
			t.Fatalf("%s has %d members and %d witnesses", plan.Pool, len(m.pool.members), len(m.pool.witnesses))
		}
		if now := grown[node].pool.name; now != plan.Pool && !strings.HasPrefix(grown["new"].pool.name, plan.Pool) {
			t.Errorf("a newcomer elsewhere moved %s from %s to %s", node, plan.Pool, now)
		}
		for _, peer := range plan.Peers {
			if !slices.Contains(l.plan(peer.Node).Peers, m.GossipPeer) {
				t.Fatalf("%s is not a peer of its peer %s", node, peer.Node)
			}
		}
	}
	if l.plan("usual-0").Pool != "rack usual" || !strings.HasPrefix(l.plan("tiny-0").Pool, "automatic") || len(l.plan("local").Peers) > 0 {
		t.Error(l.plan("usual-0").Pool, l.plan("tiny-0").Pool, l.plan("local"))
	}
}

func TestOnlyAHostsAddressIsListed(t *testing.T) {
	for addr, ok := range map[string]bool{"10.0.0.1:7472": true, "[::1]:1": true, "0.0.0.0:7472": false, "[fe80::1]:7472": false, "10.0.0.1:0": false, "name:7472": false} {
		if err := (&wire.GossipRequest{Addr: addr}).Check(); (err == nil) != ok {
			t.Errorf("%s: %v", addr, err)
		}
	}
}
