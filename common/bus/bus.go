// Package bus is the policy for connecting to NATS: whom to trust, how long to
// wait and how to try again. Nothing is buffered while a connection is down,
// since a request that is delivered late is worse than one that failed.
package bus

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/nodecast/nodecast/common/wire"
)

// Identity is who a client says it is. It proves it by signing the server's nonce.
type Identity struct {
	Key            nkeys.KeyPair
	User, Password string
}

// Dial connects over TLS to any of the servers, which are host:port.
func Dial(servers []string, trust func() Trust, id Identity, policy ...nats.Option) (*nats.Conn, error) {
	public, err := id.Key.PublicKey()
	if err != nil {
		return nil, err
	}
	urls := "tls://" + strings.Join(servers, ",tls://")
	conn, err := nats.Connect(urls, append([]nats.Option{
		nats.Secure(TLS(trust)), nats.Nkey(public, id.Key.Sign), nats.UserInfo(id.User, id.Password),
		nats.ReconnectBufSize(-1), nats.NoCallbacksAfterClientClose(),
		// The default handler prints to stderr. What matters also fails a request.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, policy...)...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS at %s: %w", strings.Join(servers, ", "), err)
	}
	return conn, nil
}

// AsAggregator is the policy of an aggregator: never give up, and leave a
// frozen server within six seconds, so that failover ends within fifteen.
func AsAggregator(o *nats.Options) error {
	o.MaxReconnect = -1
	o.IgnoreAuthErrorAbort = true
	o.ReconnectWait, o.ReconnectJitterTLS = 250*time.Millisecond, 250*time.Millisecond
	o.PingInterval, o.MaxPingsOut = 2*time.Second, 2
	o.Timeout, o.FlusherTimeout = 4*time.Second, 5*time.Second
	return nil
}

// Refused reports whether a server was reached, and turned the client away.
func Refused(err error) bool {
	// While connecting, nats.go passes on the server's words without a sentinel.
	return err != nil && (errors.Is(err, nats.ErrAuthorization) || strings.Contains(strings.ToLower(err.Error()), nats.AUTHORIZATION_ERR))
}

// Ask sends a request and decodes its answer into reply. An aggregator's
// refusal is a wire.Refusal.
func Ask(ctx context.Context, conn *nats.Conn, subject string, request, reply any) error {
	data, err := wire.Encode(request)
	if err != nil {
		return err
	}
	answer, err := conn.RequestWithContext(ctx, subject, data)
	if err != nil {
		return err
	}
	return wire.DecodeReply(answer.Data, reply)
}

// Backoff spaces out attempts, at random so that a fleet does not move in step.
type Backoff struct {
	First, Longest time.Duration
	ceiling        time.Duration
}

// Next is the time to wait: from a quarter to the whole of a ceiling that doubles each time.
func (b *Backoff) Next() time.Duration {
	b.ceiling = min(max(b.First, 2*b.ceiling), b.Longest)
	return b.ceiling - rand.N(b.ceiling*3/4)
}

// Reset starts again from the shortest wait.
func (b *Backoff) Reset() { b.ceiling = 0 }

// Sleep waits, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
