package ingest

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/models/dataset"
)

const (
	// MaxLabels bounds the label names of a fleet, and NewLabelsPerNode those that one node may bring.
	MaxLabels, NewLabelsPerNode = 128, 64
	// A node may change its labels relabelBurst times at once, then once every
	// relabelEvery. Real ones change with a kernel or a move to another rack.
	relabelBurst, relabelEvery = 32, time.Hour
	// maxLabelSets is how many earlier sets of a node's labels are kept for training.
	maxLabelSets = 64
	// maxWords bounds the shared copies of strings; past it, each node has its own.
	maxWords = 1 << 16
)

func (l *Ledger) word(s string) string {
	if shared, ok := l.words[s]; ok {
		return shared
	}
	if len(l.words) < maxWords {
		l.words[s] = s
	}
	return s
}

func (l *Ledger) setProfile(id fleet.ID, p *wire.Profile, at, received wire.Millis) {
	n := l.Node(id)
	n.ProfileAt, n.Agent, n.Simulated, n.Interval = at, l.word(p.Agent), p.Simulated, p.Interval
	var buffer [MaxLabels]wire.Label
	if slices.Equal(l.Roster.LabelsOf(buffer[:0], id), p.Labels) {
		return
	}
	labels := l.admit(n, p.Labels)
	if slices.Equal(l.Roster.LabelsOf(buffer[:0], id), labels) {
		return
	}
	if !n.Relabels.take(received, relabelEvery, relabelBurst) {
		l.Counters.RefusedLabels += uint64(len(labels))
		return
	}
	l.relabel(id, LabelSet{Since: at, Labels: labels})
}

// admit sorts labels, and leaves out the empty ones and those with a name past the limits.
func (l *Ledger) admit(n *Node, labels []wire.Label) []wire.Label {
	labels = slices.SortedStableFunc(slices.Values(labels), func(a, b wire.Label) int { return cmp.Compare(a.Name, b.Name) })
	labels = slices.CompactFunc(labels, func(a, b wire.Label) bool { return a.Name == b.Name })
	room := MaxLabels - len(l.Roster.Labels())
	return slices.DeleteFunc(labels, func(label wire.Label) bool {
		switch {
		case label.Value == "":
			return true
		case l.Roster.Label(label.Name) != nil:
			return false
		case room <= 0 || n.NewLabels >= NewLabelsPerNode:
			l.Counters.RefusedLabels++
			return true
		}
		room--
		n.NewLabels++
		return false
	})
}

// relabel makes a set the node's present one.
func (l *Ledger) relabel(id fleet.ID, set LabelSet) {
	p := &l.profiles[id]
	if p.labelsSince != 0 && p.labelsSince < set.Since {
		kept := p.earlier[max(0, len(p.earlier)+1-maxLabelSets):]
		p.earlier = append(slices.Clip(kept), LabelSet{Since: p.labelsSince, Labels: l.Roster.LabelsOf(nil, id)})
	}
	p.labelsSince = max(p.labelsSince, set.Since)
	l.Roster.SetLabels(id, set.Labels)
	l.edits[id/ShardNodes] = l.Position
	if set.Teach(l.Features, id, l.labels) != nil {
		l.Counters.RefusedLabels += uint64(len(set.Labels))
	}
}

// Value is the set's value of a label, or "".
func (s LabelSet) Value(name string) string {
	if i := slices.IndexFunc(s.Labels, func(l wire.Label) bool { return l.Name == name }); i >= 0 {
		return s.Labels[i].Value
	}
	return ""
}

// Teach gives the set to a node's features. It uses scratch as it likes.
func (s LabelSet) Teach(features *dataset.State, id fleet.ID, scratch map[string]string) error {
	clear(scratch)
	for _, label := range s.Labels {
		scratch[label.Name] = label.Value
	}
	return features.SetLabels(dataset.NodeID(id), s.Since.Time(), scratch)
}

// Profile is a node's name and its labels over time.
type Profile struct {
	_      struct{} `cbor:",toarray"`
	Name   string
	First  wire.Millis // when it was first seen
	Labels []LabelSet  // oldest first
}

// Profiles is every node's Profile at one moment, safe to read while the ledger changes.
type Profiles struct {
	*fleet.Directory
	Signals  []string
	profiles []profile
}

// Profiles freezes the nodes' names and labels.
func (l *Ledger) Profiles() Profiles {
	return Profiles{l.Roster.Freeze(), l.Signals(), slices.Clone(l.profiles)}
}

// Tenure gives when a node was first seen, since when it has had its present labels, and its earlier ones.
func (p Profiles) Tenure(id fleet.ID) (first, labelled wire.Millis, earlier []LabelSet) {
	own := &p.profiles[id]
	return own.first, own.labelsSince, own.earlier
}

// FirstSeen is the time of a node's first report.
func (l *Ledger) FirstSeen(id fleet.ID) wire.Millis { return l.profiles[id].first }

// Of gives a node's profile.
func (p Profiles) Of(id fleet.ID) Profile {
	own := p.profiles[id]
	sets := slices.Clip(own.earlier)
	if own.labelsSince != 0 {
		sets = append(sets, LabelSet{Since: own.labelsSince, Labels: p.LabelsOf(make([]wire.Label, 0, len(p.Labels())), id)})
	}
	return Profile{Name: p.Name(id), First: own.first, Labels: sets}
}
