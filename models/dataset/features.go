package dataset

import (
	"math"
	"slices"

	"github.com/nodecast/nodecast/common/hint"
)

const (
	hourSeconds = 3600
	// longAgo is when a node that never failed is taken to have last failed: ten years, in hours.
	longAgo = 10 * 365 * 24
	// frailtyPrior is the failures, observed and expected, that a node's own record starts from.
	frailtyPrior = 1
)

func log32(x float64) float32 { return float32(math.Log(x)) }

// fillHistory writes the node's measures, then one for each cause.
func (f *Frame) fillHistory(n *node, factor rates, out []float32) {
	clear(out)
	for lane, x := range factor {
		out[GroupsWeek+Measure(lane)] = log32(float64(x))
	}
	past := n.past(f.now)
	counts := decayed(past, f.now)
	out[Frailty] = log32((counts[overYear] + frailtyPrior) / (f.fleetRate[overYear]*float64(factor[2]) + frailtyPrior))

	state := n.series.latest(f.hint, f.step, f.state.grid.memory).Value()
	for m := HintAging; m <= HintCritical && state >= float32(hint.Aging)+float32(m-HintAging); m++ {
		out[m] = 1
	}
	var rejuvenations float64
	for _, e := range n.events {
		if e.kind == Rejuvenation && e.start <= f.now {
			rejuvenations += math.Exp2(float64(e.start-f.now) / halfLives[overMonth])
			out[Rejuvenations] = log32(1 + rejuvenations)
		}
	}
	rows := n.series.upTo(f.step)
	if rows > 0 && len(f.columns) > 0 {
		out[Silence] = log32(float64(1 + max(0, f.complete-n.series.steps[rows-1])))
	}
	if len(past) == 0 {
		return
	}
	for span, count := range counts {
		out[FailuresDay+Measure(span)] = log32(1 + count)
	}
	last := past[len(past)-1]
	back := last.start
	if last.end <= f.now {
		back, out[Downtime] = last.end, log32(1+float64(max(0, last.end-last.start))/hourSeconds)
	}
	out[Recency] = max(0, log32(longAgo/(1+float64(f.now-back)/hourSeconds)))
	if out[Silence] > 0 {
		// Counted from the start of the last step, since its samples may be the node's last words.
		since := n.failuresIn(f.state.grid.end(n.series.steps[rows-1]-1)+1, f.now+1)
		out[Gone], out[Unanswered] = float32(min(1, len(since))), log32(1+decayed(since, f.now)[overWeek])
	}
	causes := out[nodeMeasures:]
	for _, p := range past {
		if i := slices.Index(f.schema.Causes, p.cause); i >= 0 {
			causes[i] += float32(math.Exp2(float64(p.start-f.now) / halfLives[overQuarter]))
		}
	}
	for i, count := range causes {
		causes[i] = log32(1 + float64(count))
	}
}
