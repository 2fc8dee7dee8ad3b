package gate

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/common/wire"
)

func TestAllowance(t *testing.T) {
	now := time.Now()
	a := newAllowance(now, 10*time.Second)
	count := map[verdict]int{}
	for range 1000 {
		count[a.spend(now, "loud", time.Second)]++
	}
	if count[allowed] != 10 || count[throttled] != 81 || count[expelled] != 1 || !a.barred(now, "loud") {
		t.Fatalf("a flood met %v", count)
	}
	if a.spend(now, "quiet", time.Second) != allowed || a.barred(now, "quiet") {
		t.Fatal("another sender paid for the flood")
	}
	for now = now.Add(penalty); count[allowed] < 1000; now = now.Add(time.Second) {
		if count[allowed]++; a.spend(now, "loud", time.Second) != allowed {
			t.Fatal("a sender at its rate was refused")
		}
	}
	if len(a.paidAt) != 1 || len(a.shutOut) != 0 {
		t.Fatalf("senders without debt are still remembered: %v, %v", a.paidAt, a.shutOut)
	}
}

func parcelFrom(sender wire.Sender, reports, size int) *nats.Msg {
	p := wire.NewParcel(0)
	for range reports {
		p = p.Add(make([]byte, size))
	}
	return &nats.Msg{Subject: sender.Reports(), Reply: sender.Inbox() + ".1", Data: p}
}

func numbered(i int) wire.Sender { return wire.SenderOf(time.Duration(i).String()) }

func TestBacklogsWaitWhileFreshReportsPass(t *testing.T) {
	g, now := New(nil, zerolog.Nop(), nil), time.Now()
	taken := 0
	for i := range 1000 {
		if g.take(now, parcelFrom(numbered(i), 100, 10)) != wire.Busy {
			taken += 100
		}
	}
	if taken != backlogRate || g.Stats().Deferred != 100_000-backlogRate {
		t.Fatalf("took %d reports of backlog at once; %+v", taken, g.Stats())
	}
	if receipt := g.take(now, parcelFrom("fresh", 1, 10)); receipt != "" {
		t.Fatalf("a fresh report got %q", receipt)
	}
	if receipt := g.take(now.Add(time.Second), parcelFrom(numbered(999), 100, 10)); receipt != "" {
		t.Fatalf("a second later a backlog got %q", receipt)
	}
}

func TestMemoryIsBoundedWhileTheStoreIsStuck(t *testing.T) {
	g, now := New(nil, zerolog.Nop(), nil), time.Now()
	for i := range 500 {
		g.take(now, parcelFrom(numbered(i), 1, wire.MaxReport))
	}
	if len(g.waiting) != maxWaiting || g.Stats().Deferred == 0 {
		t.Fatalf("%d bundles wait; %+v", len(g.waiting), g.Stats())
	}
}
