package api

import (
	"context"
	"errors"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/overview"
	"github.com/nodecast/nodecast/aggregator/internal/permit"
	"github.com/nodecast/nodecast/aggregator/internal/web"
)

// Dashboard registers the page, and the summaries that it reads beside the rest of the API.
func Dashboard(s *Server, service *live.Service, permits *permit.Service) {
	s.HandlePublic("GET /{$}", web.Handler())
	s.HandlePublic("GET /static/", web.Handler())
	Read(s, Op{Route: "GET /api/v1/overview", ID: "overview", Summary: "Count the nodes that need attention"},
		func(context.Context, *struct{}) (overview.Summary, error) {
			return overview.Summarize(service.Snapshot(), time.Now()), nil
		})
	Read(s, Op{Route: "GET /api/v1/overview/heat", ID: "overview-heat", Summary: "Give the risk of each value of a label"},
		func(_ context.Context, q *overview.HeatQuery) (overview.Heat, error) {
			return answer(overview.HeatOf(service.Snapshot(), *q))
		})
	Read(s, Op{Route: "GET /api/v1/overview/nodes", ID: "overview-nodes", Summary: "List nodes by condition, each with its reasons"},
		func(ctx context.Context, q *overview.Query) (overview.List, error) {
			list, err := overview.ListOf(service.Snapshot(), *q)
			for i := 0; err == nil && i < len(list.Nodes); i++ {
				err = addReasons(ctx, &list.Nodes[i], service, permits)
			}
			return answer(list, err)
		})
}

func addReasons(ctx context.Context, row *overview.Row, service *live.Service, permits *permit.Service) error {
	const mostReasons = 3
	explained, err := service.Explain(row.Node)
	if err != nil && !errors.Is(err, live.ErrNoNode) { // it may just have been retired
		return err
	}
	for _, r := range explained.Reasons[:min(mostReasons, len(explained.Reasons))] {
		if r.Effect > 0 {
			row.Raised = append(row.Raised, r)
		}
	}
	if row.Reason == "" {
		return nil
	}
	// An agent repeats what it would do once a day, so anything older is of another episode.
	actions, err := permits.Actions(ctx, permit.Filter{Node: row.Node, Since: time.Now().Add(-25 * time.Hour), Limit: 1})
	if len(actions) > 0 {
		row.Action = &actions[0]
	}
	return err
}
