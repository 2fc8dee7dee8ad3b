package dataset

import (
	"fmt"

	"github.com/nodecast/nodecast/common/signal"
)

// Schema fixes what a model reads, by name, so that the model can score any
// State: a signal or label that the state lacks is missing, and one that the
// schema lacks waits for the next training.
type Schema struct {
	Signals []Signal
	Labels  []Label
	Causes  []string // the commonest causes of failure
}

// Signal is a temporal input and its usual range.
type Signal struct {
	Name           string
	Center, Spread float32 // of its cells read as integers, which is a log scale
	Unit           float32 // a small rise, in the signal's own unit
	Quiet          bool    // it is mostly zero, as counts of faults are
	Peers          int     // the label whose groups best explain the signal, or -1
}

// Label is a spatial input, with the values that training saw often enough.
type Label struct {
	Name   string
	Values []string
}

// Check refuses a schema that could not have come from training.
func (s *Schema) Check() error {
	if len(s.Signals) > MaxSignals || len(s.Labels) > MaxLabels || len(s.Causes) > mostCauses {
		return fmt.Errorf("%d signals, %d labels and %d causes are too many", len(s.Signals), len(s.Labels), len(s.Causes))
	}
	for _, signal := range s.Signals {
		if !(signal.Spread > 0 && signal.Unit > 0) || signal.Peers < -1 || signal.Peers >= len(s.Labels) {
			return fmt.Errorf("signal %.60q has no valid range or peers", signal.Name)
		}
	}
	return nil
}

// Kind is where a feature comes from.
type Kind string

// The kinds of feature.
const (
	OfSignal  Kind = "signal"  // the node's own readings
	OfGroup   Kind = "group"   // the nodes that share a label with it
	OfHistory Kind = "history" // its own failures and repairs
)

// Feature describes one of a Row's Features.
type Feature struct {
	Kind    Kind
	Name    string // of the signal or label, or what part of the history
	Measure Measure
	Quiet   bool // of a quiet signal
}

// Measure is what a feature says of its signal, group or history.
type Measure uint8

// The measures. A Row has the node's, one for each cause, each label's, then each signal's.
const (
	FailuresDay     Measure = iota // log of 1 + own failures, with a half-life of a day
	FailuresWeek                   // and so on
	FailuresMonth                  //
	FailuresQuarter                //
	FailuresYear                   //
	Recency                        // falls with the log of the time since the last failure or its repair
	Downtime                       // log of the last repair's length
	Rejuvenations                  // like FailuresMonth
	Silence                        // log of the steps since the last sample
	Gone                           // 1 if the node has sent no sample since it last failed
	Unanswered                     // like FailuresWeek, for failures since its last sample
	GroupsWeek                     // log of the failure rate that all its groups imply, against the fleet's
	GroupsMonth                    //
	GroupsYear                     //
	Frailty                        // log of own failures against those that its groups imply
	HintAging                      // 1 if the agent's hint is at least this
	HintWarning                    //
	HintCritical                   //

	CauseFailures // like FailuresQuarter, for one cause

	GroupSize  // log of the members
	GroupDay   // log of the group's failure rate against the fleet's, shrunk towards it
	GroupMonth //
	GroupYear  //
	GroupAging // share of members whose hint is aging or worse

	Level      // the last reading, standardised
	Change     // of Level across the window
	RiseRecent // log of the rises from step to step, with a half-life of a step
	RiseWindow // with a half-life of a quarter of the window
	Rises      // log of the number of rises, with that half-life
	Total      // log of the readings' sum, with that half-life
	FromPeers  // Level less the mean of the node's peers

	endOfMeasures

	nodeMeasures   = int(CauseFailures)
	groupMeasures  = int(Level - GroupSize)
	signalMeasures = int(endOfMeasures - Level)
)

// Width is the number of features in a Row.
func (s *Schema) Width() int {
	return nodeMeasures + len(s.Causes) + len(s.Labels)*groupMeasures + len(s.Signals)*signalMeasures
}

// Features describes a Row's features, in order.
func (s *Schema) Features() []Feature {
	features := make([]Feature, 0, s.Width())
	add := func(kind Kind, name string, from, until Measure) {
		for m := from; m < until; m++ {
			features = append(features, Feature{Kind: kind, Name: name, Measure: m})
		}
	}
	add(OfHistory, PastFailures, FailuresDay, Rejuvenations)
	add(OfHistory, PastRejuvenations, Rejuvenations, Silence)
	add(OfHistory, LastSample, Silence, GroupsWeek)
	add(OfGroup, AllGroups, GroupsWeek, Frailty)
	add(OfHistory, PastFailures, Frailty, HintAging)
	add(OfSignal, signal.Hint.String(), HintAging, CauseFailures)
	for range s.Causes {
		add(OfHistory, PastFailures, CauseFailures, GroupSize)
	}
	for _, label := range s.Labels {
		add(OfGroup, label.Name, GroupSize, Level)
	}
	for _, signal := range s.Signals {
		add(OfSignal, signal.Name, Level, endOfMeasures)
		for i := len(features) - signalMeasures; i < len(features); i++ {
			features[i].Quiet = signal.Quiet
		}
	}
	return features
}

// The names of features that belong to no one signal or label.
const (
	PastFailures      = "past failures"
	PastRejuvenations = "past rejuvenations"
	LastSample        = "last sample"
	AllGroups         = "all groups"
)

// Lacks lists the signals and labels of a schema that the state has never had.
func (s *State) Lacks(schema *Schema) (names []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, signal := range schema.Signals {
		if s.signals.find(signal.Name) == noValue {
			names = append(names, signal.Name)
		}
	}
	for _, label := range schema.Labels {
		if s.labels.find(label.Name) == noValue {
			names = append(names, label.Name)
		}
	}
	return names
}
