package live

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/track"
	"github.com/nodecast/nodecast/aggregator/internal/trainer"
	"github.com/nodecast/nodecast/models/dataset"
)

// modelShows bounds how long a change of model waits for the ranking that it makes.
const modelShows = time.Minute

// Models says which model serves, and how far it can be trusted.
type Models struct {
	trainer.Registry
	Description string            `json:"description" doc:"Of the model that ranks now"`
	Lacks       string            `json:"lacks,omitempty" doc:"What would make it better"`
	Cut         string            `json:"cut" doc:"Where the cut lies, or why none pays"`
	Failures    int               `json:"failures" doc:"On record"`
	Training    *trainer.Progress `json:"training,omitempty" doc:"What a training on this aggregator is doing now"`
	Verdicts    []track.Verdict   `json:"verdicts" doc:"How each day's first ranking came true, oldest first"`
	NextVerdict time.Time         `json:"next_verdict,omitzero"`
}

// Models describes the models.
func (s *Service) Models() (Models, error) {
	v, err := s.current()
	if err != nil {
		return Models{}, err
	}
	m, past := v.ranker.Model(), v.session.track.Load()
	return Models{Registry: s.models.State().Registry, Description: m.Describe(), Lacks: m.Lacks(), Cut: v.snapshot.Model.Cut,
		Failures: s.book.Failures(), Training: s.models.Progress(), Verdicts: past.Verdicts, NextVerdict: past.NextVerdict(time.Now())}, nil
}

// Train trains now on all that has been reported, and waits for the ranking that follows.
func (s *Service) Train(ctx context.Context) (Models, error) {
	state, err := s.models.Train(ctx)
	if err != nil {
		return Models{}, err
	}
	if state.Last.Failed {
		return Models{}, errors.New("training failed: " + state.Last.Why)
	}
	s.reflect(ctx, modelShows)
	return s.Models()
}

// Rollback puts a stored model in service: the given version, or for a negative one the one before.
func (s *Service) Rollback(ctx context.Context, version int) (Models, error) {
	if _, err := s.models.Rollback(ctx, version, time.Now().UTC()); err != nil {
		return Models{}, err
	}
	s.reflect(ctx, modelShows)
	return s.Models()
}

// Reason is what one signal, group or part of a node's history does to its score.
type Reason struct {
	Kind   string  `json:"kind" enum:"signal,group,history"`
	Name   string  `json:"name"`
	Value  string  `json:"value"`
	Effect float64 `json:"effect" doc:"On the score, against a typical node; each 0.7 doubles the odds"`
}

// Explanation is why a node stands where it does.
type Explanation struct {
	Ranked
	Of      int         `json:"of" doc:"Ranked nodes"`
	Model   fleet.Model `json:"model"`
	Reasons []Reason    `json:"reasons" nullable:"false" doc:"Those that raise it most first"`
}

// Explain gives the model's attributions for a node.
func (s *Service) Explain(name string) (Explanation, error) {
	v, id, err := s.find(name)
	if err != nil {
		return Explanation{}, err
	}
	n, ok := v.snapshot.Find(name)
	if !ok {
		return Explanation{}, fmt.Errorf("%w in the ranking: %q is retired, or has only just appeared", fleet.ErrNoNode, name)
	}
	e := Explanation{Ranked: RankedOf(n), Of: v.snapshot.Len(), Model: v.snapshot.Model, Reasons: []Reason{}}
	for _, r := range v.ranker.Explain(dataset.NodeID(id)) {
		e.Reasons = append(e.Reasons, Reason{string(r.Kind), r.Name, r.Value, r.Effect})
	}
	return e, nil
}

// Influence is how much one signal, label or part of history moves the whole ranking.
type Influence struct {
	Kind  string  `json:"kind" enum:"signal,group,history"`
	Name  string  `json:"name"`
	Share float64 `json:"share" doc:"Of all effects"`
}

// Influences is what moves the ranking.
type Influences struct {
	Model      fleet.Model `json:"model"`
	Influences []Influence `json:"influences" nullable:"false" doc:"Most first"`
}

// Influences gives the most influential features across the fleet.
func (s *Service) Influences(ctx context.Context) (Influences, error) {
	v, err := s.current()
	if err != nil {
		return Influences{}, err
	}
	return s.influences.get(v.snapshot.Model.Version, v.began, func() (Influences, error) { return v.influences(context.WithoutCancel(ctx)) })
}

func (v *view) influences(ctx context.Context) (Influences, error) {
	all := Influences{Model: v.snapshot.Model, Influences: []Influence{}}
	for _, i := range v.ranker.Influences(ctx) {
		all.Influences = append(all.Influences, Influence{string(i.Kind), i.Name, i.Share})
	}
	return all, ctx.Err()
}
