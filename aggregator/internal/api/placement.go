package api

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
)

// Placed is the answer to a request for placement.
type Placed struct {
	Time  time.Time          `json:"time,omitzero" doc:"Of the ranking"`
	Stale bool               `json:"stale" doc:"The ranking cannot be trusted, so all nodes counted as typical"`
	Note  string             `json:"note,omitempty" doc:"Why it is stale"`
	Nodes []placement.Choice `json:"nodes" nullable:"false" doc:"Best first; fewer than asked for if too few are fit for work"`
}

// Placement registers the choice of nodes for any scheduler.
func Placement(s *Server, snapshot func() *fleet.Snapshot, names *placement.Names) {
	type input struct{ Body placement.Request }
	Read(s, Op{Route: "POST /api/v1/placement", ID: "place", Summary: "Choose healthy nodes for new work", MaxBody: 64 << 20, OwnChecks: true},
		func(_ context.Context, in *input) (Placed, error) {
			advice := names.Promptly(snapshot()).Advise(time.Now())
			nodes, err := advice.Place(in.Body, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
			if err != nil {
				return Placed{}, huma.Error422UnprocessableEntity(err.Error())
			}
			return Placed{Time: advice.Time, Stale: advice.Stale != "", Note: advice.Stale, Nodes: nodes}, nil
		})
}
