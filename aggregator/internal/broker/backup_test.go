package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/broker/brokertest"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

func backup(t testing.TB, state string) []byte {
	t.Helper()
	var file bytes.Buffer
	_, err := broker.Backup(t.Context(), state, &file)
	ok(t, err)
	return file.Bytes()
}

func restore(t testing.TB, o broker.Options, file []byte, replace bool) error {
	_, err := broker.Restore(t.Context(), o, bytes.NewReader(file), replace)
	return err
}

// roundTrip backs up a running broker, and checks the broker that move makes of the file.
func roundTrip(t *testing.T, move func(from *broker.Broker, file []byte) *broker.Broker) {
	ctx, b := t.Context(), brokertest.Start(t)
	n, revoked, model := brokertest.Join(t, b, "a"), brokertest.Join(t, b, "revoked"), noise(1, 2*store.MaxValue)
	ok(t, errors.Join(b.Revoke(ctx, "revoked"), b.Store.PutBlob(ctx, "model", bytes.NewReader(model))))
	_, err := numbers(b, "n").Put(ctx, "k", new(5))
	ok(t, err)
	send(t, n, parcel(t, 1), wire.Stored)
	ok(t, b.Store.Trim(ctx, expectStored(t, b, 0, "a#1")))
	send(t, n, parcel(t, 2), wire.Stored)
	checkpoint := expectStored(t, b, 0, "a#2")
	send(t, n, parcel(t, 3), wire.Stored)
	file := backup(t, b.State())
	later := brokertest.Join(t, b, "joined after the backup")

	b = move(b, file)
	if got, _, err := numbers(b, "n").Get(ctx, "k"); err != nil || *got != 5 {
		t.Fatalf("the record came back as %v, %v", got, err)
	}
	if got, err := b.Store.Blob(ctx, "model"); err != nil || !bytes.Equal(got, model) {
		t.Fatalf("the blob came back as %d bytes, %v", len(got), err)
	}
	if at, err := b.Store.RestoredAt(ctx); at.IsZero() || err != nil {
		t.Fatalf("restored at %v, %v", at, err)
	}
	redial(t, n, b)
	redial(t, later, b)
	send(t, n, parcel(t, 4), wire.Stored)
	expectStored(t, b, checkpoint, "a#3", "a#4")
	revoked.Servers = b.Advertised()
	refused[*nats.Conn](t)(revoked.Dial())
}

func TestBackupRoundTrip(t *testing.T) {
	roundTrip(t, func(_ *broker.Broker, file []byte) *broker.Broker {
		state := t.TempDir()
		ok(t, restore(t, broker.Options{State: state}, file, false))
		// Once more, from a store that is stopped, over one of another fleet.
		other := brokertest.Start(t)
		ok(t, other.Close())
		ok(t, restore(t, broker.Options{State: other.State()}, backup(t, state), true))
		return brokertest.Restart(t, other.State())
	})
}

func TestRestoreRefusesToLoseData(t *testing.T) {
	b := brokertest.Start(t)
	ok(t, b.Store.PutBlob(t.Context(), "model", bytes.NewReader(noise(1, 1000))))
	file, here := backup(t, b.State()), broker.Options{State: b.State()}
	fails(t, restore(t, here, file, true), "stop it first")
	ok(t, b.Close())
	fails(t, restore(t, here, file, false), "there is data here already")
	flipped := bytes.Clone(file)
	flipped[len(file)/2] ^= 1
	for _, damaged := range [][]byte{nil, []byte("text\n"), file[:len(file)/2], file[:len(file)-1], flipped} {
		if err := restore(t, here, damaged, true); !errors.Is(err, durable.ErrDamaged) {
			t.Fatalf("a damaged backup of %d bytes gave %v", len(damaged), err)
		}
	}
	b = brokertest.Restart(t, b.State())
	_, err := b.Store.Blob(t.Context(), "model")
	ok(t, err)

	// An interrupted restore is not served, and can be run again.
	fails(t, b.Store.Restore(t.Context(), io.MultiReader(bytes.NewReader(file[:100]), failing{}), nil), "the source broke")
	ok(t, b.Close())
	if _, err := broker.Open(t.Context(), broker.Options{State: b.State(), Listen: "127.0.0.1:0"}); !errors.Is(err, store.ErrHalfRestored) {
		t.Fatalf("opening half a store: %v", err)
	}
	ok(t, restore(t, here, file, false))
	brokertest.Restart(t, b.State())
}

// meddler changes the store while a backup is being written.
type meddler struct {
	bytes.Buffer
	meddle func()
}

func (m *meddler) Write(data []byte) (int, error) {
	if m.Len() > 1000 && m.meddle != nil {
		m.meddle()
		m.meddle = nil
	}
	return m.Buffer.Write(data)
}

func TestBackupFollowsANewCheckpoint(t *testing.T) {
	ctx, b := context.WithoutCancel(t.Context()), brokertest.Start(t)
	checkpoint := func(n int) error {
		var err error
		for part := range 3 {
			err = errors.Join(err, b.Store.PutBlob(ctx, fmt.Sprint(n, "/", part), bytes.NewReader(noise(byte(part), 500_000))))
		}
		_, failed := numbers(b, "checkpoint").Put(ctx, "latest", &n)
		for part := range 3 {
			err = errors.Join(err, b.Store.DeleteBlob(ctx, fmt.Sprint(n-1, "/", part)))
		}
		return errors.Join(err, failed)
	}
	ok(t, checkpoint(1))
	var meddled error
	file := &meddler{meddle: func() { meddled = checkpoint(2) }}
	_, err := broker.Backup(ctx, b.State(), file)
	ok(t, errors.Join(err, meddled))
	state := t.TempDir()
	ok(t, restore(t, broker.Options{State: state}, file.Bytes(), false))
	b = brokertest.Restart(t, state)
	latest, _, err := numbers(b, "checkpoint").Get(ctx, "latest")
	ok(t, err)
	blobs, err := b.Store.Blobs(ctx, "")
	if ok(t, err); *latest != 2 || len(blobs) != 3 || !strings.HasPrefix(blobs[0].Name, "2/") {
		t.Fatalf("checkpoint %d came with the blobs %v", *latest, blobs)
	}
}
