package api

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/transfer"
	"github.com/nodecast/nodecast/common/wire"
)

// History registers the two calls behind `nodecast load` and `nodecast export`.
// Their binary form is private to those commands, so they are not described.
func History(s *Server, service *live.Service) {
	type upload struct{ RawBody []byte }
	Change(s, Op{Route: "POST /internal/history", ID: "load", MaxBody: transfer.MaxPartBytes, OwnChecks: true, Private: true},
		func(ctx context.Context, in *upload) (live.Loaded, error) {
			part, err := transfer.Part.Decode(in.RawBody)
			if err != nil {
				return live.Loaded{}, huma.Error422UnprocessableEntity(err.Error())
			}
			return answer(service.Load(ctx, *part))
		})
	s.Handle("GET /internal/history", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var first history.Hour
		if from := r.URL.Query().Get("from"); from != "" {
			t, err := time.Parse(time.RFC3339, from)
			if err != nil {
				refuse(w, http.StatusUnprocessableEntity, "from: "+err.Error())
				return
			}
			first = history.HourOf(wire.At(t))
		}
		past, err := service.Past()
		if err != nil {
			refuse(w, http.StatusServiceUnavailable, err.Error())
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		if err := transfer.Send(r.Context(), w, past, history.Since(first)); err != nil && r.Context().Err() == nil {
			s.opt.Log.Error().Err(err).Msg("cannot export the history")
		}
	}))
}
