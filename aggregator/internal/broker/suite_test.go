package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/broker/brokertest"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// patience is far more than anything takes, even on a loaded machine.
const patience = time.Minute

func TestEmbedded(t *testing.T) { runSuite(t, brokertest.Start(t)) }

// runSuite is all that must hold on the embedded server and on a cluster alike.
func runSuite(t *testing.T, b *broker.Broker) {
	for _, c := range []struct {
		name string
		test func(*testing.T, *broker.Broker)
	}{
		{"records", testRecords},
		{"concurrent changes", testConcurrentChanges},
		{"watch", testWatch},
		{"blobs", testBlobs},
		{"sweep", testSweep},
		{"reports", testReports},
		{"requests", testRequests},
		{"leader's requests", testLeaderRequests},
		{"strangers", testStrangers},
		{"only as itself", testOnlyAsItself},
		{"borrowed reply", testBorrowedReply},
		{"tokens", testTokens},
		{"applicant", testApplicant},
		{"taken name", testTakenName},
		{"revocation", testRevocation},
		{"renewal", testRenewal},
		{"bad parcels", testBadParcels},
		{"flood", testFlood},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, b) })
	}
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v; want one with %q", err, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}

func receive[T any](t testing.TB, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return v
}

func numbers(b *broker.Broker, name string) *store.Table[int] {
	return store.NewTable(b.Store, durable.Format[int]{Name: name, Version: 1})
}

func testRecords(t *testing.T, b *broker.Broker) {
	ctx, table := t.Context(), numbers(b, "plain")
	keys := []string{"*", ">", "a b", "a.b", "a=2Eb", "ü/\n"}
	for i, key := range keys {
		_, err := table.Swap(ctx, key, &i, 0)
		ok(t, err)
	}
	_, err := numbers(b, "other").Put(ctx, "a.b", new(99))
	ok(t, err)
	entries, err := table.List(ctx)
	ok(t, err)
	if !slices.EqualFunc(entries, keys, func(e store.Entry[int], key string) bool { return e.Key == key && keys[*e.Value] == key }) {
		t.Fatalf("listed %v; want the keys %q", entries, keys)
	}
	_, first, err := table.Get(ctx, "a.b")
	ok(t, err)
	second, err := table.Swap(ctx, "a.b", new(7), first)
	ok(t, err)
	for _, stale := range []uint64{0, first, second + 1} {
		if _, err := table.Swap(ctx, "a.b", new(8), stale); !errors.Is(err, store.ErrConflict) {
			t.Fatalf("swapping at revision %d of %d: %v", stale, second, err)
		}
	}
	ok(t, table.Delete(ctx, "a.b"))
	if _, _, err := table.Get(ctx, "a.b"); !errors.Is(err, store.ErrNotFound) {
		t.Fatalf("after deleting: %v", err)
	}
	if _, err := table.Swap(ctx, "a.b", new(8), second); !errors.Is(err, store.ErrConflict) {
		t.Fatalf("swapping a deleted record: %v", err)
	}
	_, err = table.Swap(ctx, "a.b", new(9), 0)
	ok(t, err)
	_, err = store.NewTable(b.Store, durable.Format[[]byte]{Name: "big", Version: 1}).Put(ctx, "k", new(make([]byte, store.MaxValue)))
	fails(t, err, "the limit is")
	_, _, err = store.NewTable(b.Store, durable.Format[int]{Name: "plain", Version: 2}).Get(ctx, "*")
	fails(t, err, "format 1")
}

