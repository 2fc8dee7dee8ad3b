package culprit

import (
	"math"
	"slices"
	"time"

	"github.com/nodecast/nodecast/agent/internal/finding"
)

const (
	// segments is how many parts a period is cut into, to tell a trend from a step.
	segments = 8
	// fewest is the least number of parts in which the two can be told apart.
	fewest = 3
	// nearlyAll and negligible are shares of a loss. A steady loss that is
	// negligible beside the whole is noise around one step.
	nearlyAll, negligible = 0.75, 0.05
)

// Name finds what explains the memory lost since an uptime. Size is no
// evidence, and nor is a single step, such as a service starting: the culprit
// grew steadily as the host lost memory, and did so lately too.
func (l *Ledger) Name(onset time.Duration) finding.Culprit {
	last := len(l.At) - 1
	if last < fewest {
		return finding.Culprit{}
	}
	first := min(l.entryAt(onset), last-fewest)
	whole := l.period(first)
	// If nearly all of the loss is in the last part, it began later than was thought.
	for whole.cuts[0] < last-fewest && whole.lossFrom(len(whole.cuts)-2) > nearlyAll*whole.lossFrom(0) {
		whole = l.period(min(max(whole.cuts[max(len(whole.cuts)-3, 0)], whole.cuts[0]+1), last-fewest))
	}
	if whole.loss <= 0 || whole.loss < negligible*whole.lossFrom(0) {
		return finding.Culprit{}
	}
	// The recent half counts unless the loss has all but stopped, as it does when nothing is left.
	recent := l.period(whole.cuts[(len(whole.cuts)-1)/2])
	continuing := recent.loss > whole.loss/segments

	var best finding.Culprit
	most := 0.0
	for path, a := range l.Accounts {
		share := whole.growth(a.Held, 1) / whole.loss
		if continuing {
			share = min(share, recent.growth(a.Held, 1)/recent.loss)
		}
		if share > finding.Enough && (share > most || share == most && path < best.Cgroup) {
			most = share
			best = finding.Culprit{
				Kind: a.Kind, Name: a.Name, Cgroup: path, Share: min(share, 1),
				Growth: float64(a.Held[last] - a.Held[first]), Holds: float64(a.Held[last]),
			}
		}
	}
	return best
}

// entryAt is the last entry at or before an uptime, or else the first.
func (l *Ledger) entryAt(t time.Duration) int {
	i, exact := slices.BinarySearch(l.At, t)
	if exact {
		return i
	}
	return max(i-1, 0)
}

// period runs from some entry to the last, cut into nearly equal parts.
type period struct {
	*Ledger
	cuts []int
	loss float64 // the host's steady loss
}

func (l *Ledger) period(first int) period {
	p := period{Ledger: l}
	start, end := l.At[first], l.At[len(l.At)-1]
	for i := range segments + 1 {
		p.cuts = append(p.cuts, l.entryAt(start+(end-start)*time.Duration(i)/segments))
	}
	if p.cuts = slices.Compact(p.cuts); len(p.cuts) <= fewest { // few entries, or a gap in them
		p.cuts = p.cuts[:0]
		for i := range segments + 1 {
			p.cuts = append(p.cuts, first+(len(l.At)-1-first)*i/segments)
		}
		p.cuts = slices.Compact(p.cuts)
	}
	p.loss = p.growth(l.Left, -1)
	return p
}

// lossFrom is the host's plain loss from one cut to the end.
func (p period) lossFrom(cut int) float64 {
	return float64(p.Left[p.cuts[cut]] - p.Left[len(p.Left)-1])
}

// growth is the rise of sign × series over the period, with its fastest part
// slowed to the pace of the second fastest, which takes a step out and leaves a trend whole.
func (p period) growth(series []float32, sign float64) float64 {
	var sum, fastestSpan float64
	fastest, second := math.Inf(-1), math.Inf(-1)
	for i := 1; i < len(p.cuts); i++ {
		from, to := p.cuts[i-1], p.cuts[i]
		rise, span := sign*float64(series[to]-series[from]), (p.At[to] - p.At[from]).Seconds()
		sum += rise
		if pace := rise / span; pace > fastest {
			fastest, second, fastestSpan = pace, fastest, span
		} else {
			second = max(second, pace)
		}
	}
	if math.IsInf(second, -1) { // one part shows no trend
		return 0
	}
	return sum - (fastest-second)*fastestSpan
}
