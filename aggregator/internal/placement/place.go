package placement

import (
	"cmp"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/go-json-experiment/json"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
)

// Limits on a request.
const (
	MaxCount      = 10_000
	MaxCandidates = 1_000_000
)

// Request asks for nodes to put new work on.
type Request struct {
	Count      *int              `json:"count,omitempty" minimum:"1" maximum:"10000" doc:"How many nodes; 1 if absent"`
	Candidates List              `json:"candidates,omitzero" maxItems:"1000000" doc:"Choose among these; among the whole fleet if absent"`
	Selector   map[string]string `json:"selector,omitempty" doc:"Labels that a node must have"`
	Spread     string            `json:"spread,omitempty" doc:"A label, such as rack, whose values should be used evenly"`
}

// UnmarshalJSON refuses unknown fields: a mistyped "candidates" must not open the whole fleet.
func (r *Request) UnmarshalJSON(data []byte) error {
	type fields Request
	return json.Unmarshal(data, (*fields)(r), json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true))
}

// Choice is one node chosen.
type Choice struct {
	Node   string  `json:"node"`
	Band   string  `json:"band" enum:"low,typical,elevated,high"`
	Risk   float64 `json:"risk" doc:"The typical risk for an unknown node; 0 while the ranking is stale"`
	Rank   int     `json:"rank,omitempty" doc:"Absent for an unknown node"`
	Group  string  `json:"group,omitempty" doc:"Its value of the label spread over"`
	Reason string  `json:"reason"`
}

// option is a node that could be chosen.
type option struct {
	node   fleet.Node
	name   string // as the caller has it; empty without candidates
	cost   float32
	group  int32
	turn   int32 // how many of its group come before it
	unsafe bool  // a last resort, which spreading does not promote
}

func cheaper(a, b option) int {
	if a.unsafe != b.unsafe {
		if a.unsafe {
			return 1
		}
		return -1
	}
	return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.cost, b.cost))
}

// Place chooses up to the count of nodes, best first, and none of the band
// Avoid. Nodes of about the same risk come in a random order, so that callers
// do not all go to one node.
func (a Advice) Place(req Request, rng *rand.Rand) ([]Choice, error) {
	count := 1
	if req.Count != nil {
		count = *req.Count
	}
	spread := a.Label(req.Spread)
	switch {
	case count < 1 || count > MaxCount:
		return nil, fmt.Errorf("count must be from 1 to %d", MaxCount)
	case len(req.Candidates) > MaxCandidates:
		return nil, fmt.Errorf("%d candidates are more than the limit of %d", len(req.Candidates), MaxCandidates)
	case req.Spread != "":
		if err := a.CheckLabel(req.Spread); err != nil {
			return nil, fmt.Errorf("%w to spread over", err)
		}
	}
	for name := range req.Selector {
		if err := a.CheckLabel(name); err != nil {
			return nil, fmt.Errorf("%w to select by", err)
		}
	}
	options := a.options(req, spread, rng)

	// Only the first few of each group can be chosen: as many as turns are needed to fill the count.
	turns := count
	if spread != nil {
		sizes := make([]int, spread.Codes())
		for o := range options {
			if !o.unsafe {
				sizes[o.group]++
			}
		}
		turns = 1 + sort.Search(count-1, func(i int) bool {
			filled := 0
			for _, size := range sizes {
				filled += min(size, i+1)
			}
			return filled >= count
		})
	}
	groups := make([]shortlist, spread.Codes())
	for o := range options {
		groups[o.group].offer(o, turns)
	}
	var best shortlist
	for _, group := range groups {
		for turn, o := range group.take(turns) {
			o.turn = int32(turn)
			best.offer(o, count)
		}
	}
	choices := []Choice{}
	for _, o := range best.take(count) {
		choices = append(choices, a.describe(o, spread))
	}
	return choices, nil
}

