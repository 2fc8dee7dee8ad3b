package sim

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/nodecast/nodecast/common/signal"
)

// Status is a node's condition at one time.
type Status struct {
	Down   bool
	Booted time.Time
	// Trouble is the cause at work, if any, and Progress how far it has come, from 0 to 1 at failure.
	Trouble  Cause
	Progress float64
}

// Status tells the truth about the node at t, which a real fleet never would.
func (n *Node) Status(t time.Time) Status {
	s := Status{Booted: n.booted}
	for _, e := range n.episodes {
		switch {
		case t.Before(e.onset):
			return s
		case !t.Before(e.end):
			if e.mended.IsZero() {
				s.Booted = e.end
			}
		case t.Before(e.fail):
			s.Trouble, s.Progress = e.cause, float64(t.Sub(e.onset))/float64(e.fail.Sub(e.onset))
		default:
			s.Down = true
		}
	}
	return s
}

// Sample is what the node's agent would measure at t; there is nothing while
// it is down. It depends on the node and t alone, so any step can be used.
func (n *Node) Sample(t time.Time) (v signal.Values, up bool) {
	s := n.Status(t)
	if s.Down {
		return v, false
	}
	rng := rand.New(rand.NewPCG(n.seed, uint64(t.Unix())))
	noisy := func(x, spread float64) float64 { return x * math.Exp(spread*rng.NormFloat64()) }
	phase := 2 * math.Pi * (float64(t.Unix()%86400)/86400 + float64(n.seed%100)/800)
	load := min(1, noisy(n.busy*(1+0.4*math.Sin(phase)), 0.08))

	var leaked, wear float64
	switch s.Trouble {
	case Leak:
		leaked = s.Progress
	case Disk:
		wear = s.Progress * s.Progress
	}
	const swap, swapFrom = 2 << 30, 0.9 // a leak spills into swap near its end
	spill := max(0, leaked-swapFrom) / (1 - swapFrom)
	diskErrors := 0.0
	if rng.Float64() < 0.005+wear {
		diskErrors = noisy(0.001+0.02*wear, 0.5)
	}

	v.Set(signal.Uptime, t.Sub(s.Booted).Seconds())
	v.Set(signal.CPU, math.Round(1000*load)/10)
	v.Set(signal.ContextSwitches, math.Round(noisy(60_000*load, 0.1)))
	v.Set(signal.Syscalls, math.Round(noisy(400_000*load, 0.1)))
	v.Set(signal.PageIns, math.Round(noisy(2000*load+30_000*spill, 0.4)))
	v.Set(signal.MemTotal, n.memory)
	v.Set(signal.MemAvailable, math.Round(noisy(n.memory*(0.75-0.3*load), 0.005)*(1-leaked)))
	v.Set(signal.SwapTotal, swap)
	v.Set(signal.SwapUsed, math.Round(swap*spill))
	v.Set(signal.DiskLatency, math.Round(noisy(2000*(1+load)*(1+8*wear), 0.3))/1e6)
	v.Set(signal.DiskErrors, math.Round(diskErrors*1e5)/1e5)
	v.Set(signal.Temperature, math.Round(noisy(42+25*load, 0.03)))
	return v, true
}

// Signals are those that Sample gives.
var Signals = []signal.ID{
	signal.ContextSwitches, signal.Syscalls, signal.PageIns, signal.MemAvailable, signal.MemTotal, signal.SwapUsed,
	signal.SwapTotal, signal.Uptime, signal.CPU, signal.DiskLatency, signal.DiskErrors, signal.Temperature,
}
