package live

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/groups"
)

// Group is the nodes that share a label's value.
type Group struct {
	Label       string   `json:"label"`
	Value       string   `json:"value"`
	Nodes       int      `json:"nodes" doc:"Members now"`
	Aging       int      `json:"aging" doc:"Members whose hint is aging or worse"`
	Risk        float64  `json:"risk" doc:"The members' mean"`
	FailedNodes int      `json:"failed_nodes" doc:"That failed while they were members"`
	Failures    int      `json:"failures" doc:"With repeats"`
	Expected    float64  `json:"expected" doc:"Failed nodes, if the label meant nothing"`
	Ratio       *float64 `json:"ratio,omitempty" doc:"How many times as likely a member was to fail as any other node; absent if unknown or unbounded"`
	Low         *float64 `json:"low,omitempty" doc:"Of the ratio's 95% interval"`
	High        *float64 `json:"high,omitempty"`
	Chance      float64  `json:"chance" doc:"Of so many failures by luck, allowing for the number of groups"`
	StandsOut   bool     `json:"stands_out"`
	ExplainedBy string   `json:"explained_by,omitempty" doc:"A group, as NAME=VALUE, whose members account for this one's excess"`
}

// Groups compares the fleet's groups.
type Groups struct {
	Since     time.Time `json:"since"`
	Failures  int       `json:"failures" doc:"In the fleet since then"`
	Simulated bool      `json:"simulated,omitempty" doc:"The fleet has simulated nodes"`
	Compared  int       `json:"compared" doc:"Groups in the fleet"`
	Total     int       `json:"total" doc:"Groups that match, beyond the limit too"`
	Groups    []Group   `json:"groups" nullable:"false" doc:"Strongest evidence first"`
}

// GroupQuery picks groups.
type GroupQuery struct {
	Days  int    `query:"days" minimum:"1" maximum:"3650" default:"30" doc:"How far back failures count"`
	Label string `query:"label" doc:"All the groups of this label"`
	All   bool   `query:"all" doc:"Also the groups that do not stand out"`
	Limit int    `query:"limit" minimum:"1" maximum:"10000000" default:"1000"`
}

// DefaultDays is GroupQuery's default, for which the answer is kept ready.
const DefaultDays = 30

// Groups tells which groups fail more than their share.
func (s *Service) Groups(q GroupQuery) (Groups, error) {
	v, err := s.current()
	if err != nil {
		return Groups{}, err
	}
	if q.Label != "" && v.snapshot.Label(q.Label) == nil {
		return Groups{}, InvalidError{fmt.Errorf("no node has the label %q", q.Label)}
	}
	all, err := s.groups.get(q.Days, v.began, func() (Groups, error) { return v.compareGroups(q.Days) })
	picked := all
	picked.Groups = []Group{}
	for _, g := range all.Groups {
		if g.Label == q.Label || q.Label == "" && (q.All || g.StandsOut) {
			if picked.Total++; picked.Total <= q.Limit {
				picked.Groups = append(picked.Groups, g)
			}
		}
	}
	return picked, err
}

func (v *view) compareGroups(days int) (Groups, error) {
	now := time.Now().UTC()
	out := Groups{Since: now.AddDate(0, 0, -days).Truncate(time.Second), Simulated: v.snapshot.Model.Simulated}
	v.session.mu.Lock()
	profiles := v.session.ledger.Profiles()
	v.session.mu.Unlock()
	stays := staysOf(profiles, v.session.book.All(), wire.At(out.Since), wire.At(now))
	compared, err := groups.Compare(stays)
	if err != nil {
		return out, err
	}
	for _, failures := range stays.Failures {
		out.Failures += failures
	}
	labels := profiles.Labels()
	members := make([][]membership, len(labels))
	for j, label := range labels {
		members[j] = membersOf(v.snapshot, label)
	}
	out.Compared, out.Groups = len(compared), make([]Group, len(compared))
	for i, g := range compared {
		label, m := labels[g.Label], members[g.Label][g.Value]
		out.Groups[i] = Group{Label: label.Name(), Value: label.Value(int(g.Value)), Nodes: m.nodes, Aging: m.aging, Risk: m.risk / float64(max(m.nodes, 1)),
			FailedNodes: g.FailedNodes, Failures: g.Failures, Expected: g.Expected, Ratio: finite(g.Ratio), Low: finite(g.Low), High: finite(g.High),
			Chance: g.Chance, StandsOut: g.StandsOut}
		if by := g.ExplainedBy; by != nil {
			out.Groups[i].ExplainedBy = labels[by.Label].Name() + "=" + labels[by.Label].Value(int(by.Value))
		}
	}
	return out, nil
}

