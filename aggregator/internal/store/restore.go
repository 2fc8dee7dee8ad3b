package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodecast/nodecast/common/durable"
)

// ErrHalfRestored marks a store whose restoring was interrupted.
var ErrHalfRestored = errors.New("a restore was interrupted, so part of the data is missing; run `nodecast restore` again")

// restoration is the record of the last restore.
type restoration struct{ Finished time.Time }

var restorationFormat = durable.Format[restoration]{Name: "restoration", Version: 1}

const restorationKey = "last"

// RestoredAt is when the store was last restored from a backup or from damage,
// or zero. Part of what happened before then, such as the granting of permits, is unknown.
func (s *Store) RestoredAt(ctx context.Context) (time.Time, error) {
	last, _, err := NewTable(s, restorationFormat).Get(ctx, restorationKey)
	switch {
	case errors.Is(err, ErrNotFound):
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, err
	case last.Finished.IsZero():
		return time.Time{}, ErrHalfRestored
	}
	return last.Finished, nil
}

// Empty reports whether the store has no records.
func (s *Store) Empty(ctx context.Context) (bool, error) {
	state, err := s.state(ctx, RecordStream)
	return state.Msgs == 0, err
}

// replace puts an empty stream in the place of the one with its name.
func (s *Store) replace(ctx context.Context, config jetstream.StreamConfig) error {
	return retry(ctx, func(ctx context.Context) error {
		err := s.js.DeleteStream(ctx, config.Name)
		if err == nil || errors.Is(err, jetstream.ErrStreamNotFound) {
			_, err = s.js.CreateStream(ctx, config)
		}
		return err
	})
}

// Restore replaces all that the store holds with a backup, which should have
// passed Inspect. Positions in the log of reports keep their meaning. It calls
// finish before it marks the store as whole. Nothing else may be using the store.
func (s *Store) Restore(ctx context.Context, r io.Reader, finish func() error) error {
	marks := NewTable(s, restorationFormat)
	for i, config := range s.configs() {
		err := s.replace(ctx, config)
		if err == nil && i == 0 {
			_, err = marks.Put(ctx, restorationKey, &restoration{})
		}
		if err != nil {
			return err
		}
	}
	var position uint64
	skipTo := func(to uint64) error {
		if to == position {
			return nil
		}
		// What came before a gap had been trimmed by the end of the backup.
		config := s.reportConfig()
		config.FirstSeq, position = to+1, to
		return s.replace(ctx, config)
	}
	err := readBackup(r, func(it *item) (err error) {
		switch it.Kind {
		case itemRecord:
			_, err = s.publish(ctx, recordMessage(it.Name, it.Data))
		case itemBlob:
			err = s.putBlob(ctx, it.Name, bytes.NewReader(it.Data), time.Unix(0, it.Time))
		case itemBlobGone:
			err = s.DeleteBlob(ctx, it.Name)
		case itemReports:
			if err = skipTo(it.Seq - 1); err == nil {
				position, err = s.publish(ctx, &nats.Msg{Subject: reportSubject, Data: it.Data})
			}
		case itemEnd:
			err = errors.Join(skipTo(it.Seq), finish())
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.MarkRestored(ctx)
}

// MarkRestored makes RestoredAt the present.
func (s *Store) MarkRestored(ctx context.Context) error {
	_, err := NewTable(s, restorationFormat).Put(ctx, restorationKey, &restoration{Finished: time.Now()})
	return err
}
