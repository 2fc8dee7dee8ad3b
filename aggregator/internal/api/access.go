package api

import (
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/nodecast/nodecast/aggregator/internal/client"
)

// level is what a caller may do. The zero value is the highest, so that a
// route without a stated level is closed.
type level int

const (
	admin level = iota
	reader
	anyone
)

func (l level) security() []map[string][]string {
	switch l {
	case admin:
		return []map[string][]string{{"admin": {}}}
	case reader:
		return []map[string][]string{{"read": {}}, {"admin": {}}, {}}
	}
	return nil
}

// ServeHTTP applies the access rules, then routes the request. A request
// without TLS came to a loopback listener, since Listen makes no other kind.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Content-Security-Policy", "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")

	need := reader // of the mux's own answers for an unknown path or method
	if _, pattern := s.mux.Handler(r); pattern != "" {
		need = s.needs[pattern]
	}
	switch {
	case r.TLS == nil && !client.OnLoopback(r.Host):
		// A hostile page can point its own name at 127.0.0.1, but not change the name it sends.
		refuse(w, http.StatusForbidden, "on loopback, call this server as localhost or by its address")
	case crossSite(r) && (need != anyone || r.Header.Get("Sec-Fetch-Mode") != "navigate"):
		refuse(w, http.StatusForbidden, "other sites' pages may not call this server")
	case s.levelOf(r) <= need:
		s.mux.ServeHTTP(w, r)
	case need == admin:
		refuse(w, http.StatusUnauthorized, "this call needs the admin token")
	default:
		refuse(w, http.StatusUnauthorized, "this call needs the read token or a client certificate")
	}
}

func (s *Server) levelOf(r *http.Request) level {
	given, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	is := func(token func() string) bool {
		return token != nil && given != "" && subtle.ConstantTimeCompare([]byte(given), []byte(token())) == 1
	}
	switch {
	case is(s.opt.AdminToken):
		return admin
	case r.TLS == nil, len(r.TLS.VerifiedChains) > 0, is(s.opt.ReadToken):
		return reader
	}
	return anyone
}

// crossSite reports whether a browser sent the request for another origin's
// page. Unlike net/http's CrossOriginProtection, it covers GET too.
func crossSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	return origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host
}

func refuse(w http.ResponseWriter, status int, why string) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	writeJSON(w, status, huma.ErrorModel{Title: http.StatusText(status), Status: status, Detail: why})
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}
