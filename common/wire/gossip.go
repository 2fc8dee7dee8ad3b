package wire

import (
	"fmt"
	"net/netip"
)

// VerbGossip asks for a node's gossip peers and keys.
const VerbGossip Verb = "gossip"

// GossipRequest says where a node gossips.
type GossipRequest struct {
	Addr string `cbor:"0,keyasint"` // IP:port
	Rack string `cbor:"1,keyasint,omitempty"`
}

// Check refuses a request that would send peers anywhere but to a host.
func (r *GossipRequest) Check() error {
	addr, err := netip.ParseAddrPort(r.Addr)
	if ip := addr.Addr(); err != nil || addr.Port() == 0 || ip.Zone() != "" || !ip.IsGlobalUnicast() && !ip.IsLoopback() {
		return fmt.Errorf("peers cannot reach %.80q; set gossip.address to an address of this host", r.Addr)
	}
	if r.Rack == "" {
		return nil
	}
	return CheckLabel("rack", r.Rack)
}

// GossipPlan is a node's place in the fleet's gossip.
type GossipPlan struct {
	Pool string `cbor:"0,keyasint,omitempty"` // empty until the node is placed
	// Watches is another pool, to which the node is an outside witness.
	Watches string       `cbor:"1,keyasint,omitempty"`
	Peers   []GossipPeer `cbor:"2,keyasint,omitempty"`
	Keys    [][]byte     `cbor:"3,keyasint"` // the first encrypts
}

// GossipPeer is a member of a node's pool, an outside witness to it, or a member of the pool it watches.
type GossipPeer struct {
	_          struct{} `cbor:",toarray"`
	Node, Addr string
}
