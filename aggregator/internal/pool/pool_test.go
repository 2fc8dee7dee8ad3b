package pool

import (
	"slices"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/broker/brokertest"
	"github.com/nodecast/nodecast/aggregator/internal/store"
)

func TestLapsedAndMisdatedListingsAreDeleted(t *testing.T) {
	table, now := store.NewTable(brokertest.Start(t).Store, format), time.Now()
	for node, age := range map[string]time.Duration{
		"due": renewAfter + time.Hour, "fresh": 0, "skewed": -time.Hour, "gone": lapseAfter + time.Hour, "misdated": -2 * lapseAfter,
	} {
		if _, err := table.Put(t.Context(), node, &listing{Addr: "10.0.0.1:7472", Renewed: now.Add(-age)}); err != nil {
			t.Fatal(err)
		}
	}
	if err := sweep(t.Context(), table, now); err != nil {
		t.Fatal(err)
	}
	entries, err := table.List(t.Context())
	var left []string
	for _, e := range entries {
		left = append(left, e.Key)
	}
	if err != nil || !slices.Equal(left, []string{"due", "fresh", "skewed"}) {
		t.Errorf("%q are left, %v", left, err)
	}
}
