// Package sim makes up a fleet with planted causes of failure: memory leaks
// and wearing disks, which show in signals; bad racks and a bad OS build, which
// show in labels; and failures without warning, which show nowhere.
//
// Its fleets are for demos and tests, never evidence of accuracy. Every node
// carries the label simulated=true.
package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// Cause is why a simulated node failed.
type Cause string

// The planted causes.
const (
	Leak   Cause = "oom"
	Disk   Cause = "disk"
	Rack   Cause = "power"
	Build  Cause = "kernel_panic"
	Sudden Cause = "unknown"
)

// BadBuild is the os_build whose nodes panic.
const BadBuild = "2026.11.2"

const (
	day         = 24 * time.Hour
	rackSize    = 20
	badRackEach = 12  // one rack in so many has bad power
	nearMisses  = 0.2 // share of leaks and disk faults that someone mends in time
)

// hazards gives each cause's episodes per node-day, where it applies. They are
// some twenty times real rates, so that a few hundred nodes teach a model in two weeks.
var hazards = []struct {
	cause       Cause
	perDay      float64
	least, most time.Duration // from first sign to failure
}{
	{Leak, 0.010, 18 * time.Hour, 4 * day},
	{Disk, 0.005, 18 * time.Hour, 3 * day},
	{Rack, 0.050, 0, 0},
	{Build, 0.030, 0, 0},
	{Sudden, 0.002, 0, 0},
}

// LabelNames are the labels of every node, sorted, in the order of Node.Labels.
var LabelNames = []string{"model", "os_build", "rack", "row", "simulated", "update_domain"}

// Config sizes a fleet. With the same seed and start, more days only add to its history.
type Config struct {
	Nodes int
	Start time.Time
	Days  int
	Seed  uint64
}

// Node is a simulated server.
type Node struct {
	Name    string
	Labels  []string
	BadRack bool

	seed     uint64
	memory   float64 // bytes
	busy     float64 // mean CPU share
	booted   time.Time
	episodes []episode
}

// episode runs from the first sign of trouble, through the failure, to the repair.
type episode struct {
	cause            Cause
	onset, fail, end time.Time
	mended           time.Time // if not zero, the trouble ends here with no failure
}

// Failure is a time that a node was down.
type Failure struct {
	Node       int // index into Fleet.Nodes
	Start, End time.Time
	Cause      Cause
}

// Fleet is a simulated fleet over the time from Start to End.
type Fleet struct {
	Start, End time.Time
	Nodes      []Node
	// Failures are those that start by End, in order; the last may end after it.
	Failures []Failure
}

// New draws a fleet.
func New(c Config) *Fleet {
	f := &Fleet{Start: c.Start, End: c.Start.Add(time.Duration(c.Days) * day), Nodes: make([]Node, c.Nodes)}
	racks := (c.Nodes + rackSize - 1) / rackSize
	badRack := rand.New(rand.NewPCG(c.Seed, 0)).IntN(max(1, min(racks, badRackEach)))
	for i := range f.Nodes {
		rng := rand.New(rand.NewPCG(c.Seed, uint64(i)+1))
		rack, size := i/rackSize, rng.IntN(3)
		build := []string{"2026.09.1", "2026.10.4", "2026.12.0"}[rng.IntN(3)]
		if rng.IntN(10) == 0 {
			build = BadBuild
		}
		n := &f.Nodes[i]
		*n = Node{
			Name: fmt.Sprintf("sim-r%02d-n%02d", rack+1, i%rackSize+1),
			Labels: []string{
				fmt.Sprintf("m%d", 64<<size), build, fmt.Sprintf("r%02d", rack+1), fmt.Sprintf("row%d", rack/5+1), "true", fmt.Sprintf("ud%d", i%5+1),
			},
			BadRack: rack%badRackEach == badRack,
			seed:    rng.Uint64(), memory: float64(int64(64<<size) << 30), busy: 0.2 + 0.3*rng.Float64(),
			booted: c.Start.Add(-between(rng, day, 30*day)),
		}
		n.drawEpisodes(rng, build == BadBuild, f.Start, f.End)
		for _, e := range n.episodes {
			if e.mended.IsZero() && !e.fail.After(f.End) {
				f.Failures = append(f.Failures, Failure{i, e.fail, e.end, e.cause})
			}
		}
	}
	slices.SortFunc(f.Failures, func(a, b Failure) int { return cmp.Or(a.Start.Compare(b.Start), a.Node-b.Node) })
	return f
}

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(rng.Float64()*float64(most-least))).Truncate(time.Second)
}

// drawEpisodes lets the causes race: the first to strike takes the node, and after its repair all start again.
func (n *Node) drawEpisodes(rng *rand.Rand, badBuild bool, now, end time.Time) {
	for {
		var first episode
		for _, h := range hazards {
			if h.cause == Rack && !n.BadRack || h.cause == Build && !badBuild {
				continue
			}
			onset := now.Add(time.Duration(min(rng.ExpFloat64()/h.perDay, 1e4) * float64(day)).Truncate(time.Second))
			if first.cause == "" || onset.Before(first.onset) {
				first = episode{cause: h.cause, onset: onset, fail: onset.Add(between(rng, h.least, h.most))}
			}
		}
		if first.onset.After(end) {
			return
		}
		first.end = first.fail.Add(between(rng, 10*time.Minute, 5*time.Hour))
		if warning := first.fail.Sub(first.onset); warning > 0 && rng.Float64() < nearMisses {
			first.mended = first.onset.Add(between(rng, warning/4, warning*3/4))
			first.end = first.mended
		}
		n.episodes, now = append(n.episodes, first), first.end
	}
}
