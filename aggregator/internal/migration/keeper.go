package migration

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/durable"
)

const (
	listKey = "list"
	tick    = 2 * time.Second
	// A failed hook is tried again after 2 s, then twice as long each time, for ever.
	firstRetry, longestRetry = 2 * time.Second, 5 * time.Minute
	hooksAtOnce              = 4
)

// Keeper stores the list, so that every aggregator serves the same one and a
// restart neither repeats nor forgets a change.
type Keeper struct {
	// OnEmptied, if set before Run, is told when work is kept off a node and when that
	// ends, so that the node is not learnt as healthy meanwhile. It must be idempotent.
	OnEmptied func(ctx context.Context, node, by string, emptied bool) error

	table    *store.Table[List]
	snapshot func() *fleet.Snapshot
	config   atomic.Pointer[Config]
	log      zerolog.Logger
}

// New makes a keeper. It changes nothing until Run.
func New(s *store.Store, snapshot func() *fleet.Snapshot, c Config, log zerolog.Logger) *Keeper {
	k := &Keeper{table: store.NewTable(s, durable.Format[List]{Name: "migrations", Version: 1}), snapshot: snapshot, log: log}
	k.Reload(c)
	return k
}

// Reload takes a new, valid configuration.
func (k *Keeper) Reload(c Config) { k.config.Store(&c) }

// Budget is how many of so many nodes may be listed at once.
func (k *Keeper) Budget(nodes int) int { return k.config.Load().Budget(nodes) }

// Status is the list as callers see it.
type Status struct {
	List
	Budget int  `json:"budget" doc:"How many nodes may be listed at once"`
	Stale  bool `json:"stale" doc:"The ranking cannot be trusted, so the list stands still"`
}

// Status reads the list.
func (k *Keeper) Status(ctx context.Context) (Status, error) {
	list, _, err := k.load(ctx)
	if list.Entries == nil {
		list.Entries = []Entry{}
	}
	advice := placement.Advise(k.snapshot(), time.Now())
	return Status{list, k.Budget(advice.Len()), advice.Stale != ""}, err
}

func (k *Keeper) load(ctx context.Context) (List, uint64, error) {
	list, revision, err := k.table.Get(ctx, listKey)
	if errors.Is(err, store.ErrNotFound) {
		return List{}, 0, nil
	}
	if err != nil {
		return List{}, 0, err
	}
	return *list, revision, nil
}

// Run keeps the list and tells the hook until ctx ends. Only the leader runs it.
func (k *Keeper) Run(ctx context.Context) {
	var memory term
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := k.step(ctx, &memory, time.Now()); err != nil && ctx.Err() == nil {
			k.log.Warn().Err(err).Msg("cannot update the migration list; trying again")
		}
	}
}

// term is what a leader need not pass on.
type term struct {
	since   timers
	retries map[string]retry // by event ID
	emptied map[string]bool  // the events that OnEmptied has taken
}

type retry struct {
	at   time.Time
	wait time.Duration
}

// step stores each change before telling the hook of it, so a crash can repeat an event but not lose one.
func (k *Keeper) step(ctx context.Context, memory *term, now time.Time) error {
	c := *k.config.Load()
	stored, revision, err := k.load(ctx)
	if err != nil {
		return err
	}
	save := func(next List) error {
		if next.Waiting == stored.Waiting && slices.Equal(next.Entries, stored.Entries) {
			return nil
		}
		stored = next
		revision, err = k.table.Swap(ctx, listKey, &next, revision)
		return err
	}
	var next List
	next, memory.since = advance(stored, memory.since, placement.Advise(k.snapshot(), now), c, now)
	if err := k.noteLeavers(ctx, stored, next); err != nil {
		return err
	}
	if err = save(next); err == nil && c.hasHook() {
		err = save(k.deliver(ctx, c, next, memory, now))
	}
	if err != nil {
		return err
	}
	return k.noteEmptied(ctx, c, stored, memory)
}

// emptier names us in the records of drains.
const emptier = "migration"

// noteLeavers comes before the list is stored, so that no crash leaves a node's drain open.
func (k *Keeper) noteLeavers(ctx context.Context, old, next List) error {
	for _, e := range old.Entries {
		stays := func(n Entry) bool { return n.Listed && n.Node == e.Node }
		if k.OnEmptied != nil && e.Listed && !slices.ContainsFunc(next.Entries, stays) {
			if err := k.OnEmptied(ctx, e.Node, emptier, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *Keeper) noteEmptied(ctx context.Context, c Config, list List, memory *term) error {
	noted := map[string]bool{}
	for _, e := range list.Entries {
		if k.OnEmptied == nil || !e.Listed || !e.Told && !c.Emptied {
			continue
		}
		id := e.event().ID
		if noted[id] = true; !memory.emptied[id] {
			if err := k.OnEmptied(ctx, e.Node, emptier, true); err != nil {
				return err
			}
		}
	}
	memory.emptied = noted
	return nil
}

// deliver tries the events that are due. It starts none after one timeout has
// passed, so that a hook that hangs does not hold the list still for long.
func (k *Keeper) deliver(ctx context.Context, c Config, list List, memory *term, now time.Time) List {
	list.Entries = slices.Clone(list.Entries)
	var hooks errgroup.Group
	hooks.SetLimit(hooksAtOnce)
	began, retries := time.Now(), map[string]retry{}
	for i := range list.Entries {
		e := &list.Entries[i]
		if e.Told {
			continue
		}
		event := e.event()
		last := memory.retries[event.ID]
		if now.Before(last.at) || time.Since(began) > c.Timeout.Duration {
			retries[event.ID] = last
			continue
		}
		wait := min(max(firstRetry, 2*last.wait), longestRetry)
		retries[event.ID] = retry{now.Add(wait), wait}
		hooks.Go(func() error {
			err := tell(ctx, c, event)
			if e.Told, e.Problem = err == nil, ""; err != nil {
				e.Problem = err.Error()
			}
			return err
		})
	}
	if err := hooks.Wait(); err != nil && ctx.Err() == nil {
		k.log.Warn().Err(err).Msg("the migration hook failed; it will be tried again")
	}
	memory.retries = retries
	return list
}
