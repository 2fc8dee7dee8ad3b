package live

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
)

// InvalidError is a request that cannot be right.
type InvalidError struct{ error }

// Ranked is a node's line in the ranking.
type Ranked struct {
	Node       string    `json:"node"`
	Rank       int       `json:"rank" doc:"1 is the most failure-prone"`
	Score      float64   `json:"score"`
	Risk       float64   `json:"risk" doc:"The probability of failing within the horizon"`
	Faulty     bool      `json:"faulty" doc:"Past the cost-sensitive cut"`
	Hint       string    `json:"hint" enum:"unknown,ok,aging,warning,critical"`
	Resource   string    `json:"resource,omitempty" doc:"What is running out"`
	Exhaustion time.Time `json:"exhaustion,omitzero"`
	Culprit    string    `json:"culprit,omitempty"`
	Reason     string    `json:"reason,omitempty" doc:"For the hint"`
	Flags      []string  `json:"flags,omitempty"`
	LastSeen   time.Time `json:"last_seen,omitzero"`
}

// RankedOf describes a node of a snapshot.
func RankedOf(n fleet.Node) Ranked {
	h := n.Hint()
	return Ranked{Node: n.Name(), Rank: n.Rank(), Score: n.Score(), Risk: n.Risk(), Faulty: n.Faulty(), Hint: h.State.String(),
		Resource: h.Resource, Exhaustion: h.Exhaustion.Time(), Culprit: h.Culprit, Reason: h.Reason, Flags: n.Flags().Names(), LastSeen: n.LastSeen()}
}

// Page is a part of the ranking.
type Page struct {
	Time         time.Time   `json:"time" doc:"When the whole fleet was last scored"`
	HorizonHours float64     `json:"horizon_hours"`
	Model        fleet.Model `json:"model"`
	Ranked       int         `json:"ranked" doc:"Nodes in the whole ranking"`
	Total        int         `json:"total" doc:"Nodes that match, on all pages"`
	Next         int         `json:"next,omitempty" doc:"The offset of the next page; absent on the last"`
	Nodes        []Ranked    `json:"nodes" nullable:"false"`
}

// Query picks a page of the ranking.
type Query struct {
	Offset int      `query:"offset" minimum:"0"`
	Limit  int      `query:"limit" minimum:"1" maximum:"1000000" default:"1000"`
	Search string   `query:"search" maxLength:"256" doc:"Only nodes whose name contains this"`
	Labels []string `query:"label,explode" maxItems:"32" doc:"Only nodes with this NAME=VALUE; may be repeated"`
	Faulty bool     `query:"faulty" doc:"Only nodes past the cut"`
}

// PageOf answers a query from a snapshot.
func PageOf(s *fleet.Snapshot, q Query) (Page, error) {
	page := Page{Time: s.Time, HorizonHours: s.Horizon.Hours(), Model: s.Model, Ranked: s.Len(), Nodes: []Ranked{}}
	matches, err := q.Matcher(s)
	if err != nil {
		return page, err
	}
	if matches == nil {
		page.Total = s.Len()
		for i := q.Offset; i < s.Len() && i-q.Offset < q.Limit; i++ {
			page.Nodes = append(page.Nodes, RankedOf(s.At(i)))
		}
	} else {
		byRank := make([]bool, s.Len())
		for n := range s.Unordered() {
			if matches(n) {
				byRank[n.Rank()-1] = true
			}
		}
		for i, match := range byRank {
			if !match {
				continue
			}
			if page.Total++; page.Total > q.Offset && len(page.Nodes) < q.Limit {
				page.Nodes = append(page.Nodes, RankedOf(s.At(i)))
			}
		}
	}
	if next := q.Offset + len(page.Nodes); next < page.Total {
		page.Next = next
	}
	return page, nil
}

// Matcher gives the test of the nodes that a query picks. It is nil if it picks all.
func (q Query) Matcher(s *fleet.Snapshot) (func(fleet.Node) bool, error) {
	if q.Search == "" && len(q.Labels) == 0 && !q.Faulty {
		return nil, nil
	}
	labels, codes := make([]*fleet.Label, len(q.Labels)), make([]int, len(q.Labels))
	for i, pair := range q.Labels {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, InvalidError{fmt.Errorf("label %q: write it as rack=r12", pair)}
		}
		if err := s.CheckLabel(name); err != nil {
			return nil, InvalidError{err}
		}
		labels[i] = s.Label(name)
		if codes[i], ok = labels[i].Lookup(value); !ok {
			codes[i] = -1
		}
	}
	search := strings.ToLower(q.Search)
	return func(n fleet.Node) bool {
		for i, l := range labels {
			if l.Code(n) != codes[i] {
				return false
			}
		}
		return (!q.Faulty || n.Faulty()) && (search == "" || strings.Contains(strings.ToLower(n.Name()), search))
	}, nil
}
