package ingest

import (
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/wire"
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
	labels = slices.SortedStableFunc(slices.Values(labels), byName)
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
	if p.Since != 0 && p.Since < set.Since {
		p.Earlier = append(slices.Clip(p.Earlier), LabelSet{Since: p.Since, Labels: difference(set.Labels, l.Roster.LabelsOf(nil, id))})
	} else if n := len(p.Earlier); n > 0 {
		// The present set is replaced outright, so the one before is told from the new one.
		before := changed(l.Roster.LabelsOf(nil, id), p.Earlier[n-1].Labels)
		p.Earlier = append(p.Earlier[:n-1:n-1], LabelSet{Since: p.Earlier[n-1].Since, Labels: difference(set.Labels, before)})
	}
	for len(p.Earlier) > maxLabelSets || len(p.Earlier) > 1 && between(p.Earlier[1].Since, l.Heard) > MaxAge {
		p.Earlier = p.Earlier[1:]
	}
	p.Since = max(p.Since, set.Since)
	l.Roster.SetLabels(id, set.Labels)
	l.edits[id/ShardNodes] = l.Position
	l.teachLabels(id, set.Labels, Tenure{Since: p.Since})
}

func (l *Ledger) teachLabels(id fleet.ID, present []wire.Label, t Tenure) {
	if t.teach(l.Features, id, present, l.labels) != nil {
		l.Counters.RefusedLabels += uint64(len(present))
	}
}
