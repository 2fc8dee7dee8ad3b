// Package overview sums a ranking up for people: what needs attention, and
// where. Each answer takes one pass over the fleet, and is bounded in size.
package overview

import (
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/common/hint"
)

// conditions is a set of reasons to look at a node.
type conditions uint8

const (
	critical conditions = 1 << iota
	warning
	aging
	atRisk
	down
	silent
	suspect
	maintenance

	runningOut = critical | warning | aging
)

// conditionNames is in the order of the bits.
var conditionNames = [...]string{"critical", "warning", "aging", "at_risk", "down", "silent", "suspect", "maintenance"}

// atRiskRatio is the multiple of the fleet's mean risk that is worth a person's
// time. It is stricter than the schedulers' bands, since steering work costs less than looking.
const atRiskRatio = 4

// judge tells the conditions of a snapshot's nodes.
type judge struct{ meanRisk float64 }

func judgeOf(s *fleet.Snapshot) (j judge) {
	for n := range s.Unordered() {
		j.meanRisk += n.Risk()
	}
	j.meanRisk /= float64(max(s.Len(), 1))
	return j
}

func (j judge) conditions(n fleet.Node) (c conditions) {
	flags, state := n.Flags(), n.State()
	if flags.Has(fleet.Clone | fleet.WrongClock) {
		c = suspect
	}
	// The last hint of a node that is not heard from says nothing of the present.
	switch {
	case flags.Has(fleet.Maintenance):
		return c | maintenance
	case flags.Has(fleet.Down):
		return c | down
	case flags.Has(fleet.Silent | fleet.Stopped):
		return c | silent
	case state == hint.Critical:
		return c | critical
	case state == hint.Warning:
		return c | warning
	case state == hint.Aging:
		c |= aging
	}
	if n.Faulty() || n.Risk() > atRiskRatio*j.meanRisk {
		c |= atRisk
	}
	return c
}

// Counts are the nodes in each condition.
type Counts struct {
	Critical    int `json:"critical"`
	Warning     int `json:"warning"`
	Aging       int `json:"aging"`
	AtRisk      int `json:"at_risk" doc:"Past the cut or above four times the mean risk, and neither critical nor warning"`
	Down        int `json:"down"`
	Silent      int `json:"silent" doc:"Not reporting, and not known to be down"`
	Suspect     int `json:"suspect" doc:"Cloned, or with a wrong clock"`
	Maintenance int `json:"maintenance"`
}

func (c *Counts) add(has conditions) {
	if has == 0 {
		return
	}
	for bit, count := range [...]*int{&c.Critical, &c.Warning, &c.Aging, &c.AtRisk, &c.Down, &c.Silent, &c.Suspect, &c.Maintenance} {
		*count += int(has >> bit & 1)
	}
}

// Label is a way to group the fleet.
type Label struct {
	Name   string `json:"name"`
	Values int    `json:"values" doc:"That any node has had"`
}

// Summary is the fleet in a few numbers.
type Summary struct {
	Now          time.Time   `json:"now" doc:"By the aggregator's clock"`
	Time         time.Time   `json:"time,omitzero" doc:"Of the ranking; absent while the aggregator starts"`
	Stale        string      `json:"stale,omitempty" doc:"Why the ranking cannot be trusted"`
	HorizonHours float64     `json:"horizon_hours"`
	Model        fleet.Model `json:"model"`
	Nodes        int         `json:"nodes"`
	Simulated    int         `json:"simulated" doc:"Nodes that are not real"`
	MeanRisk     float64     `json:"mean_risk"`
	Counts       Counts      `json:"counts"`
	Labels       []Label     `json:"labels" nullable:"false"`
}

// Summarize counts a snapshot's nodes.
func Summarize(s *fleet.Snapshot, now time.Time) Summary {
	j := judgeOf(s)
	out := Summary{Now: now.UTC(), Time: s.Time, Stale: placement.Advise(s, now).Stale,
		HorizonHours: s.Horizon.Hours(), Model: s.Model, Nodes: s.Len(), MeanRisk: j.meanRisk, Labels: []Label{}}
	for n := range s.Unordered() {
		out.Counts.add(j.conditions(n))
		if n.Flags().Has(fleet.Simulated) {
			out.Simulated++
		}
	}
	for _, l := range s.Labels() {
		out.Labels = append(out.Labels, Label{l.Name(), l.Codes() - 1})
	}
	return out
}
