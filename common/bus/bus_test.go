package bus

import (
	"testing"
	"time"
)

// Dialling and trust are tested against real servers, in the aggregator's package broker.

func TestBackoffGrowsToItsLimitAndSpreads(t *testing.T) {
	b := Backoff{First: time.Second, Longest: 8 * time.Second}
	seconds := map[time.Duration]bool{}
	for i := range 1000 {
		wait, ceiling := b.Next(), time.Second<<min(i, 3)
		if wait <= ceiling/4 || wait > ceiling {
			t.Fatalf("wait %d is %v", i, wait)
		}
		seconds[wait.Truncate(time.Second)] = true
	}
	if b.Reset(); len(seconds) < 6 || b.Next() > time.Second {
		t.Fatalf("the waits fell in the seconds %v, or did not start again", seconds)
	}
}
