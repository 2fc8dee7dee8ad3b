package api

import (
	"context"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/kube"
	"github.com/nodecast/nodecast/aggregator/internal/migration"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/aggregator/internal/scheduler"
)

// Advice registers what reconcilers ask.
func Advice(s *Server, snapshot func() *fleet.Snapshot, names *placement.Names, keeper *migration.Keeper) {
	type input struct{ Body scheduler.Question }
	Read(s, Op{Route: "POST /api/v1/advice", ID: "advise", Summary: "Give the band of each of a scheduler's nodes", MaxBody: 64 << 20},
		func(ctx context.Context, in *input) (scheduler.Answer, error) {
			ranking := snapshot()
			if ranking.Time.IsZero() { // neutral advice would undrain every node at each restart
				return scheduler.Answer{}, huma.Error503ServiceUnavailable("the aggregator has not ranked the fleet yet")
			}
			migrations, err := keeper.Status(ctx)
			if err != nil {
				return scheduler.Answer{}, err
			}
			return scheduler.Judge(in.Body, names.In(ranking).Advise(time.Now()), migrations.List, keeper.Budget(len(in.Body.Nodes))), nil
		})
}

// KubernetesNodes describes the nodes in a request of kube-scheduler, or in the answer of a filter.
type KubernetesNodes struct {
	_         struct{} `additionalProperties:"true"`
	NodeNames []string `required:"false" doc:"If the extender is nodeCacheCapable; otherwise Nodes holds a NodeList"`
}

// Kubernetes registers the scheduler extender. It reads and writes its own JSON, in Kubernetes's lenient way.
func Kubernetes(s *Server, extender *kube.Extender) {
	content := func(t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{"application/json": {Schema: s.OpenAPI().Components.Schemas.Schema(t, true, "")}}
	}
	add := func(verb, summary string, h http.Handler, answer reflect.Type) {
		path := "/kubernetes/" + verb
		s.Handle("POST "+path, h)
		s.OpenAPI().AddOperation(&huma.Operation{
			Method: http.MethodPost, Path: path, OperationID: "kubernetes-" + verb, Summary: summary, Security: reader.security(),
			RequestBody: &huma.RequestBody{Required: true, Content: content(reflect.TypeFor[KubernetesNodes]())},
			Responses: map[string]*huma.Response{
				"200": {Description: "OK", Content: content(answer)},
				"400": {Description: "The request is not kube-scheduler's ExtenderArgs"},
			},
		})
	}
	add("prioritize", "Score kube-scheduler's candidates", extender.Prioritize(), reflect.TypeFor[[]kube.Priority]())
	add("filter", "Reject the candidates to avoid, but never all", extender.Filter(), reflect.TypeFor[KubernetesNodes]())
}
