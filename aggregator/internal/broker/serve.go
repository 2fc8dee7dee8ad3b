package broker

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/nodecast/nodecast/aggregator/internal/access"
	"github.com/nodecast/nodecast/aggregator/internal/gate"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// Logins wait mostly on a read of the store, so several run at once.
	loginWorkers = 16
	// A login is dropped unanswered once the server has stopped waiting for it;
	// otherwise a whole fleet's reconnecting would keep the queue stale for ever.
	loginLife, loginQueue = 4 * time.Second, 4096
)

// Handler answers a request from a node whose name NATS has verified. Its
// error reaches the node as a wire.Refusal. Handlers run concurrently.
type Handler[Request, Reply any] = func(ctx context.Context, node string, request *Request) (*Reply, error)

// Serve answers nodes' requests of one verb until ctx ends. Any one aggregator
// is asked. It returns once it is listening.
func Serve[Request, Reply any](ctx context.Context, b *Broker, verb wire.Verb, handle Handler[Request, Reply]) error {
	return nodeService(verb, handle).Start(ctx, b.gate)
}

// ServeAsLeader is Serve for requests that only the leader answers. No answer
// leaves after the term has run out.
func ServeAsLeader[Request, Reply any](term *Term, verb wire.Verb, handle Handler[Request, Reply]) error {
	service := nodeService(verb, handle)
	service.Sole = term.Held
	return service.Start(term.ctx, term.broker.gate)
}

func nodeService[Request, Reply any](verb wire.Verb, handle Handler[Request, Reply]) gate.Service[Request, Reply] {
	return gate.Service[Request, Reply]{Verb: verb, Handle: func(ctx context.Context, sender wire.Sender, request *Request) (*Reply, error) {
		node, err := sender.Node()
		if err != nil {
			return nil, err
		}
		return handle(ctx, node, request)
	}}
}

func (b *Broker) access(credential string) *wire.Access {
	return &wire.Access{Credential: credential, Roots: b.Secrets().Roots(), Servers: b.Advertised()}
}

func (b *Broker) join(ctx context.Context, sender wire.Sender, request *wire.JoinRequest) (*wire.Access, error) {
	key, ok := strings.CutPrefix(string(sender), string(wire.Applicant("")))
	if !ok {
		return nil, errors.New("this connection belongs to a node that has already joined")
	}
	credential, replaced, err := b.Registry.Enrol(ctx, time.Now(), request, key)
	if err != nil {
		b.complaints.Warn().Err(err).Msg("refused a host that asked to join")
		return nil, err
	}
	b.log.Info().Str("node", request.Node).Str("token", access.TokenID(request.Secret)).Bool("replaced", replaced).Msg("joined")
	if replaced {
		b.disconnectNode(ctx, wire.SenderOf(request.Node))
	}
	return b.access(credential), nil
}

func (b *Broker) refresh(ctx context.Context, node string, request *wire.RefreshRequest) (*wire.Access, error) {
	credential, err := b.Registry.Renew(ctx, time.Now(), node, request)
	return b.access(credential), err
}

func (b *Broker) disconnectNode(ctx context.Context, sender wire.Sender) {
	if err := b.disconnect(ctx, string(sender), ""); err != nil && ctx.Err() == nil {
		b.log.Error().Err(err).Str("node", string(sender)).Msg("cannot close a node's connections")
	}
}

// answerLogins serves the auth callout until ctx ends.
func (b *Broker) answerLogins(ctx context.Context) error {
	type login struct {
		*nats.Msg
		deadline time.Time
	}
	callout := access.Callout{Registry: b.Registry, Barred: b.gate.Barred}
	refusals := sampled(b.log)
	answer := func(l login) {
		ctx, cancel := context.WithDeadline(ctx, l.deadline)
		defer cancel()
		if ctx.Err() != nil {
			return
		}
		signed, err := callout.Answer(ctx, time.Now(), l.Data)
		if err := errors.Join(err, l.Respond(signed)); err != nil {
			refusals.Warn().Err(err).Msg("refused a NATS connection")
		}
	}
	logins := make(chan login, loginQueue)
	for range loginWorkers {
		b.running.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case l := <-logins:
					answer(l)
				}
			}
		})
	}
	_, err := b.store.QueueSubscribe(server.AuthCalloutSubject, gate.Queue, func(msg *nats.Msg) {
		select {
		case logins <- login{msg, time.Now().Add(loginLife)}:
		default:
			_ = msg.Respond(nil) // an empty answer refuses, as a lost one does; the node tries again
		}
	})
	return err
}
