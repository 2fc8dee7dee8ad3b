package kube

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/fleet/fleettest"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
)

func extenderAt(ranked time.Time) *Extender {
	s := fleettest.Snapshot(ranked, fleettest.Node{Name: "bad.example", Score: 1, Faulty: true}, fleettest.Node{Name: "good"})
	return NewExtender(func() *fleet.Snapshot { return s }, new(placement.Names))
}

func post(h http.Handler, body string) (int, string) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
	return w.Code, w.Body.String()
}

func TestExtender(t *testing.T) {
	fresh, stale := extenderAt(time.Now()), extenderAt(time.Now().Add(-time.Hour))
	const (
		good     = `{"metadata":{"name":"good"},"spec":{"x":1}}`
		whole    = `{"Pod":{},"NodeNames":null,"Nodes":{"metadata":{},"items":[{"metadata":{"name":"bad"}},` + good + `]}}`
		rejected = `,"FailedAndUnresolvableNodes":{"bad":"nodecast advises against the node"}}`
	)
	for _, c := range []struct {
		why        string
		h          http.Handler
		body, want string
	}{
		{"names", fresh.Prioritize(), `{"nodenames":["bad","good","ne\u0077\""]}`, `[{"Host":"bad","Score":0},{"Host":"good","Score":9},{"Host":"new\"","Score":9}]`},
		{"whole nodes", fresh.Prioritize(), whole, `[{"Host":"bad","Score":0},{"Host":"good","Score":9}]`},
		{"no candidates", fresh.Prioritize(), `{"NodeNames":[]}`, `[]`},
		{"stale", stale.Prioritize(), `{"NodeNames":["bad"]}`, `[{"Host":"bad","Score":9}]`},
		{"filter names", fresh.Filter(), `{"NodeNames":["bad","new"]}`, `{"NodeNames":["new"],"Nodes":null` + rejected},
		{"filter whole nodes", fresh.Filter(), whole, `{"NodeNames":null,"Nodes":{"items":[` + good + `]}` + rejected},
		{"never all", fresh.Filter(), `{"NodeNames":["bad"]}`, `{"NodeNames":["bad"],"Nodes":null,"FailedAndUnresolvableNodes":{}}`},
	} {
		if code, got := post(c.h, c.body); code != http.StatusOK || got != c.want {
			t.Errorf("%s: %d %s", c.why, code, got)
		}
	}
	tooMany := `{"NodeNames":[""` + strings.Repeat(`,""`, placement.MaxCandidates) + `]}`
	for _, body := range []string{``, `{}`, `[]`, `{"NodeNames":"a"}`, `{"NodeNames":[1]}`, `{"NodeNames":["a"`, `{"Pod":` + strings.Repeat("[", 1e5), tooMany} {
		if code, got := post(fresh.Prioritize(), body); code != http.StatusBadRequest {
			t.Errorf("%.30s: %d %.100s", body, code, got)
		}
	}
}

func FuzzFilter(f *testing.F) {
	f.Add(`{"NodeNames":["bad","a\n"],"Nodes":{"items":[{"metadata":{"name":"bad"}},null]}}`)
	h := extenderAt(time.Now()).Filter()
	f.Fuzz(func(t *testing.T, body string) {
		if code, got := post(h, body); code == http.StatusOK && !json.Valid([]byte(got)) {
			t.Errorf("answered %q", got)
		}
	})
}
