package dataset

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nodecast/nodecast/common/signal"
)

var (
	errUnsorted = errors.New("a node's samples are not in order of time")
	errStep     = errors.New("the samples call for another step")
)

// firstGaps between samples are enough to guess the step, before much is read in vain.
const firstGaps = 2000

// rollup averages each node's samples over a step, and puts the step when the next begins.
type rollup struct {
	file    *samplesFile
	hint    int   // the signal that keeps its latest value, or -1
	settled int64 // gaps that end later do not count
	trusted bool  // the step is not a first guess
	nodes   []openStep
	means   []float32
	gaps    []int // counts of the seconds between a node's samples, by Cell
	total   int   // of gaps
	repeats int
}

// openStep is a node's step in progress.
type openStep struct {
	sample // the latest
	step   int32
	sums   []running // nil before the first sample
}

type running struct{ sum, count, latest float32 }

func newRollup(f *samplesFile, trusted bool) *rollup {
	r := &rollup{
		file: f, trusted: trusted, settled: math.MaxInt64, hint: slices.Index(f.Signals(), signal.Hint.String()),
		means: make([]float32, len(f.columns)), gaps: make([]int, math.MaxInt16+1),
	}
	if !f.opt.Settled.IsZero() {
		r.settled = f.opt.Settled.UnixMicro()
	}
	return r
}

func (r *rollup) add(s sample, values []float32) error {
	if missing := int(s.id) + 1 - len(r.nodes); missing > 0 {
		r.nodes = append(r.nodes, make([]openStep, missing)...)
	}
	n, step := &r.nodes[s.id], r.file.grid.stepOf(-floorDiv(-s.time, 1e6))
	switch {
	case n.sums == nil:
		n.sums = make([]running, len(values))
		r.file.AddNode(r.file.Name(s.id), time.UnixMicro(s.time))
	case s.time < n.time:
		return errUnsorted
	case s.time == n.time:
		return r.merge(n, s, values)
	default:
		if s.time <= r.settled {
			r.gaps[Pack(float32(s.time-n.time)/1e6)]++
			if r.total++; r.total == firstGaps && !r.trusted && r.file.layoutAt(r.cadence()) != r.file.layout {
				return errStep
			}
		}
		if step != n.step {
			r.put(n)
		}
	}
	n.sample, n.step = s, step
	for i, x := range values {
		r.count(&n.sums[i], i, x)
	}
	return nil
}

func (r *rollup) count(s *running, column int, x float32) {
	if s.latest = x; math.IsNaN(float64(x)) {
		return
	}
	if column == r.hint {
		s.sum, s.count = 0, 0
	}
	s.sum, s.count = s.sum+x, s.count+1
}

// merge takes a second row of the same node and time, which may add readings but not change them.
func (r *rollup) merge(n *openStep, s sample, values []float32) error {
	adds := false
	for i, x := range values {
		switch had := n.sums[i].latest; {
		case math.IsNaN(float64(x)) || x == had:
		case math.IsNaN(float64(had)):
			r.count(&n.sums[i], i, x)
			adds = true
		default:
			return fmt.Errorf("%s: line %d, column %s: %v conflicts with %v on line %d, for the same node %q and time; keep one of them",
				r.file.path, s.line, r.file.Signals()[i], x, had, n.line, r.file.Name(s.id))
		}
	}
	if !adds {
		r.repeats++
	}
	return nil
}

func (r *rollup) put(n *openStep) {
	for i, s := range n.sums {
		r.means[i] = s.sum / s.count // NaN if there was no reading
	}
	clear(n.sums)
	r.file.put(n.id, n.step, r.means)
}

// cadence is the median time between a node's samples, or zero if no node has two.
func (r *rollup) cadence() time.Duration {
	below := 0
	for c, count := range r.gaps {
		if below += count; 2*below > r.total {
			return time.Duration(min(float64(Cell(c).Value()), mostHorizon.Seconds()) * float64(time.Second))
		}
	}
	return 0
}

func (r *rollup) finish() {
	for i := range r.nodes {
		if n := &r.nodes[i]; n.sums != nil {
			r.put(n)
			r.file.saw(time.UnixMicro(n.time).UTC())
		}
	}
	r.file.noteRepeats(r.file.path, r.repeats)
}
