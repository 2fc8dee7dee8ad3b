package api

import (
	"context"

	"github.com/nodecast/nodecast/aggregator/internal/migration"
)

// Migrations registers the list of nodes that work should be moved off.
func Migrations(s *Server, keeper *migration.Keeper) {
	Read(s, Op{Route: "GET /api/v1/migrations", ID: "list-migrations", Summary: "List the nodes that work should be moved off"},
		func(ctx context.Context, _ *struct{}) (migration.Status, error) { return keeper.Status(ctx) })
}
