package api

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAccessRules(t *testing.T) {
	s := New(Options{AdminToken: func() string { return "A" }, ReadToken: func() string { return "R" }})
	ok := func(context.Context, *struct{}) (bool, error) { return true, nil }
	Read(s, Op{Route: "GET /read", ID: "read"}, ok)
	Change(s, Op{Route: "POST /change", ID: "change"}, ok)
	s.HandlePublic("GET /page", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	const local, remote = "http://127.0.0.1:7470", "https://nodecast.example"
	for _, c := range []struct {
		call, headers string
		certificate   bool
		want          int
	}{
		{call: "GET " + local + "/read", want: 200},
		{call: "GET http://localhost:7470/read", want: 200},
		{call: "GET http://[::1]:7470/read", want: 200},
		{call: "POST " + local + "/change", want: 401},
		{call: "POST " + local + "/change", headers: "Authorization=Bearer R", want: 401},
		{call: "POST " + local + "/change", headers: "Authorization=Bearer ", want: 401},
		{call: "POST " + local + "/change", headers: "Authorization=Bearer A", want: 200},

		{call: "GET http://rebound.example:7470/read", want: 403},
		{call: "GET " + local + "/read", headers: "Origin=https://other.example", want: 403},
		{call: "GET " + local + "/read", headers: "Origin=null", want: 403},
		{call: "GET " + local + "/read", headers: "Sec-Fetch-Site=same-site", want: 403},
		{call: "GET " + local + "/read", headers: "Sec-Fetch-Site=cross-site,Sec-Fetch-Mode=navigate", want: 403},
		{call: "GET " + local + "/page", headers: "Sec-Fetch-Site=cross-site,Sec-Fetch-Mode=navigate", want: 200},
		{call: "GET " + local + "/read", headers: "Sec-Fetch-Site=same-origin", want: 200},

		{call: "GET " + remote + "/read", want: 401},
		{call: "GET " + remote + "/api/v1/openapi.json", want: 401},
		{call: "GET " + remote + "/read", headers: "Authorization=Bearer wrong", want: 401},
		{call: "GET " + remote + "/read", headers: "Authorization=Bearer R", want: 200},
		{call: "GET " + remote + "/read", certificate: true, want: 200},
		{call: "POST " + remote + "/change", certificate: true, want: 401},
		{call: "POST " + remote + "/change", headers: "Authorization=Bearer A", want: 200},
		{call: "GET " + remote + "/page", want: 200},
	} {
		method, url, _ := strings.Cut(c.call, " ")
		req, answer := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
		for header := range strings.SplitSeq(c.headers, ",") {
			if name, value, found := strings.Cut(header, "="); found {
				req.Header.Set(name, value)
			}
		}
		if c.certificate {
			req.TLS = &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{{}}}}
		}
		if s.ServeHTTP(answer, req); answer.Code != c.want {
			t.Errorf("%+v: got %d %s", c, answer.Code, answer.Body)
		}
	}
}
