package metrics

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/common/hint"
)

// Only so many nodes get series of their own: more than anyone can attend to
// at once, and few enough that their turnover costs Prometheus little.
const (
	riskiestNamed = 20
	alarmsNamed   = 50
)

// census is what one pass over the fleet finds.
type census struct {
	bands      [placement.Avoid + 1]int
	states     [hint.Critical + 1]int
	conditions [16]int // by bit of fleet.Flags
	faulty     int
	risk       float64
	alarms     []fleet.Node // the most urgent first
}

func takeCensus(advice placement.Advice) (c census) {
	for n := range advice.Unordered() {
		c.bands[advice.Band(n)]++
		c.risk += n.Risk()
		if n.Faulty() {
			c.faulty++
		}
		for flags := uint16(n.Flags()); flags != 0; flags &= flags - 1 {
			c.conditions[bits.TrailingZeros16(flags)]++
		}
		state := n.State()
		if state > hint.Critical { // from a newer agent
			state = hint.Unknown
		}
		c.states[state]++
		if state.Alarm() {
			c.noteAlarm(n)
		}
	}
	return c
}

func moreUrgent(a, b fleet.Node) int {
	return cmp.Or(cmp.Compare(b.State(), a.State()), a.Rank()-b.Rank())
}

func (c *census) noteAlarm(n fleet.Node) {
	if len(c.alarms) == alarmsNamed && moreUrgent(n, c.alarms[alarmsNamed-1]) > 0 {
		return
	}
	at, _ := slices.BinarySearchFunc(c.alarms, n, moreUrgent)
	c.alarms = slices.Insert(c.alarms[:min(len(c.alarms), alarmsNamed-1)], at, n)
}

func (out scrape) fleet(s *fleet.Snapshot, now time.Time) {
	advice := placement.Advise(s, now)
	out.moment("ranking", "When the whole fleet was last scored.", s.Time)
	out.flag("ranking_stale", "Whether the ranking cannot be trusted, so that schedulers get neutral advice.", advice.Stale != "")
	out.gauge("ranking_horizon_seconds", "The time within which a risk is a probability.", s.Horizon.Seconds())
	out.gauge("model_info", "The model that ranks.", 1,
		"kind", s.Model.Kind, "version", strconv.Itoa(s.Model.Version), "simulated", strconv.FormatBool(s.Model.Simulated))
	out.moment("model_trained", "When the model that ranks was trained.", s.Model.Trained)

	c := takeCensus(advice)
	out.count("nodes", "Ranked nodes.", s.Len())
	out.count("faulty_nodes", "Nodes past the cut.", c.faulty)
	out.gauge("expected_failures", "Nodes expected to fail within the horizon: the sum of all risks.", c.risk)
	for band, n := range c.bands {
		out.count("band_nodes", "Nodes in each band that schedulers see.", n, "band", placement.Band(band).String())
	}
	for state, n := range c.states {
		out.count("state_nodes", "Nodes by the state of their latest hint.", n, "state", hint.State(state).String())
	}
	for bit, n := range c.conditions {
		if condition := fleet.Flags(1 << bit); condition != fleet.Retired { // those are not ranked
			for _, name := range condition.Names() {
				out.count("condition_nodes", "Nodes in each condition. A node may be in several.", n, "condition", name)
			}
		}
	}

	for i := range min(s.Len(), riskiestNamed) {
		n := s.At(i)
		out.gauge("node_risk_ratio", "The probability of failing within the horizon, for the riskiest nodes only.", n.Risk(), "node", n.Name())
		out.flag("node_faulty", "Whether the node is past the cut, for the riskiest nodes only.", n.Faulty(), "node", n.Name())
	}
	for _, n := range c.alarms {
		h := n.Hint()
		out.gauge("node_alarm", "1 for a node in warning or critical, for the most urgent only.", 1,
			"node", n.Name(), "state", n.State().String(), "resource", h.Resource)
		if h.Exhaustion != 0 {
			out.moment("node_exhaustion", "When a node in alarm is expected to run out.", h.Exhaustion.Time(), "node", n.Name(), "resource", h.Resource)
		}
	}
}
