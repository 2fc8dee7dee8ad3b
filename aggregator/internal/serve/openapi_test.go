package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/api"
	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

const specFile = "../../../docs/openapi.json"

var updateSpec = flag.Bool("update", false, "rewrite "+specFile)

func described() *huma.OpenAPI {
	s := api.New(api.Options{})
	Parts{}.Routes(s)
	return s.OpenAPI()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOpenAPIFileIsCurrent(t *testing.T) {
	want, err := json.MarshalIndent(described(), "", " ")
	check(t, err)
	if *updateSpec {
		check(t, os.WriteFile(specFile, want, 0o644))
	}
	if got, err := os.ReadFile(specFile); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s does not describe the server (%v); run: go test ./aggregator/internal/serve -run OpenAPI -update", specFile, err)
	}
}

// startWithNode runs a whole aggregator until the test ends, and returns once it ranks the node "n1".
func startWithNode(t *testing.T) *client.Endpoint {
	state, cfg := t.TempDir(), DefaultConfig()
	cfg.HTTP.Listen, cfg.NATS.Listen = "127.0.0.1:0", "127.0.0.1:0"
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- Run(ctx, Options{State: state, Config: func() (Config, error) { return cfg, nil }, Log: zerolog.Nop()})
	}()
	t.Cleanup(func() {
		stop()
		check(t, <-ended)
	})
	await := func(try func() error) {
		for err, limit := try(), time.Now().Add(time.Minute); err != nil; err = try() {
			if time.Now().After(limit) {
				t.Fatal(err)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	var endpoint *client.Endpoint
	await(func() (err error) { endpoint, err = client.Local(state); return err })
	publisher, err := broker.NewPublisher(ctx, state, 1)
	check(t, err)
	defer publisher.Close()
	r := &wire.Report{Version: wire.ReportVersion, Epoch: 1, Seq: 1, Boot: "b", Time: wire.At(time.Now()), Hint: wire.Hint{State: hint.OK},
		Profile: &wire.Profile{Labels: []wire.Label{{Name: "rack", Value: "r1"}}}}
	r.Signals.Set(signal.MemAvailable, 1e9)
	check(t, publisher.Publish(ctx, "n1", r))
	check(t, publisher.Flush(ctx))
	await(func() error {
		_, err := client.Get[json.RawMessage](ctx, &client.Client{State: state}, "/api/v1/nodes/n1")
		return err
	})
	return endpoint
}

// TestServerKeepsToItsDescription calls every described operation. Each answer
// must fit its schema, and each change must be refused without the admin token.
func TestServerKeepsToItsDescription(t *testing.T) {
	spec, endpoint := described(), startWithNode(t)
	var operations []*huma.Operation
	for _, p := range spec.Paths {
		operations = append(operations, p.Get, p.Post, p.Put, p.Patch, p.Delete)
	}
	operations = slices.DeleteFunc(operations, func(op *huma.Operation) bool { return op == nil })
	// Failures first, to have a record to read and correct; retirement last.
	turn := func(op *huma.Operation) string {
		switch {
		case op.OperationID == "add-failures":
			return "0"
		case strings.Contains(op.Path, "retirements"):
			return "z" + op.Path + op.Method
		}
		return map[string]string{"POST": "1", "PUT": "1", "GET": "2", "PATCH": "3", "DELETE": "4"}[op.Method] + op.Path
	}
	slices.SortFunc(operations, func(a, b *huma.Operation) int { return strings.Compare(turn(a), turn(b)) })
	// These find nothing to act on here, and must say so in the described form.
	refusals := map[string]int{"release-permit": 404, "rollback": 404, "filter": 404}

	var record struct{ ID string }
	for _, op := range operations {
		body := "{}"
		if strings.HasPrefix(op.OperationID, "add-") {
			body = `{"node":"n1"}`
		} else if strings.HasPrefix(op.Path, "/kubernetes") {
			body = `{"NodeNames":["n1"]}`
		} else if op.OperationID == "advise" {
			body = `{"nodes":["n1"]}`
		}
		call := func(token string) (int, []byte) {
			path := strings.NewReplacer("{node}", "n1", "{id}", record.ID).Replace(op.Path)
			req, err := http.NewRequestWithContext(t.Context(), op.Method, endpoint.URL+path, strings.NewReader(body))
			check(t, err)
			req.Header.Set("Content-Type", "application/json")
			req.Header.Set("Authorization", "Bearer "+token)
			resp, err := http.DefaultClient.Do(req)
			check(t, err)
			answer, err := io.ReadAll(resp.Body)
			check(t, err)
			check(t, resp.Body.Close())
			return resp.StatusCode, answer
		}
		onlyAsks := op.Method == http.MethodGet || op.OperationID == "place" || op.OperationID == "advise" || strings.HasPrefix(op.Path, "/kubernetes")
		if status, _ := call("wrong"); (status == http.StatusUnauthorized) == onlyAsks {
			t.Errorf("%s without the admin token: %d", op.OperationID, status)
		}
		status, answer := call(endpoint.AdminToken)
		media := op.Responses["200"].Content["application/json"]
		if status != http.StatusOK {
			if media = op.Responses["default"].Content["application/problem+json"]; status != refusals[op.OperationID] {
				t.Errorf("%s: %d %s", op.OperationID, status, answer)
			}
		}
		var value any
		var faults huma.ValidateResult
		check(t, json.Unmarshal(answer, &value))
		huma.Validate(spec.Components.Schemas, media.Schema, huma.NewPathBuffer(nil, 0), huma.ModeReadFromServer, value, &faults)
		if len(faults.Errors) > 0 {
			t.Errorf("%s answered %s: %v", op.OperationID, answer, faults.Errors)
		}
		if op.OperationID == "add-failures" {
			check(t, json.Unmarshal(answer, &record))
		}
	}
}
