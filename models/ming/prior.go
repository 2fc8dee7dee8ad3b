package ming

import (
	"slices"

	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/models/dataset"
)

// belief is what a feature's weight is taken to be before any failure is seen:
// normal, in log hazard for each unit of the feature.
type belief struct {
	mean, spread float64
	rising       bool // the weight cannot be negative
}

// mostEffect is the spread of an unfamiliar feature's effect, for each standard
// deviation of the feature. So a signal that is always moving needs many failures
// to earn a weight, and one that seldom moves needs few.
const mostEffect = 0.06

// beliefAbout is the cold-start ranker's prior. A narrow spread needs many
// failures to move, so hundreds of idle features add little noise.
func beliefAbout(f dataset.Feature) belief {
	switch f.Measure {
	// Nodes that failed lately fail again, and so do their neighbours.
	case dataset.FailuresDay, dataset.FailuresWeek, dataset.FailuresMonth, dataset.FailuresQuarter, dataset.FailuresYear:
		return belief{mean: 0.15, spread: 0.2}
	case dataset.Frailty, dataset.Rejuvenations:
		return belief{mean: 0.2, spread: 0.4}
	case dataset.Recency:
		return belief{mean: 0.02, spread: 0.04}
	case dataset.GroupsWeek, dataset.GroupsMonth, dataset.GroupsYear:
		return belief{mean: 0.25, spread: 0.25, rising: true}
	case dataset.GroupDay, dataset.GroupMonth, dataset.GroupYear:
		return belief{spread: 0.1}
	case dataset.Downtime, dataset.GroupSize:
		return belief{spread: 0.05}
	case dataset.Silence, dataset.GroupAging:
		return belief{spread: 0.5}
	// Silence after a failure means a dead drive in one fleet, and a fault not yet mended in another.
	case dataset.Gone:
		return belief{spread: 4}
	case dataset.Unanswered:
		return belief{spread: 1}
	// From one in a thousand: aging makes it 1 in 200, warning 1 in 10, critical likely.
	// A host that is rescued is censored, so the data seldom gets to confirm these.
	case dataset.HintAging:
		return belief{mean: 1.5, spread: 0.7, rising: true}
	case dataset.HintWarning:
		return belief{mean: 3, spread: 1, rising: true}
	case dataset.HintCritical:
		return belief{mean: 2.5, spread: 0.7, rising: true}
	case dataset.Total:
		if countsFaults(f.Name) {
			return belief{mean: 0.25, spread: 0.2}
		}
		return belief{spread: 0.1}
	// A signal that is mostly zero is likely to count something bad.
	case dataset.RiseRecent, dataset.RiseWindow, dataset.Rises:
		if f.Quiet {
			return belief{mean: 0.1, spread: 0.1}
		}
	case dataset.Level:
		if f.Quiet {
			return belief{mean: 0.1, spread: 0.3}
		}
	}
	return belief{spread: 0.2}
}

// trend is 1 if trees may only raise a score as the feature rises, else 0.
// Without that they fit noise in failure counts, and do worse than no trees.
func trend(f dataset.Feature) int8 {
	groupRate := f.Measure >= dataset.GroupDay && f.Measure <= dataset.GroupAging
	if groupRate || f.Measure == dataset.Unanswered || f.Measure != dataset.Level && beliefAbout(f).mean > 0 {
		return 1
	}
	return 0
}

// countsFaults reports whether a signal is one of the agent's that a sound host keeps at zero.
func countsFaults(name string) bool {
	id, ok := signal.Named(name)
	return ok && slices.Contains([]signal.ID{
		signal.OOMKills, signal.DiskErrors, signal.EDACCorrectable, signal.EDACUncorrectable, signal.LogMachineCheck,
		signal.LogIOError, signal.LogHungTask, signal.LogLockup, signal.LogGPUXid, signal.PeersDead,
	}, id)
}

// priorHazard is the cold-start ranker before any failure.
func priorHazard(schema *dataset.Schema) hazard {
	h := hazard{Typical: make([]float32, schema.Width())}
	for _, f := range schema.Features() {
		h.Weights = append(h.Weights, float32(beliefAbout(f).mean))
	}
	return h
}
