package live

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/trainer"
	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/ming"
)

// The whole fleet is scored as often as takes one part in rankRest of the
// time, but from every five seconds to every minute.
const (
	rankRest                = 20
	rankSoonest, rankLatest = 5 * time.Second, time.Minute
)

// pass is one scoring of the whole fleet.
type pass struct {
	began   time.Time
	ranker  *ming.Ranker
	ranking *fleet.Ranking
	scores  []ming.Score // by ID
}

func (n *session) rankAlways(ctx context.Context) error {
	// A short backlog is counted first, so that a small fleet's first ranking is whole.
	const backlogWait = 2 * time.Second
	start := time.Now()
	if err := await(ctx, func() bool { return n.heard().caughtUp || time.Since(start) > backlogWait }); err != nil {
		return err
	}
	for {
		began := time.Now()
		// Cut off from the store, the ranking grows old, and its readers say so.
		if !n.heard().cutOff {
			p, err := n.scoreFleet(ctx)
			if err != nil {
				return err
			}
			n.rankTook.Store(int64(time.Since(began)))
			select {
			case n.passes <- p:
			case <-ctx.Done():
			}
		}
		took := time.Since(began)
		if !n.rank.wait(ctx, min(max(rankRest*took, rankSoonest), rankLatest)-took) {
			return ctx.Err()
		}
	}
}

func (n *session) heard() hearing {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.hearing
}

func (n *session) scoreFleet(ctx context.Context) (*pass, error) {
	began, state := time.Now(), n.models.State()
	n.mu.Lock()
	directory := n.ledger.Roster.Freeze()
	n.mu.Unlock()
	p := &pass{began: began, ranker: ming.NewRanker(state.Model, n.ledger.Features, began)}
	scores, err := p.ranker.Score(ctx, nil)
	if err != nil {
		return nil, err
	}
	p.scores = scores[:directory.Len()]
	scored := make([]fleet.Scored, len(p.scores))
	for id, score := range p.scores {
		scored[id] = scoredAs(fleet.ID(id), score)
	}
	blank := fleet.Ranking{Time: began.UTC().Truncate(time.Millisecond), Horizon: dataset.LiveHorizon, Model: n.describe(state, p.ranker.Model())}
	p.ranking = blank.With(directory, scored, nil)
	return p, nil
}

func scoredAs(id fleet.ID, s ming.Score) fleet.Scored {
	return fleet.Scored{ID: id, Score: fleet.Score{Score: float64(s.Score), Risk: float64(s.Risk)}}
}

func (n *session) describe(state *trainer.State, m *ming.Model) fleet.Model {
	cut := strings.Replace(m.CutNote(), "--top-share", "ranking.top_share, or --top-share,", 1)
	if share := n.config.Load().Ranking.TopShare; share > 0 {
		cut = fmt.Sprintf("The top %.3g%% of the nodes are called faulty, as ranking.top_share says.", 100*share)
	}
	return fleet.Model{Version: state.Entry.Version, Kind: string(m.Info.Kind), Trained: state.Entry.Trained,
		Note: strings.TrimSpace(m.Describe() + " " + m.Lacks()), Cut: cut, Simulated: m.Info.Simulated || n.ledger.Features.Simulated()}
}

// reflect waits until the snapshot reflects all that was known at the call, if
// scoring the fleet is quick; otherwise that follows within a minute.
func (s *Service) reflect(ctx context.Context, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	n := s.view.Load().session
	if n == nil {
		return
	}
	// The second snapshot from now is the first that is sure to have begun after now.
	for range 2 {
		seen := s.view.Load()
		s.publish.ring()
		if await(ctx, func() bool { return s.view.Load() != seen }) != nil {
			return
		}
	}
	if asked := time.Now(); time.Duration(n.rankTook.Load()) < patience {
		s.rank.ring()
		_ = await(ctx, func() bool { return s.view.Load().began.After(asked) }) // the change is stored either way
	}
}
