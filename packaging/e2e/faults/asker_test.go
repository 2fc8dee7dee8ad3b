//go:build e2e

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// askTimeout is short, so that what is timed is the service and not its client.
const askTimeout = time.Second

// asker is a node that reports and takes permits without rest. Agents want too
// few to press on the limits, or to show when the service is back.
type asker struct {
	t          *testing.T
	name, rack string
	access     *wire.Access
	key        nkeys.KeyPair
	conn       *nats.Conn
	reports    uint64
	// When the latest report to be stored, and the latest request to be granted, were sent.
	stored, granted atomic.Int64
	refusal         atomic.Value // the latest, as text
}

func newAsker(t *testing.T, name, rack string, token *wire.Token) *asker {
	key, err := nkeys.CreateUser()
	harness.Must(t, err)
	access, err := bus.Join(t.Context(), token, name, key)
	harness.Must(t, err)
	access.Servers = token.Servers
	return &asker{t: t, name: name, rack: rack, access: access, key: key}
}

// insist repeats an exchange until it works, connecting again if the server has stopped answering.
func (a *asker) insist(exchange func(context.Context) error) {
	for ; a.t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
		if a.conn == nil {
			a.conn, _ = bus.DialNode(a.access, wire.SenderOf(a.name), a.key, nats.Timeout(askTimeout)) // nil if it failed
			continue
		}
		ctx, cancel := context.WithTimeout(a.t.Context(), askTimeout)
		err := exchange(ctx)
		if cancel(); err == nil {
			return
		}
		if a.conn.FlushTimeout(askTimeout) != nil {
			a.conn.Close()
			a.conn = nil
		}
	}
}

func (a *asker) report() {
	a.reports++
	data, err := wire.EncodeReport(&wire.Report{
		Epoch: 1, Seq: a.reports, Boot: a.name, Time: wire.At(time.Now()),
		Profile: &wire.Profile{Labels: []wire.Label{{Name: "rack", Value: a.rack}}},
	})
	if err != nil {
		a.t.Error(err)
	}
	a.insist(func(ctx context.Context) error {
		sent := time.Now()
		answer, err := a.conn.RequestWithContext(ctx, wire.SenderOf(a.name).Reports(), wire.NewParcel(wire.At(sent)).Add(data))
		if err != nil || wire.Receipt(answer.Data) != wire.Stored {
			return errors.Join(errors.New("not stored"), err)
		}
		a.stored.Store(sent.UnixNano())
		return nil
	})
}

func (a *asker) permit(request wire.PermitRequest) (granted bool) {
	a.insist(func(ctx context.Context) error {
		var reply wire.PermitReply
		sent := time.Now()
		err := bus.Ask(ctx, a.conn, wire.SenderOf(a.name).Asks(wire.VerbPermit), &request, &reply)
		if granted = err == nil && reply.Granted; granted {
			a.granted.Store(sent.UnixNano())
		} else {
			a.refusal.Store(fmt.Sprint(reply.Reason, " ", err))
		}
		return err
	})
	return granted
}

func (a *asker) run(ctx context.Context, serviceLog *os.File) {
	defer func() { a.conn.Close() }()
	record := func(word string) {
		if _, err := fmt.Fprintln(serviceLog, word, a.rack, a.name); err != nil {
			a.t.Error(err)
		}
	}
	const outlook = 20 * time.Hour // less urgent than any agent
	for n, since := 0, time.Now(); bus.Sleep(ctx, 200*time.Millisecond); {
		a.report()
		id, left := fmt.Sprint(a.name, "-", n), uint32((outlook - time.Since(since)).Seconds())
		if a.permit(wire.PermitRequest{Op: wire.PermitAsk, ID: id, Boot: a.name, Remedy: wire.RemedyCommand, State: hint.Warning, Left: left}) {
			record("out")
			time.Sleep(time.Second)
			record("back")
			a.permit(wire.PermitRequest{Op: wire.PermitDone, ID: id, Boot: a.name, Outcome: wire.OutcomeHelped})
			n, since = n+1, time.Now()
		}
	}
}

// tally is what the log of nodes leaving and returning to service shows.
type tally struct{ permits, ofAgents, mostInFleet, mostInRack int }

func readServiceLog(t *testing.T, path string) (got tally) {
	text, err := os.ReadFile(path)
	harness.Must(t, err)
	out := map[string]string{} // the rack of each node that is out
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		rack, name := fields[1], fields[2]
		if fields[0] == "back" {
			delete(out, name)
			continue
		}
		out[name] = rack
		inRack := 0
		for _, other := range out {
			if other == rack {
				inRack++
			}
		}
		if got.permits++; rack == "agents" {
			got.ofAgents++
		}
		got.mostInFleet, got.mostInRack = max(got.mostInFleet, len(out)), max(got.mostInRack, inRack)
	}
	return got
}
