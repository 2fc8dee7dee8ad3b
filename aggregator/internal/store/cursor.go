package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodecast/nodecast/common/bus"
)

// A page is small enough to cross a network well within attemptTimeout.
const pageMessages, pageBytes = 4096, 4 << 20

// message is one stored message.
type message struct {
	subject string
	seq     uint64
	header  nats.Header
	data    []byte
}

// last asks a stream's leader for the latest message that matches a filter, and
// so sees every acknowledged write. nats.go would ask any replica.
func (s *Store) last(ctx context.Context, stream, filter string) (m message, err error) {
	request, err := json.Marshal(server.JSApiMsgGetRequest{LastFor: filter})
	if err != nil {
		return m, err
	}
	err = retry(ctx, func(ctx context.Context) error {
		answer, err := s.conn.RequestWithContext(ctx, fmt.Sprintf(server.JSApiMsgGetT, stream), request)
		if err != nil {
			return err
		}
		var reply struct {
			Error   *jetstream.APIError
			Message server.StoredMsg
		}
		switch err := json.Unmarshal(answer.Data, &reply); {
		case err != nil:
			return err
		case reply.Error != nil && reply.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
			return ErrNotFound
		case reply.Error != nil:
			return reply.Error
		}
		m = message{subject: reply.Message.Subject, seq: reply.Message.Sequence, data: reply.Message.Data}
		if len(reply.Message.Header) > 0 {
			m.header, err = nats.DecodeHeadersMsg(reply.Message.Header)
		}
		return err
	})
	return m, err
}

// cursor reads the messages of a stream that match a filter, in order.
type cursor struct {
	*Store
	stream, filter string
	position       uint64 // of the last message visited
}

// fetch asks any replica for the next page. A replica may lag, but never
// reorders. If it fails, what it returns is still an unbroken run.
func (c *cursor) fetch(ctx context.Context) (page []message, more bool, err error) {
	request, err := json.Marshal(server.JSApiMsgGetRequest{Seq: c.position + 1, NextFor: c.filter, Batch: pageMessages, MaxBytes: pageBytes})
	if err != nil {
		return nil, false, err
	}
	inbox := c.conn.NewInbox()
	answers := make(chan *nats.Msg, pageMessages+1)
	sub, err := c.conn.ChanSubscribe(inbox, answers)
	if err != nil {
		return nil, false, err
	}
	defer func() { err = errors.Join(err, sub.Unsubscribe()) }()
	if err := c.conn.PublishRequest(fmt.Sprintf(server.JSDirectMsgGetT, c.stream), inbox, request); err != nil {
		return nil, false, err
	}
	for previous := "0"; ; {
		var msg *nats.Msg
		select {
		case msg = <-answers:
		case <-ctx.Done():
			return page, true, ctx.Err()
		}
		switch status := msg.Header.Get("Status"); {
		case status == "404":
			return nil, false, nil
		case status != "" && status != "204":
			return page, true, fmt.Errorf("reading %s: status %s %s", c.stream, status, msg.Header.Get("Description"))
		case msg.Header.Get(server.JSLastSequence) != previous:
			return page, true, fmt.Errorf("reading %s: a message was lost on its way", c.stream)
		case status == "204":
			return page, msg.Header.Get(server.JSNumPending) != "0", nil
		}
		previous = msg.Header.Get(server.JSSequence)
		m, err := directMessage(msg)
		if err != nil {
			return page, true, err
		}
		page = append(page, m)
	}
}

// directMessage reads a replica's answer to a direct get.
func directMessage(msg *nats.Msg) (message, error) {
	seq, err := strconv.ParseUint(msg.Header.Get(server.JSSequence), 10, 64)
	return message{subject: msg.Header.Get(server.JSSubject), seq: seq, header: msg.Header, data: msg.Data}, err
}

// visitError is an error of the caller's own, which is never retried.
type visitError struct{ error }

func (e visitError) Unwrap() error { return e.error }

// advance visits one page, and reports whether there is another.
func (c *cursor) advance(ctx context.Context, visit func(message) error) (more bool, err error) {
	var page []message
	err = retry(ctx, func(ctx context.Context) (err error) {
		if page, more, err = c.fetch(ctx); len(page) > 0 {
			return nil
		}
		return err
	})
	for _, m := range page {
		if err := visit(m); err != nil {
			return false, visitError{err}
		}
		c.position = m.seq
	}
	return more, err
}

// drain visits at least every message that was acknowledged before the call.
func (c *cursor) drain(ctx context.Context, visit func(message) error) error {
	for progress := time.Now(); ; {
		end, err := c.last(ctx, c.stream, c.filter)
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		for more := true; err == nil && more && c.position < end.seq; {
			before := c.position
			if more, err = c.advance(ctx, visit); c.position > before {
				progress = time.Now()
			}
		}
		if err != nil || c.position >= end.seq {
			return err
		}
		// The replica lags, or the message we were making for has been removed.
		if time.Since(progress) > patience || !bus.Sleep(ctx, 20*time.Millisecond) {
			return errors.Join(fmt.Errorf("reading %s: no replica has message %d", c.stream, end.seq), ctx.Err())
		}
	}
}