func testConcurrentChanges(t *testing.T, b *broker.Broker) {
	const writers, each = 4, 10
	table := numbers(b, "counter")
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for range each {
				if err := table.Change(t.Context(), "n", func(n *int) error { *n++; return nil }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	if n, _, err := table.Get(t.Context(), "n"); err != nil || *n != writers*each {
		t.Fatalf("counted %v, %v; want %d", n, err, writers*each)
	}
}

func testWatch(t *testing.T, b *broker.Broker) {
	ctx, table := t.Context(), numbers(b, "watched")
	_, err := table.Put(ctx, "old", new(1))
	ok(t, err)
	seen := make(chan string, 8)
	go func() {
		seen <- fmt.Sprint(table.Watch(ctx, func(e store.Entry[int]) { seen <- fmt.Sprint(e.Key, " ", e.Value != nil) }, func() { seen <- "ready" }))
	}()
	expect := func(want string) {
		t.Helper()
		if got := receive(t, seen); got != want {
			t.Fatalf("saw %q; want %q", got, want)
		}
	}
	expect("old true")
	expect("ready")
	_, err = numbers(b, "watched-not").Put(ctx, "other", new(3))
	ok(t, err)
	_, err = table.Put(ctx, "new", new(2))
	ok(t, err)
	expect("new true")
	ok(t, table.Delete(ctx, "old"))
	expect("old false")
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it never fails
	return data
}

// failing is a reader that fails.
type failing struct{}

func (failing) Read([]byte) (int, error) { return 0, errors.New("the source broke") }

func testBlobs(t *testing.T, b *broker.Broker) {
	ctx := t.Context()
	for i, size := range []int{0, 1, store.MaxValue, 6*store.MaxValue + 1} {
		data := noise(byte(i), size)
		ok(t, b.Store.PutBlob(ctx, "models/a", bytes.NewReader(data)))
		fails(t, b.Store.PutBlob(ctx, "models/a", failing{}), "the source broke")
		if got, err := b.Store.Blob(ctx, "models/a"); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("a blob of %d bytes came back as %d: %v", size, len(got), err)
		}
	}
	ok(t, b.Store.PutBlob(ctx, "other", strings.NewReader("x")))
	if blobs, err := b.Store.Blobs(ctx, "models/"); err != nil || len(blobs) != 1 || blobs[0].Size != 6*store.MaxValue+1 {
		t.Fatalf("listed %v, %v", blobs, err)
	}
	ok(t, b.Store.DeleteBlob(ctx, "models/a"))
	if _, err := b.Store.Blob(ctx, "models/a"); !errors.Is(err, store.ErrNotFound) {
		t.Fatalf("after deleting: %v", err)
	}
}

func testSweep(t *testing.T, b *broker.Broker) {
	ctx := t.Context()
	js := jetStream(t, b)
	ok(t, b.Store.PutBlob(ctx, "kept", strings.NewReader("x")))
	_, err := js.Publish(ctx, "nodecast.blob.unfinished", []byte("left by a crash"))
	ok(t, err)
	chunks := func() uint64 {
		stream, err := js.Stream(ctx, "NODECAST_BLOBS")
		ok(t, err)
		return stream.CachedInfo().State.Msgs
	}
	before := chunks()
	if ok(t, b.Store.Sweep(ctx, time.Now())); chunks() != before {
		t.Fatal("swept a blob that may still be being written")
	}
	ok(t, b.Store.Sweep(ctx, time.Now().Add(time.Hour)))
	blobs, err := b.Store.Blobs(ctx, "")
	if ok(t, err); chunks() != uint64(len(blobs)) {
		t.Fatalf("%d chunks are left for %d small blobs", chunks(), len(blobs))
	}
}

func parcel(t testing.TB, seqs ...uint64) wire.Parcel {
	p := wire.NewParcel(1000)
	for _, seq := range seqs {
		data, err := wire.EncodeReport(&wire.Report{Epoch: 1, Seq: seq})
		ok(t, err)
		p = p.Add(data)
	}
	return p
}

func send(t testing.TB, n *brokertest.Node, p wire.Parcel, want wire.Receipt) {
	t.Helper()
	answer, err := n.Conn.Request(n.Sender.Reports(), p, patience)
	if ok(t, err); wire.Receipt(answer.Data) != want {
		t.Fatalf("the receipt is %q; want %q", answer.Data, want)
	}
}

// stored lists the reports after a position as "node#seq", and gives the last position.
func stored(t testing.TB, b *broker.Broker, after uint64) (reports []string, position uint64) {
	t.Helper()
	done := errors.New("caught up")
	err := b.Store.Consume(t.Context(), after, func(batch store.Batch) error {
		for _, d := range batch.Reports {
			var r wire.Report
			ok(t, wire.DecodeReport(d.Data, &r))
			reports = append(reports, fmt.Sprint(d.Node, "#", r.Seq))
		}
		if position = batch.Position; batch.CaughtUp {
			return done
		}
		return nil
	})
	if !errors.Is(err, done) {
		t.Fatal(err)
	}
	return reports, position
}

func expectStored(t testing.TB, b *broker.Broker, after uint64, want ...string) uint64 {
	t.Helper()
	got, position := stored(t, b, after)
	if !slices.Equal(got, want) {
		t.Fatalf("stored %q; want %q", got, want)
	}
	return position
}

func testReports(t *testing.T, b *broker.Broker) {
	const name = `web.1 <*> "ü"`
	_, start := stored(t, b, 0)
	n, before := brokertest.Join(t, b, name), time.Now().Truncate(time.Millisecond)
	send(t, n, parcel(t, 1, 2), wire.Stored)
	middle := expectStored(t, b, start, name+"#1", name+"#2")

	arrived := make(chan store.Delivery, 1)
	go b.Store.Consume(t.Context(), middle, func(batch store.Batch) error { //nolint:errcheck // it ends with the test
		if len(batch.Reports) > 0 {
			arrived <- batch.Reports[0]
			return context.Canceled
		}
		return nil
	})
	send(t, n, parcel(t, 3), wire.Stored)
	if d := receive(t, arrived); d.Node != name || d.Sent.UnixMilli() != 1000 || d.Received.Before(before) {
		t.Fatalf("delivered %+v", d)
	}
	brokertest.Publish(t, b, "simulated", &wire.Report{Seq: 4})
	ok(t, b.Store.Trim(t.Context(), middle))
	eventually(t, "the trimming", func() bool {
		left, _ := stored(t, b, 0)
		return slices.Equal(left, []string{name + "#3", "simulated#4"})
	})
}

func greet(_ context.Context, node string, word *string) (*string, error) {
	if *word == "" {
		return nil, errors.New("say something")
	}
	return new(*word + " " + node), nil
}

// ask waits until a new subscription has reached the node's server.
func ask(t testing.TB, n *brokertest.Node, verb wire.Verb) (reply string) {
	t.Helper()
	eventually(t, "an answer", func() bool { return n.Ask(t.Context(), verb, "hello", &reply) == nil })
	return reply
}

func testRequests(t *testing.T, b *broker.Broker) {
	ok(t, broker.Serve(t.Context(), b, "greet", greet))
	n := brokertest.Join(t, b, "asker.1")
	if reply := ask(t, n, "greet"); reply != "hello asker.1" {
		t.Fatalf("answered %q", reply)
	}
	if err := n.Ask(t.Context(), "greet", "", nil); !errors.Is(err, wire.Refusal("say something")) {
		t.Fatalf("got %v; want the handler's refusal", err)
	}
	fails(t, n.Ask(t.Context(), "greet", 5, nil), "malformed greet request")
}

func testLeaderRequests(t *testing.T, b *broker.Broker) {
	ctx, end := context.WithCancel(t.Context())
	defer end()
	terms := make(chan *broker.Term, 8)
	go b.Lead(ctx, func(term *broker.Term) {
		if err := broker.ServeAsLeader(term, "lead", greet); err != nil {
			t.Error(err)
		}
		terms <- term
	})
	n, term := brokertest.Join(t, b, "follower"), receive(t, terms)
	ask(t, n, "lead")
	end()
	eventually(t, "the end of the term", func() bool { return !term.Held() })
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if n.Ask(brief, "lead", "hello", nil) == nil {
		t.Fatal("answered after the term")
	}
}
