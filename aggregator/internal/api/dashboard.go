package api

import (
	"context"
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
			if err == nil {
				err = addReasons(ctx, list.Nodes, service, permits)
			}
			return answer(list, err)
		})
}

func addReasons(ctx context.Context, rows []overview.Row, service *live.Service, permits *permit.Service) error {
	const mostReasons = 3
	// An agent repeats what it would do once a day, so anything older is of another episode.
	const episode = 25 * time.Hour
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row.Node
	}
	raised := service.Raised(names, mostReasons)
	for i, row := range rows {
		if rows[i].Raised = raised[row.Node]; row.Reason == "" {
			continue
		}
		actions, err := permits.Actions(ctx, permit.Filter{Node: row.Node, Since: time.Now().Add(-episode), Limit: 1})
		if err != nil {
			return err
		}
		if len(actions) > 0 {
			rows[i].Action = &actions[0]
		}
	}
	return nil
}
