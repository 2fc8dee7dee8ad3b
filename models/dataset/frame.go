package dataset

import (
	"time"

	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
)

// Row is one node at one cut, as models see it.
type Row struct {
	Node     NodeID
	Features []float32 // as Schema.Features describes; all finite
	Labels   []int32   // by the schema's labels: a position among its values, or -1
	Window   []Cell    // Steps by the schema's signals, oldest first, with readings carried over gaps

	// The rest is set only in examples.
	Cut    time.Time
	Failed bool
	Grade  int     // relevance: 0 if healthy, more for repeated and long failures
	Weight float32 // how many node-horizons of the whole fleet the row stands for
	name   uint64  // the hash of the node's name
}

// Frame is the fleet at one time, with the statistics of its groups worked out.
// It is safe for concurrent use, and reads each node's own data when asked.
type Frame struct {
	state     *State
	schema    *Schema
	now       int64
	step      int32
	complete  int32   // the last step that is over
	columns   []int32 // of the schema's signals in the state, or noValue
	hint      int32   // likewise
	groupings []grouping
	peerMeans [][]float32 // by signal, then group: the mean Level
	fleetRate [spans]float64
}

// At makes the frame of the present. It reads the whole step that holds now, so
// the state must have no later samples.
func (s *State) At(now time.Time, schema *Schema) *Frame {
	return s.frame(seconds(now), s.grid.stepOf(seconds(now)), schema)
}

// Past makes the frame of a time that the state has later samples than. It reads only whole steps.
func (s *State) Past(t time.Time, schema *Schema) *Frame {
	return s.frame(t.Unix(), s.grid.stepOf(t.Unix()+1)-1, schema)
}

func (s *State) frame(now int64, step int32, schema *Schema) *Frame {
	f := &Frame{state: s, schema: schema, now: now, step: step, complete: s.grid.stepOf(now+1) - 1}
	s.mu.RLock()
	f.hint = s.signals.find(signal.Hint.String())
	for _, signal := range schema.Signals {
		f.columns = append(f.columns, s.signals.find(signal.Name))
	}
	for _, label := range schema.Labels {
		f.groupings = append(f.groupings, s.grouping(label))
	}
	s.mu.RUnlock()
	f.rateGroups()
	f.comparePeers()
	return f
}

func (s *State) grouping(label Label) grouping {
	g := grouping{column: s.labels.find(label.Name)}
	var values vocabulary
	if g.column != noValue {
		values = s.values[g.column]
	}
	g.groups = make([]group, 1+len(values.names))
	for k := range g.groups {
		g.groups[k].value = -1
	}
	for i, value := range label.Values {
		if code := values.find(value); code != noValue {
			g.groups[1+code].value = int32(i)
		}
	}
	return g
}

// pseudoPeers at the fleet's mean are added to each group's sampled members.
const pseudoPeers = 2

// comparePeers finds, from the panel, each group's share of aging members and
// the usual level of each signal among a node's peers.
func (f *Frame) comparePeers() {
	f.peerMeans = make([][]float32, len(f.columns))
	if len(f.columns) == 0 {
		return
	}
	panel := f.state.panelAt(f.step)
	sets, cells := make([][]int32, len(panel)), make([]Cell, len(panel)*len(f.columns))
	for i, p := range panel {
		n := f.state.all()[p.id]
		n.mu.Lock()
		sets[i] = n.labelsAt(f.now)
		for j, column := range f.columns {
			cells[j*len(panel)+i] = n.series.latest(column, f.step, f.state.grid.memory)
		}
		n.mu.Unlock()
	}
	for j, s := range f.schema.Signals {
		latest := cells[j*len(panel):][:len(panel)]
		if s.Peers >= 0 {
			f.peerMeans[j] = groupMeans(&f.groupings[s.Peers], sets, latest, s.standard)
		}
		if s.Name != signal.Hint.String() {
			continue
		}
		for _, g := range f.groupings {
			for k, share := range groupMeans(&g, sets, latest, aging) {
				g.groups[k].features[GroupAging-GroupSize] = share
			}
		}
	}
}

func aging(c Cell) float32 {
	if c.Value() >= float32(hint.Aging) {
		return 1
	}
	return 0
}

// groupMeans averages a function of readings over each group, shrunk towards the fleet's mean.
func groupMeans(g *grouping, sets [][]int32, cells []Cell, of func(Cell) float32) []float32 {
	sums, counts := make([]float32, len(g.groups)), make([]float32, len(g.groups))
	var sum, count float32
	for i, c := range cells {
		if c != Missing {
			k, x := g.of(sets[i]), of(c)
			sums[k], counts[k], sum, count = sums[k]+x, counts[k]+1, sum+x, count+1
		}
	}
	for k := range sums {
		sums[k] = (sums[k] + pseudoPeers*sum/max(count, 1)) / (counts[k] + pseudoPeers)
	}
	return sums
}

// NewRows makes rows for Fill, in three allocations.
func (s *Schema) NewRows(count int) []Row {
	width, labels, cells := s.Width(), len(s.Labels), Steps*len(s.Signals)
	features, values, windows := make([]float32, count*width), make([]int32, count*labels), make([]Cell, count*cells)
	rows := make([]Row, count)
	for i := range rows {
		rows[i] = Row{Features: features[i*width:][:width], Labels: values[i*labels:][:labels], Window: windows[i*cells:][:cells]}
	}
	return rows
}

// Fill writes a node's features, labels and window into a row from NewRows.
func (f *Frame) Fill(id NodeID, row *Row) {
	n := f.state.all()[id]
	row.Node, row.name = id, n.hash
	history := row.Features[:nodeMeasures+len(f.schema.Causes)]
	groups := row.Features[len(history):][:len(f.groupings)*groupMeasures]
	n.mu.Lock()
	defer n.mu.Unlock()
	codes := n.labelsAt(f.now)
	factor := rates{1, 1, 1}
	for j := range f.groupings {
		g := &f.groupings[j].groups[f.groupings[j].of(codes)]
		row.Labels[j] = g.value
		*(*[groupMeasures]float32)(groups[j*groupMeasures:]) = g.features
		factor[0], factor[1], factor[2] = factor[0]*g.factor[0], factor[1]*g.factor[1], factor[2]*g.factor[2]
	}
	f.fillHistory(n, factor, history)
	f.fillSignals(&n.series, codes, row.Window, row.Features[len(history)+len(groups):])
}
