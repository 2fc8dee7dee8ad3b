package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/fleet/fleettest"
	"github.com/nodecast/nodecast/aggregator/internal/gate"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/migration"
	"github.com/nodecast/nodecast/aggregator/internal/permit"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

func sourcesOf(s *fleet.Snapshot, storeErr error) Sources {
	return Sources{
		Snapshot: func() *fleet.Snapshot { return s },
		Vitals:   func() fleet.Vitals { return fleet.Vitals{Counters: fleet.Counters{Counted: 7}} },
		Gate:     func() gate.Stats { return gate.Stats{Throttled: 3} },
		Models:   func() (live.Models, error) { return live.Models{}, nil },
		Permits: func(context.Context) (permit.Status, error) {
			return permit.Status{Permits: []permit.Permit{{State: permit.Overdue}}}, storeErr
		},
		Migrations: func(context.Context) (migration.Status, error) {
			return migration.Status{List: migration.List{Entries: []migration.Entry{{Listed: true}, {Problem: "refused"}}}}, storeErr
		},
	}
}

func get(t testing.TB, h http.Handler, want ...string) string {
	t.Helper()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if w.Code != http.StatusOK {
		t.Fatalf("%d: %s", w.Code, w.Body)
	}
	for _, line := range want {
		if !strings.Contains(w.Body.String(), "\nnodecast_"+line+"\n") {
			t.Errorf("no line nodecast_%s", line)
		}
	}
	return w.Body.String()
}

func TestScrape(t *testing.T) {
	s := fleettest.Snapshot(time.Now(),
		fleettest.Node{Name: `a"\b`, Score: 2, Risk: 0.5, Faulty: true, Hint: wire.Hint{State: hint.Critical, Resource: "space:/\xff", Exhaustion: 5000}},
		fleettest.Node{Name: "b", Score: 1, Risk: 0.125, Flags: fleet.Silent | fleet.Down},
		fleettest.Node{Name: "c", Risk: 0.125, Hint: wire.Hint{State: 99}})
	get(t, Handler(sourcesOf(s, nil)), "nodes 3", "faulty_nodes 1", "expected_failures 0.75", "ranking_stale 0", "store_up 1",
		`band_nodes{band="avoid"} 2`, `state_nodes{state="unknown"} 2`, `condition_nodes{condition="down"} 1`, `condition_nodes{condition="clone"} 0`,
		`node_risk_ratio{node="a\"\\b"} 0.5`, `node_exhaustion_timestamp_seconds{node="a\"\\b",resource="space:/?"} 5`,
		`reports_total{result="counted"} 7`, `refused_messages_total{reason="throttled"} 3`,
		`permits{state="overdue"} 1`, `permits{state="held"} 0`, "migration_nodes 1", "migration_undelivered_events 1")
}

func TestWhatIsUnknownIsAbsentAndNotZero(t *testing.T) {
	body := get(t, Handler(sourcesOf(fleet.Empty(), errors.New("no NATS"))), "store_up 0", "ranking_stale 1", "nodes 0")
	for _, name := range []string{"nodecast_permits", "nodecast_migration", "nodecast_ranking_timestamp"} {
		if strings.Contains(body, name) {
			t.Errorf("%s is present", name)
		}
	}
}

// alarmed is a fleet in which all nodes warn, and the last in rank is critical.
func alarmed(size int) *fleet.Snapshot {
	nodes := make([]fleettest.Node, size)
	for i := range nodes {
		nodes[i] = fleettest.Node{Name: fmt.Sprint("n", i), Score: float64(i * 7919 % size), Hint: wire.Hint{State: hint.Warning, Resource: "memory", Exhaustion: 1}}
	}
	nodes[0].Hint.State = hint.Critical
	return fleettest.Snapshot(time.Now(), nodes...)
}

func TestSeriesDoNotGrowWithTheFleet(t *testing.T) {
	series := func(size int) int {
		s := alarmed(size)
		return strings.Count(get(t, Handler(sourcesOf(s, nil)), `node_alarm{node="n0",resource="memory",state="critical"} 1`,
			`node_alarm{node="`+s.At(alarmsNamed-2).Name()+`",resource="memory",state="warning"} 1`), "\nnodecast_")
	}
	if small, large := series(100), series(5000); small != large || large > 250 {
		t.Errorf("%d series for 100 nodes, and %d for 5,000", small, large)
	}
}

func BenchmarkScrape(b *testing.B) {
	for _, size := range []int{100, 10_000, 500_000} {
		b.Run(fmt.Sprint("nodes=", size), func(b *testing.B) {
			h := Handler(sourcesOf(alarmed(size), nil))
			for b.Loop() {
				get(b, h)
			}
		})
	}
}
