package api

import (
	"context"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
)

// NewRecord is what an operator says happened to a node.
type NewRecord struct {
	Node     string    `json:"node"`
	Start    time.Time `json:"start,omitzero" doc:"Now if absent"`
	End      time.Time `json:"end,omitzero" doc:"Absent while it lasts, or if it is unknown"`
	Cause    string    `json:"cause,omitempty" maxLength:"100"`
	Evidence string    `json:"evidence,omitempty" maxLength:"2000"`
}

// Ended lists the records that a call ended.
type Ended struct {
	Records []outcome.Record `json:"records"`
}

func records(s *Server, service *live.Service) {
	for _, c := range []struct {
		path, noun string
		kinds      []outcome.Kind
	}{
		{"failures", "a failure", []outcome.Kind{outcome.Failure}},
		{"maintenance", "maintenance", []outcome.Kind{outcome.Maintenance, outcome.Drain, outcome.Rejuvenation}},
		{"drains", "a drain", []outcome.Kind{outcome.Drain}},
		{"retirements", "a retirement", []outcome.Kind{outcome.Retirement}},
	} {
		Read(s, Op{Route: "GET /api/v1/" + c.path, ID: "list-" + c.path, Summary: "List the records of " + c.path},
			func(_ context.Context, q *live.RecordQuery) (live.RecordPage, error) {
				return answer(service.Records(*q, c.kinds...))
			})
		Change(s, Op{Route: "POST /api/v1/" + c.path, ID: "add-" + c.path, Summary: "Record " + c.noun},
			func(ctx context.Context, in *struct{ Body NewRecord }) (outcome.Record, error) {
				b := in.Body
				return answer(service.AddRecord(ctx, outcome.Record{Node: b.Node, Kind: c.kinds[0], Start: b.Start, End: b.End, Cause: b.Cause, Evidence: b.Evidence}))
			})
		if c.kinds[0] != outcome.Failure {
			Change(s, Op{Route: "POST /api/v1/" + c.path + "/{node}/end", ID: "end-" + c.path, Summary: "End " + c.noun + " now"},
				func(ctx context.Context, in *nodePath) (Ended, error) {
					ended, err := service.EndRecords(ctx, in.Node, c.kinds[0])
					return answer(Ended{ended}, err)
				})
		}
	}
	type correction struct {
		ID   string `path:"id"`
		Body live.Correction
	}
	Change(s, Op{Route: "PATCH /api/v1/records/{id}", ID: "correct-record", Summary: "Correct a record of any kind"},
		func(ctx context.Context, in *correction) (outcome.Record, error) {
			return answer(service.CorrectRecord(ctx, in.ID, in.Body))
		})
	type removal struct {
		ID string `path:"id"`
	}
	Change(s, Op{Route: "DELETE /api/v1/records/{id}", ID: "remove-record", Summary: "Remove a record of any kind"},
		func(ctx context.Context, in *removal) (outcome.Record, error) {
			return answer(service.CorrectRecord(ctx, in.ID, live.Correction{Removed: new(true)}))
		})
}
