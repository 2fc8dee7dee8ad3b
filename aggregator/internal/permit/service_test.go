package permit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/broker/brokertest"
	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/fleet/fleettest"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/wire"
)

// replica is a service on a real store, with a clock that the test can put forward.
type replica struct {
	*Service
	t     *testing.T
	ahead atomic.Int64
}

func newReplica(t *testing.T, b *broker.Broker, config string) *replica {
	snapshot := fleettest.Snapshot(time.Now(), racks("abcdefghij", 20)...)
	s, err := New(t.Context(), b, parse(t, config), func() *fleet.Snapshot { return snapshot }, zerolog.Nop())
	must(t, err)
	r := &replica{Service: s, t: t}
	s.now = func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }
	return r
}

// elect makes a leader that believes in its term for ever, as a paused process would.
func (r *replica) elect(term uint64) *leader {
	l := r.newLeader(term, func() bool { return true })
	must(r.t, l.claim(r.t.Context()))
	r.ahead.Add(int64(time.Minute))
	return l
}

// ask expects a grant if why is empty, and else that refusal or error.
func (r *replica) ask(l *leader, node, why string) {
	r.t.Helper()
	reply, err := l.handle(r.t.Context(), node, asking(node))
	if err != nil {
		reply = &wire.PermitReply{Reason: err.Error()}
	}
	if reply.Granted != (why == "") || !strings.Contains(reply.Reason, why) {
		r.t.Fatalf("%s: got %+v, want %q", node, reply, why)
	}
}

func (r *replica) run() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); must(r.t, <-done) })
	r.t.Cleanup(stop)
	return stop
}

func TestAReplacedLeaderGrantsNothing(t *testing.T) {
	b := brokertest.Start(t)
	old, next := newReplica(t, b, ""), newReplica(t, b, "")
	paused := old.elect(1)
	old.ask(paused, "a0", "")
	frozen := old.now()
	old.now = func() time.Time { return frozen } // so that it trusts what it has read
	leading := next.elect(2)
	old.ask(paused, "b0", "no longer leads")
	old.ask(paused, "a0", "no longer leads")
	next.ask(leading, "a1", "")
	next.ask(leading, "a2", "rack a")
}

func TestAPauseFromAnyReplicaHoldsAtOnceAndAcrossARestart(t *testing.T) {
	b := brokertest.Start(t)
	first, other := newReplica(t, b, ""), newReplica(t, b, "")
	l := first.elect(1)
	first.ask(l, "a0", "")
	must(t, other.Pause(t.Context(), "freeze"))
	first.ask(l, "a0", "paused: freeze")
	must(t, b.Close())

	r := newReplica(t, brokertest.Restart(t, b.State()), "")
	l = r.elect(2)
	r.ask(l, "a1", "paused: freeze")
	must(t, r.Resume(t.Context()))
	r.ahead.Add(int64(time.Second))
	r.ask(l, "a1", "")
	r.ask(l, "a2", "rack a")
}

func TestLostPermitsAreWaitedOut(t *testing.T) {
	for name, lose := range map[string]func(*testing.T, *broker.Broker) *broker.Broker{
		"the store was wiped": func(t *testing.T, b *broker.Broker) *broker.Broker {
			must(t, errors.Join(b.Close(), os.RemoveAll(filepath.Join(b.State(), "jetstream"))))
			return brokertest.Restart(t, b.State())
		},
		"a new replica finds nodes and no ledger": func(t *testing.T, b *broker.Broker) *broker.Broker {
			brokertest.Join(t, b, "a0")
			must(t, store.NewTable(b.Store, ledgerFormat).Delete(t.Context(), ledgerKey))
			must(t, os.Remove(filepath.Join(b.State(), "permits-begun")))
			return b
		},
		"a backup was restored": func(t *testing.T, b *broker.Broker) *broker.Broker {
			var backup bytes.Buffer
			_, err := broker.Backup(t.Context(), b.State(), &backup)
			must(t, err)
			state := t.TempDir()
			_, err = broker.Restore(t.Context(), broker.Options{State: state, Listen: "127.0.0.1:0"}, bytes.NewReader(backup.Bytes()), false)
			must(t, err)
			return brokertest.Restart(t, state)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := brokertest.Start(t)
			r := newReplica(t, b, "")
			r.ask(r.elect(1), "a0", "")
			r = newReplica(t, lose(t, b), "")
			r.ask(r.elect(2), "a1", "was lost")
			r.ahead.Add(int64(12 * time.Minute))
			l := r.elect(3)
			r.ask(l, "a1", "was lost")
			r.ahead.Add(int64(2 * time.Minute))
			r.ask(l, "a1", "")
			r.ask(l, "a2", "")
		})
	}
}

