package gossip

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/common/wire"
)

// streamWait bounds a knock or an exchange of state. It allows for one lost SYN.
const streamWait = 2 * time.Second

// transport counts the packets sent, and both ways of the streams that this node opens.
type transport struct {
	*memberlist.NetTransport
	addr  netip.AddrPort
	bytes *atomic.Int64
}

// listen binds a port, or any other if that is taken.
func listen(ip netip.Addr, port int, count *atomic.Int64, logger *log.Logger) (*transport, error) {
	var errs []error
	for _, port := range []int{port, 0, 0} { // a free TCP port may be taken for UDP
		t, err := memberlist.NewNetTransport(&memberlist.NetTransportConfig{BindAddrs: []string{ip.String()}, BindPort: port, Logger: logger})
		if err == nil {
			return &transport{t, netip.AddrPortFrom(ip, uint16(t.GetAutoBindPort())), count}, nil
		}
		errs = append(errs, err)
	}
	return nil, errs[0]
}

func (t *transport) WriteToAddress(b []byte, to memberlist.Address) (time.Time, error) {
	t.bytes.Add(int64(len(b)))
	return t.NetTransport.WriteToAddress(b, to)
}

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	conn, err := t.NetTransport.DialAddressTimeout(to, timeout)
	if err != nil {
		return nil, err
	}
	return countedConn{conn, t.bytes}, nil
}

type countedConn struct {
	net.Conn
	bytes *atomic.Int64
}

func (c countedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.bytes.Add(int64(n))
	return n, err
}

func (c countedConn) Write(b []byte) (int, error) {
	c.bytes.Add(int64(len(b)))
	return c.Conn.Write(b)
}

// debugLog takes memberlist's log, which calls every lost packet an error.
type debugLog struct{ zerolog.Logger }

func (d debugLog) Write(line []byte) (int, error) {
	d.Debug().Msg(string(bytes.TrimSpace(line)))
	return len(line), nil
}

// list is a running memberlist.
type list struct {
	*memberlist.Memberlist
	name string
	addr netip.AddrPort
	keys *memberlist.Keyring
}

// open starts a list that has no peers yet. It takes the transport, even on failure.
func (g *Gossip) open(name string, t *transport, keys [][]byte, probe time.Duration) (*list, error) {
	ring, err := memberlist.NewKeyring(keys, keys[0])
	if err != nil {
		return nil, errors.Join(err, t.Shutdown())
	}
	c, d := memberlist.DefaultLANConfig(), delegate{g, name}
	c.Name, c.Transport, c.Keyring, c.Logger = name, t, ring, g.listLog
	c.AdvertiseAddr, c.AdvertisePort = t.addr.Addr().String(), int(t.addr.Port())
	c.Delegate, c.Events, c.Alive, c.Ping = d, d, d, d
	c.ProbeInterval, c.ProbeTimeout, c.GossipInterval, c.TCPTimeout = probe, probe/3, probe/2, streamWait
	c.PushPullInterval, c.GossipToTheDeadTime = 60*probe, 12*probe
	// Knocks guard against false deaths, so long patience would only slow the news of a lost rack.
	c.SuspicionMaxTimeoutMult, c.AwarenessMaxMultiplier = 2, 2
	c.DeadNodeReclaimTime = time.Nanosecond // a node may return at another address
	c.EnableCompression = false             // it allocates 64 KiB a packet
	c.QueueCheckInterval = time.Hour
	m, err := memberlist.Create(c)
	if err != nil {
		return nil, errors.Join(err, t.Shutdown())
	}
	return &list{m, name, t.addr, ring}, nil
}

// rekey makes the keyring hold just these keys, without a moment in which it lacks a shared one.
func (l *list) rekey(keys [][]byte) error {
	for _, key := range keys {
		if err := l.keys.AddKey(key); err != nil {
			return err
		}
	}
	err := l.keys.UseKey(keys[0])
	for _, held := range slices.Clone(l.keys.GetKeys()) {
		if !slices.ContainsFunc(keys, func(key []byte) bool { return bytes.Equal(key, held) }) {
			err = errors.Join(err, l.keys.RemoveKey(held))
		}
	}
	return err
}

// goodbye announces a planned exit, which memberlist's events cannot tell from a death.
type goodbye struct {
	Node string `cbor:"0,keyasint"`
	Run  uint64 `cbor:"1,keyasint"`
}

// delegate passes memberlist's calls to the view. They come under memberlist's
// lock, so nothing calls memberlist while it holds the view's.
type delegate struct {
	g    *Gossip
	name string
}

func (d delegate) NodeMeta(int) (meta []byte) {
	d.g.with(func(v *view) { meta, _ = wire.Encode(v.self) }) // a few numbers always encode
	return meta
}

func (d delegate) NotifyMsg(data []byte) {
	var bye goodbye
	if wire.Decode(data, &bye) == nil {
		d.g.with(func(v *view) { v.goodbye(bye.Node, bye.Run, time.Now()) })
	}
}

func (d delegate) NotifyAlive(n *memberlist.Node) error {
	var c card
	err := errors.Join(wire.Decode(n.Meta, &c), wire.CheckName(n.Name), (&wire.GossipRequest{Addr: n.Address()}).Check())
	d.g.with(func(v *view) {
		if n.Name != d.name && !v.admits(n.Name, c) {
			err = fmt.Errorf("%.80q is of another pool", n.Name)
		}
	})
	return err
}

func (d delegate) NotifyJoin(n *memberlist.Node) {
	var c card
	if n.Name != d.name && wire.Decode(n.Meta, &c) == nil {
		d.g.with(func(v *view) { v.alive(n.Name, n.Address(), c, time.Now()) })
	}
}

func (d delegate) NotifyUpdate(n *memberlist.Node) { d.NotifyJoin(n) }

func (d delegate) NotifyLeave(n *memberlist.Node) {
	d.g.with(func(v *view) { v.lose(n.Name, time.Now()) })
}

func (d delegate) AckPayload() []byte {
	d.g.with(func(v *view) { v.pinged = time.Now() })
	return nil
}

func (d delegate) NotifyPingComplete(n *memberlist.Node, _ time.Duration, _ []byte) {
	var known bool
	d.g.with(func(v *view) {
		p := v.peers[n.Name]
		known = p == nil || p.member
		v.answered(n.Name, time.Now())
	})
	if !known { // it became our peer after it had become a member
		d.NotifyJoin(n)
	}
}

func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}

func throwawayKey() []byte { return []byte(rand.Text()[:24]) }
