// Package api is the aggregator's HTTP interface: who may call it, its
// operations, and the OpenAPI description generated from them.
package api

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/rs/zerolog"
)

// Options say who may call the server. The functions are called for each
// request or handshake, so that secrets can rotate while it runs.
type Options struct {
	AdminToken, ReadToken func() string
	// Certificate is the server's own, needed off loopback.
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// ClientCAs, if set, signs certificates that may read in place of the read
	// token. It must not be the CA of the nodes, which may read nothing.
	ClientCAs *x509.CertPool
	Log       zerolog.Logger
}

// Server routes requests to the operations registered on it.
type Server struct {
	opt  Options
	mux  *http.ServeMux
	huma huma.API
	// needs holds each route's level of access, by mux pattern.
	needs map[string]level
}

// New makes a server with no operations but its own description.
func New(opt Options) *Server {
	config := huma.DefaultConfig("nodecast", "1")
	config.CreateHooks, config.DocsPath, config.SchemasPath, config.OpenAPIPath = nil, "", "", ""
	config.Info.Description = "On loopback, reads need no token. Elsewhere they need TLS and the read token, the admin token " +
		"or a client certificate. Every change needs the admin token."
	config.Formats = map[string]huma.Format{"application/json": jsonFormat, "json": jsonFormat}
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"read":  {Type: "http", Scheme: "bearer"},
		"admin": {Type: "http", Scheme: "bearer"},
	}
	s := &Server{opt: opt, mux: http.NewServeMux(), needs: map[string]level{}}
	s.huma = humago.New(s.mux, config)
	s.Handle("GET /api/v1/openapi.json", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, s.huma.OpenAPI())
	}))
	return s
}

// jsonFormat hands a body straight to a type that decodes itself. encoding/json
// would first scan it twice, which is half the time of a large placement.
var jsonFormat = huma.Format{
	Marshal: huma.DefaultJSONFormat.Marshal,
	Unmarshal: func(data []byte, v any) error {
		if own, ok := v.(json.Unmarshaler); ok {
			return own.UnmarshalJSON(data)
		}
		return json.Unmarshal(data, v)
	},
}

// schemaName puts the package before a type from outside this one, since many share names such as Status.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name, pkg := huma.DefaultSchemaNamer(t, hint), path.Base(t.PkgPath())
	if t.Name() == "" || pkg == "api" || pkg == "v2" || strings.HasPrefix(strings.ToLower(name), pkg) {
		return name
	}
	return strings.ToUpper(pkg[:1]) + pkg[1:] + name
}

// Op describes an operation. Route is a method and a path, as in "GET /api/v1/nodes/{node}".
type Op struct {
	Route, ID, Summary string
	// MaxBody raises the limit on a request's size from 1 MiB.
	MaxBody int64
	// OwnChecks skips checking the body against its schema, for a handler that
	// checks it faster or must accept fields that it does not know.
	OwnChecks bool
	// Private leaves the operation out of the description: only our own commands call it.
	Private bool
}

// Read registers an operation that changes nothing. I is a huma input struct; O is the JSON body.
func Read[I, O any](s *Server, op Op, handle func(context.Context, *I) (O, error)) {
	register(s, op, reader, handle)
}

// Change registers an operation that needs the admin token.
func Change[I, O any](s *Server, op Op, handle func(context.Context, *I) (O, error)) {
	register(s, op, admin, handle)
}

type response[O any] struct{ Body O }

func register[I, O any](s *Server, op Op, need level, handle func(context.Context, *I) (O, error)) {
	method, route, _ := strings.Cut(op.Route, " ")
	s.needs[op.Route] = need
	huma.Register(s.huma, huma.Operation{
		Method: method, Path: route, OperationID: op.ID, Summary: op.Summary, Security: need.security(),
		MaxBodyBytes: op.MaxBody, BodyReadTimeout: time.Minute, SkipValidateBody: op.OwnChecks, Hidden: op.Private,
	}, func(ctx context.Context, in *I) (*response[O], error) {
		out, err := handle(ctx, in)
		if err == nil {
			return &response[O]{out}, nil
		}
		if _, known := errors.AsType[huma.StatusError](err); !known {
			s.opt.Log.Error().Err(err).Str("route", op.Route).Msg("request failed")
			err = huma.Error500InternalServerError(err.Error())
		}
		return nil, err
	})
}

// Handle registers a plain handler that changes nothing, for answers that are not JSON.
func (s *Server) Handle(pattern string, h http.Handler) {
	s.needs[pattern] = reader
	s.mux.Handle(pattern, h)
}

// HandlePublic registers a handler that anyone may call. It must reveal nothing of the fleet.
func (s *Server) HandlePublic(pattern string, h http.Handler) {
	s.needs[pattern] = anyone
	s.mux.Handle(pattern, h)
}

// OpenAPI describes the registered operations.
func (s *Server) OpenAPI() *huma.OpenAPI { return s.huma.OpenAPI() }

// Listener is a bound address and the URL that reaches it from this machine.
type Listener struct {
	net.Listener
	URL string
}

// Listen binds addr: plain HTTP on loopback, and TLS anywhere else.
func (s *Server) Listen(ctx context.Context, addr string) (Listener, error) {
	ln, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return Listener{}, fmt.Errorf("listening for HTTP (choose another address with --listen): %w", err)
	}
	at := *ln.Addr().(*net.TCPAddr)
	if at.IP.IsLoopback() {
		return Listener{ln, "http://" + at.String()}, nil
	}
	if at.IP.IsUnspecified() {
		at.IP = net.IPv4(127, 0, 0, 1)
	}
	return Listener{tls.NewListener(ln, s.tlsConfig()), "https://" + at.String()}, nil
}

func (s *Server) tlsConfig() *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.opt.Certificate}
	if s.opt.ClientCAs != nil {
		config.ClientCAs, config.ClientAuth = s.opt.ClientCAs, tls.VerifyClientCertIfGiven
	}
	return config
}

// Serve answers on ln until ctx ends, then gives running requests a moment to finish.
func (s *Server) Serve(ctx context.Context, ln Listener) error {
	const grace = 3 * time.Second
	server := &http.Server{
		Handler: s, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    log.New(s.opt.Log, "", 0),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(ln) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving HTTP: %w", err)
	case <-ctx.Done():
	}
	wait, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if server.Shutdown(wait) != nil {
		return server.Close()
	}
	return nil
}
