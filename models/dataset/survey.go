package dataset

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// mostCauses keeps free-text causes from swamping the features.
	mostCauses = 8
	// leastOfCause is how often a cause must occur to get a feature.
	leastOfCause = 10
	// mostValues of a label reach the forest; rarer ones still have group rates.
	mostValues = 250
	// surveyed is how many windows are enough to find each signal's range.
	surveyed = 4000
	// quietShare of a quiet signal's readings are zero.
	quietShare = 0.75
	// leastExplained is the share of a signal's variance that makes a label's groups its peers.
	leastExplained = 0.02
)

// pick is a node at a cut.
type pick struct {
	id  NodeID
	cut int32
}

// Schema surveys the fleet as it is now, for a model that has no examples.
func (s *State) Schema(now time.Time) *Schema {
	step := s.grid.stepOf(seconds(now))
	panel := s.panelAt(step)
	return s.survey(panel, panel, seconds(now))
}

// panelAt lists the nodes that stand for their peers at a step, in an order
// that does not depend on their IDs.
func (s *State) panelAt(step int32) []pick {
	cut := floorDiv(step, s.grid.cutSteps) * s.grid.cutSteps
	t, nodes := s.grid.end(step), s.all()
	share := s.panelShare(hourlyPanel, s.grid.end(cut))
	var panel []pick
	for id, n := range nodes {
		if lot(n.hash, cut) < share {
			n.mu.Lock()
			if n.born <= t && !n.retired(t) {
				panel = append(panel, pick{NodeID(id), step})
			}
			n.mu.Unlock()
		}
	}
	slices.SortFunc(panel, func(a, b pick) int { return cmp.Compare(nodes[a.id].hash, nodes[b.id].hash) })
	return panel
}

// survey makes the schema of some picks. The panel is of a single cut.
func (s *State) survey(picks, panel []pick, now int64) *Schema {
	schema := &Schema{Labels: s.surveyLabels(picks, now), Causes: s.surveyCauses(now)}
	if len(picks) > surveyed {
		all := picks
		picks = make([]pick, surveyed)
		for i := range picks {
			picks[i] = all[i*len(all)/surveyed]
		}
	}
	for column, name := range s.Signals() {
		if signal, seen := s.surveySignal(column, picks); seen {
			signal.Name, signal.Peers = name, s.bestPeers(int32(column), panel, schema.Labels, now)
			schema.Signals = append(schema.Signals, signal)
		}
	}
	slices.SortFunc(schema.Signals, func(a, b Signal) int { return cmp.Compare(a.Name, b.Name) })
	return schema
}

// commonest lists up to most of the names counted at least least times.
func commonest(counts map[string]int, least, most int) []string {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(counts)), func(name string) bool { return counts[name] < least })
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	return names[:min(len(names), most)]
}

func (s *State) surveyCauses(now int64) []string {
	counts := map[string]int{}
	for _, n := range s.all() {
		n.mu.Lock()
		for _, f := range n.past(now) {
			counts[f.cause]++
		}
		n.mu.Unlock()
	}
	if len(counts) < 2 {
		return nil
	}
	return commonest(counts, leastOfCause, mostCauses)
}

func (s *State) codesOf(p pick, now int64) []int32 {
	n := s.all()[p.id]
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.labelsAt(min(now, s.grid.end(p.cut)))
}

// surveyLabels keeps the labels that tell some nodes from others, but not every
// node from every other, as a serial number does.
func (s *State) surveyLabels(picks []pick, now int64) []Label {
	sets := make([][]int32, len(picks))
	for i, p := range picks {
		sets[i] = s.codesOf(p, now)
	}
	var labels []Label
	names, values := s.vocabularies()
	for label, name := range names {
		counts, holder, shared := map[string]int{}, make([]NodeID, len(values[label])), false
		for i, codes := range sets {
			if code := codeOf(codes, int32(label)); code != noValue {
				counts[values[label][code]]++
				shared = shared || holder[code] != 0 && holder[code] != picks[i].id+1
				holder[code] = picks[i].id + 1
			}
		}
		if common := commonest(counts, 1, mostValues); shared && counts[common[0]] < len(sets) {
			labels = append(labels, Label{name, common})
		}
	}
	slices.SortFunc(labels, func(a, b Label) int { return cmp.Compare(a.Name, b.Name) })
	return labels
}

// vocabularies gives the labels' names and values as they stand. Both only grow.
func (s *State) vocabularies() (names []string, values [][]string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, v := range s.values {
		values = append(values, v.names)
	}
	return s.labels.names, values
}

func (s *State) surveySignal(column int, picks []pick) (signal Signal, seen bool) {
	var count, zeros, sum, squares float64
	var rises []float32
	for _, p := range picks {
		n := s.all()[p.id]
		n.mu.Lock()
		from, to := n.series.visible(p.cut, s.grid.memory)
		last := Missing
		for i := from; i < to && column < n.series.width; i++ {
			c := n.series.row(i)[column]
			if c == Missing {
				continue
			}
			if c == 0 {
				zeros++
			}
			if last != Missing && c > last {
				rises = append(rises, c.Value()-last.Value())
			}
			last, count, sum, squares = c, count+1, sum+float64(c), squares+float64(c)*float64(c)
		}
		n.mu.Unlock()
	}
	if count == 0 {
		return signal, false
	}
	mean := sum / count
	// A signal that never moved gets a spread of a doubling.
	signal = Signal{Center: float32(mean), Spread: octave, Unit: 1, Quiet: zeros >= quietShare*count}
	if variance := squares/count - mean*mean; variance >= 1 {
		signal.Spread = float32(math.Sqrt(variance))
	}
	if len(rises) > 0 {
		slices.Sort(rises)
		signal.Unit = rises[len(rises)/4]
	}
	return signal, true
}

// bestPeers finds the label whose groups explain most of a signal, by adjusted R².
func (s *State) bestPeers(column int32, panel []pick, labels []Label, now int64) int {
	var levels []float64
	var sets [][]int32
	var total, squares float64
	for _, p := range panel {
		n := s.all()[p.id]
		n.mu.Lock()
		if c := n.series.latest(column, p.cut, s.grid.memory); c != Missing {
			levels, sets = append(levels, float64(c)), append(sets, n.labelsAt(min(now, s.grid.end(p.cut))))
			total, squares = total+float64(c), squares+float64(c)*float64(c)
		}
		n.mu.Unlock()
	}
	count := float64(len(levels))
	best, most := -1, leastExplained
	for j, label := range s.labelColumns(labels) {
		type group struct{ count, sum float64 }
		var groups []group
		index := map[int32]int{}
		for i, codes := range sets {
			code := codeOf(codes, label)
			if _, ok := index[code]; !ok {
				index[code], groups = len(groups), append(groups, group{})
			}
			g := &groups[index[code]]
			g.count, g.sum = g.count+1, g.sum+levels[i]
		}
		within := squares
		for _, g := range groups {
			within -= g.sum * g.sum / g.count
		}
		// Groups of fewer than four sampled members say little of what is normal.
		if k := float64(len(groups)); 4*k <= count {
			if explained := 1 - within/(count-k)/((squares-total*total/count)/(count-1)); explained > most && explained <= 1 {
				best, most = j, explained
			}
		}
	}
	return best
}

// labelColumns finds a schema's labels in the state; one that it lacks is noValue.
func (s *State) labelColumns(labels []Label) []int32 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	columns := make([]int32, len(labels))
	for j, label := range labels {
		columns[j] = s.labels.find(label.Name)
	}
	return columns
}