// options yields the nodes that the request allows, with costs drawn anew on each pass.
func (a Advice) options(req Request, spread *fleet.Label, rng *rand.Rand) iter.Seq[option] {
	selected, matches := a.selector(req.Selector), a.Match(req.Candidates)
	stands := standings(matches)
	return func(yield func(option) bool) {
		offer := func(n fleet.Node, s standing, name string) bool {
			band := a.band(s)
			return band == Avoid || yield(option{
				node: n, name: name, cost: a.cost(band, s.risk, rng), group: int32(spread.Code(n)),
				unsafe: band == High || band == Elevated && s.flags.Has(unheard),
			})
		}
		if req.Candidates == nil {
			a.Unordered()(func(n fleet.Node) bool { return !selected(n) || offer(n, standingOf(n), "") })
			return
		}
		for i := range a.distinct(req.Candidates, stands) {
			name, m := req.Candidates[i], matches[i]
			if m.Known() && selected(m.Node) && !offer(m.Node, stands[i], name) ||
				!m.Known() && !m.retired && len(req.Selector) == 0 && !yield(option{name: name, cost: a.cost(Typical, a.typical, rng)}) {
				return
			}
		}
	}
}

// distinct yields the positions of the names without repeats, even of one node under two names.
func (a Advice) distinct(names []string, stands []standing) iter.Seq[int] {
	const word = 64
	return func(yield func(int) bool) {
		ranks, strangers := make([]uint64, a.Len()/word+1), map[string]bool{"": true}
		for i, s := range stands {
			var seen bool
			if at, bit := &ranks[s.rank/word], uint64(1)<<(s.rank%word); s.rank > 0 {
				seen, *at = *at&bit != 0, *at|bit
			} else {
				seen, strangers[names[i]] = strangers[names[i]], true
			}
			if !seen && !yield(i) {
				return
			}
		}
	}
}

// cost orders nodes at random, but by risk. Those about as good as typical, or
// better, cost under 1 and draw lots: one of no risk at all is eight times as
// likely to come first as a typical one, so it does not get all the work. The
// others follow by risk, shuffled only within a factor of two.
func (a *Advice) cost(band Band, risk float64, rng *rand.Rand) float32 {
	const aboutTypical = 1.25
	if a.Stale != "" {
		return rng.Float32()
	}
	ratio := (risk + negligibleRisk) / (a.typical + negligibleRisk)
	if band >= Elevated {
		ratio = max(ratio, 2*elevatedRatio)
	}
	if ratio > aboutTypical {
		return float32(ratio) * (1 + rng.Float32())
	}
	draw := rng.ExpFloat64() * (1 + ratio) * (1 + ratio) * (1 + ratio)
	return float32(draw / (1 + draw))
}

func (a Advice) selector(wanted map[string]string) func(fleet.Node) bool {
	type term struct {
		label *fleet.Label
		code  int
	}
	var terms []term
	for name, value := range wanted {
		code, ok := a.Label(name).Lookup(value)
		if !ok {
			return func(fleet.Node) bool { return false }
		}
		terms = append(terms, term{a.Label(name), code})
	}
	return func(n fleet.Node) bool {
		return !slices.ContainsFunc(terms, func(t term) bool { return t.label.Code(n) != t.code })
	}
}

func (a Advice) describe(o option, spread *fleet.Label) Choice {
	c := Choice{Node: o.name, Risk: a.typical}
	if o.node != (fleet.Node{}) {
		c.Node, c.Rank, c.Group = cmp.Or(o.name, o.node.Name()), o.node.Rank(), spread.Of(o.node)
		if a.Stale == "" {
			c.Risk = o.node.Risk()
		}
	}
	c.Band, c.Reason = a.BandOf(c.Node).String(), a.Reason(c.Node)
	return c
}

// shortlist keeps the k cheapest of the options offered, in memory that follows k.
type shortlist struct {
	kept []option
	full bool // kept[k-1] is the dearest that can still be among them
}

func (s *shortlist) offer(o option, k int) {
	if s.full && cheaper(o, s.kept[k-1]) >= 0 {
		return
	}
	if s.kept = append(s.kept, o); len(s.kept) == 2*k {
		s.kept, s.full = s.take(k), true
	}
}

func (s *shortlist) take(k int) []option {
	slices.SortFunc(s.kept, cheaper)
	return s.kept[:min(k, len(s.kept))]
}
