package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/track"
	"github.com/nodecast/nodecast/common/durable"
)

// A blob's name is blobPrefix, the serial of the checkpoint that wrote it, its kind, and a random number.
const (
	blobPrefix  = "fleet/"
	segmentKind = "rollups"
	// segmentGrace lets a training or an export finish reading segments that were merged or thinned meanwhile.
	segmentGrace = time.Hour
)

// Contents is what goes into a checkpoint.
type Contents struct {
	Time      time.Time
	Ledger    *ingest.Capture
	Track     *track.Record
	Retention history.Retention
	// Imported says that the ledger holds something that did not come by the stream of reports.
	Imported bool
}

// writer stores the blobs of one checkpoint.
type writer struct {
	*Keeper
	serial  uint64
	written []string
}

func (w *writer) put(ctx context.Context, kind string, data []byte) (string, error) {
	name := fmt.Sprintf("%s%d/%s-%x", blobPrefix, w.serial, kind, rand.Uint64())
	w.written = append(w.written, name)
	return name, w.store.PutBlob(ctx, name, bytes.NewReader(data))
}

func write[T any](ctx context.Context, w *writer, format durable.Format[T], v *T) (string, error) {
	data, err := history.Compress(format, v)
	if err != nil {
		return "", err
	}
	return w.put(ctx, format.Name, data)
}

// Save writes the checkpoint that follows previous. It fails with
// store.ErrConflict if another aggregator wrote one first.
func (k *Keeper) Save(ctx context.Context, previous *Manifest, c Contents) (*Manifest, error) {
	l := c.Ledger
	m := &Manifest{Serial: previous.Serial + 1, Time: c.Time, Position: l.Position, Heard: l.Heard,
		Nodes: l.Len(), Names: Fingerprint(l.Directory, l.Len()), Counted: l.Counted, Imports: previous.Imports,
		Signals: l.Signals, Verdicts: c.Track.Verdicts}
	if c.Imported {
		m.Imports++
	}
	w := &writer{Keeper: k, serial: m.Serial}
	err := w.writeParts(ctx, m, previous, c)
	if err == nil {
		m.blob, err = write(ctx, w, manifestFormat, m)
	}
	if err != nil {
		w.undo(ctx)
		return nil, fmt.Errorf("writing checkpoint %d: %w", m.Serial, err)
	}
	// A swap that fails may yet have happened, so its blobs stay until a later one succeeds.
	if m.revision, err = k.heads.Swap(ctx, headKey, &head{m.Serial, m.blob, previous.blob}, previous.revision); err != nil {
		return nil, fmt.Errorf("committing checkpoint %d: %w", m.Serial, err)
	}
	k.remember(m)
	if err := k.clearAway(ctx, m, previous); err != nil {
		k.log.Warn().Err(err).Msg("old checkpoints stay until the next one is written")
	}
	return m, nil
}

// undo keeps attempts that fail, as on a full disk, from piling up.
func (w *writer) undo(ctx context.Context) {
	for _, name := range w.written {
		if w.store.DeleteBlob(ctx, name) != nil {
			return // the next checkpoint that succeeds clears the rest away
		}
	}
}

// clearAway deletes the blobs that neither of the last two manifests names.
// Those of a later serial are another leader's, however long this one was paused.
func (k *Keeper) clearAway(ctx context.Context, m, previous *Manifest) error {
	used, unused := map[string]bool{}, map[string]time.Time{}
	m.blobs(used)
	previous.blobs(used)
	blobs, err := k.store.Blobs(ctx, blobPrefix)
	if err != nil {
		return err
	}
	for _, b := range blobs {
		digits, kind, _ := strings.Cut(strings.TrimPrefix(b.Name, blobPrefix), "/")
		if serial, err := strconv.ParseUint(digits, 10, 64); err != nil || serial > m.Serial || used[b.Name] {
			continue
		}
		if since := cmp.Or(k.unused[b.Name], m.Time); strings.HasPrefix(kind, segmentKind) && m.Time.Sub(since) < segmentGrace {
			unused[b.Name] = since
		} else if err := k.store.DeleteBlob(ctx, b.Name); err != nil {
			return err
		}
	}
	k.unused = unused
	return nil
}

func (w *writer) writeParts(ctx context.Context, m, previous *Manifest, c Contents) (err error) {
	archive := w.Archive()
	archive.Write = func(ctx context.Context, data []byte) (string, error) { return w.put(ctx, segmentKind, data) }
	if m.Index, err = archive.Append(ctx, previous.Index, c.Ledger.Closed); err != nil {
		return err
	}
	if m.Index, err = archive.Tidy(ctx, m.Index, c.Retention); err != nil {
		return err
	}
	m.Shards = make([]Shard, len(c.Ledger.Tallies))
	copy(m.Shards, previous.Shards)
	for i := range m.Shards {
		s := &m.Shards[i]
		if s.Profiles == "" || c.Imported || c.Ledger.Edits[i] > previous.Position || w.isDamaged(s.Profiles) {
			if s.Profiles, err = write(ctx, w, ingest.ProfilesFormat, c.Ledger.ShardProfiles(i)); err != nil {
				return err
			}
		}
		if s.Tallies, err = write(ctx, w, ingest.TalliesFormat, &c.Ledger.Tallies[i]); err != nil {
			return err
		}
		c.Ledger.Tallies[i] = ingest.Tallies{} // frees the copy
	}
	for _, cut := range c.Track.Cuts {
		stored := StoredCut{Time: cut.Time}
		if i := slices.IndexFunc(previous.Cuts, func(s StoredCut) bool { return s.Time.Equal(cut.Time) }); i >= 0 {
			stored = previous.Cuts[i]
		} else if stored.Blob, err = write(ctx, w, cutFormat, cut); err != nil {
			return err
		}
		m.Cuts = append(m.Cuts, stored)
	}
	return nil
}