func finite(x float64) *float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return nil
	}
	return &x
}

type membership struct {
	nodes, aging int
	risk         float64
}

// membersOf sums up the present members of a label's groups, by code.
func membersOf(s *fleet.Snapshot, label *fleet.Label) []membership {
	members := make([]membership, label.Codes())
	for n := range s.Unordered() {
		m := &members[label.Code(n)]
		m.nodes, m.risk = m.nodes+1, m.risk+n.Risk()
		if n.State() >= hint.Aging {
			m.aging++
		}
	}
	return members
}

// staysOf gives a row for each time that a node spent under one set of labels
// within a period. So a failure counts against the build that the node ran
// then, and a node that has been retired since still counts.
func staysOf(p ingest.Profiles, records map[string][]outcome.Record, since, now wire.Millis) groups.Fleet {
	labels := p.Labels()
	f := groups.Fleet{Exposure: make([]float64, p.Len()), Failures: make([]int, p.Len()), Labels: make([][]int32, len(labels))}
	for j, label := range labels {
		f.Labels[j] = make([]int32, p.Len())
		for id := range f.Labels[j] {
			f.Labels[j][id] = groupCode(label.CodeOf(fleet.ID(id)))
		}
	}
	byID := make([][]outcome.Record, p.Len())
	for name, own := range records {
		if id, ok := p.Find(name); ok {
			byID[id] = own
		}
	}
	for id, own := range byID {
		t := p.Tenures[id]
		first, until := service(own, t.First, now)
		first = max(first, since)
		// Go back through its sets of labels. The oldest stands for the time before it too.
		for row, start, earlier := id, t.Since, t.Earlier; ; {
			if len(earlier) == 0 || start < first {
				start = first
			}
			if start < until {
				f.Exposure[row], f.Failures[row], until = float64(until-start), failuresIn(own, start, until), start
			}
			if start == first {
				break
			}
			set := earlier[len(earlier)-1]
			f.Exposure, f.Failures = append(f.Exposure, 0), append(f.Failures, 0)
			for j, label := range labels {
				code := f.Labels[j][row]
				if i := slices.IndexFunc(set.Labels, func(l wire.Label) bool { return l.Name == label.Name() }); i >= 0 {
					was, _ := label.Lookup(set.Labels[i].Value)
					code = groupCode(was)
				}
				f.Labels[j] = append(f.Labels[j], code)
			}
			row, start, earlier = len(f.Exposure)-1, set.Since, earlier[:len(earlier)-1]
		}
	}
	return f
}

// groupCode leaves the nodes without a label out of its groups.
func groupCode(code int) int32 {
	if code == 0 {
		return -1
	}
	return int32(code)
}

// service is when a node was in the fleet: from its first report or record, until now or its retirement.
func service(records []outcome.Record, first, now wire.Millis) (from, until wire.Millis) {
	from, until = first, now+1
	for _, r := range records {
		if !r.Removed {
			from = min(from, wire.At(r.Start))
		}
		if r.Kind == outcome.Retirement && r.Covers(now.Time()) {
			until = min(until, wire.At(r.Start))
		}
	}
	return from, until
}

func failuresIn(records []outcome.Record, from, until wire.Millis) (n int) {
	for _, r := range records {
		if start := wire.At(r.Start); r.Kind == outcome.Failure && !r.Removed && from <= start && start < until {
			n++
		}
	}
	return n
}
