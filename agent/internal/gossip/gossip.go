// Package gossip is a node's part in a small, encrypted memberlist pool, whose
// peers and keys the aggregator supplies. It tells whether a peer is dead, cut
// off or gone on purpose. Nothing in it can stop the agent or change the host.
package gossip

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/agent/internal/config"
	"github.com/nodecast/nodecast/agent/internal/uplink"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// A dozen probes a report find a death before its node's reports are overdue.
	probesPerReport            = 12
	fastestProbe, slowestProbe = 500 * time.Millisecond, 5 * time.Second
	// The wait between requests for a plan doubles up to this many probes: at
	// most 10 minutes, a third of a stage in a rotation of the key.
	planProbes = 120
	// The wait between knocks doubles this often, to some minutes.
	knockDoublings = 5
	// maxStrangers is how many former peers memberlist may keep probing before it is started afresh.
	maxStrangers = 16
)

// Status is the state of gossip, for people.
type Status struct {
	Summary string
	Mend    string // empty unless gossip is degraded
	Bytes   int64  // sent, with the replies on streams that this node opened
}

type settings struct {
	config.Gossip
	rack  string
	probe time.Duration
}

// Gossip is safe for concurrent use.
type Gossip struct {
	link    *uplink.Uplink
	log     zerolog.Logger
	listLog *log.Logger
	bytes   atomic.Int64

	mu       sync.Mutex
	settings settings
	state    hint.State
	view     view
	addr     netip.AddrPort // invalid while there is no list
	fault    error

	// These belong to Run.
	list     *list
	applied  settings
	planDue  time.Time
	planWait time.Duration
	told     card
	blocked  bool
}

// New makes a Gossip that does nothing until Configure and Run are called.
func New(link *uplink.Uplink, logger zerolog.Logger) *Gossip {
	return &Gossip{link: link, log: logger, listLog: log.New(debugLog{logger}, "", 0), view: view{peers: map[string]*peer{}}}
}

// Configure takes effect within two probes.
func (g *Gossip) Configure(cfg config.Config) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.settings = settings{cfg.Gossip, cfg.Labels["rack"], min(max(cfg.ReportInterval.Duration/probesPerReport, fastestProbe), slowestProbe)}
}

func (g *Gossip) with(do func(*view)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do(&g.view)
}

// Testify adds what the pool shows to a report, and notes the report's state for the peers.
func (g *Gossip) Testify(state hint.State, signals *signal.Values) *wire.Witness {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state = state; !g.addr.IsValid() {
		return nil
	}
	return g.view.testify(time.Now(), g.settings.probe, signals)
}

// Status returns the present state.
func (g *Gossip) Status() Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	st, v := Status{Bytes: g.bytes.Load()}, &g.view
	switch blocked := v.blocked(time.Now(), g.settings.probe); {
	case !g.settings.Enabled:
		st.Summary = "off"
	case !g.addr.IsValid() && g.fault != nil:
		st.Summary, st.Mend = "degraded: "+g.fault.Error(), "see [gossip] in the configuration, and that the aggregator runs"
	case !g.addr.IsValid():
		st.Summary = "waiting for an aggregator"
	case len(v.peers) == 0:
		st.Summary = fmt.Sprintf("no peers yet for %s", g.addr)
	case blocked != "":
		st.Summary = fmt.Sprintf("degraded: %s, so this node is no witness; is %s firewalled?", blocked, g.addr)
		st.Mend = fmt.Sprintf("open UDP and TCP port %d between nodes, or set gossip.enabled = false", g.addr.Port())
	default:
		st.Summary = fmt.Sprintf("%d of %d peers answer in %s, on %s", v.reached(), len(v.peers), v.pool, g.addr)
	}
	return st
}

// Run gossips until ctx ends, then says goodbye.
func (g *Gossip) Run(ctx context.Context) {
	defer g.close()
	for {
		g.mu.Lock()
		set := g.settings
		g.mu.Unlock()
		g.step(ctx, set)
		select {
		case <-ctx.Done():
			return
		case <-time.After(2 * set.probe):
		}
	}
}

func (g *Gossip) step(ctx context.Context, set settings) {
	link := g.link.Status()
	if set != g.applied || g.list != nil && (link.Node != g.list.name || g.strangers() > maxStrangers) {
		g.close()
		g.applied, g.planDue, g.planWait = set, time.Time{}, set.probe
	}
	if ip, ok := g.link.LocalAddr(); ok && set.Enabled && !time.Now().Before(g.planDue) {
		if set.Address.IsValid() {
			ip = set.Address
		}
		err := g.refresh(ctx, link.Node, ip)
		if err != nil && g.fault == nil && ctx.Err() == nil {
			g.log.Warn().Err(err).Msg("gossip's peers and keys cannot be renewed")
		}
		g.with(func(*view) { g.fault = err })
		g.planWait = min(2*g.planWait, planProbes*set.probe)
		g.planDue = time.Now().Add(g.planWait - rand.N(g.planWait/4))
	}
	if g.list == nil {
		return
	}
	g.announce(!link.Connected)
	g.knock(ctx)
	g.logBlockage()
}

