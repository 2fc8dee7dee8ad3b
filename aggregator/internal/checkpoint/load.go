package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/aggregator/internal/track"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// Keeper reads and writes checkpoints. It is safe for concurrent use, except
// that calls of Save must not overlap.
type Keeper struct {
	store *store.Store
	heads *store.Table[head]
	log   zerolog.Logger

	mu      sync.Mutex
	latest  *Manifest
	damaged map[string]bool // blobs that Save must write again

	unused map[string]time.Time // since when no manifest has named a segment
}

// NewKeeper keeps checkpoints in a store.
func NewKeeper(s *store.Store, log zerolog.Logger) *Keeper {
	return &Keeper{store: s, heads: store.NewTable(s, headFormat), log: log, latest: &Manifest{}, damaged: map[string]bool{}}
}

func (k *Keeper) blob(ctx context.Context, name string) ([]byte, error) {
	data, err := k.store.Blob(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%w: it is missing", durable.ErrDamaged)
	}
	return data, err
}

// read gives nil for a blob that is damaged, and says so.
func read[T any](ctx context.Context, k *Keeper, format durable.Format[T], name, loss string) (*T, error) {
	var v *T
	data, err := k.blob(ctx, name)
	if err == nil {
		v, err = history.Decompress(format, data)
	}
	if errors.Is(err, durable.ErrDamaged) {
		k.log.Error().Err(err).Str("blob", name).Msg(loss)
		k.mu.Lock()
		defer k.mu.Unlock()
		k.damaged[name] = true
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return v, nil
}

// Latest gives the manifest of the latest checkpoint.
func (k *Keeper) Latest(ctx context.Context) (*Manifest, error) {
	k.mu.Lock()
	known := k.latest
	k.mu.Unlock()
	h, revision, err := k.heads.Get(ctx, headKey)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return &Manifest{}, nil
	case err != nil:
		return nil, fmt.Errorf("finding the latest checkpoint: %w", err)
	case revision == known.revision && h.Serial == known.Serial:
		return known, nil
	}
	for _, name := range []string{h.Latest, h.Previous} {
		m := &Manifest{}
		if name != "" {
			if m, err = read(ctx, k, manifestFormat, name, "a checkpoint is damaged; going back to the one before"); err != nil {
				return nil, err
			}
		}
		if m != nil {
			m.Serial, m.blob, m.revision = h.Serial, name, revision
			k.remember(m)
			return m, nil
		}
	}
	return nil, fmt.Errorf("the last two checkpoints are %w; put back a backup with `nodecast restore`", durable.ErrDamaged)
}

func (k *Keeper) remember(m *Manifest) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.latest = m
}

// Archive reads the stored roll-ups.
func (k *Keeper) Archive() history.Archive {
	return history.Archive{Read: k.blob, Damaged: func(err error) { k.log.Error().Err(err).Msg("part of the history is damaged") }}
}

// State is what a checkpoint holds.
type State struct {
	Manifest *Manifest
	Ledger   *ingest.Ledger
	Track    *track.Record
}

// Load rebuilds the state of the latest checkpoint, with the features of the
// window that ends now. It keeps what is whole of a damaged one.
func (k *Keeper) Load(ctx context.Context, now time.Time) (State, error) {
	for {
		m, err := k.Latest(ctx)
		if err != nil {
			return State{}, err
		}
		state, err := k.load(ctx, m, now)
		if err != nil {
			return State{}, err
		}
		// The leader keeps the checkpoint before its latest. Past that, what looked damaged may just have been cleared away.
		if after, err := k.Latest(ctx); err != nil || after.Serial <= m.Serial+1 || !k.anyDamaged(m) {
			return state, err
		}
	}
}

func (k *Keeper) anyDamaged(m *Manifest) bool {
	for _, s := range m.Shards {
		if k.isDamaged(s.Profiles) || k.isDamaged(s.Tallies) {
			return true
		}
	}
	return false
}

func (k *Keeper) isDamaged(blob string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.damaged[blob]
}

func (k *Keeper) load(ctx context.Context, m *Manifest, now time.Time) (State, error) {
	s := State{Manifest: m, Ledger: ingest.New(), Track: &track.Record{Verdicts: m.Verdicts}}
	l := s.Ledger
	l.Position, l.Heard = m.Position, m.Heard
	for _, name := range m.Signals {
		l.Signal(name)
	}
	if err := k.loadShards(ctx, m, l); err != nil {
		return s, err
	}
	for _, stored := range m.Cuts {
		cut, err := read(ctx, k, cutFormat, stored.Blob, "a past ranking is damaged, and left out")
		if err != nil {
			return s, err
		}
		if cut != nil {
			s.Track.Cuts = append(s.Track.Cuts, cut)
		}
	}
	hour := history.HourOf(wire.At(now))
	window := history.Range{First: hour - ingest.WindowHours + 1, Last: hour + 1}
	return s, k.Archive().Scan(ctx, m.Index, l.Unstored(history.All), window, history.Below(l.Roster.Len()), func(hour []history.Rollup) error {
		for _, r := range hour {
			l.Put(r)
		}
		return nil
	})
}

// loadShards decodes each shard while the one before is being added.
func (k *Keeper) loadShards(ctx context.Context, m *Manifest, l *ingest.Ledger) error {
	type decoded struct {
		profiles *ingest.ShardProfiles
		tallies  *ingest.Tallies
	}
	shards := make(chan decoded, 1)
	var reader errgroup.Group
	reader.Go(func() error {
		defer close(shards)
		for _, s := range m.Shards {
			profiles, err := read(ctx, k, ingest.ProfilesFormat, s.Profiles, "some nodes' labels are damaged; their agents send them again within an hour")
			if err != nil {
				return err
			}
			tallies, err := read(ctx, k, ingest.TalliesFormat, s.Tallies, "some nodes' latest hour is damaged; their earlier history is whole")
			if err != nil {
				return err
			}
			shards <- decoded{profiles, tallies}
		}
		return nil
	})
	for s := range shards {
		l.RestoreShard(min(ingest.ShardNodes, m.Nodes-l.Roster.Len()), s.profiles, s.tallies)
	}
	return reader.Wait()
}