func TestAPauseAndATrippedBreakerOutliveALostRecord(t *testing.T) {
	b := brokertest.Start(t)
	r := newReplica(t, b, "breaker = 1")
	l := r.elect(1)
	r.ask(l, "a0", "")
	r.ahead.Add(int64(time.Hour))
	must(t, errors.Join(l.expire(t.Context()), r.Pause(t.Context(), "old"), r.Resume(t.Context()), r.Pause(t.Context(), "freeze")))
	must(t, r.ledgers.Delete(t.Context(), ledgerKey))

	r = newReplica(t, b, "")
	l = r.elect(2)
	r.ahead.Add(int64(2 * time.Hour))
	r.ask(l, "b0", "paused: freeze")
	must(t, r.Resume(t.Context()))
	r.ahead.Add(int64(time.Second))
	r.ask(l, "b0", "breaker")
	must(t, errors.Join(r.ResetBreaker(t.Context()), r.ledgers.Delete(t.Context(), ledgerKey)))
	l = r.elect(3)
	r.ahead.Add(int64(time.Hour))
	r.ask(l, "b0", "")
}

func TestRetiringANodeThatNeverCameBackFreesItsPermit(t *testing.T) {
	r := newReplica(t, brokertest.Start(t), "")
	l := r.elect(1)
	r.ask(l, "a0", "")
	r.ask(l, "a1", "")
	nodes := racks("abcdefghij", 20)
	nodes[0].Flags = fleet.Retired
	r.fleet = func() *fleet.Snapshot { return fleettest.Snapshot(time.Now(), nodes...) }
	must(t, l.expire(t.Context()))
	r.ask(l, "a2", "rack a") // a0 is still at work
	r.ahead.Add(int64(time.Hour))
	must(t, l.expire(t.Context()))
	r.ask(l, "a2", "")
	r.ask(l, "a3", "rack a")
}

func TestOverdueNodesTripTheBreakerAndAreReleasedByHand(t *testing.T) {
	r := newReplica(t, brokertest.Start(t), "breaker = 2")
	l := r.elect(1)
	r.ask(l, "a0", "")
	r.ask(l, "a1", "")
	r.ahead.Add(int64(time.Hour))
	l = r.elect(2)
	must(t, l.expire(t.Context()))
	r.ask(l, "a2", "rack a") // not the breaker: they have had no leader to renew with
	r.ahead.Add(int64(time.Hour))
	must(t, l.expire(t.Context()))
	r.ask(l, "b0", "breaker")
	must(t, errors.Join(r.ResetBreaker(t.Context()), r.Release(t.Context(), "a0")))
	if err := r.Release(t.Context(), "a0"); !errors.Is(err, ErrNoPermit) {
		t.Errorf("got %v", err)
	}
	r.ahead.Add(int64(time.Minute))
	r.ask(l, "a2", "")
}

func TestTheTrailIsDurableBoundedAndCountsOnce(t *testing.T) {
	b := brokertest.Start(t)
	r := newReplica(t, b, "")
	r.trail.quota = quota{perNode: 3, observed: 2, others: 5}
	for i, line := range []string{"a helped", "b helped", "b helped", "b helped", "b helped", "c observed", "d observed", "e observed"} {
		node, outcome, _ := strings.Cut(line, " ")
		e := wire.Event{Kind: wire.EventAction, Time: wire.Millis(i + 1), Action: &wire.Action{ID: fmt.Sprint(i), Outcome: wire.Outcome(outcome)}}
		must(t, errors.Join(r.Observe(t.Context(), node, e), newReplica(t, b, "").Observe(t.Context(), node, e)))
	}
	must(t, errors.Join(r.trail.trim(t.Context()), b.Close()))

	r = newReplica(t, brokertest.Restart(t, b.State()), "")
	r.run()
	for filter, want := range map[Filter]string{{}: "e7 d6 b4 b3 b2 a0 ", {Node: "b", Limit: 2}: "b4 b3 ", {Since: time.UnixMilli(7)}: "e7 d6 "} {
		entries, err := r.Actions(t.Context(), filter)
		must(t, err)
		var got strings.Builder
		for _, e := range entries {
			got.WriteString(e.Node + e.Action + " ")
		}
		if got.String() != want {
			t.Errorf("%+v: got %q, want %q", filter, &got, want)
		}
	}
	if _, err := r.Actions(t.Context(), Filter{Node: "a0"}); err != nil {
		t.Errorf("a node with no actions: %v", err)
	}
	if _, err := r.Actions(t.Context(), Filter{Node: "typo"}); !errors.Is(err, fleet.ErrNoNode) {
		t.Errorf("an unknown node: got %v", err)
	}
}

func TestANodeIsAnsweredOverNATS(t *testing.T) {
	b := brokertest.Start(t)
	newReplica(t, b, "retry = '10ms'").run()
	node := brokertest.Join(t, b, "a0")
	var reply wire.PermitReply
	poll := time.Tick(50 * time.Millisecond)
	for deadline := time.Now().Add(time.Minute); !reply.Granted; <-poll {
		if err := node.Ask(t.Context(), wire.VerbPermit, asking("a0"), &reply); time.Now().After(deadline) {
			t.Fatal(reply, err)
		}
	}
	huge := asking("a0")
	huge.Unit = strings.Repeat("x", 1000)
	if err := node.Ask(t.Context(), wire.VerbPermit, huge, &reply); err == nil {
		t.Error("an oversized request was taken")
	}
}
