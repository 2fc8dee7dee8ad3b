package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	// pollInterval bounds the delay when a nudge is lost, or came before a replica had the message.
	pollInterval = 500 * time.Millisecond
	// auditInterval is how often an idle reader checks that its stream was not replaced.
	auditInterval = 10 * time.Second
)

// step passes the stream's next message, whatever its subject, and visits it if it matches the filter.
// To answer for a page of records, the server walks every subject that matches, even when none is new.
func (c *cursor) step(ctx context.Context, visit func(message) error) (more bool, err error) {
	request, err := json.Marshal(server.JSApiMsgGetRequest{Seq: c.position + 1, NextFor: ">"})
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	msg, err := c.conn.RequestWithContext(ctx, fmt.Sprintf(server.JSDirectMsgGetT, c.stream), request)
	if err != nil || msg.Header.Get("Status") != "" {
		return false, err // the next poll asks again
	}
	m, err := directMessage(msg)
	if err != nil {
		return false, err
	}
	if strings.HasPrefix(m.subject, strings.TrimSuffix(c.filter, "*")) {
		if err := visit(m); err != nil {
			return false, visitError{err}
		}
	}
	c.position = m.seq
	return true, nil
}

// catchUp is drain that leaves the cursor at what was the end of the stream, past the messages that do not match.
func (c *cursor) catchUp(ctx context.Context, visit func(message) error) error {
	end, err := c.rewindIfReplaced(ctx)
	if err == nil {
		err = c.drain(ctx, visit)
	}
	if err == nil && c.stream == RecordStream {
		c.position = max(c.position, end)
	}
	return err
}

// rewindIfReplaced starts again if the stream is shorter than what was read of it, and gives its end.
func (c *cursor) rewindIfReplaced(ctx context.Context) (end uint64, err error) {
	state, err := c.state(ctx, c.stream)
	if err == nil && state.LastSeq < c.position {
		c.position = 0
	}
	return state.LastSeq, err
}

func nudgeSubject(topic string) string { return "nodecast.changed." + topic }

// nudge wakes the followers of a topic on every aggregator.
func (s *Store) nudge(topic string) {
	_ = s.conn.Publish(nudgeSubject(topic), nil) // followers also poll
}

// follow visits what is stored, calls ready, then visits messages as they come.
// It waits out any outage, and ends only with ctx or an error from visit or ready.
func (c *cursor) follow(ctx context.Context, topic string, visit func(message) error, ready func() error) error {
	nudged := make(chan struct{}, 1)
	sub, err := c.conn.Subscribe(nudgeSubject(topic), func(*nats.Msg) {
		select {
		case nudged <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // it fails only if the connection has closed
	poll, audit := time.NewTicker(pollInterval), time.NewTicker(auditInterval)
	defer poll.Stop()
	defer audit.Stop()
	for caughtUp, steps := false, 0; ctx.Err() == nil; {
		var more bool
		switch {
		case !caughtUp:
			if err = c.catchUp(ctx, visit); err == nil {
				caughtUp = true
				if err := ready(); err != nil {
					return err
				}
			}
		case c.stream != RecordStream:
			more, err = c.advance(ctx, visit)
		case steps < pageMessages:
			more, err = c.step(ctx, visit)
		default: // a long backlog is quicker by pages
			err = c.catchUp(ctx, visit)
		}
		if own, ok := errors.AsType[visitError](err); ok {
			return own.error
		}
		if c.conn.IsClosed() {
			return nats.ErrConnectionClosed
		}
		if steps++; more && err == nil {
			continue
		}
		steps = 0
		select {
		case <-ctx.Done():
		case <-nudged:
		case <-poll.C:
		case <-audit.C:
			once, cancel := context.WithTimeout(ctx, attemptTimeout)
			_, _ = c.rewindIfReplaced(once) // the next audit tries again
			cancel()
		}
	}
	return ctx.Err()
}
