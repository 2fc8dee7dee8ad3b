package trainer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/ming"
)

const (
	// modelsKept is a week of daily models to roll back to, and a few more.
	modelsKept = 10
	blobPrefix = "model/"
	// While failures are scarce each one teaches much, so a growth of the
	// records by earlyGrowth brings a training forward, at most every earlyEvery.
	earlyGrowth, earlyEvery = 1.5, 10 * time.Minute
	// calm lets a burst of records, as from a lost rack or a spool, arrive whole before training on it.
	calm = 15 * time.Second
	// retryEvery follows a training that failed.
	retryEvery = time.Hour
	// mostUnfinished allows for a restart or a change of leader in the middle of a training.
	mostUnfinished = 2
	checkEvery     = 100 * time.Millisecond
)

// Policy is how to train.
type Policy struct {
	Every     time.Duration // zero trains only when asked
	CostRatio float64
	Seed      uint64
}

// Source is the fleet to learn from.
type Source interface {
	Policy() Policy
	Failures() int
	// Examples gives the stored history, once the reports that have arrived are counted.
	Examples(ctx context.Context, progress func(stage string, done, total int)) (*dataset.State, error)
}

// due says whether it is time to train, given how many failures are on record.
func (r *Registry) due(p Policy, failures int, now time.Time) bool {
	switch {
	case p.Every == 0 || failures == 0 || now.Sub(r.Chosen) < p.Every: // a rollback is not undone at once
		return false
	case r.Last == nil:
		return true
	}
	since := now.Sub(r.Last.Time)
	return since >= p.Every || r.Last.Failed && since >= retryEvery ||
		since >= earlyEvery && float64(failures) > earlyGrowth*float64(r.Last.Failures)
}

// Lead trains whenever it is asked for or due, until ctx ends. Only the leader calls it.
func (t *Trainer) Lead(ctx context.Context, source Source) {
	var failures int
	var calmSince time.Time
	for bus.Sleep(ctx, checkEvery) {
		now, s := time.Now(), t.State()
		// A large fleet is never calm, and there one more failure changes little.
		if n := source.Failures(); float64(n) > float64(failures)*1.01 {
			failures, calmSince = n, now
		}
		if s.Asked <= s.Answered && (now.Sub(calmSince) < calm || !s.due(source.Policy(), source.Failures(), now)) {
			continue
		}
		if err := t.train(ctx, source, s); err != nil && ctx.Err() == nil {
			t.log.Error().Err(err).Msg("cannot record the training")
			bus.Sleep(ctx, calm)
		}
	}
}

func (t *Trainer) train(ctx context.Context, source Source, before *State) error {
	defer debug.FreeOSMemory()
	defer t.stage.Store(nil)
	attempt := Attempt{Time: time.Now().UTC()}
	var entry *Entry
	err := t.registry.Change(ctx, registryKey, (*Registry).begin)
	if err == nil {
		entry, err = t.fit(ctx, source, before.Model, &attempt)
	}
	attempt.Failures = cmp.Or(attempt.Failures, source.Failures())
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if attempt.Seconds = time.Since(attempt.Time).Seconds(); err != nil {
		attempt.Failed, attempt.Why = true, err.Error()
		t.log.Error().Err(err).Msg("training failed; the model in service stays")
	} else {
		t.log.Info().Str("took", time.Since(attempt.Time).Round(time.Millisecond).String()).Msg("trained: " + attempt.Why)
	}
	var kept []Entry
	err = t.registry.Change(ctx, registryKey, func(r *Registry) error {
		r.record(attempt, entry, before)
		kept = r.Models
		return nil
	})
	if err != nil {
		return err
	}
	if _, err := t.await(ctx, func(s *State) bool { return s.Last != nil && !s.Last.Time.Before(attempt.Time) }); err != nil {
		return err
	}
	return t.clearAway(ctx, kept, attempt.Time)
}

// begin keeps a training that ends the process from doing so again at every start.
func (r *Registry) begin() error {
	if r.Unfinished++; r.Unfinished > mostUnfinished {
		return errors.New("the aggregator stopped during each of the last trainings; check that it has the memory for one")
	}
	return nil
}

// record notes an attempt that began from a state, and its model if it made one.
func (r *Registry) record(attempt Attempt, entry *Entry, before *State) {
	r.Last, r.Answered, r.Unfinished = &attempt, max(r.Answered, before.Asked), 0
	if entry == nil {
		return
	}
	e := *entry
	if e.Version = 1; len(r.Models) > 0 {
		e.Version = r.Models[len(r.Models)-1].Version + 1
	}
	if r.Models = append(r.Models, e); r.Chosen.Equal(before.Chosen) {
		r.Serving, attempt.Changed = e.Version, true
	} else {
		attempt.Why += " It is stored but not in service, since an operator chose another meanwhile."
	}
	if len(r.Models) > modelsKept {
		oldest := slices.IndexFunc(r.Models, func(e Entry) bool { return e.Version != r.Serving })
		r.Models = slices.Delete(r.Models, oldest, oldest+1)
	}
}

// fit stores a model if it should replace the one in service.
func (t *Trainer) fit(ctx context.Context, source Source, serving *ming.Model, attempt *Attempt) (*Entry, error) {
	progress := func(stage string, done, total int) { t.stage.Store(&Progress{stage, done, total}) }
	examples, err := source.Examples(ctx, progress)
	if attempt.Failures = source.Failures(); err != nil {
		return nil, err
	}
	p := source.Policy()
	decision, err := ming.Retrain(ctx, examples, time.Now().UTC(), serving, ming.Options{Seed: p.Seed, CostRatio: p.CostRatio, Progress: progress})
	if attempt.Why = decision.Why; err != nil || !decision.Changed {
		return nil, err
	}
	if decision.Model.Info.Failures == 0 {
		// Storing it would fix its signals and labels, where ranking with no model follows the fleet's.
		attempt.Why = "There is no failure with history before it to learn from, so nothing changes."
		return nil, nil
	}
	data, err := decision.Model.Encode()
	if err != nil {
		return nil, err
	}
	entry := describe(decision.Model)
	entry.Why, entry.Blob = decision.Why, fmt.Sprintf("%s%x", blobPrefix, rand.Uint64())
	if err := t.store.PutBlob(ctx, entry.Blob, bytes.NewReader(data)); err != nil {
		return nil, fmt.Errorf("storing the model: %w", err)
	}
	return &entry, nil
}

func describe(m *ming.Model) Entry {
	e := Entry{Kind: string(m.Info.Kind), Trained: m.Info.Trained, Failures: m.Info.Failures, Description: m.Describe(), Simulated: m.Info.Simulated}
	if trial := m.Info.Trial; trial.Failures > 0 && !math.IsNaN(trial.AveragePrecision+trial.Baseline) {
		e.Trial = &Trial{trial.Failures, trial.AveragePrecision, trial.Baseline}
	}
	return e
}

// clearAway deletes the models that are no longer kept. Those stored since a time may be a later leader's.
func (t *Trainer) clearAway(ctx context.Context, kept []Entry, since time.Time) error {
	blobs, err := t.store.Blobs(ctx, blobPrefix)
	for _, b := range blobs {
		if err == nil && b.Time.Before(since) && !slices.ContainsFunc(kept, func(e Entry) bool { return e.Blob == b.Name }) {
			err = t.store.DeleteBlob(ctx, b.Name)
		}
	}
	return err
}
