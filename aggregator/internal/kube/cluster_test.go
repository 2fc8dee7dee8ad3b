package kube

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/aggregator/internal/scheduler"
)

// The real API server, in packaging/e2e/schedulers, cannot be made to page, throttle and conflict on cue.
func TestATaintAddedMeanwhileSurvives(t *testing.T) {
	const (
		theirs = `{"effect":"NoExecute","key":"k","timeAdded":"2027-01-01T00:00:00Z"}`
		patch  = `PATCH /a?fieldManager=nodecast {"metadata":{"resourceVersion":"%d","labels":{"nodecast/risk":"high"}},` +
			`"spec":{"taints":[%s{"effect":"PreferNoSchedule","key":"nodecast/risk","value":"high"}]}}`
	)
	type exchange struct {
		request string
		status  int
		answer  string
	}
	script := make(chan exchange, 10)
	for _, e := range []exchange{
		{"GET /?limit=500 ", 429, ``},
		{"GET /?limit=500 ", 200, `{"metadata":{"continue":"more"},"items":[{"metadata":{"name":"right","labels":{"nodecast/risk":"low"}}}]}`},
		{"GET /?continue=more&limit=500 ", 200, `{"items":[{"metadata":{"name":"a","resourceVersion":"1"}}]}`},
		{fmt.Sprintf(patch, 1, ""), 409, `{}`},
		{"GET /a ", 200, `{"metadata":{"name":"a","resourceVersion":"2"},"spec":{"taints":[` + theirs + `]}}`},
		{fmt.Sprintf(patch, 2, theirs+","), 200, `{}`},
	} {
		script <- e
	}
	close(script)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		e := <-script
		if got := fmt.Sprintf("%s %s %s", r.Method, r.URL, body); err != nil || got != e.request {
			t.Errorf("got %s (%v)\nwant %s", got, err, e.request)
		}
		if e.status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "0")
		}
		http.Error(w, e.answer, e.status)
	}))
	defer server.Close()
	s, err := (&Cluster{server.Client(), &url.URL{Scheme: "http", Host: server.Listener.Addr().String(), Path: "/"}}).Survey(t.Context())
	if err == nil {
		err = s.Follow(scheduler.Answer{Nodes: []scheduler.Verdict{{Band: placement.Low}, {Band: placement.High}}}).Apply(t.Context())
	}
	if err != nil || len(script) > 0 {
		t.Errorf("%v, with %d calls not made", err, len(script))
	}
}
