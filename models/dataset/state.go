// Package dataset holds what is known of a fleet, and turns it into the rows
// that models score and learn from. The live aggregator and the reader of
// recorded fleets feed the same State, so a backtest is evidence about production.
//
// Whatever is built for a time uses only what is stamped at or before it.
package dataset

import (
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Limits of a fleet, well above the paper's 137 signals and 82 labels.
const (
	MaxSignals = 1024
	MaxLabels  = 256
)

// NodeID numbers a State's nodes from zero, in the order they were added.
type NodeID int32

// Keep says which samples a State holds on to.
type Keep uint8

// The choices, which may be combined with |.
const (
	KeepWindow   Keep = 1 << iota // each node's newest window, to rank now
	KeepExamples                  // the windows that training uses; see Wanted
	KeepAll                       // everything, to rank at any past time
)

// State is a fleet's nodes, labels, samples, failures and events. It is safe
// for concurrent use: each node has its own lock, held only to copy its data.
type State struct {
	layout Layout
	grid   grid
	keep   Keep
	nodes  atomic.Pointer[[]*node] // only ever appended to

	mu      sync.RWMutex
	ids     map[string]NodeID
	births  census
	signals vocabulary
	labels  vocabulary
	values  []vocabulary // of each label
}

type node struct {
	name string
	hash uint64

	mu       sync.Mutex
	born     int64
	series   series
	labels   []labelSet // oldest first
	failures []failure  // by start
	events   []event
}

// labelSet is a node's labels from some time on. It is never changed once made.
type labelSet struct {
	since int64
	codes []int32 // by label: an index into its values, or noValue
}

const noValue = -1

// vocabulary numbers names in the order they were first seen.
type vocabulary struct {
	names []string
	index map[string]int32
}

func (v *vocabulary) find(name string) int32 {
	if i, ok := v.index[name]; ok {
		return i
	}
	return noValue
}

func (v *vocabulary) add(name string) int32 {
	i := v.find(name)
	if i == noValue {
		if v.index == nil {
			v.index = map[string]int32{}
		}
		i = int32(len(v.names))
		v.names, v.index[name] = append(v.names, name), i
	}
	return i
}

// NewState makes an empty fleet.
func NewState(layout Layout, keep Keep) *State {
	s := &State{layout: layout, grid: layout.grid(), keep: keep, ids: map[string]NodeID{}}
	s.nodes.Store(new([]*node))
	return s
}

// Layout is how the state cuts up time.
func (s *State) Layout() Layout { return s.layout }

func (s *State) all() []*node { return *s.nodes.Load() }

// Len is the number of nodes.
func (s *State) Len() int { return len(s.all()) }

// Name is a node's name.
func (s *State) Name(id NodeID) string { return s.all()[id].name }

// Find looks a node up by name.
func (s *State) Find(name string) (NodeID, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	id, ok := s.ids[name]
	return id, ok
}

// AddNode says that a node is in the fleet from a time on; the zero time means
// always. For a node already added, the earlier of the times stands.
func (s *State) AddNode(name string, from time.Time) NodeID {
	born := seconds(from)
	s.mu.Lock()
	id, known := s.ids[name]
	if !known {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(name)) // a hash never fails
		nodes := append(s.all(), &node{name: name, hash: hash.Sum64(), born: math.MaxInt64})
		id = NodeID(len(nodes) - 1)
		s.ids[name] = id
		s.nodes.Store(&nodes)
	}
	s.mu.Unlock()
	n := s.all()[id]
	n.mu.Lock()
	defer n.mu.Unlock()
	if born < n.born {
		s.births.move(n.born, born)
		n.born = born
	}
	return id
}

// Present lists the nodes that are in the fleet at a time and not retired.
func (s *State) Present(at time.Time) []NodeID {
	nodes, t := s.all(), seconds(at)
	ids := make([]NodeID, 0, len(nodes))
	for id, n := range nodes {
		n.mu.Lock()
		if n.born <= t && !n.retired(t) {
			ids = append(ids, NodeID(id))
		}
		n.mu.Unlock()
	}
	return ids
}

