package trainer

import (
	"testing"
	"time"
)

func TestWhenTrainingIsDue(t *testing.T) {
	now, daily := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC), Policy{Every: 24 * time.Hour}
	last := func(ago time.Duration, failed bool) *Attempt {
		return &Attempt{Time: now.Add(-ago), Failures: 10, Failed: failed}
	}
	for _, c := range []struct {
		name     string
		registry Registry
		policy   Policy
		failures int
		due      bool
	}{
		{"nothing to learn from", Registry{}, daily, 0, false},
		{"the first failure", Registry{}, daily, 1, true},
		{"turned off", Registry{}, Policy{}, 1, false},
		{"within the day", Registry{Last: last(23*time.Hour, false)}, daily, 12, false},
		{"a day later", Registry{Last: last(24*time.Hour, false)}, daily, 10, true},
		{"many new failures", Registry{Last: last(time.Hour, false)}, daily, 16, true},
		{"but not at once", Registry{Last: last(time.Minute, false)}, daily, 16, false},
		{"after a fault", Registry{Last: last(time.Hour, true)}, daily, 10, true},
		{"after a rollback", Registry{Last: last(30*time.Hour, false), Chosen: now.Add(-time.Hour)}, daily, 99, false},
	} {
		if got := c.registry.due(c.policy, c.failures, now); got != c.due {
			t.Errorf("%s: due is %v", c.name, got)
		}
	}
}

func TestARollbackDuringTrainingStandsAndItsModelIsKept(t *testing.T) {
	var r Registry
	for range modelsKept {
		r.record(Attempt{}, &Entry{}, &State{Registry: r})
	}
	before := &State{Registry: r}
	r.Serving, r.Chosen = 1, time.Now()
	r.record(Attempt{}, &Entry{}, before)
	if r.Serving != 1 || r.Last.Changed || len(r.Models) != modelsKept || r.Models[0].Version != 1 || r.Models[1].Version != 3 {
		t.Errorf("%+v", r)
	}
}

func TestTrainingsThatNeverEndAreGivenUpUntilOneIsRecorded(t *testing.T) {
	var r Registry
	if first, second, third := r.begin(), r.begin(), r.begin(); first != nil || second != nil || third == nil {
		t.Errorf("%v, %v, %v", first, second, third)
	}
	if r.record(Attempt{Failed: true}, nil, &State{}); r.begin() != nil {
		t.Error("the next training is refused too")
	}
}
