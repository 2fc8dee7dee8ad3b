package promimport

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/transfer"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// story turns a letter a step into a host's page: it answers (.), after a reboot
// (b), one into a new kernel (k) or a step of its clock (c), or while wanting a
// reboot (w); it is asked in vain (x), or not asked (space).
func story(plan Plan, letters string) *hostPage {
	h, boot := &hostPage{Labels: []labelRun{{Name: "kernel", Value: "old"}}}, float64(start.Unix()-1e6)
	for i, letter := range letters {
		answer, unanswered, wanted := true, 0.0, 0.0
		switch letter {
		case 'k':
			h.Labels = append(h.Labels, labelRun{First: i, Last: i, Name: "kernel", Value: "new"})
			fallthrough
		case 'b':
			boot = float64(plan.at(i).Unix() - 60)
		case 'c':
			boot += 3600
		case 'w':
			wanted = 1
		case 'x':
			answer, unanswered = false, 1
		case ' ':
			answer, unanswered = false, math.NaN()
		}
		h.Boot, h.Unanswered, h.RebootWanted = append(h.Boot, boot), append(h.Unanswered, unanswered), append(h.RebootWanted, wanted)
		if !answer {
			h.Boot[i] = math.NaN()
		}
	}
	return h
}

func TestWhatCountsAsAFailure(t *testing.T) {
	plan := Plan{From: start, Step: 10 * time.Minute}
	for _, c := range []struct{ host, others, want string }{
		{"........", "........", ""},
		{"..xxb...", "........", "failure inferred_reboot 00:10-00:39"},
		{"...b....", "........", "failure inferred_reboot 00:29-00:29"},
		{"..xxx...", "........", "failure inferred_gap 00:10-00:40"},
		{"....xxxx", "........", "failure inferred_gap 00:30-00:00"},
		{"..xx....", "........", ""},
		{"...c....", "........", ""},
		{"..xk....", "........", "maintenance  00:10-00:29"},
		{".wwb....", "........", "maintenance  00:29-00:29"},
		{"..    ..", "..    ..", ""},
		{"..xxxx..", "..xxxx..", ""},
	} {
		p, hosts := &page{Steps: 8, Hosts: map[string]*hostPage{"a": story(plan, c.host)}}, map[string]*host{}
		for _, other := range []string{"b", "c", "d"} {
			p.Hosts[other] = story(plan, c.others)
		}
		infer(plan, p, hosts)
		hosts["a"].finish(plan.at(7))
		got := ""
		for _, r := range hosts["a"].records {
			got += fmt.Sprintf("%s %s %s-%s", r.Kind, r.Cause, r.Start.Format("15:04"), r.End.Format("15:04"))
		}
		if got != c.want {
			t.Errorf("%q among %q: %q, want %q", c.host, c.others, got, c.want)
		}
	}
}

func TestALabelEndsWhenTheTargetAnswersWithoutIt(t *testing.T) {
	plan, hosts := Plan{From: start, Step: 10 * time.Minute}, map[string]*host{}
	boot := float64(start.Unix() - 1e6)
	// The host is down for the second step, which ends no label.
	infer(plan, &page{Steps: 4, Hosts: map[string]*hostPage{"a": {Boot: []float64{boot, math.NaN(), boot, boot}, Labels: []labelRun{
		{Name: "kernel", Value: "6.1"}, {Name: "canary", Value: "yes", Target: true}, {First: 2, Last: 2, Name: "canary", Value: "yes", Target: true},
	}}}}, hosts)
	sets := hosts["a"].profile.Labels
	if len(sets) != 2 || !sets[1].Since.Time().Equal(plan.at(3)) || len(sets[1].Labels) != 1 || sets[1].Labels[0].Name != "kernel" {
		t.Errorf("got %+v, want canary to end at the fourth step", sets)
	}
}

func TestImportResumesWithoutFetchingAgain(t *testing.T) {
	var broken, refetched atomic.Bool
	broken.Store(true)
	secondDay := start.Add(24 * time.Hour).Unix()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first, _ := strconv.ParseInt(r.FormValue("start"), 10, 64)
		result := ""
		switch {
		case r.Header.Get("Authorization") != "Bearer secret":
			w.WriteHeader(http.StatusUnauthorized)
		case first >= secondDay && broken.Load():
			w.WriteHeader(http.StatusBadGateway)
			return
		case first < secondDay && !broken.Load():
			refetched.Store(true)
		case strings.Contains(r.FormValue("query"), "node_boot_time_seconds"):
			result = fmt.Sprintf(`{"metric":{"instance":"a:9100","job":"node"},"values":[[%d,"5"]]}`, first)
		}
		_, _ = fmt.Fprintf(w, `{"status":"success","data":{"result":[%s]}}`, result)
	}))
	defer server.Close()
	token, folder := filepath.Join(t.TempDir(), "token"), transfer.Folder{Dir: t.TempDir(), Extension: ".csv"}
	if err := os.WriteFile(token, []byte("secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	run := func(tokenFile string, plan Plan) error {
		c, err := NewClient(Access{URL: server.URL, TokenFile: tokenFile})
		if c.backoff = 0; err == nil {
			_, err = Import(t.Context(), c, plan, folder, func(string, int, int) {})
		}
		return err
	}
	plan := Plan{From: start, To: start.Add(36 * time.Hour), Step: DefaultStep}
	for _, c := range []struct {
		token string
		plan  Plan
		want  string
	}{{"", plan, "--token-file"}, {token, plan, "again to resume"}, {token, Plan{Step: time.Hour}, "other settings"}} {
		if err := run(c.token, c.plan); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Fatalf("got %v, want %s", err, c.want)
		}
	}
	broken.Store(false)
	if err := run(token, Plan{Step: DefaultStep}); err != nil || refetched.Load() {
		t.Fatalf("resuming: %v; fetched again: %v", err, refetched.Load())
	}
	if got, _ := os.ReadFile(filepath.Join(folder.Dir, "samples.csv")); string(got) != "time,node,uptime\n2026-01-01T00:00:00Z,a,5\n2026-01-02T00:00:00Z,a,5\n" {
		t.Errorf("samples:\n%s", got)
	}
	if err := run(token, plan); err == nil || !strings.Contains(err.Error(), "already there") {
		t.Errorf("importing over a finished fleet: %v", err)
	}
}
