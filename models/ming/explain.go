package ming

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/nn"
)

// Reason is what one signal, group or part of a node's history does to its score.
type Reason struct {
	Kind   dataset.Kind
	Name   string
	Value  string  // the node's reading, label or record, for people
	Effect float64 // on the score, against a typical node; each 0.7 doubles the odds
}

// Influence is how much one signal, label or part of history moves the whole ranking.
type Influence struct {
	Kind  dataset.Kind
	Name  string
	Share float64 // of all effects
}

const (
	// leastEffect is a change of a hundredth in the odds, below which a reason is left out.
	leastEffect = 0.01
	// influenceNodes are enough to rank influences, and take under a second.
	influenceNodes = 2000
	// typicalNodes are enough for a median, and cost as much as two explanations.
	typicalNodes = 64
	// fewestTypical nodes make a fleet; in a smaller one, half could be ailing at once.
	fewestTypical = 16
)

// Explain gives the reasons for a node's score, those that raise it most first.
// With a constant, the effects add up to the score.
func (r *Ranker) Explain(id dataset.NodeID) []Reason { return r.ExplainAll([]dataset.NodeID{id})[0] }

// ExplainAll is Explain for several nodes, which costs little more for 32 than for one.
func (r *Ranker) ExplainAll(ids []dataset.NodeID) [][]Reason {
	e, all := r.newExplainer(), make([][]Reason, 0, len(ids))
	for id, effects := range e.contrasts(ids) {
		var reasons []Reason
		for i, effect := range effects {
			if source := e.sources[i]; math.Abs(effect) >= leastEffect {
				reasons = append(reasons, Reason{source.kind, source.name, r.frame.Describe(id, source.kind, source.name), effect})
			}
		}
		slices.SortStableFunc(reasons, func(a, b Reason) int { return cmp.Compare(b.Effect, a.Effect) })
		all = append(all, reasons)
	}
	return all
}

// Influences gives what moves the ranking, most first, from the mean size of
// the effects on a sample of nodes. It is empty if ctx ends first.
func (r *Ranker) Influences(ctx context.Context) []Influence {
	e := r.newExplainer()
	sizes, total := make([]float64, len(e.sources)), 0.0
	for _, effects := range e.contrasts(r.sample(influenceNodes)) {
		if ctx.Err() != nil {
			return nil
		}
		for i, effect := range effects {
			sizes[i], total = sizes[i]+math.Abs(effect), total+math.Abs(effect)
		}
	}
	var influences []Influence
	for i, size := range sizes {
		if size > 0 {
			influences = append(influences, Influence{e.sources[i].kind, e.sources[i].name, size / total})
		}
	}
	slices.SortStableFunc(influences, func(a, b Influence) int { return cmp.Compare(b.Share, a.Share) })
	return influences
}

// sample takes up to most of the nodes that are present, evenly.
func (r *Ranker) sample(most int) []dataset.NodeID {
	present := r.state.Present(r.now)
	sample := make([]dataset.NodeID, min(len(present), most))
	for k := range sample {
		sample[k] = present[k*len(present)/len(sample)]
	}
	return sample
}

type source struct {
	kind dataset.Kind
	name string
}

// explainer shares nodes' scores out among their sources, on one goroutine.
type explainer struct {
	*Ranker
	pipeline                     *pipeline
	gradients                    *nn.Explainer
	rows                         []dataset.Row
	slopes                       []float32 // of the LSTM's logit, by row and input
	sources                      []source
	ofFeature, ofSignal, ofLabel []int // positions in sources
}

func (r *Ranker) newExplainer() *explainer {
	schema := r.model.Schema
	e := &explainer{Ranker: r, pipeline: r.model.newPipeline(), rows: schema.NewRows(nn.ExplainRows)}
	index := map[source]int{}
	position := func(s source) int {
		if _, ok := index[s]; !ok {
			index[s], e.sources = len(e.sources), append(e.sources, s)
		}
		return index[s]
	}
	for _, f := range schema.Features() {
		e.ofFeature = append(e.ofFeature, position(source{f.Kind, f.Name}))
	}
	for _, signal := range schema.Signals {
		e.ofSignal = append(e.ofSignal, position(source{dataset.OfSignal, signal.Name}))
	}
	for _, label := range schema.Labels {
		e.ofLabel = append(e.ofLabel, position(source{dataset.OfGroup, label.Name}))
	}
	if base := r.model.Base; base != nil && base.lstm != nil {
		e.gradients = base.lstm.NewExplainer()
	}
	return e
}

// contrasts yields the nodes' effects, less a typical node's: what raises every score alike sets no node apart.
func (e *explainer) contrasts(ids []dataset.NodeID) iter.Seq2[dataset.NodeID, []float64] {
	e.typicalOnce.Do(func() { e.typical = e.medians() })
	return func(yield func(dataset.NodeID, []float64) bool) {
		for id, effects := range e.each(ids) {
			if floats.Sub(effects, e.typical); !yield(id, effects) {
				return
			}
		}
	}
}

