package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/aggregator/internal/trainer"
)

// answer gives the live service's refusals their status.
func answer[O any](out O, err error) (O, error) {
	_, invalid := errors.AsType[live.InvalidError](err)
	switch {
	case invalid:
		err = huma.Error422UnprocessableEntity(err.Error())
	case errors.Is(err, fleet.ErrNoNode), errors.Is(err, outcome.ErrNoRecord), errors.Is(err, trainer.ErrNoModel):
		err = huma.Error404NotFound(err.Error())
	case errors.Is(err, live.ErrStarting):
		err = huma.Error503ServiceUnavailable(err.Error())
	case errors.Is(err, live.ErrNotLeader):
		err = huma.Error409Conflict(err.Error())
	}
	return out, err
}

type nodePath struct {
	Node string `path:"node"`
}

// Live registers the ranking, the nodes, their records and the models.
func Live(s *Server, service *live.Service) {
	s.HandlePublic("GET /healthz", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		type health struct {
			Status string `json:"status"`
		}
		if service.Snapshot().Time.IsZero() {
			writeJSON(w, http.StatusServiceUnavailable, health{"starting"})
		} else {
			writeJSON(w, http.StatusOK, health{"ok"})
		}
	}))
	Read(s, Op{Route: "GET /api/v1/status", ID: "status", Summary: "Give this aggregator's own health"},
		func(context.Context, *struct{}) (fleet.Vitals, error) { return service.Vitals(), nil })
	ranking(s, service)
	records(s, service)
	models(s, service)
}

func ranking(s *Server, service *live.Service) {
	Read(s, Op{Route: "GET /api/v1/ranking", ID: "ranking", Summary: "List the nodes, most failure-prone first"},
		func(_ context.Context, q *live.Query) (live.Page, error) {
			snapshot := service.Snapshot()
			if snapshot.Time.IsZero() {
				return answer(live.Page{}, live.ErrStarting)
			}
			return answer(live.PageOf(snapshot, *q))
		})
	Read(s, Op{Route: "GET /api/v1/nodes/{node}", ID: "node", Summary: "Describe a node"},
		func(_ context.Context, in *nodePath) (live.Detail, error) { return answer(service.Node(in.Node)) })
	type historyInput struct {
		Node  string `path:"node"`
		Peers string `query:"peers" default:"rack" doc:"The label that its peers share; the whole fleet if they are too few"`
	}
	Read(s, Op{Route: "GET /api/v1/nodes/{node}/history", ID: "node-history", Summary: "Give a node's memory, signals and rank over the last day"},
		func(_ context.Context, in *historyInput) (live.NodeHistory, error) {
			return answer(service.History(in.Node, in.Peers))
		})
	Read(s, Op{Route: "GET /api/v1/nodes/{node}/explanation", ID: "explain-node", Summary: "Say what raises and lowers a node's score"},
		func(_ context.Context, in *nodePath) (live.Explanation, error) {
			return answer(service.Explain(in.Node))
		})
	Read(s, Op{Route: "GET /api/v1/influences", ID: "influences", Summary: "Say what moves the whole ranking"},
		func(ctx context.Context, _ *struct{}) (live.Influences, error) {
			return answer(service.Influences(ctx))
		})
	Read(s, Op{Route: "GET /api/v1/groups", ID: "groups", Summary: "Find the racks, builds or models that fail more than their share"},
		func(_ context.Context, q *live.GroupQuery) (live.Groups, error) { return answer(service.Groups(*q)) })
}

// Rollback names the model to put in service.
type Rollback struct {
	Version *int `json:"version,omitempty" minimum:"0" doc:"The one before that in service if absent; 0 ranks by hints and history"`
}

func models(s *Server, service *live.Service) {
	Read(s, Op{Route: "GET /api/v1/models", ID: "models", Summary: "List the models, and how past rankings came true"},
		func(context.Context, *struct{}) (live.Models, error) { return answer(service.Models()) })
	Change(s, Op{Route: "POST /api/v1/models/train", ID: "train", Summary: "Train now, and wait for the result"},
		func(ctx context.Context, _ *struct{}) (live.Models, error) { return answer(service.Train(ctx)) })
	Change(s, Op{Route: "POST /api/v1/models/rollback", ID: "rollback", Summary: "Put a stored model in service"},
		func(ctx context.Context, in *struct{ Body Rollback }) (live.Models, error) {
			if in.Body.Version == nil {
				return answer(service.Rollback(ctx, -1))
			}
			return answer(service.Rollback(ctx, *in.Body.Version))
		})
}
