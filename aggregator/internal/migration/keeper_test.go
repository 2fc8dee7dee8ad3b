package migration

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/broker/brokertest"
	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/fleet/fleettest"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// fleetOf ranks n0, n1 and so on in that order, each in the condition of its
// letter: faulty, critical, down or healthy. There are 100, so the budget is two.
func fleetOf(at time.Time, letters string) *fleet.Snapshot {
	var nodes []fleettest.Node
	for i, letter := range letters + strings.Repeat(".", 100-len(letters)) {
		n := fleettest.Node{Name: fmt.Sprint("n", i), Score: float64(-i), Faulty: letter == 'f'}
		if letter == 'c' {
			n.Hint = wire.Hint{State: hint.Critical}
		}
		n.Flags = n.Flags.With(fleet.Down, letter == 'd')
		nodes = append(nodes, n)
	}
	return fleettest.Snapshot(at, nodes...)
}

func TestHysteresisAndBudget(t *testing.T) {
	var list List
	var since timers
	for _, step := range []struct {
		minute      int
		fleet, want string
		age         time.Duration
		why         string
	}{
		{0, "f", "", 0, "one ranking is not enough"},
		{4, ".", "", 0, "it dipped back"},
		{6, "fff", "", 0, "so its wait began again"},
		{11, "fffc", "n3 n0 +2", 0, "critical first and at once, then by rank, within the budget"},
		{12, ".ffd", "n3 n0 +2", 0, "n0 has only just recovered"},
		{80, ".ffd", "n3 n0 +2", time.Hour, "a stale ranking moves nothing"},
		{81, ".ffd", "n3 n0", 0, "and starts every wait again"},
		{141, ".ffd", "n3 n1 +1", 0, "n0 made room, and n3 is down, not recovered"},
	} {
		now := start.Add(time.Duration(step.minute) * time.Minute)
		list, since = advance(list, since, placement.Advise(fleetOf(now.Add(-step.age), step.fleet), now), DefaultConfig(), now)
		var got []string
		for _, e := range list.Entries {
			got = append(got, e.Node)
		}
		if list.Waiting > 0 {
			got = append(got, fmt.Sprint("+", list.Waiting))
		}
		if strings.Join(got, " ") != step.want {
			t.Fatalf("minute %d: %v, want %s: %s", step.minute, got, step.want, step.why)
		}
	}
}

func TestWebhookIsRetriedAcrossARestartAndNotRepeated(t *testing.T) {
	var mu sync.Mutex
	var calls []string
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var e Event
		if err := json.NewDecoder(r.Body).Decode(&e); err != nil {
			t.Error(err)
		}
		if calls = append(calls, e.Event+" "+e.Node); len(calls) < 3 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer hook.Close()
	c, records := DefaultConfig(), brokertest.Start(t).Store
	c.Webhook = hook.URL
	var memory term
	var emptied []string
	for _, step := range []struct {
		second  int
		fleet   string
		restart bool
		calls   int
	}{{0, "c", false, 1}, {1, "c", false, 1}, {2, "c", false, 2}, {3, "c", true, 3}, {9, "c", true, 3}, {10, ".", false, 3}, {3610, ".", false, 4}, {3620, ".", true, 4}} {
		now := start.Add(time.Duration(step.second) * time.Second)
		k := New(records, func() *fleet.Snapshot { return fleetOf(now, step.fleet) }, c, zerolog.Nop())
		k.OnEmptied = func(_ context.Context, node, _ string, on bool) error {
			emptied = append(emptied, fmt.Sprint(step.second, " ", node, " ", on))
			return nil
		}
		if step.restart {
			memory = term{}
		}
		if err := k.step(t.Context(), &memory, now); err != nil || len(calls) != step.calls {
			t.Fatalf("second %d: %v after %v", step.second, err, calls)
		}
	}
	if !slices.Equal(calls, []string{"enter n0", "enter n0", "enter n0", "leave n0"}) {
		t.Error(calls)
	}
	if !slices.Equal(emptied, []string{"3 n0 true", "9 n0 true", "3610 n0 false"}) {
		t.Errorf("the node counted as emptied at %v", emptied)
	}
}

func TestCommandGetsTheNameAsText(t *testing.T) {
	c, out := DefaultConfig(), filepath.Join(t.TempDir(), "out")
	c.Command = []string{"sh", "-c", `printf '%s %s' "$NODECAST_EVENT" "$NODECAST_NODE" > "$0"`, out}
	err := tell(t.Context(), c, Entry{Node: "$(id); x", Listed: true}.event())
	if got, _ := os.ReadFile(out); err != nil || string(got) != "enter $(id); x" {
		t.Errorf("%q, %v", got, err)
	}
	c.Command, c.Timeout.Duration = []string{"sleep", "60"}, 10*time.Millisecond
	if err := tell(t.Context(), c, Event{}); err == nil || !strings.Contains(err.Error(), "deadline") {
		t.Errorf("a hook that hangs gave %v", err)
	}
}