// Signal is the position of a signal in the values that Put takes. A new name gets the next one.
func (s *State) Signal(name string) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.signals.names) == MaxSignals && s.signals.find(name) == noValue {
		return 0, fmt.Errorf("signal %.60q is past the limit of %d signals", name, MaxSignals)
	}
	return int(s.signals.add(name)), nil
}

// Signals lists the signals' names by position.
func (s *State) Signals() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clip(s.signals.names)
}

// SetLabels gives a node's whole set of labels from a time on; the zero time
// means always. An empty value is no label.
func (s *State) SetLabels(id NodeID, since time.Time, labels map[string]string) error {
	codes, err := s.intern(labels)
	if err != nil {
		return err
	}
	s.all()[id].setLabels(labelSet{seconds(since), codes})
	return nil
}

func (n *node) setLabels(set labelSet) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i, found := slices.BinarySearchFunc(n.labels, set.since, func(l labelSet, t int64) int { return int(l.since - t) })
	if found {
		n.labels[i] = set
	} else {
		n.labels = slices.Insert(n.labels, i, set)
	}
}

func (s *State) intern(labels map[string]string) ([]int32, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	codes := slices.Repeat([]int32{noValue}, len(s.values))
	for name, value := range labels {
		if value == "" {
			continue
		}
		label := s.labels.find(name)
		if label == noValue {
			if len(s.values) == MaxLabels {
				return nil, fmt.Errorf("label %.60q is past the limit of %d labels", name, MaxLabels)
			}
			label = s.labels.add(name)
			s.values, codes = append(s.values, vocabulary{}), append(codes, noValue)
		}
		codes[label] = s.values[label].add(value)
	}
	return codes, nil
}

// labelsAt gives the codes of the node's labels at a time.
func (n *node) labelsAt(t int64) []int32 {
	for _, set := range slices.Backward(n.labels) {
		if set.since <= t {
			return set.codes
		}
	}
	return nil
}

// codeOf reads a label from a node's codes. Either may be newer than the other.
func codeOf(codes []int32, label int32) int32 {
	if uint(label) < uint(len(codes)) {
		return codes[label]
	}
	return noValue
}

// Label is the value of one of a node's labels at a time, or empty.
func (s *State) Label(id NodeID, name string, at time.Time) string {
	n := s.all()[id]
	n.mu.Lock()
	codes := n.labelsAt(seconds(at))
	n.mu.Unlock()
	s.mu.RLock()
	defer s.mu.RUnlock()
	label := s.labels.find(name)
	if code := codeOf(codes, label); code != noValue {
		return s.values[label].names[code]
	}
	return ""
}

// Simulated reports whether any node was ever labelled simulated=true.
func (s *State) Simulated() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	label := s.labels.find("simulated")
	// Spreadsheets save true as TRUE.
	return label != noValue && slices.ContainsFunc(s.values[label].names, func(v string) bool { return strings.EqualFold(v, "true") })
}

// Span gives the times of the first and last sample or failure held. Samples
// count at the end of their step. Both are zero if there is none.
func (s *State) Span() (first, last time.Time) {
	from, to := int64(math.MaxInt64), int64(math.MinInt64)
	for _, n := range s.all() {
		n.mu.Lock()
		if steps := n.series.steps; len(steps) > 0 {
			from, to = min(from, s.grid.end(n.series.first)), max(to, s.grid.end(steps[len(steps)-1]))
		}
		if len(n.failures) > 0 {
			from, to = min(from, n.failures[0].start), max(to, n.failures[len(n.failures)-1].start)
		}
		n.mu.Unlock()
	}
	if from > to {
		return first, last
	}
	return time.Unix(from, 0).UTC(), time.Unix(to, 0).UTC()
}
