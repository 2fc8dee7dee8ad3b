// Package trainer keeps the fleet's models: it trains in the background on the
// leader, stores the last few, and gives every aggregator the one in service.
package trainer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/models/ming"
)

// Entry describes a stored model.
type Entry struct {
	Version     int       `json:"version"`
	Kind        string    `json:"kind"`
	Trained     time.Time `json:"trained"`
	Failures    int       `json:"failures" doc:"That it learned from"`
	Description string    `json:"description"`
	Why         string    `json:"why" doc:"Why it was put in service"`
	Trial       *Trial    `json:"trial,omitempty" doc:"How it did on data that it had not trained on"`
	Simulated   bool      `json:"simulated,omitempty"`
	Blob        string    `json:"-" cbor:"blob"`
}

// Trial is a model's result on data that it had not trained on.
type Trial struct {
	Failures         int     `json:"failures"`
	AveragePrecision float64 `json:"average_precision"`
	Baseline         float64 `json:"baseline" doc:"The average precision of ranking by past failures alone"`
}

// Attempt is what came of a training.
type Attempt struct {
	Time     time.Time `json:"time" doc:"When it began"`
	Seconds  float64   `json:"seconds"`
	Failures int       `json:"failures" doc:"Failure records at the time"`
	Changed  bool      `json:"changed" doc:"A new model went into service"`
	Failed   bool      `json:"failed,omitempty"`
	Why      string    `json:"why"`
}

// Registry lists the stored models.
type Registry struct {
	Models  []Entry   `json:"models" doc:"Oldest first"`
	Serving int       `json:"serving" doc:"The version in service; 0 ranks by hints and history"`
	Last    *Attempt  `json:"last_training,omitempty"`
	Chosen  time.Time `json:"chosen,omitzero" doc:"When an operator last chose the model"`
	// A training is wanted while Asked is above Answered.
	Asked    uint64 `json:"-" cbor:"asked"`
	Answered uint64 `json:"-" cbor:"answered"`
	// Unfinished counts the trainings begun since the last one that ended.
	Unfinished int `json:"-" cbor:"unfinished"`
}

func (r *Registry) entry(version int) (Entry, bool) {
	if i := slices.IndexFunc(r.Models, func(e Entry) bool { return e.Version == version }); i >= 0 {
		return r.Models[i], true
	}
	return Entry{}, false
}

var registryFormat = durable.Format[Registry]{Name: "models", Version: 1}

const registryKey = "registry"

// ErrNoModel is the answer for a version that is not stored.
var ErrNoModel = errors.New("no such model")

// State is the registry, with the model that this aggregator ranks by.
type State struct {
	Registry
	// Model is nil for none. It is an earlier one than Serving if that cannot be read.
	Model *ming.Model
	Entry Entry
}

// Trainer is safe for concurrent use.
type Trainer struct {
	store    *store.Store
	registry *store.Table[Registry]
	log      zerolog.Logger
	changed  func()
	state    atomic.Pointer[State]
	stage    atomic.Pointer[Progress]
}

// New makes a trainer, which has no model until Follow finds one. It calls
// changed, which must not block, when the model in service changes.
func New(s *store.Store, log zerolog.Logger, changed func()) *Trainer {
	t := &Trainer{store: s, registry: store.NewTable(s, registryFormat), log: log, changed: changed}
	t.state.Store(&State{})
	return t
}

// State is the latest that Follow has seen.
func (t *Trainer) State() *State { return t.state.Load() }

// Progress is how far a training has come.
type Progress struct {
	Stage string `json:"stage"`
	Done  int    `json:"done"`
	Total int    `json:"total" doc:"0 if unknown"`
}

// Progress is that of the training on this aggregator; nil if none runs.
func (t *Trainer) Progress() *Progress { return t.stage.Load() }

// Follow keeps State up to date until ctx ends. It calls ready once it has read what is stored.
func (t *Trainer) Follow(ctx context.Context, ready func()) error {
	return t.registry.Watch(ctx, func(e store.Entry[Registry]) {
		if e.Value == nil {
			return
		}
		before := t.State()
		next := &State{Registry: *e.Value, Model: before.Model, Entry: before.Entry}
		if next.Serving != before.Entry.Version {
			next.Model, next.Entry = t.loadServing(ctx, &next.Registry)
		}
		t.state.Store(next)
		if next.Model != before.Model {
			t.changed()
		}
	}, ready)
}

// loadServing reads the model in service or, if that is damaged, the latest whole one before it.
func (t *Trainer) loadServing(ctx context.Context, r *Registry) (*ming.Model, Entry) {
	for _, e := range slices.Backward(r.Models) {
		if e.Version > r.Serving {
			continue
		}
		model, err := t.load(ctx, e)
		if err == nil {
			return model, e
		}
		if ctx.Err() == nil {
			t.log.Error().Err(err).Msg("ranking by an earlier model; `nodecast models train` makes a new one")
		}
	}
	return nil, Entry{}
}

func (t *Trainer) load(ctx context.Context, e Entry) (*ming.Model, error) {
	const retryEvery = time.Second
	data, err := t.store.Blob(ctx, e.Blob)
	for err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, durable.ErrDamaged) && bus.Sleep(ctx, retryEvery) {
		t.log.Warn().Err(err).Int("version", e.Version).Msg("cannot read the model yet")
		data, err = t.store.Blob(ctx, e.Blob)
	}
	var model *ming.Model
	if err == nil {
		model, err = ming.Decode(data)
	}
	if err != nil {
		return nil, fmt.Errorf("model %d: %w", e.Version, err)
	}
	return model, nil
}

func (t *Trainer) await(ctx context.Context, done func(*State) bool) (*State, error) {
	const pollEvery = 20 * time.Millisecond
	for {
		if s := t.State(); done(s) {
			return s, nil
		}
		if !bus.Sleep(ctx, pollEvery) {
			return nil, ctx.Err()
		}
	}
}

// Train asks the leader to train now, and waits for the result.
func (t *Trainer) Train(ctx context.Context) (*State, error) {
	var ticket uint64
	err := t.registry.Change(ctx, registryKey, func(r *Registry) error {
		r.Asked++
		ticket = r.Asked
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("asking for a training: %w", err)
	}
	return t.await(ctx, func(s *State) bool { return s.Answered >= ticket })
}

// Rollback puts a stored model in service: the given version, or for a
// negative one the model before that in service. Version 0 is no model.
func (t *Trainer) Rollback(ctx context.Context, version int, now time.Time) (*State, error) {
	err := t.registry.Change(ctx, registryKey, func(r *Registry) error {
		chosen := version
		if chosen < 0 {
			i := slices.IndexFunc(r.Models, func(e Entry) bool { return e.Version == r.Serving })
			if i < 1 {
				return fmt.Errorf("%w before the one in service; version 0 ranks by hints and history", ErrNoModel)
			}
			chosen = r.Models[i-1].Version
		}
		if e, ok := r.entry(chosen); ok {
			if _, err := t.load(ctx, e); err != nil {
				return err
			}
		} else if chosen != 0 {
			return fmt.Errorf("%w: version %d; `nodecast models` lists them", ErrNoModel, chosen)
		}
		r.Serving, r.Chosen = chosen, now
		return nil
	})
	if err != nil {
		return nil, err
	}
	return t.await(ctx, func(s *State) bool { return !s.Chosen.Before(now) })
}
