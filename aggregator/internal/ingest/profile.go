package ingest

import (
	"cmp"
	"slices"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/dataset"
)

// LabelSet is a node's labels from some time on, sorted by name.
type LabelSet struct {
	_      struct{} `cbor:",toarray"`
	Since  wire.Millis
	Labels []wire.Label
}

// Profile is a node's name and its labels over time.
type Profile struct {
	Name   string
	First  wire.Millis // when it was first seen
	Labels []LabelSet  // oldest first
}

// Tenure is a node's time in the fleet, apart from its present labels, which are in the roster.
type Tenure struct {
	_     struct{}    `cbor:",toarray"`
	First wire.Millis // when it was first seen
	Since wire.Millis // it has had its present labels; zero before any are known
	// Earlier are its labels before, oldest first. Each set holds only what differs
	// from the next, with "" for a label that it lacked: a fleet's every upgrade
	// would otherwise keep a copy of all its labels. It is never changed in place.
	Earlier []LabelSet
}

func byName(a, b wire.Label) int { return cmp.Compare(a.Name, b.Name) }

// difference gives the changes that turn one set of labels into another.
func difference(from, to []wire.Label) (changes []wire.Label) {
	for _, l := range to {
		if !slices.Contains(from, l) {
			changes = append(changes, l)
		}
	}
	for _, l := range from {
		if _, kept := slices.BinarySearchFunc(to, l, byName); !kept {
			changes = append(changes, wire.Label{Name: l.Name})
		}
	}
	return changes
}

// changed gives labels with changes made to them.
func changed(labels, changes []wire.Label) []wire.Label {
	all := slices.Concat(changes, labels)
	slices.SortStableFunc(all, byName)
	all = slices.CompactFunc(all, func(a, b wire.Label) bool { return a.Name == b.Name })
	return slices.DeleteFunc(all, func(l wire.Label) bool { return l.Value == "" })
}

// sets spells out a node's labels over time, oldest first.
func (t Tenure) sets(present []wire.Label) []LabelSet {
	if t.Since == 0 {
		return nil
	}
	sets := append(slices.Clone(t.Earlier), LabelSet{Since: t.Since, Labels: present})
	for i := len(sets) - 2; i >= 0; i-- {
		sets[i].Labels = changed(sets[i+1].Labels, sets[i].Labels)
	}
	return sets
}

// teach gives features a node's labels over time. It uses scratch as it likes.
func (t Tenure) teach(features *dataset.State, id fleet.ID, present []wire.Label, scratch map[string]string) (err error) {
	clear(scratch)
	set := LabelSet{Since: t.Since, Labels: present}
	for i := len(t.Earlier); err == nil && t.Since != 0; i-- {
		for _, l := range set.Labels {
			scratch[l.Name] = l.Value
		}
		if err = features.SetLabels(dataset.NodeID(id), set.Since.Time(), scratch); i == 0 {
			break
		}
		set = t.Earlier[i-1]
	}
	return err
}

// Profiles is every node's Profile at one moment, safe to read while the ledger changes.
type Profiles struct {
	*fleet.Directory
	Signals []string
	Tenures []Tenure // by ID
}

// Profiles freezes the nodes' names and labels.
func (l *Ledger) Profiles() Profiles {
	return Profiles{l.Roster.Freeze(), l.Signals(), slices.Clone(l.profiles)}
}

// FirstSeen is the time of a node's first report.
func (l *Ledger) FirstSeen(id fleet.ID) wire.Millis { return l.profiles[id].First }

// Of gives a node's profile.
func (p Profiles) Of(id fleet.ID) Profile {
	return Profile{Name: p.Name(id), First: p.Tenures[id].First, Labels: p.Tenures[id].sets(p.LabelsOf(nil, id))}
}

// Teach adds the signals and the nodes, with their labels over time, to empty features.
func (p Profiles) Teach(features *dataset.State) error {
	for _, name := range p.Signals {
		if _, err := features.Signal(name); err != nil {
			return err
		}
	}
	var labels []wire.Label
	scratch := map[string]string{}
	for i, t := range p.Tenures {
		id := fleet.ID(i)
		features.AddNode(p.Name(id), t.First.Time())
		labels = p.LabelsOf(labels[:0], id)
		if err := t.teach(features, id, labels, scratch); err != nil {
			return err
		}
	}
	return nil
}

// Adopt takes in a node of a recorded fleet. What reports have told of the
// node stands: it gains only the labels of the time before its own.
func (l *Ledger) Adopt(p Profile) (id fleet.ID, news bool) {
	id, known := l.Roster.Find(p.Name)
	news = !known || p.First < l.profiles[id].First
	id = l.Enrol(p.Name, p.First)
	own := l.profiles[id].sets(l.Roster.LabelsOf(nil, id))
	var sets []LabelSet
	for _, set := range p.Labels {
		if len(own) == 0 || set.Since < own[0].Since {
			sets = append(sets, LabelSet{Since: set.Since, Labels: l.admit(new(Node), set.Labels)})
		}
	}
	if len(sets) == 0 {
		return id, news
	}
	l.profiles[id] = Tenure{First: l.profiles[id].First}
	for _, set := range append(sets, own...) {
		l.relabel(id, set)
	}
	after := l.profiles[id].sets(l.Roster.LabelsOf(nil, id))
	return id, news || len(own) == 0 || after[0].Since < own[0].Since
}
