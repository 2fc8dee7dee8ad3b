package ingest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// ShardNodes keeps each stored piece of a ledger near a megabyte.
const ShardNodes = 4096

// A shard is stored in two parts, since profiles seldom change and tallies
// always do. Both name their nodes, so that either is of use without the other.
type (
	// Tallies is what the reports of a shard's nodes have told.
	Tallies struct {
		Names []string
		Nodes []Node
	}
	// ShardProfiles is the profiles of a shard's nodes.
	ShardProfiles struct{ Profiles []storedProfile }

	storedProfile struct {
		_      struct{} `cbor:",toarray"`
		Name   string
		Labels []wire.Label
		Tenure Tenure
	}
)

// The stored forms of a shard.
var (
	TalliesFormat  = durable.Format[Tallies]{Name: "tallies", Version: 1}
	ProfilesFormat = durable.Format[ShardProfiles]{Name: "profiles", Version: 1}
)

// Capture is a copy of a ledger at one position, from which a checkpoint is
// written while the ledger goes on.
type Capture struct {
	Profiles
	Position uint64
	Heard    wire.Millis
	Counted  uint64
	Closed   []history.Rollup // not in the archive yet
	Tallies  []Tallies        // by shard
	Edits    []uint64         // by shard, the position of the latest change to a profile
}

// Counted is the number of reports that were ever counted.
func (l *Ledger) Counted() (total uint64) {
	for id := range fleet.ID(l.Roster.Len()) {
		total += l.Node(id).Counted
	}
	return total
}

// Capture copies the ledger.
func (l *Ledger) Capture() *Capture {
	c := &Capture{Profiles: l.Profiles(), Position: l.Position, Heard: l.Heard, Counted: l.Counted(), Edits: slices.Clone(l.edits)}
	c.Closed = make([]history.Rollup, len(l.closed))
	for i, closed := range l.closed {
		c.Closed[i] = closed.rollup
	}
	for shard, all := range l.nodes {
		t := Tallies{Nodes: slices.Clone(all[:min(ShardNodes, c.Len()-shard*ShardNodes)])}
		t.Names = make([]string, len(t.Nodes))
		for i := range t.Nodes {
			n := &t.Nodes[i]
			n.Seen, n.Forecast, n.Open.Means = slices.Clone(n.Seen), slices.Clone(n.Forecast), slices.Clone(n.Open.Means)
			n.Late.Means = slices.Clone(n.Late.Means)
			t.Names[i] = c.Name(fleet.ID(shard*ShardNodes + i))
		}
		c.Tallies = append(c.Tallies, t)
	}
	return c
}

// ShardProfiles gives the profiles of one shard.
func (c *Capture) ShardProfiles(shard int) *ShardProfiles {
	profiles := make([]storedProfile, len(c.Tallies[shard].Nodes))
	for i := range profiles {
		id := fleet.ID(shard*ShardNodes + i)
		profiles[i] = storedProfile{Name: c.Name(id), Labels: c.LabelsOf(make([]wire.Label, 0, len(c.Labels())), id), Tenure: c.Tenures[id]}
	}
	return &ShardProfiles{profiles}
}

// lostPrefix starts the names that hold the places of nodes whose shard was lost. No node can have one.
const lostPrefix = "\x00"

// Lost reports whether a name only holds the place of a node that is no longer known.
func Lost(name string) bool { return strings.HasPrefix(name, lostPrefix) }

// RestoreShard adds the next shard of size nodes. A part that is damaged is
// nil: its nodes then start afresh in that respect, and keep their numbers.
func (l *Ledger) RestoreShard(size int, profiles *ShardProfiles, tallies *Tallies) {
	if profiles != nil && len(profiles.Profiles) != size {
		profiles = nil
	}
	if tallies != nil && (len(tallies.Nodes) != size || len(tallies.Names) != size) {
		tallies = nil
	}
	for i := range size {
		p := storedProfile{Tenure: Tenure{First: l.Heard}}
		if profiles != nil {
			p = profiles.Profiles[i]
		} else if tallies != nil {
			p.Name = tallies.Names[i]
		}
		if _, taken := l.Roster.Find(p.Name); taken || p.Name == "" {
			p.Name = fmt.Sprint(lostPrefix, l.Roster.Len())
		}
		id := l.Enrol(p.Name, p.Tenure.First)
		l.profiles[id] = p.Tenure
		for _, set := range p.Tenure.Earlier {
			l.Roster.Note(set.Labels)
		}
		l.Roster.SetLabels(id, p.Labels)
		l.teachLabels(id, p.Labels, p.Tenure)
		if tallies != nil {
			n := l.Node(id)
			*n = tallies.Nodes[i]
			n.Open.Node, n.Late.Node, n.Agent, n.Pool = id, id, l.word(n.Agent), l.word(n.Pool)
		}
	}
	l.Rescore = nil
}
