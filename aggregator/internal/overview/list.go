package overview

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/permit"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

// mostMatches is the number of groups that a search offers.
const mostMatches = 12

// Query picks a page of nodes.
type Query struct {
	Show   []string `query:"show" enum:"critical,warning,aging,at_risk,down,silent,suspect,maintenance" doc:"Only nodes in any of these conditions"`
	Search string   `query:"search" maxLength:"256" doc:"Only nodes whose name contains this"`
	Labels []string `query:"label,explode" maxItems:"32" doc:"Only nodes with this NAME=VALUE; may be repeated"`
	Offset int      `query:"offset" minimum:"0"`
	Limit  int      `query:"limit" minimum:"1" maximum:"100" default:"25"`
}

// Row is a node, with why it stands where it does.
type Row struct {
	live.Ranked
	Raised []live.Reason `json:"raised,omitempty" doc:"What raises its score most"`
	Action *permit.Entry `json:"action,omitempty" doc:"Its agent's latest, while it is running out"`
}

// Match is a group that a search found.
type Match struct {
	Label string `json:"label"`
	Value string `json:"value"`
	Nodes int    `json:"nodes"`
}

// List is a page of nodes.
type List struct {
	Total  int     `json:"total" doc:"Nodes that match, on all pages"`
	Nodes  []Row   `json:"nodes" nullable:"false" doc:"By rank; the most urgent first if only hints are asked for"`
	Groups []Match `json:"groups,omitempty" doc:"Some groups whose value contains the search, which may be written NAME=VALUE"`
}

// ListOf answers a query from a snapshot. It leaves Raised and Action to the caller.
func ListOf(s *fleet.Snapshot, q Query) (List, error) {
	matches, err := live.Query{Search: q.Search, Labels: q.Labels}.Matcher(s)
	if err != nil {
		return List{}, err
	}
	var wanted conditions
	for bit, name := range conditionNames {
		if slices.Contains(q.Show, name) {
			wanted |= 1 << bit
		}
	}
	j, picked := judgeOf(s), make([]bool, s.Len())
	for n := range s.Unordered() {
		picked[n.Rank()-1] = (wanted == 0 || j.conditions(n)&wanted != 0) && (matches == nil || matches(n))
	}
	var positions []int32
	for position, is := range picked {
		if is {
			positions = append(positions, int32(position))
		}
	}
	if wanted != 0 && wanted&^runningOut == 0 {
		sortByUrgency(s, positions)
	}
	list := List{Total: len(positions), Nodes: []Row{}, Groups: searchGroups(s, q.Search)}
	positions = positions[min(q.Offset, len(positions)):]
	for _, position := range positions[:min(q.Limit, len(positions))] {
		list.Nodes = append(list.Nodes, Row{Ranked: live.RankedOf(s.At(int(position)))})
	}
	return list, nil
}

// sortByUrgency orders by state, then by time left, then by rank.
func sortByUrgency(s *fleet.Snapshot, positions []int32) {
	type urgency struct {
		exhaustion wire.Millis
		position   int32
		state      hint.State
	}
	all := make([]urgency, len(positions))
	for i, position := range positions {
		n := s.At(int(position))
		all[i] = urgency{cmp.Or(n.Hint().Exhaustion, math.MaxInt64), position, n.State()}
	}
	slices.SortFunc(all, func(a, b urgency) int {
		return cmp.Or(cmp.Compare(b.state, a.state), cmp.Compare(a.exhaustion, b.exhaustion), cmp.Compare(a.position, b.position))
	})
	for i, u := range all {
		positions[i] = u.position
	}
}

func searchGroups(s *fleet.Snapshot, search string) (found []Match) {
	if search == "" {
		return nil
	}
	search = strings.ToLower(search)
	for _, l := range s.Labels() {
		part := strings.TrimPrefix(search, strings.ToLower(l.Name())+"=")
		for code := 1; code < l.Codes() && len(found) < mostMatches; code++ {
			if value := l.Value(code); strings.Contains(strings.ToLower(value), part) && s.GroupSize(l.Name(), value) > 0 {
				found = append(found, Match{l.Name(), value, s.GroupSize(l.Name(), value)})
			}
		}
	}
	return found
}
