package slurm

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/aggregator/internal/scheduler"
)

const (
	// ours starts each reason and note that we write.
	ours = "nodecast:"
	// noteFormat holds the site's weight and what we added.
	noteFormat = ours + "%d+%d"
	// maxWeight is the most that scontrol accepts.
	maxWeight = 0xfffffff0
	maxReason = 200
)

// base is the site's own weight. It is the noted one only while the node has
// the weight that we gave it: a reconfiguration or an operator may have set another.
func (n node) base() uint32 {
	var base, added uint32
	if _, err := fmt.Sscanf(n.note, noteFormat, &base, &added); err == nil && uint64(base)+uint64(added) == uint64(n.weight) {
		return base
	}
	return n.weight
}

func (n node) is(states ...string) bool {
	return slices.ContainsFunc(states, func(s string) bool { return slices.Contains(n.states, s) })
}

func (n node) drainedByUs() bool { return n.is("drain") && strings.HasPrefix(n.reason, ours) }

// inService is false for a node whose state and reason are someone else's to change.
func (n node) inService() bool {
	return !n.is("drain", "down", "fail", "future", "invalid_reg", "reboot_requested", "reboot_issued") &&
		(n.reason == "" || strings.HasPrefix(n.reason, ours))
}

type survey struct {
	Cluster
	nodes []node
}

// Names are the nodes' NodeHostname, which is their NodeName unless the site says otherwise.
func (s *survey) Names() []string {
	names := make([]string, len(s.nodes))
	for i, n := range s.nodes {
		names[i] = n.host
	}
	return names
}

func (s *survey) Remove() scheduler.Plan {
	return s.Follow(scheduler.Answer{Nodes: make([]scheduler.Verdict, len(s.nodes))})
}

func (s *survey) Follow(answer scheduler.Answer) scheduler.Plan {
	p := &planner{survey: s}
	p.drains(answer)
	p.weights(answer)
	p.Apply = func(ctx context.Context) error { return s.apply(ctx, p.updates) }
	return p.Plan
}

type planner struct {
	*survey
	scheduler.Plan
	updates updates
}

func (p *planner) change(n node, what, from, to, reason string) {
	p.Changes = append(p.Changes, scheduler.Change{Node: n.name, What: what, From: from, To: to, Reason: reason})
}

// drains follows the migration list, which has the hysteresis. Nodes already drained keep their place in the budget.
func (p *planner) drains(answer scheduler.Answer) {
	var due []int
	room, serving := answer.Budget, map[string]int{}
	for i, n := range p.nodes {
		wanted := p.Drain && answer.Nodes[i].Migrate
		switch {
		case n.drainedByUs() && wanted && room > 0:
			room--
		case n.drainedByUs():
			// RESUME would also bring back a node that has gone down since.
			p.updates.add(n.name, update{"State=UNDRAIN"})
			p.change(n, "drain", "yes", "no", "")
		case n.inService():
			for _, partition := range n.partitions {
				serving[partition]++
			}
			if wanted {
				due = append(due, i)
			}
		}
	}
	slices.SortFunc(due, func(a, b int) int { return answer.Nodes[a].Rank - answer.Nodes[b].Rank })
	for _, i := range due {
		n, reason := p.nodes[i], plain(answer.Nodes[i].Reason)
		if last := slices.IndexFunc(n.partitions, func(name string) bool { return serving[name] == 1 }); last >= 0 {
			p.Notes = append(p.Notes, fmt.Sprintf("%s is not drained: it is the last node in service of partition %s", n.name, n.partitions[last]))
			continue
		}
		if room == 0 {
			p.Notes = append(p.Notes, fmt.Sprintf("%s is not drained: the budget for these %d nodes is %d", n.name, len(p.nodes), answer.Budget))
			continue
		}
		room--
		for _, partition := range n.partitions {
			serving[partition]--
		}
		p.updates.add(n.name, update{"State=DRAIN", "Reason=" + ours + " " + reason})
		p.change(n, "drain", "no", "yes", reason)
	}
}

// plain makes a node's own words one short line, without the quotes that scontrol would strip.
func plain(reason string) string {
	return fmt.Sprintf("%.*s", maxReason, strings.Map(func(r rune) rune {
		if r == '"' {
			return '\''
		}
		if !strconv.IsPrint(r) {
			return ' '
		}
		return r
	}, reason))
}

// weights writes each weight and its note in one update, so that no crash can part them.
func (p *planner) weights(answer scheduler.Answer) {
	var taken []string
	for i, n := range p.nodes {
		v, base, added, note := answer.Nodes[i], n.base(), uint32(0), ""
		if v.Band >= placement.Elevated && base < maxWeight {
			added = min(p.Add[v.Band-placement.Elevated], maxWeight-base)
		}
		if added > 0 {
			note = fmt.Sprintf(noteFormat, base, added)
		}
		switch {
		case n.field == "":
			if added > 0 {
				taken = append(taken, n.name)
			}
		case n.weight != base+added:
			p.updates.add(n.name, update{fmt.Sprint("Weight=", base+added), n.field + "=" + note})
			p.change(n, "weight", fmt.Sprint(n.weight), fmt.Sprint(base+added), v.Reason)
		case n.note != note:
			p.updates.add(n.name, update{n.field + "=" + note})
			p.change(n, "note", n.note, note, "")
		}
	}
	if len(taken) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("%d nodes, such as %s, keep their weights because both their Extra and their Comment are in use",
			len(taken), taken[0]))
	}
}
