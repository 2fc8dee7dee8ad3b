package broker_test

import (
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/nodecast/nodecast/aggregator/internal/access"
	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/broker/brokertest"
	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
)

func trustIn(b *broker.Broker) func() bus.Trust {
	return func() bus.Trust { return bus.Trust{Roots: b.Secrets().Roots()} }
}

// connectAs opens one more connection of the aggregator's own.
func connectAs(t testing.TB, b *broker.Broker, role secrets.Role) *nats.Conn {
	key, err := b.Secrets().Key(role)
	ok(t, err)
	conn, err := bus.Dial(b.Servers(), trustIn(b), bus.Identity{Key: key})
	ok(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func jetStream(t testing.TB, b *broker.Broker) jetstream.JetStream {
	js, err := jetstream.New(connectAs(t, b, secrets.RoleStore))
	ok(t, err)
	return js
}

func newKey(t testing.TB) (nkeys.KeyPair, string) {
	key, err := nkeys.CreateUser()
	ok(t, err)
	public, err := key.PublicKey()
	ok(t, err)
	return key, public
}

func newToken(t testing.TB, b *broker.Broker, life time.Duration, replaces string) *wire.Token {
	t.Helper()
	token, err := b.NewToken(t.Context(), life, replaces)
	ok(t, err)
	return token
}

// refused checks the result of connecting.
func refused[T any](t testing.TB) func(T, error) {
	return func(_ T, err error) {
		t.Helper()
		if !bus.Refused(err) {
			t.Fatalf("got %v; want NATS's refusal", err)
		}
	}
}

func testStrangers(t *testing.T, b *broker.Broker) {
	url, secure, turnedAway := "tls://"+b.Advertised()[0], nats.Secure(bus.TLS(trustIn(b))), refused[*nats.Conn](t)
	n := brokertest.Join(t, b, "member")
	public, err := n.Key.PublicKey()
	ok(t, err)
	otherKey, _ := newKey(t)

	turnedAway(nats.Connect(url, secure))
	turnedAway(nats.Connect(url, secure, nats.Token(b.Secrets().AdminToken)))
	// A credential is no use without its key, or with only the public half, or once altered.
	turnedAway(nats.Connect(url, secure, nats.UserInfo(wire.NodeUser, n.Credential)))
	turnedAway(bus.DialNode(&n.Access, n.Sender, otherKey))
	turnedAway(nats.Connect(url, secure, nats.UserInfo(wire.NodeUser, n.Credential), nats.Nkey(public, otherKey.Sign)))
	altered := *n
	altered.Credential = "A" + n.Credential
	turnedAway(altered.Dial())
	// Nor is the public key of an aggregator, which is in every server's configuration.
	aggregator, err := b.Secrets().PublicKey(secrets.RoleStore)
	ok(t, err)
	turnedAway(nats.Connect(url, secure, nats.Nkey(aggregator, otherKey.Sign)))

	plain, err := net.Dial("tcp", b.Advertised()[0])
	ok(t, err)
	defer func() { ok(t, plain.Close()) }()
	_, err = plain.Write([]byte("CONNECT {}\r\nPING\r\n"))
	ok(t, errors.Join(err, plain.SetDeadline(time.Now().Add(patience))))
	var said strings.Builder
	for buffer := make([]byte, 4096); err == nil; {
		var n int
		n, err = plain.Read(buffer)
		said.Write(buffer[:n])
	}
	if !strings.Contains(said.String(), `"tls_required":true`) || strings.Contains(said.String(), "PONG") {
		t.Fatalf("without TLS the server said %q", &said)
	}
}

// forbidden checks that the server refuses publishing and subscribing to each subject.
func forbidden(t *testing.T, dial func(...nats.Option) (*nats.Conn, error), publish, subscribe []string) {
	t.Helper()
	complaints := make(chan error, 1)
	conn, err := dial(nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { complaints <- err }))
	ok(t, err)
	defer conn.Close()
	for _, subject := range publish {
		ok(t, conn.Publish(subject, nil))
		fails(t, receive(t, complaints), `Permissions Violation for Publish to "`+subject)
	}
	for _, subject := range subscribe {
		_, err := conn.SubscribeSync(subject)
		ok(t, err)
		fails(t, receive(t, complaints), `Permissions Violation for Subscription to "`+subject)
	}
}

func testOnlyAsItself(t *testing.T, b *broker.Broker) {
	other := brokertest.Join(t, b, "neighbour").Sender
	for _, name := range []string{"ordinary", "*", ">", "neighbour.x"} {
		n := brokertest.Join(t, b, name)
		forbidden(t, n.Dial,
			[]string{other.Reports(), other.Asks(wire.VerbPermit), other.Inbox() + ".x", n.Sender.Inbox() + ".x",
				"nodecast.reports", "nodecast.record.secrets.fleet", "$JS.API.INFO", "$SYS.REQ.SERVER.PING", "$SYS.REQ.USER.AUTH"},
			[]string{">", other.Reports(), other.Inbox() + ".>", wire.AnySender.Inbox() + ".>", wire.AnySender.Asks(wire.VerbJoin), "_INBOX.>", "$SYS.REQ.USER.AUTH"})
	}
}

func testBorrowedReply(t *testing.T, b *broker.Broker) {
	n, other := brokertest.Join(t, b, "borrower"), brokertest.Join(t, b, "lender")
	inbox, err := other.Conn.SubscribeSync(other.Sender.Inbox() + ".x")
	ok(t, errors.Join(err, other.Conn.Flush()))
	before := b.Stats().Malformed
	ok(t, n.Conn.PublishRequest(n.Sender.Reports(), inbox.Subject, parcel(t, 1)))
	ok(t, n.Conn.PublishRequest(n.Sender.Asks(wire.VerbRefresh), inbox.Subject, nil))
	eventually(t, "both being refused", func() bool { return b.Stats().Malformed == before+2 })
	send(t, other, parcel(t, 1), wire.Stored)
	if waiting, _, err := inbox.Pending(); waiting > 0 || err != nil {
		t.Fatalf("%d answers went to another node's inbox: %v", waiting, err)
	}
}

func testTokens(t *testing.T, b *broker.Broker) {
	ctx, turnedAway := t.Context(), refused[*brokertest.Node](t)
	token := newToken(t, b, time.Hour, "")
	var joined *brokertest.Node
	for _, name := range []string{"first", "second"} {
		var err error
		joined, err = brokertest.Enrol(ctx, token, name)
		ok(t, err)
	}
	_, err := brokertest.Enrol(ctx, token, "bell\a")
	fails(t, err, "cannot be printed")

	wrongSecret, wrongPin := *token, *token
	wrongSecret.Secret += "x"
	wrongPin.Pin = make([]byte, len(token.Pin))
	turnedAway(brokertest.Enrol(ctx, &wrongSecret, "third"))
	if _, err := brokertest.Enrol(ctx, &wrongPin, "third"); !errors.Is(err, bus.ErrUntrusted) {
		t.Fatalf("with another CA's pin: %v", err)
	}
	turnedAway(brokertest.Enrol(ctx, newToken(t, b, -time.Second, ""), "third"))
	ok(t, b.Registry.RevokeToken(ctx, access.TokenID(token.Secret)))
	turnedAway(brokertest.Enrol(ctx, token, "third"))
	fails(t, b.Registry.RevokeToken(ctx, "missing"), "no join token has the ID")

	ok(t, b.Registry.ForgetTokens(ctx, time.Now().AddDate(0, 2, 0)))
	if tokens, err := b.Registry.Tokens(ctx); len(tokens) > 0 || err != nil {
		t.Fatalf("%d old tokens are still listed: %v", len(tokens), err)
	}
	conn, err := joined.Dial()
	ok(t, err)
	conn.Close()
}

func testApplicant(t *testing.T, b *broker.Broker) {
	key, public := newKey(t)
	_, otherPublic := newKey(t)
	self, other := wire.Applicant(public), wire.Applicant(otherPublic)
	id := bus.Identity{Key: key, User: wire.JoinUser, Password: newToken(t, b, time.Hour, "").Secret}
	forbidden(t, func(more ...nats.Option) (*nats.Conn, error) {
		return bus.Dial(b.Advertised(), trustIn(b), id, more...)
	},
		[]string{self.Reports(), self.Asks(wire.VerbPermit), other.Asks(wire.VerbJoin)}, []string{other.Inbox() + ".>"})
}

func testTakenName(t *testing.T, b *broker.Broker) {
	ctx, old := t.Context(), brokertest.Join(t, b, "reimaged")
	token := newToken(t, b, time.Hour, "")
	_, err := brokertest.Enrol(ctx, token, "reimaged")
	fails(t, err, "already enrolled")
	_, err = bus.Join(ctx, token, "reimaged", old.Key) // as after a lost answer
	ok(t, err)
	_, err = b.NewToken(ctx, time.Hour, "never-joined")
	fails(t, err, "no node named")

	token = newToken(t, b, time.Hour, "reimaged")
	_, err = brokertest.Enrol(ctx, token, "bystander")
	fails(t, err, "only enrols")
	fresh, err := brokertest.Enrol(ctx, token, "reimaged")
	ok(t, err)
	eventually(t, "the old host's disconnection", old.Conn.IsClosed)
	refused[*nats.Conn](t)(old.Dial())
	_, err = brokertest.Enrol(ctx, token, "reimaged")
	fails(t, err, "already enrolled")
	fresh.Conn, err = fresh.Dial()
	ok(t, err)
	defer fresh.Conn.Close()
	send(t, fresh, parcel(t, 1), wire.Stored)
}

func testRevocation(t *testing.T, b *broker.Broker) {
	ctx, n, bystander := t.Context(), brokertest.Join(t, b, "stolen.1"), brokertest.Join(t, b, "stolen.10")
	ok(t, b.Revoke(ctx, "stolen.1"))
	eventually(t, "the disconnection", n.Conn.IsClosed)
	refused[*nats.Conn](t)(n.Dial())
	send(t, bystander, parcel(t, 1), wire.Stored)
	_, err := bus.Join(ctx, newToken(t, b, time.Hour, ""), "stolen.1", n.Key)
	fails(t, err, "already enrolled")
	_, public := newKey(t)
	_, err = b.Registry.Renew(ctx, time.Now().Add(access.RenewAfter), "stolen.1", &wire.RefreshRequest{Credential: n.Credential, NextKey: public})
	fails(t, err, "revoked")
	fails(t, b.Revoke(ctx, "never-joined"), "no node named")
}

func testRenewal(t *testing.T, b *broker.Broker) {
	ctx, old := t.Context(), brokertest.Join(t, b, "renewed")
	next := *old
	var public string
	next.Key, public = newKey(t)
	request := &wire.RefreshRequest{Credential: old.Credential, NextKey: public}
	var early wire.Access
	if ok(t, old.Ask(ctx, wire.VerbRefresh, request, &early)); early.Credential != "" || len(early.Roots) == 0 {
		t.Fatalf("a new credential was refreshed to %+v", early)
	}
	fails(t, brokertest.Join(t, b, "renewer").Ask(ctx, wire.VerbRefresh, request, nil), "another node's")

	var err error
	next.Credential, err = b.Registry.Renew(ctx, time.Now().AddDate(3, 0, 0), "renewed", request)
	ok(t, err)
	for _, n := range []*brokertest.Node{old, &next, &next} { // the old one holds until the new is used
		conn, err := n.Dial()
		ok(t, err)
		conn.Close()
	}
	refused[*nats.Conn](t)(old.Dial())
}

func testBadParcels(t *testing.T, b *broker.Broker) {
	_, start := stored(t, b, 0)
	n, before := brokertest.Join(t, b, "garbled"), b.Stats().Malformed
	whole := parcel(t, 1)
	bad := []wire.Parcel{nil, wire.Parcel("text"), whole[:len(whole)-1], wire.NewParcel(1).Add(make([]byte, wire.MaxReport+1))}
	for _, p := range bad {
		send(t, n, p, wire.Malformed)
	}
	if got := b.Stats().Malformed - before; got != uint64(len(bad)) {
		t.Fatalf("counted %d malformed parcels of %d", got, len(bad))
	}
	if _, err := n.Conn.Request(n.Sender.Reports(), make([]byte, wire.MaxMessage+1), patience); err == nil {
		t.Fatal("a message past the limit was answered")
	}
	expectStored(t, b, start)
}

func testFlood(t *testing.T, b *broker.Broker) {
	_, start := stored(t, b, 0)
	loud, quiet, began := brokertest.Join(t, b, "loud"), brokertest.Join(t, b, "quiet"), time.Now()
	sent := 0
	for p := parcel(t, 1); loud.Conn.PublishRequest(loud.Sender.Reports(), loud.Sender.Inbox()+".x", p) == nil; sent++ {
		if sent%10_000 == 0 {
			send(t, quiet, parcel(t, 1), wire.Stored)
			_ = loud.Conn.Flush() // it fails once the node is disconnected
		}
		if time.Since(began) > patience {
			t.Fatal("the flooding node is still connected")
		}
	}
	refused[*nats.Conn](t)(loud.Dial())
	send(t, quiet, parcel(t, 2), wire.Stored)
	reports, _ := stored(t, b, start)
	allowance := 4096 + 16*int(time.Since(began).Seconds()+1) + sent/10_000 + 2
	if stats := b.Stats(); len(reports) > allowance || stats.Throttled == 0 || stats.Expelled != 1 {
		t.Fatalf("stored %d of %d reports, with an allowance of %d; %+v", len(reports), sent, allowance, stats)
	}
}
