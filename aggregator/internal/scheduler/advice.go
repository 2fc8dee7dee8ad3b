// Package scheduler holds what the Kubernetes and Slurm reconcilers share: the
// advice for a scheduler's nodes, and the loop that keeps it in step with that.
package scheduler

import (
	"slices"

	"github.com/nodecast/nodecast/aggregator/internal/migration"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
)

// Question names all the nodes of a scheduler, as it knows them.
type Question struct {
	Nodes []string `json:"nodes" maxItems:"1000000" doc:"Case is ignored, and so is a domain that only one side has"`
}

// Verdict is the advice for one node.
type Verdict struct {
	Known   bool           `json:"known" doc:"An unknown node counts as typical"`
	Band    placement.Band `json:"band" doc:"low, typical, elevated, high or avoid"`
	Migrate bool           `json:"migrate,omitempty" doc:"It is on the migration list, and the ranking is not stale"`
	Rank    int            `json:"rank,omitempty"`
	Reason  string         `json:"reason,omitempty" doc:"Present if the band is worse than typical, or the node is to migrate"`
}

// Answer is the advice for a scheduler's nodes.
type Answer struct {
	Stale  string    `json:"stale,omitempty" doc:"Why the ranking cannot be trusted, so that the advice is neutral"`
	Budget int       `json:"budget" doc:"The migration budget for a fleet of only these nodes"`
	Nodes  []Verdict `json:"nodes" nullable:"false" doc:"In the order asked"`
}

// Judge answers a question from a ranking and the migration list.
func Judge(q Question, advice placement.Advice, list migration.List, budget int) Answer {
	listed := map[string]string{}
	for _, e := range list.Entries {
		if e.Listed && advice.Stale == "" {
			listed[e.Node] = e.Reason
		}
	}
	answer := Answer{Stale: advice.Stale, Budget: budget, Nodes: make([]Verdict, len(q.Nodes))}
	matches := advice.Match(q.Nodes)
	for i, band := range advice.Bands(matches) {
		v := Verdict{Band: band}
		if n := matches[i]; n.Known() {
			v.Known, v.Rank = true, n.Rank()
			v.Reason, v.Migrate = listed[n.Name()]
		}
		if !v.Migrate && band > placement.Typical {
			v.Reason = advice.Reason(q.Nodes[i])
		}
		answer.Nodes[i] = v
	}
	return answer
}

func neutral(nodes int, why string) Answer {
	return Answer{Stale: why, Nodes: slices.Repeat([]Verdict{{Band: placement.Typical}}, nodes)}
}
