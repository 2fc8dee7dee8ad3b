package uplink

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
)

// fleet is a real NATS server with a scripted aggregator. The real aggregator is met in packaging/e2e.
type fleet struct {
	token *wire.Token

	mu       sync.Mutex
	receipts []wire.Receipt // for the next parcels of several reports; then Stored
	stored   []wire.Millis
	renew    bool
	shown    string // the credential of the last refresh
	enrolled map[string]string
}

func startFleet(t *testing.T) *fleet {
	https := httptest.NewTLSServer(nil) // for its certificate of 127.0.0.1
	https.Close()
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, AlwaysEnableNonce: true,
		TLSConfig: &tls.Config{Certificates: https.TLS.Certificates}, TLSTimeout: 60,
	})
	ok(t, err)
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(s))
	ok(t, err)
	t.Cleanup(conn.Close)
	f := &fleet{token: &wire.Token{Servers: []string{s.Addr().String()}, Pin: bus.Pin(https.Certificate())}, enrolled: map[string]string{}}
	_, err = conn.Subscribe("nodecast.>", func(msg *nats.Msg) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if msg.Reply != "" {
			_ = msg.Respond(f.answer(t, msg, https.Certificate())) // the test may be over
		}
	})
	ok(t, errors.Join(err, conn.Flush()))
	return f
}

func (f *fleet) answer(t *testing.T, msg *nats.Msg, root *x509.Certificate) []byte {
	sender, _ := wire.Origin(msg.Subject, msg.Reply)
	access := &wire.Access{Roots: [][]byte{root.Raw}, Servers: f.token.Servers}
	var refusal error
	switch msg.Subject {
	case sender.Reports():
		reports, receipt := unpack(t, msg.Data), wire.Stored
		if len(reports) > 1 && len(f.receipts) > 0 {
			receipt, f.receipts = f.receipts[0], f.receipts[1:]
		} else {
			f.stored = append(f.stored, times(reports)...)
		}
		return []byte(receipt)
	case sender.Asks(wire.VerbJoin):
		var request wire.JoinRequest
		if ok(t, wire.Decode(msg.Data, &request)); f.enrolled[request.Node] != "" {
			refusal = errors.New("taken")
		}
		f.enrolled[request.Node], access.Credential = string(sender), "first"
	case sender.Asks(wire.VerbRefresh):
		var request wire.RefreshRequest
		ok(t, wire.Decode(msg.Data, &request))
		if f.shown = request.Credential; f.renew && f.shown == "first" {
			access.Credential = "second"
		}
	default:
		refusal = errors.New("no such verb")
	}
	data, err := wire.EncodeReply(access, refusal)
	ok(t, err)
	return data
}

func (f *fleet) eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		f.mu.Lock()
		held := holds()
		if f.mu.Unlock(); held {
			return
		}
	}
	t.Fatal("never happened: " + what)
}

func open(t *testing.T, state string) *Uplink {
	u, err := Open(state, zerolog.Nop())
	ok(t, err)
	return u
}

func run(t *testing.T, u *Uplink) {
	var running sync.WaitGroup
	running.Go(func() { u.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		ok(t, u.Close())
	})
}

func TestALaterJoinIsNoticed(t *testing.T) {
	t.Parallel()
	f, state := startFleet(t), t.TempDir()
	u := open(t, state)
	run(t, u)
	ok(t, u.Send(&wire.Report{Time: 1}))
	if err := u.Ask(t.Context(), "x", 0, nil); !errors.Is(err, ErrNotJoined) || u.Status() != (Status{}) {
		t.Fatalf("before joining: %v, %+v", err, u.Status())
	}
	ok(t, Join(t.Context(), state, f.token, "a"))
	f.eventually(t, "the join", func() bool { return len(u.Joins()) > 0 })
	ok(t, u.Send(&wire.Report{Time: 2, Hint: wire.Hint{Reason: "\xff" + strings.Repeat("long", wire.MaxText)}}))
	ok(t, u.Flush(t.Context()))
	f.eventually(t, "the report", func() bool { return slices.Equal(f.stored, []wire.Millis{2}) })
	if err := u.Ask(t.Context(), "x", 0, nil); !errors.Is(err, wire.Refusal("no such verb")) {
		t.Fatalf("asking gave %v", err)
	}
	if status, err := Check(t.Context(), state); err != nil || !status.Connected || status.Node != "a" {
		t.Fatalf("checked %+v, %v", status, err)
	}
	if err := Join(t.Context(), state, f.token, "a"); !errors.Is(err, ErrAlreadyJoined) {
		t.Fatalf("joining again: %v", err)
	}
	if err := Join(t.Context(), t.TempDir(), f.token, "a"); !errors.Is(err, wire.Refusal("taken")) {
		t.Fatalf("joining from another host: %v", err)
	}
}

func TestBacklogWaitsItsTurnBehindTheNewestReport(t *testing.T) {
	t.Parallel()
	for receipt, want := range map[wire.Receipt][]wire.Millis{wire.Busy: {3, 1, 2, 3}, wire.Unstored: {1, 2, 3}, "from a later release": {1, 2, 3}} {
		t.Run(string(receipt), func(t *testing.T) {
			t.Parallel()
			f, state := startFleet(t), t.TempDir()
			f.receipts = []wire.Receipt{receipt}
			ok(t, Join(t.Context(), state, f.token, "a"))
			u := open(t, state)
			for at := range wire.Millis(3) {
				ok(t, u.Send(&wire.Report{Time: at + 1}))
			}
			run(t, u)
			f.eventually(t, "the backlog", func() bool { return u.Status().Spooled == 0 })
			f.eventually(t, "the order", func() bool { return slices.Equal(f.stored, want) })
		})
	}
}

func TestRenewedCredentialIsSavedAndUsed(t *testing.T) {
	t.Parallel()
	f, state := startFleet(t), t.TempDir()
	f.renew = true
	ok(t, Join(t.Context(), state, f.token, "a"))
	before, err := loadIdentity(state)
	ok(t, err)
	u := open(t, state)
	run(t, u)
	f.eventually(t, "the renewal", func() bool { return f.shown == "second" })
	after, err := loadIdentity(state)
	if ok(t, err); slices.Equal(after.Seed, before.Seed) || after.Access.Credential != "second" || len(u.Joins()) > 0 {
		t.Fatalf("saved the credential %q; %d joins", after.Access.Credential, len(u.Joins()))
	}
}

func TestDamagedCredentialIsOutOfContactNotAlone(t *testing.T) {
	state := t.TempDir()
	ok(t, os.WriteFile(identityPath(state), []byte("nodecast cre"), 0o600))
	u := open(t, state)
	ok(t, u.Send(&wire.Report{}))
	status := u.Status()
	if err := u.Ask(context.Background(), "x", 0, nil); !errors.Is(err, ErrNoContact) || !status.Joined || status.Spooled != 1 || !strings.Contains(status.Problem, "join again") {
		t.Fatalf("got %v, %+v", err, status)
	}
	ok(t, u.Close())
}

func TestStatusDoesNotWaitForAHungDisk(t *testing.T) {
	u := open(t, t.TempDir())
	u.status.Joined = true
	ok(t, u.Send(&wire.Report{}))
	u.spoolMu.Lock() // as a write holds it
	answer := make(chan Status, 1)
	go func() { answer <- u.Status() }()
	select {
	case status := <-answer:
		if status.Spooled != 1 {
			t.Errorf("got %+v", status)
		}
	case <-time.After(10 * time.Second):
		t.Error("no answer")
	}
	u.spoolMu.Unlock()
	ok(t, u.Close())
}
