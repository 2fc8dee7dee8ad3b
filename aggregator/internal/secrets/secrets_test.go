package secrets

import (
	"bytes"
	"crypto/x509"
	"slices"
	"testing"
	"time"
)

func TestPeersShareAGossipKeyThroughoutARotation(t *testing.T) {
	start := time.Unix(1e9, 0)
	before := Keyring{Current: randomKey()}
	after := before
	if err := after.Rotate(start); err != nil {
		t.Fatal(err)
	}
	fetchedAt := func(at time.Duration) [][]byte {
		if at < 0 {
			return before.Keys(start.Add(at))
		}
		return after.Keys(start.Add(at))
	}
	accepts := func(keys [][]byte, key []byte) bool {
		return slices.ContainsFunc(keys, func(k []byte) bool { return bytes.Equal(k, key) })
	}
	for at := -GossipStage; at < 3*GossipStage; at += time.Minute {
		stale, fresh := fetchedAt(at), fetchedAt(at+GossipStage-time.Minute)
		if !accepts(stale, fresh[0]) || !accepts(fresh, stale[0]) {
			t.Fatalf("a peer that fetched its keys at %v is cut off", at)
		}
	}
	if accepts(fetchedAt(3*GossipStage), before.Current) {
		t.Error("the old key is never dropped")
	}
	if after.Rotate(start.Add(GossipStage)) == nil {
		t.Error("a second rotation could start during the first")
	}
}

func TestNATSCertificateHoldsOnAWrongClock(t *testing.T) {
	s, err := New()
	if err != nil {
		t.Fatal(err)
	}
	cert, err := s.CA.NATSCertificate()
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(PEM(s.Roots()))
	for _, clock := range []time.Time{time.Unix(30, 0), time.Now().AddDate(80, 0, 0)} {
		if _, err := cert.Leaf.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: clock}); err != nil {
			t.Error(err)
		}
	}
}
