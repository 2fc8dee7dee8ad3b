package api

import (
	"context"
	"errors"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/nodecast/nodecast/aggregator/internal/permit"
)

// PauseRequest is the order to stop granting permits.
type PauseRequest struct {
	Reason string `json:"reason,omitempty" maxLength:"200"`
}

// Actions is a part of the audit trail, newest first.
type Actions struct {
	Actions []permit.Entry `json:"actions"`
}

// Permits registers the control of rejuvenation and its audit trail. Each change answers with the new status.
func Permits(s *Server, permits *permit.Service) {
	status := func(ctx context.Context, err error) (permit.Status, error) {
		if errors.Is(err, permit.ErrNoPermit) {
			err = huma.Error404NotFound(err.Error())
		}
		if err != nil {
			return permit.Status{}, err
		}
		return permits.Status(ctx)
	}
	Read(s, Op{Route: "GET /api/v1/permits", ID: "permits", Summary: "List the permits, the pause and the breaker"},
		func(ctx context.Context, _ *struct{}) (permit.Status, error) { return permits.Status(ctx) })
	Change(s, Op{Route: "DELETE /api/v1/permits/{node}", ID: "release-permit", Summary: "Stop a node's permit from counting"},
		func(ctx context.Context, in *struct {
			Node string `path:"node"`
		}) (permit.Status, error) {
			return status(ctx, permits.Release(ctx, in.Node))
		})
	Change(s, Op{Route: "PUT /api/v1/pause", ID: "pause", Summary: "Stop granting permits"},
		func(ctx context.Context, in *struct{ Body PauseRequest }) (permit.Status, error) {
			return status(ctx, permits.Pause(ctx, in.Body.Reason))
		})
	Change(s, Op{Route: "DELETE /api/v1/pause", ID: "resume", Summary: "Lift the pause"},
		func(ctx context.Context, _ *struct{}) (permit.Status, error) { return status(ctx, permits.Resume(ctx)) })
	Change(s, Op{Route: "DELETE /api/v1/breaker", ID: "reset-breaker", Summary: "Reset the breaker"},
		func(ctx context.Context, _ *struct{}) (permit.Status, error) {
			return status(ctx, permits.ResetBreaker(ctx))
		})
	Read(s, Op{Route: "GET /api/v1/actions", ID: "actions", Summary: "Read the audit trail of rejuvenation, newest first"},
		func(ctx context.Context, in *struct {
			Node  string    `query:"node"`
			Since time.Time `query:"since"`
			Limit int       `query:"limit" default:"100" minimum:"1"`
		}) (Actions, error) {
			entries, err := permits.Actions(ctx, permit.Filter{Node: in.Node, Since: in.Since, Limit: in.Limit})
			return answer(Actions{entries}, err)
		})
}
