// Package ming ranks a fleet's nodes by how likely each is to fail.
//
// MING (Lin et al., ESEC/FSE 2018) joins a bidirectional LSTM over a node's
// signals and a random forest over its labels, and ranks the joined vector with
// LambdaMART. Here it refines a cold-start ranker, a hazard model that works
// from the first day, and serves only once it has beaten that on unseen data.
package ming

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/eval"
	"github.com/nodecast/nodecast/models/lambdamart"
	"github.com/nodecast/nodecast/models/tree"
)

// Kind is a sort of model.
type Kind string

// The kinds.
const (
	ColdStart Kind = "cold-start"
	MING      Kind = "ming"
)

// Model is a trained ranker. It is never changed once made.
type Model struct {
	Info        Info
	Layout      dataset.Layout
	Schema      *dataset.Schema
	Hazard      hazard
	Trees       *featureTrees     // nil while failures are few, or where they made the ranking worse
	Base        *Base             // nil in a cold-start model, like Ranker
	Ranker      *lambdamart.Model // on Base's vector, then the features
	Calibration eval.Calibration
	FaultyShare float64 // the paper's r, as a share of the fleet; zero if no cut pays
}

// Info is what people are told of a model.
type Info struct {
	Kind      Kind
	Trained   time.Time // it has seen nothing later
	Since     time.Time // its first training cut; zero without examples
	Failures  int       // that it learnt from
	Examples  int
	Simulated bool // it learnt from a simulated fleet
	CostRatio float64
	Trial     Trial
}

// Trial is how a model did on examples that it had not trained on. It is zero
// if there were too few failures to hold some back.
type Trial struct {
	Failures         int
	AveragePrecision float64
	Baseline         float64 // the average precision of ranking by past failures
	Lift             float64 // how many times nearer the top a failing node stands than by chance
}

// Describe says in a sentence what the model is.
func (m *Model) Describe() string {
	i := m.Info
	text := "The cold-start ranker, with no failures to learn from yet: it ranks by hints, fault signals and history"
	if i.Failures > 0 {
		name := map[Kind]string{ColdStart: "The cold-start ranker", MING: "MING"}[i.Kind]
		text = fmt.Sprintf("%s, trained on %s from %s to %s", name, count(i.Failures, "failure"), i.Since.Format(time.DateOnly), i.Trained.Format(time.DateOnly))
	}
	if i.Simulated {
		text += " (simulated data)"
	}
	if t := i.Trial; t.Failures > 0 {
		text += fmt.Sprintf("; on %s held back, average precision %.3g against %.3g for past failures alone", count(t.Failures, "failure"), t.AveragePrecision, t.Baseline)
	}
	return text + "."
}

// Lacks says in a sentence what would make the ranking better, or is empty.
func (m *Model) Lacks() string {
	switch {
	case m.Info.Failures == 0:
		return "No failure has been learnt from, so risks rest on an assumed rate of one failure in 1,000 nodes a day."
	case m.Info.Trial.Failures == 0:
		return fmt.Sprintf("Risks are rough and untested until there are %d failures to learn from.", leastForTrial)
	case m.Info.Failures < leastForMING && m.Info.Kind == ColdStart:
		return fmt.Sprintf("MING is first tried at %d failures.", leastForMING)
	case m.Info.Kind == ColdStart:
		return "MING has not yet beaten the cold-start ranker on unseen failures."
	case len(m.Schema.Signals) == 0:
		return "There are no signals, so only labels and history count."
	case len(m.Schema.Labels) == 0:
		return "No label tells nodes apart; add some, such as the rack."
	}
	return ""
}

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// Faulty is how many nodes at the top of a fleet's ranking are called faulty:
// topShare of them, or if that is zero the cost-sensitive cut.
func (m *Model) Faulty(nodes int, topShare float64) int {
	if topShare > 0 {
		return min(nodes, max(1, int(math.Round(topShare*float64(nodes)))))
	}
	return int(math.Round(m.FaultyShare * float64(nodes)))
}

// CutNote says in a sentence where the cost-sensitive cut lies, or why there is none.
func (m *Model) CutNote() string {
	const offer = "so no node is called faulty; --top-share flags a fixed share instead."
	switch {
	case m.Info.Trial.Failures == 0:
		return "There are too few failures to choose a cut, " + offer
	case m.FaultyShare == 0:
		return fmt.Sprintf("No cut pays at a cost ratio of %g: the top of the ranking fails less than %.0f%% of the time, %s",
			m.Info.CostRatio, 100*m.Info.CostRatio/(1+m.Info.CostRatio), offer)
	}
	return fmt.Sprintf("At a cost ratio of %g, it pays to call the top %.2g%% faulty.", m.Info.CostRatio, 100*m.FaultyShare)
}

func modelFormat() durable.Format[Model] { return durable.Format[Model]{Name: "model", Version: 1} }

// Encode gives the model's versioned, checksummed form.
func (m *Model) Encode() ([]byte, error) { return modelFormat().Encode(m) }

// Decode reads what Encode wrote, and refuses a model that could not score safely.
func Decode(data []byte) (*Model, error) {
	m, err := modelFormat().Decode(data)
	if err != nil {
		return nil, err
	}
	if err := m.check(); err != nil {
		return nil, fmt.Errorf("%w: %w", durable.ErrDamaged, err)
	}
	return m, nil
}

func (m *Model) check() error {
	if m.Schema == nil {
		return errors.New("the model has no schema")
	}
	if err := errors.Join(m.Layout.Check(), m.Schema.Check()); err != nil {
		return err
	}
	width := m.Schema.Width()
	if err := m.Hazard.check(width); err != nil {
		return err
	}
	if t, shape := m.Trees, (tree.Shape{Numbers: width}); t != nil && (t.Booster == nil || t.Forest == nil || t.Booster.Shape() != shape || t.Forest.Shape() != shape) {
		return errors.New("the cold-start trees do not fit the model's schema")
	}
	if c := m.Calibration; !(m.FaultyShare >= 0 && m.FaultyShare <= 1) || !tree.Finite(float32(c.Slope)) || !tree.Finite(float32(c.Intercept)) {
		return errors.New("the model's cut or calibration is out of range")
	}
	switch {
	case m.Info.Kind == ColdStart && m.Base == nil && m.Ranker == nil:
		return nil
	case m.Info.Kind != MING || m.Base == nil || m.Ranker == nil:
		return fmt.Errorf("the parts do not make a model of kind %.20q", m.Info.Kind)
	}
	if err := m.Base.bind(m.Schema); err != nil {
		return err
	}
	if m.Ranker.Shape() != (tree.Shape{Numbers: m.Base.Width() + width}) {
		return errors.New("the ranker does not fit the model's schema")
	}
	return nil
}
