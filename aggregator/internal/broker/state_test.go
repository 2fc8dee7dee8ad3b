package broker_test

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/broker/brokertest"
	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// redial connects a node to wherever a broker now listens.
func redial(t testing.TB, n *brokertest.Node, b *broker.Broker) {
	t.Helper()
	var err error
	n.Servers = b.Advertised()
	n.Conn, err = n.Dial()
	ok(t, err)
	t.Cleanup(n.Conn.Close)
}

func TestStateIsPrivateAndNoSecretIsLogged(t *testing.T) {
	var log bytes.Buffer
	b := brokertest.Open(t, broker.Options{State: filepath.Join(t.TempDir(), "new"), Listen: "127.0.0.1:0", Log: zerolog.New(zerolog.SyncWriter(&log))})
	token := newToken(t, b, time.Hour, "")
	n, err := brokertest.Enrol(t.Context(), token, "a")
	ok(t, err)
	_, err = brokertest.Enrol(t.Context(), token, "a")
	fails(t, err, "already enrolled")
	token.Secret += "x"
	refused[*brokertest.Node](t)(brokertest.Enrol(t.Context(), token, "b"))
	ok(t, b.Revoke(t.Context(), "a"))
	refused[*nats.Conn](t)(n.Dial())
	_, err = broker.Open(t.Context(), broker.Options{State: b.State(), Listen: "127.0.0.1:0"})
	fails(t, err, "another nodecast is using")
	_, err = broker.Open(t.Context(), broker.Options{State: t.TempDir(), Listen: b.Advertised()[0]})
	fails(t, err, "address already in use")
	ok(t, b.Close())

	if !strings.Contains(log.String(), "is revoked") {
		t.Errorf("the log does not say why a node was refused:\n%s", &log)
	}
	for _, secret := range []string{token.Secret[9:30], n.Credential[len(n.Credential)-20:], b.Secrets().AdminToken, b.Secrets().ReadToken} {
		if strings.Contains(log.String(), secret) {
			t.Errorf("a secret is in the log:\n%s", &log)
		}
	}
	ok(t, filepath.Walk(b.State(), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestSecretsAreRecoveredFromTheStore(t *testing.T) {
	b := brokertest.Start(t)
	n, path := brokertest.Join(t, b, "a"), filepath.Join(b.State(), secrets.File)
	for _, harm := range []func() error{func() error { return os.Truncate(path, 40) }, func() error { return os.Remove(path) }} {
		ok(t, errors.Join(b.Close(), harm()))
		b = brokertest.Restart(t, b.State())
		redial(t, n, b)
	}
}

// This also holds package embedded to the format of nats-server's files.
func TestDamageLosesOnlyWhatItTouches(t *testing.T) {
	const count = 9
	ctx, b := t.Context(), brokertest.Start(t)
	n := brokertest.Join(t, b, "a")
	for i := range count {
		_, err := numbers(b, "n").Put(ctx, fmt.Sprint("key", i), &i)
		ok(t, errors.Join(err, numbers(b, "gone").Delete(ctx, "k"), b.Store.PutBlob(ctx, fmt.Sprint(i), strings.NewReader(fmt.Sprint("blob", i)))))
		send(t, n, parcel(t, uint64(i+1)), wire.Stored)
	}
	var log bytes.Buffer
	reopen := func() {
		b = brokertest.Open(t, broker.Options{State: b.State(), Listen: "127.0.0.1:0", Log: zerolog.New(zerolog.SyncWriter(&log))})
	}
	ok(t, b.Close())
	reopen()
	if ok(t, b.Close()); log.Len() > 0 {
		t.Fatalf("sound files were complained of: %s", &log)
	}
	for stream, victim := range map[string]string{"RECORDS": "key3", "BLOBS": "blob3", "REPORTS": "nodecast reports"} {
		path := filepath.Join(b.State(), "jetstream/NODECAST/streams/NODECAST_"+stream, "msgs/1.blk")
		block, err := os.ReadFile(path)
		ok(t, err)
		block[bytes.Index(block, []byte(victim))] ^= 1
		ok(t, os.WriteFile(path, block, 0o600))
	}
	reopen()
	records, err := numbers(b, "n").List(ctx)
	ok(t, err)
	if reports, position := stored(t, b, 0); len(records) != count-1 || len(reports) != count-1 || position != count {
		t.Errorf("kept %d records and the reports %q, up to %d", len(records), reports, position)
	}
	for i := range count {
		if _, err := b.Store.Blob(ctx, fmt.Sprint(i)); errors.Is(err, durable.ErrDamaged) != (i == 3) {
			t.Errorf("blob %d: %v", i, err)
		}
	}
	at, err := b.Store.RestoredAt(ctx)
	if ok(t, errors.Join(err, b.Close())); at.IsZero() || strings.Count(log.String(), "a file is damaged") != 3 {
		t.Errorf("restored at %v, with the log %s", at, &log)
	}
}

func TestReportsStayWithinTheirBudget(t *testing.T) {
	b := brokertest.Open(t, broker.Options{State: t.TempDir(), Listen: "127.0.0.1:0", ReportBytes: 1000})
	n := brokertest.Join(t, b, "a")
	for seq := range uint64(12) {
		send(t, n, parcel(t, seq+1), wire.Stored)
	}
	if reports, _ := stored(t, b, 0); len(reports) > 6 || !slices.Contains(reports, "a#12") {
		t.Fatalf("kept %q", reports)
	}
	err := b.Store.Consume(t.Context(), 1, func(batch store.Batch) error {
		if batch.Lost != batch.Position-2 || batch.Lost == 0 {
			t.Errorf("%d batches were lost before position %d", batch.Lost, batch.Position)
		}
		return fs.ErrClosed
	})
	fails(t, err, fs.ErrClosed.Error())
}

func rotateCA(t testing.TB, b *broker.Broker) {
	ok(t, b.ChangeSecrets(t.Context(), func(s *secrets.Secrets) error { return s.CA.Rotate() }))
}

func TestRotatingTheCACutsNobodyOff(t *testing.T) {
	b := brokertest.Start(t)
	asleep, awake, oldToken := brokertest.Join(t, b, "asleep"), brokertest.Join(t, b, "awake"), newToken(t, b, time.Hour, "")
	oldRoot := b.Secrets().CA.Root
	for range 2 {
		rotateCA(t, b)
		fails(t, b.ChangeSecrets(t.Context(), func(s *secrets.Secrets) error { return s.CA.Rotate() }), "not finished")
		brokertest.Join(t, b, "during-"+b.Secrets().AdminToken[:len(b.Secrets().CA.Chain)])
		ok(t, b.RetireCA(t.Context()))
		send(t, awake, parcel(t, 1), wire.Stored)
	}
	redial(t, asleep, b)
	_, err := brokertest.Enrol(t.Context(), oldToken, "late")
	ok(t, err)
	var now wire.Access
	ok(t, asleep.Ask(t.Context(), wire.VerbRefresh, &wire.RefreshRequest{Credential: asleep.Credential}, &now))
	if len(now.Roots) != 1 || bytes.Equal(now.Roots[0], oldRoot) {
		t.Fatalf("nodes are told to trust %d roots, or the old one", len(now.Roots))
	}
	asleep.Roots = now.Roots
	redial(t, asleep, b)
}

func TestOperatorsOwnCertificate(t *testing.T) {
	var ca secrets.Authority
	ok(t, ca.Rotate())
	cert, err := ca.HTTPCertificate(time.Now(), []string{"localhost"})
	ok(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	ok(t, err)
	write := func(data []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		ok(t, os.WriteFile(path, data, 0o600))
		return path
	}
	o := broker.Options{
		State: t.TempDir(), Listen: "127.0.0.1:0", CAFile: write(secrets.PEM([][]byte{ca.Root})),
		CertFile: write(secrets.PEM(cert.Certificate[:1])), KeyFile: write(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
	if _, err := broker.Open(t.Context(), o); !errors.Is(err, bus.ErrUntrusted) {
		t.Fatalf("with a certificate that names no advertised host: %v", err)
	}
	o.Advertise = []string{"localhost"}
	b := brokertest.Open(t, o)
	state, err := brokertest.Join(t, b, "a").Conn.TLSConnectionState()
	if ok(t, err); !state.PeerCertificates[0].Equal(cert.Leaf) {
		t.Fatal("the server shows another certificate")
	}
	brokertest.Publish(t, b, "local commands trust it too", &wire.Report{Seq: 1})
}

func TestAddresses(t *testing.T) {
	got, err := broker.Addresses([]string{"a, nats://b:1/", "tls://[::1]:2", "::1"}, "9")
	if want := []string{"a:9", "b:1", "[::1]:2", "[::1]:9"}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
	for _, bad := range []string{":1", "0.0.0.0", "a:0", "a:99999", "http://a", "a/b", "nats://me:hunter2@a"} {
		if _, err := broker.Addresses([]string{bad}, "9"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}
