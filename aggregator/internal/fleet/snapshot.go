// Package fleet owns what is known of the live fleet's nodes, and the
// immutable ranking Snapshot that the API, the schedulers and the page read.
package fleet

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

// ID numbers a node densely from zero. It is for indexing within one Snapshot:
// across snapshots, go by name.
type ID = int32

// Model describes what made a ranking.
type Model struct {
	Version   int       `json:"version" doc:"Counts the trained models; 0 before the first"`
	Kind      string    `json:"kind"`
	Trained   time.Time `json:"trained,omitzero"`
	Note      string    `json:"note,omitempty" doc:"What it ranks by and what it still lacks, for people"`
	Cut       string    `json:"cut,omitempty" doc:"Where the cut lies, or why none pays"`
	Simulated bool      `json:"simulated,omitempty" doc:"The fleet has simulated nodes, or the model learned from some"`
}

// Status is how a node stands now. It changes without waiting for new scores.
type Status struct {
	LastSeen wire.Millis // by the broker's clock
	Hint     *wire.Hint  // without its forecast; nil where the state says all
	State    hint.State
	Flags    Flags
}

// Snapshot is the fleet at one moment. It never changes, so any number of
// readers may use it without locks.
type Snapshot struct {
	// Time is when the whole fleet was last scored; zero before the first ranking.
	Time    time.Time
	Horizon time.Duration // the time within which Risk is a probability
	Model   Model

	directory *Directory
	ranking   *Ranking
	status    []Status // by ID
}

// NewSnapshot joins a directory, a ranking of its nodes and their status by ID.
// None of them may change afterwards.
func NewSnapshot(directory *Directory, ranking *Ranking, status []Status) *Snapshot {
	return &Snapshot{Time: ranking.Time, Horizon: ranking.Horizon, Model: ranking.Model,
		directory: directory, ranking: ranking, status: status}
}

// Empty is the snapshot of a fleet that has not been ranked yet.
func Empty() *Snapshot { return NewSnapshot(new(Roster).Freeze(), &Ranking{}, nil) }

// Len is the number of ranked nodes. Retired nodes are not among them.
func (s *Snapshot) Len() int { return len(s.ranking.order) }

// At is the node at a position from 0, the most failure-prone, to Len()-1.
func (s *Snapshot) At(position int) Node { return Node{s, s.ranking.order[position]} }

// All yields the nodes in rank order.
func (s *Snapshot) All() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for _, id := range s.ranking.order {
			if !yield(Node{s, id}) {
				return
			}
		}
	}
}

// Unordered yields the nodes as they lie in memory, which on a large fleet is
// several times faster than All.
func (s *Snapshot) Unordered() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for id, rank := range s.ranking.rank {
			if rank > 0 && !yield(Node{s, ID(id)}) {
				return
			}
		}
	}
}

// Find looks a ranked node up by name, in constant time.
func (s *Snapshot) Find(name string) (Node, bool) {
	id, ok := s.directory.Find(name)
	return Node{s, id}, ok && s.ranking.Has(id)
}

// ErrNoNode is the answer for a name that no node has reported under.
var ErrNoNode = errors.New("no such node")

// NeverReported is ErrNoNode for a name, with what to try.
func NeverReported(name string) error {
	return fmt.Errorf("%w: %q has never reported; `nodecast rank` lists those that have", ErrNoNode, name)
}

// Knows reports whether a node has ever been heard of, even if it is not ranked.
func (s *Snapshot) Knows(name string) bool {
	_, ok := s.directory.Find(name)
	return ok
}

// Retired reports whether a node has been taken out of the fleet.
func (s *Snapshot) Retired(name string) bool {
	id, ok := s.directory.Find(name)
	return ok && s.status[id].Flags.Has(Retired)
}

// IDs is one more than the highest ID.
func (s *Snapshot) IDs() int { return s.directory.Len() }

// Labels are the labels that any node has had, sorted by name.
func (s *Snapshot) Labels() []*Label { return s.directory.labels }

// Label finds a label by name. It is nil, which is usable, if no node has it.
func (s *Snapshot) Label(name string) *Label { return s.directory.Label(name) }

// CheckLabel refuses a label that no node has, unless there are no nodes to have it yet.
func (s *Snapshot) CheckLabel(name string) error {
	if s.Label(name) == nil && s.Len() > 0 {
		return fmt.Errorf("no node has the label %q", name)
	}
	return nil
}

// Node is a handle on one node of a Snapshot, as cheap to copy as a string.
type Node struct {
	s  *Snapshot
	id ID
}

// ID is the node's number.
func (n Node) ID() ID { return n.id }

// Name is the name that the node enrolled under.
func (n Node) Name() string { return n.s.directory.names[n.id] }

// Rank is 1 for the most failure-prone node.
func (n Node) Rank() int { return int(n.s.ranking.rank[n.id]) }

// Score orders the nodes: higher is more failure-prone.
func (n Node) Score() float64 { return n.s.ranking.scores[n.id].Score }

// Risk is the probability of failing within the horizon.
func (n Node) Risk() float64 { return n.s.ranking.scores[n.id].Risk }

// Faulty reports whether the node is past the cost-sensitive cut.
func (n Node) Faulty() bool { return n.s.ranking.scores[n.id].Faulty }

// State is the state of the node's latest hint.
func (n Node) State() hint.State { return n.s.status[n.id].State }

// Hint is the node's latest hint, without its forecast.
func (n Node) Hint() wire.Hint {
	if h := n.s.status[n.id].Hint; h != nil {
		return *h
	}
	return wire.Hint{State: n.State()}
}

// LastSeen is when the node's latest report reached the broker.
func (n Node) LastSeen() time.Time { return n.s.status[n.id].LastSeen.Time() }

// Flags are the node's conditions.
func (n Node) Flags() Flags { return n.s.status[n.id].Flags }

// Label is the node's value of a label, or "". For many nodes, look the label
// up once with Snapshot.Label.
func (n Node) Label(name string) string { return n.s.Label(name).Of(n) }

// Labels are all the node's labels, by name.
func (n Node) Labels() map[string]string {
	labels := map[string]string{}
	for _, l := range n.s.directory.labels {
		if value := l.Of(n); value != "" {
			labels[l.name] = value
		}
	}
	return labels
}