// medians gives each source's median effect in the fleet, or zeros if it has too few nodes.
func (e *explainer) medians() []float64 {
	medians, sample := make([]float64, len(e.sources)), e.sample(typicalNodes)
	if len(sample) < fewestTypical {
		return medians
	}
	bySource := make([][]float64, len(e.sources))
	for _, effects := range e.each(sample) {
		for i, effect := range effects {
			bySource[i] = append(bySource[i], effect)
		}
	}
	for i, effects := range bySource {
		slices.Sort(effects)
		medians[i] = effects[(len(effects)-1)/2]
	}
	return medians
}

// each yields the nodes' effects against the training rows, taking them through the model in blocks.
func (e *explainer) each(ids []dataset.NodeID) iter.Seq2[dataset.NodeID, []float64] {
	return func(yield func(dataset.NodeID, []float64) bool) {
		for block := range slices.Chunk(ids, len(e.rows)) {
			rows := e.rows[:len(block)]
			for i, id := range block {
				e.frame.Fill(id, &rows[i])
			}
			e.pipeline.score(rows, make([]float32, len(rows)))
			if e.gradients != nil {
				e.slopes = e.gradients.Gradients(0, len(rows), e.model.Base.fill(rows))
			}
			for i, id := range block {
				if !yield(id, e.effects(i)) {
					return
				}
			}
		}
	}
}

// effects gives a scored row's effects by source. The hazard's are exact, and the
// trees' follow the node's path through each. What the ranker draws from the
// LSTM's vector goes to signals by gradient times input, and what it draws from
// the forest's goes to labels by the forest's own paths.
func (e *explainer) effects(at int) []float64 {
	m, row := e.model, &e.rows[at]
	byFeature, effects := make([]float64, len(row.Features)), make([]float64, len(e.sources))
	for j, x := range row.Features {
		byFeature[j] = float64(m.Hazard.Weights[j] * (x - m.Hazard.Typical[j]))
	}
	p := e.pipeline
	if m.Trees != nil {
		parts := make([]float64, len(byFeature))
		m.Trees.Booster.Attribute(p.features, at, parts)
		floats.AddScaled(byFeature, boosterShare, parts)
		typical := m.Trees.Forest.Attribute(p.features, at, parts)
		floats.AddScaled(byFeature, forestShare*oddsPerVote(typical, floats.Sum(parts)), parts)
	}
	if base := m.Base; base != nil {
		ranked := make([]float64, base.Width()+len(byFeature))
		m.Ranker.Attribute(p.joined, at, ranked)
		floats.Scale(rankerShare, ranked)
		floats.Add(byFeature, ranked[base.Width():])
		if base.lstm != nil {
			share(floats.Sum(ranked[:base.Temporal()]), e.bySignal(at), e.ofSignal, effects)
		}
		if base.forest != nil {
			byLabel := make([]float64, len(e.ofLabel))
			base.forest.Attribute(p.joiner.labels, at, byLabel)
			share(floats.Sum(ranked[base.Temporal():base.Width()])+float64(base.spatialEffect(p.joined.Slice(at, at+1).Numbers)), byLabel, e.ofLabel, effects)
		}
	}
	// The joint rate of all the node's groups is a product, so its log is a sum over labels.
	for _, measure := range []dataset.Measure{dataset.GroupsWeek, dataset.GroupsMonth, dataset.GroupsYear} {
		weight := float64(m.Hazard.Weights[measure])
		factors := e.frame.GroupFactors(row.Node, measure)
		for j, factor := range factors {
			effects[e.ofLabel[j]] += weight * factor
			byFeature[measure] -= weight * factor
		}
		if len(factors) > 0 {
			share(byFeature[measure], factors, e.ofLabel, effects)
			byFeature[measure] = 0
		}
	}
	for j, effect := range byFeature {
		effects[e.ofFeature[j]] += effect
	}
	return effects
}

// oddsPerVote is the mean slope of voteOdds over a change from a vote.
func oddsPerVote(vote, change float64) float64 {
	const leastChange = 1e-4 // that float32 tells well from none
	if math.Abs(change) < leastChange {
		change = leastChange
	}
	return float64(voteOdds(float32(vote+change))-voteOdds(float32(vote))) / change
}

func (e *explainer) bySignal(at int) []float64 {
	window, parts := make([]float32, len(e.rows[at].Window)), make([]float64, len(e.ofSignal))
	e.model.Schema.Standardise(e.rows[at].Window, window)
	for i, slope := range e.slopes[at*len(window):][:len(window)] {
		parts[i%len(parts)] += float64(slope * min(max(window[i], -nn.InputLimit), nn.InputLimit))
	}
	return parts
}

// share adds an effect to the sources whose parts push the same way, in
// proportion; or to all equally, if none does.
func share(effect float64, parts []float64, sources []int, effects []float64) {
	var total float64
	for _, part := range parts {
		total += max(0, part*effect)
	}
	for j, part := range parts {
		if total > 0 {
			effects[sources[j]] += effect * max(0, part*effect) / total
		} else {
			effects[sources[j]] += effect / float64(len(parts))
		}
	}
}
