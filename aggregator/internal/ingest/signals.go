package ingest

import (
	"cmp"
	"slices"

	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// MaxExtraSignals bounds the fleet's signals that are not built in, and so each node's memory.
	MaxExtraSignals = 256
	// NewSignalsPerNode stops one node from taking that room with endless names.
	NewSignalsPerNode = 64
)

// signals numbers the fleet's signals in the order they were first seen.
type signals struct {
	names   []string
	index   map[string]uint16
	builtIn [signal.Count]uint16 // one more than the index; zero if not seen yet
	extras  int
}

// Signals are the names of the fleet's signals, by index.
func (l *Ledger) Signals() []string { return slices.Clip(l.signals.names) }

// Signal gives a signal's index, adding it if there is room.
func (l *Ledger) Signal(name string) (index uint16, ok bool) {
	s := &l.signals
	if index, ok := s.index[name]; ok {
		return index, true
	}
	id, builtIn := signal.Named(name)
	if !builtIn && s.extras >= MaxExtraSignals {
		return 0, false
	}
	if i, err := l.Features.Signal(name); err != nil || i != len(s.names) {
		return 0, false
	}
	if index = uint16(len(s.names)); index == 0 {
		s.index = map[string]uint16{}
	}
	s.names, s.index[name] = append(s.names, name), index
	if builtIn {
		s.builtIn[id] = index + 1
	} else {
		s.extras++
	}
	return index, true
}

// read lists a report's readings, in memory that the next call reuses.
func (l *Ledger) read(n *Node, r *wire.Report) history.Means {
	means := l.readings[:0]
	if r.Hint.State != hint.Unknown {
		means = append(means, history.Mean{Signal: history.HintSignal, Count: 1, Value: float32(r.Hint.State)})
	}
	for id, value := range r.Signals.All() {
		if l.signals.builtIn[id] == 0 {
			l.Signal(id.String())
		}
		if index := l.signals.builtIn[id]; index > history.HintSignal+1 {
			means = append(means, history.Mean{Signal: index - 1, Count: 1, Value: value})
		}
	}
	for _, extra := range r.Extra {
		index, ok := l.signals.index[extra.Name]
		if !ok && n.NewSignals < NewSignalsPerNode {
			if index, ok = l.Signal(extra.Name); ok {
				n.NewSignals++
			}
		}
		if ok && index != history.HintSignal {
			means = append(means, history.Mean{Signal: index, Count: 1, Value: extra.Value})
		} else {
			l.Counters.RefusedSignals++
		}
	}
	slices.SortStableFunc(means, func(a, b history.Mean) int { return cmp.Compare(a.Signal, b.Signal) })
	l.readings = slices.CompactFunc(means, func(a, b history.Mean) bool { return a.Signal == b.Signal })
	return l.readings
}
