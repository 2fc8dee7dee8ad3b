package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// maxKey keeps an escaped key within NATS's control line of 4 KiB.
	maxKey = 1024
	// A deletion is an empty message, kept long enough for any watcher to see it.
	tombstoneLife = "168h"
)

// Table holds records of one format by key. A write that returns has been
// synced to disk, and every later read sees it.
type Table[T any] struct {
	store  *Store
	format durable.Format[T]
	kind   string
}

// Entry is a record. Its revision is above that of every earlier write.
type Entry[T any] struct {
	Key      string
	Value    *T // nil, in Watch, for a record that was deleted
	Revision uint64
}

// NewTable returns the table that is named after a format.
func NewTable[T any](s *Store, format durable.Format[T]) *Table[T] {
	return &Table[T]{store: s, format: format, kind: wire.Escape(format.Name)}
}

func (t *Table[T]) subject(key string) (string, error) {
	if key == "" || len(key) > maxKey {
		return "", fmt.Errorf("the key of a %s has %d bytes; it must have 1 to %d", t.format.Name, len(key), maxKey)
	}
	return recordRoot + t.kind + "." + wire.Escape(key), nil
}

func (t *Table[T]) about(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %q: %w", t.format.Name, key, err)
}

// Get returns a record and its revision, or ErrNotFound.
func (t *Table[T]) Get(ctx context.Context, key string) (*T, uint64, error) {
	subject, err := t.subject(key)
	if err != nil {
		return nil, 0, err
	}
	m, err := t.store.last(ctx, RecordStream, subject)
	if err == nil && len(m.data) == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return nil, 0, t.about(key, err)
	}
	value, err := t.format.Decode(m.data)
	return value, m.seq, t.about(key, err)
}

func (t *Table[T]) message(key string, value *T) (*nats.Msg, error) {
	subject, err := t.subject(key)
	if err != nil {
		return nil, err
	}
	if value == nil {
		return recordMessage(subject, nil), nil
	}
	data, err := t.format.Encode(value)
	if len(data) > MaxValue {
		err = fmt.Errorf("%d bytes, and the limit is %d", len(data), MaxValue)
	}
	return recordMessage(subject, data), t.about(key, err)
}

func recordMessage(subject string, data []byte) *nats.Msg {
	msg := &nats.Msg{Subject: subject, Header: nats.Header{}, Data: data}
	if len(data) == 0 {
		msg.Header.Set(jetstream.MsgTTLHeader, tombstoneLife)
	}
	return msg
}

// Put writes a record, whatever was there, and returns its revision.
func (t *Table[T]) Put(ctx context.Context, key string, value *T) (uint64, error) {
	msg, err := t.message(key, value)
	if err != nil {
		return 0, err
	}
	defer t.store.nudge(t.kind)
	revision, err := t.store.publish(ctx, msg)
	return revision, t.about(key, err)
}

// Delete removes a record, if there is one.
func (t *Table[T]) Delete(ctx context.Context, key string) error {
	_, err := t.Put(ctx, key, nil)
	return err
}

// Swap writes a record only if it is still at a revision, or for revision zero
// only if there is none. Otherwise it returns ErrConflict. A nil value deletes.
func (t *Table[T]) Swap(ctx context.Context, key string, value *T, revision uint64) (uint64, error) {
	msg, err := t.message(key, value)
	if err != nil {
		return 0, err
	}
	defer t.store.nudge(t.kind)
	for expected := revision; ; {
		msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(expected, 10))
		written, err := t.store.publish(ctx, msg)
		if api, ok := errors.AsType[*jetstream.APIError](err); !ok || api.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence {
			return written, t.about(key, err)
		}
		found, err := t.store.last(ctx, RecordStream, msg.Subject)
		switch {
		case err != nil && !errors.Is(err, ErrNotFound):
			return 0, t.about(key, err)
		case found.header.Get(jetstream.MsgIDHeader) == msg.Header.Get(jetstream.MsgIDHeader):
			return found.seq, nil // an attempt whose answer was lost had succeeded
		case revision != 0 || len(found.data) > 0 || found.seq == expected:
			return 0, t.about(key, ErrConflict)
		}
		expected = found.seq // of a tombstone
	}
}

// Change edits a record, or the zero value if there is none. It calls edit
// again whenever someone else wrote in between, and returns edit's error as it is.
func (t *Table[T]) Change(ctx context.Context, key string, edit func(*T) error) error {
	for {
		value, revision, err := t.Get(ctx, key)
		if errors.Is(err, ErrNotFound) {
			value = new(T)
		} else if err != nil {
			return err
		}
		if err := edit(value); err != nil {
			return err
		}
		if _, err := t.Swap(ctx, key, value, revision); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

func (t *Table[T]) cursor() *cursor {
	return &cursor{Store: t.store, stream: RecordStream, filter: recordRoot + t.kind + ".*"}
}

func (t *Table[T]) entry(m message) (e Entry[T], err error) {
	e.Revision = m.seq
	if e.Key, err = wire.Unescape(m.subject[strings.LastIndexByte(m.subject, '.')+1:]); err == nil && len(m.data) > 0 {
		e.Value, err = t.format.Decode(m.data)
	}
	return e, t.about(e.Key, err)
}

func (t *Table[T]) visitor(visit func(Entry[T])) func(message) error {
	return func(m message) error {
		e, err := t.entry(m)
		if err == nil {
			visit(e)
		}
		return err
	}
}

// List returns every record, in order of key.
func (t *Table[T]) List(ctx context.Context) ([]Entry[T], error) {
	latest := map[string]Entry[T]{}
	err := t.cursor().drain(ctx, t.visitor(func(e Entry[T]) {
		if latest[e.Key] = e; e.Value == nil {
			delete(latest, e.Key)
		}
	}))
	if err != nil {
		return nil, fmt.Errorf("listing each %s: %w", t.format.Name, err)
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b Entry[T]) int { return strings.Compare(a.Key, b.Key) }), nil
}

// Watch visits every record, calls ready unless it is nil, then visits changes
// in order. Of quick changes to one record it may see only the last. It waits
// out any outage, and returns when ctx ends or a record cannot be decoded.
func (t *Table[T]) Watch(ctx context.Context, visit func(Entry[T]), ready func()) error {
	return t.cursor().follow(ctx, t.kind, t.visitor(visit), func() error {
		if ready != nil {
			ready()
		}
		return nil
	})
}
