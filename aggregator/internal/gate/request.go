package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/nodecast/nodecast/common/wire"
)

const (
	// maxRequests bounds the requests being handled at once, to ten times one node's burst.
	maxRequests = 1024
	// requestLife is longer than any node waits for an answer.
	requestLife = 15 * time.Second
)

// Service answers the requests of one verb.
type Service[Request, Reply any] struct {
	Verb   wire.Verb
	Handle func(ctx context.Context, sender wire.Sender, request *Request) (*Reply, error)
	// Sole, if set, makes every aggregator that serves the verb hear every
	// request, and answer only while Sole holds. Otherwise any one is asked.
	Sole func() bool
}

// Start serves until ctx ends. It returns once the server knows of the subscription.
func (s Service[Request, Reply]) Start(ctx context.Context, g *Gate) error {
	queue := Queue
	if s.Sole != nil {
		queue = ""
	}
	sub, err := g.conn.QueueSubscribe(wire.AnySender.Asks(s.Verb), queue, func(msg *nats.Msg) { s.dispatch(ctx, g, msg) })
	if err != nil {
		return fmt.Errorf("serving %s requests: %w", s.Verb, err)
	}
	context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() }) // it fails only if the connection has closed
	_ = g.conn.FlushTimeout(time.Second)                     // if the connection is down, it subscribes on its return
	return nil
}

func (s Service[Request, Reply]) dispatch(ctx context.Context, g *Gate, msg *nats.Msg) {
	silent := func() bool { return ctx.Err() != nil || s.Sole != nil && !s.Sole() }
	respond := func(reply *Reply, failure error) {
		if data, err := wire.EncodeReply(reply, failure); err != nil {
			g.log.Error().Err(err).Str("verb", string(s.Verb)).Msg("cannot encode a reply")
		} else if !silent() {
			g.answer(msg.Reply, data)
		}
	}
	sender, v := g.screen(time.Now(), msg, g.asks, askCost)
	if v == throttled {
		respond(nil, errors.New("this node has made too many requests; try again later"))
	}
	if v != allowed || silent() {
		return
	}
	request := new(Request)
	if err := wire.Decode(msg.Data, request); err != nil {
		g.malformed.Add(1)
		respond(nil, fmt.Errorf("malformed %s request: %w", s.Verb, err))
		return
	}
	select {
	case g.working <- struct{}{}:
		go func() {
			defer func() { <-g.working }()
			ctx, cancel := context.WithTimeout(ctx, requestLife)
			defer cancel()
			respond(s.Handle(ctx, sender, request))
		}()
	default:
		respond(nil, errors.New("the aggregator is busy; try again later"))
	}
}
