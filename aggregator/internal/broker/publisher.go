package broker

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// publishWindow is the reports that may await a receipt: a quarter of a second's worth at full speed.
	publishWindow = 8192
	resendAfter   = 5 * time.Second
)

// Publisher sends reports for any number of simulated nodes over a few shared
// connections. They pass through the gate as real ones do, limits and receipts
// included. It is safe for concurrent use.
type Publisher struct {
	link   *Link
	conns  []*nats.Conn
	seed   maphash.Seed
	window chan struct{}
	stop   context.CancelFunc

	mu       sync.Mutex
	sent     uint64
	awaiting map[uint64]shipment
	refused  error
}

type shipment struct {
	sender wire.Sender
	report []byte
	at     time.Time
}

// NewPublisher connects to the NATS that `serve` uses on a state folder.
func NewPublisher(ctx context.Context, state string, connections int) (*Publisher, error) {
	link, err := Attach(ctx, state)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	p := &Publisher{link: link, seed: maphash.MakeSeed(), window: make(chan struct{}, publishWindow), stop: stop, awaiting: map[uint64]shipment{}}
	for i := range max(connections, 1) {
		conn, err := link.dial(secrets.RoleGate)
		if err == nil {
			p.conns = append(p.conns, conn)
			_, err = conn.Subscribe(p.inbox(wire.AnySender, i)+"*", p.receive)
		}
		if err != nil {
			p.Close()
			return nil, err
		}
	}
	go p.resend(ctx)
	return p, nil
}

func (p *Publisher) inbox(sender wire.Sender, conn int) string {
	return sender.Inbox() + "." + p.link.name + "-" + strconv.Itoa(conn) + "."
}

// Publish sends a report, and waits only if too many lack a receipt. The caller sets Epoch and Seq.
func (p *Publisher) Publish(ctx context.Context, node string, r *wire.Report) error {
	report, err := wire.EncodeReport(r)
	if err := errors.Join(err, wire.CheckName(node)); err != nil {
		return err
	}
	select {
	case p.window <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	s := shipment{sender: wire.SenderOf(node), report: report, at: time.Now()}
	p.mu.Lock()
	p.sent++
	id := p.sent
	p.awaiting[id] = s
	p.mu.Unlock()
	p.ship(id, s)
	return nil
}

// ship keeps each node on one connection, so that its reports stay in order.
func (p *Publisher) ship(id uint64, s shipment) {
	i := int(maphash.String(p.seed, string(s.sender)) % uint64(len(p.conns)))
	parcel := wire.NewParcel(wire.At(s.at)).Add(s.report)
	_ = p.conns[i].PublishRequest(s.sender.Reports(), p.inbox(s.sender, i)+strconv.FormatUint(id, 10), parcel) // resend tries again
}

func (p *Publisher) receive(msg *nats.Msg) {
	id, err := strconv.ParseUint(msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:], 10, 64)
	malformed := wire.Receipt(msg.Data) == wire.Malformed
	if err != nil || !malformed && wire.Receipt(msg.Data) != wire.Stored {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if s, ok := p.awaiting[id]; ok {
		delete(p.awaiting, id)
		<-p.window
		if malformed {
			p.refused = fmt.Errorf("a report of %s was refused as malformed", s.sender)
		}
	}
}

func (p *Publisher) resend(ctx context.Context) {
	for bus.Sleep(ctx, time.Second) {
		now, due := time.Now(), map[uint64]shipment{}
		p.mu.Lock()
		for id, s := range p.awaiting {
			if now.Sub(s.at) > resendAfter {
				s.at = now
				p.awaiting[id], due[id] = s, s
			}
		}
		p.mu.Unlock()
		for id, s := range due {
			p.ship(id, s)
		}
	}
}

// Flush waits until every report has been stored.
func (p *Publisher) Flush(ctx context.Context) error {
	for len(p.window) > 0 {
		if !bus.Sleep(ctx, 5*time.Millisecond) {
			return fmt.Errorf("%d reports are not stored yet: %w", len(p.window), ctx.Err())
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.refused
}

// Close disconnects, dropping what Flush has not waited for.
func (p *Publisher) Close() {
	p.stop()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.link.Close()
}