func (g *Gossip) strangers() int {
	n := g.list.NumMembers() - 1
	g.with(func(v *view) { n -= v.reached() })
	return n
}

// refresh asks for the plan, and starts the list if need be. There is never a list without a key.
func (g *Gossip) refresh(ctx context.Context, name string, ip netip.Addr) error {
	if g.list != nil && g.list.addr.Addr() != ip {
		g.close()
	}
	if g.list == nil {
		t, err := listen(ip, int(g.applied.Port), &g.bytes, g.listLog)
		if err != nil {
			return err
		}
		// Until the plan comes, a key that no one has lets memberlist drain the port.
		if g.list, err = g.open(name, t, [][]byte{throwawayKey()}, g.applied.probe); err != nil {
			return err
		}
	}
	var plan wire.GossipPlan
	if err := g.link.Ask(ctx, wire.VerbGossip, &wire.GossipRequest{Addr: g.list.addr.String(), Rack: g.applied.rack}, &plan); err != nil {
		return err
	}
	if len(plan.Keys) == 0 {
		return errors.New("the aggregator gave no gossip key")
	}
	if err := g.list.rekey(plan.Keys); err != nil {
		return err
	}
	g.with(func(v *view) {
		if g.addr = g.list.addr; plan.Pool != "" {
			v.assign(&plan, time.Now())
		}
	})
	return nil
}

// announce tells the peers of any change to this node's card.
func (g *Gossip) announce(cutOff bool) {
	var self card
	g.with(func(v *view) {
		v.self.State, v.self.CutOff = g.state, cutOff
		self = v.self
	})
	if self != g.told {
		g.told = self
		_ = g.list.UpdateNode(time.Millisecond) // its one error is that the news is still spreading
	}
}

// knock tries the TCP port of each peer that is no member. That brings back
// those that live, and makes a death this node's own finding, not a rumour.
func (g *Gossip) knock(ctx context.Context) {
	due, now := map[string]string{}, time.Now()
	g.with(func(v *view) {
		for name, p := range v.peers {
			if !p.member && !now.Before(p.due) {
				due[name], p.due = p.addr, now.Add(g.applied.probe<<min(p.knocks, knockDoublings))
				p.knocks++
			}
		}
	})
	open := make(chan string, len(due))
	var knocks sync.WaitGroup
	for name, addr := range due {
		knocks.Go(func() {
			conn, err := (&net.Dialer{Timeout: streamWait}).DialContext(ctx, "tcp", addr)
			if err == nil {
				open <- name
				_ = conn.Close() // nothing was sent
			}
			timeout, _ := errors.AsType[net.Error](err)
			answered := err == nil || errors.Is(err, syscall.ECONNREFUSED)
			if answered || timeout != nil && timeout.Timeout() || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH) {
				g.with(func(v *view) { v.knocked(name, answered, time.Now()) })
			}
		})
	}
	knocks.Wait()
	close(open)
	for name := range open {
		var met bool
		g.with(func(v *view) { met = v.peers[name].member })
		if met || ctx.Err() != nil {
			continue
		}
		if _, err := g.list.Join([]string{due[name]}); err != nil {
			g.log.Debug().Err(err).Str("peer", name).Msg("a gossip peer cannot be joined")
		}
	}
}

func (g *Gossip) logBlockage() {
	st := g.Status()
	if blocked := st.Mend != ""; blocked != g.blocked {
		if g.blocked = blocked; blocked {
			g.log.Warn().Str("try", st.Mend).Msg("gossip is " + st.Summary)
		} else {
			g.log.Info().Msg("gossip: " + st.Summary)
		}
	}
}

// close says goodbye to each peer, stops the list, and forgets what it showed.
func (g *Gossip) close() {
	if g.list != nil {
		bye, err := wire.Encode(goodbye{g.list.name, g.told.Run})
		for _, member := range g.list.Members() {
			err = errors.Join(err, g.list.SendBestEffort(member, bye))
		}
		if err := errors.Join(err, g.list.Shutdown()); err != nil {
			g.log.Warn().Err(err).Msg("leaving the gossip pool")
		}
	}
	g.list = nil
	g.with(func(v *view) {
		*v, g.addr = view{self: card{Run: rand.Uint64()}, peers: map[string]*peer{}}, netip.AddrPort{}
	})
}
