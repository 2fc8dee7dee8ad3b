// Package store keeps all that an aggregator must not lose, in three JetStream
// streams: the log of reports, keyed records, and blobs. It is the same code on
// the embedded server and on a cluster.
//
// It creates no JetStream consumers. Readers fetch by sequence number and keep
// their own position, so there is nothing to fail over when a server dies.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodecast/nodecast/common/bus"
)

// The errors that callers act on. After any other error from a write, the
// write may or may not have happened.
var (
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("changed by someone else")
	ErrFull     = errors.New("the disk is full")
)

// RecordStream is the stream of records.
const RecordStream = "NODECAST_RECORDS"

// Streams names all the streams.
func Streams() []string { return []string{RecordStream, blobStream, reportStream} }

const (
	reportStream, reportSubject = "NODECAST_REPORTS", "nodecast.reports"
	recordRoot                  = "nodecast.record."
	blobStream, blobRoot        = "NODECAST_BLOBS", "nodecast.blob."

	// MaxValue bounds a record or a batch of reports, in bytes, under NATS's usual payload of 1 MiB.
	MaxValue = 900 << 10

	// Reports and blobs leave room for records, and for JetStream to copy a few
	// blocks as it shrinks them. Records stop short of a write that would fail.
	bulkRoom, recordRoom = 64 << 20, 2 << 20

	// attemptTimeout is the wait for one answer; a request sent to a server that has died gets none.
	attemptTimeout = 2 * time.Second
	// patience is how long a call keeps trying. A JetStream election takes up to 9 s.
	patience = 20 * time.Second
)

// Options say how the streams are kept.
type Options struct {
	Replicas int
	// Reports are dropped, oldest first, past either of these.
	ReportAge   time.Duration
	ReportBytes int64
	// Room, if set, returns ErrFull unless the server's disk has some bytes free.
	Room func(need uint64) error
}

// Store is a connection to the streams.
type Store struct {
	conn *nats.Conn
	js   jetstream.JetStream
	opt  Options
}

// New uses the streams behind a connection. See Prepare.
func New(conn *nats.Conn, opt Options) (*Store, error) {
	js, err := jetstream.New(conn)
	if opt.Room == nil {
		opt.Room = func(uint64) error { return nil }
	}
	return &Store{conn: conn, js: js, opt: opt}, err
}

func (s *Store) reportConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: reportStream, Subjects: []string{reportSubject}, Replicas: s.opt.Replicas, AllowDirect: true,
		MaxAge: s.opt.ReportAge, MaxBytes: s.opt.ReportBytes,
	}
}

// configs has the stream of records first.
func (s *Store) configs() []jetstream.StreamConfig {
	return []jetstream.StreamConfig{
		{Name: RecordStream, Subjects: []string{recordRoot + ">"}, Replicas: s.opt.Replicas, AllowDirect: true, MaxMsgsPerSubject: 1, AllowMsgTTL: true},
		{Name: blobStream, Subjects: []string{blobRoot + "*"}, Replicas: s.opt.Replicas, AllowDirect: true},
		s.reportConfig(),
	}
}

// Prepare creates the streams, or brings their settings up to date.
func (s *Store) Prepare(ctx context.Context) error {
	for _, config := range s.configs() {
		err := retry(ctx, func(ctx context.Context) error {
			// An update writes to the disk even if it changes nothing, and the disk may be full.
			if stream, err := s.js.Stream(ctx, config.Name); err == nil && sameLimits(stream.CachedInfo().Config, config) {
				return nil
			}
			_, err := s.js.CreateOrUpdateStream(ctx, config)
			return err
		})
		if err != nil {
			return fmt.Errorf("preparing JetStream stream %s with %d replicas: %w", config.Name, config.Replicas, err)
		}
	}
	return nil
}

func sameLimits(has, wants jetstream.StreamConfig) bool {
	return has.Replicas == wants.Replicas && has.MaxAge == wants.MaxAge && max(has.MaxBytes, 0) == wants.MaxBytes
}

// passing reports whether an error is of the kind that an election or a reconnect causes.
func passing(err error) bool {
	// A cluster that has just started says that it has no peers to place a stream on.
	const noPeers, writeInFlight = 10005, 10164
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.Code == 503 && api.ErrorCode != storeFailed || api.Code == 429 || api.ErrorCode == noPeers ||
			api.ErrorCode == writeInFlight || api.ErrorCode == duplicateInFlight || api.ErrorCode == streamOffline
	}
	return !errors.Is(err, ErrNotFound) && !errors.Is(err, nats.ErrConnectionClosed) && !errors.Is(err, nats.ErrMaxPayload)
}

// Codes from nats-server's errors.json that nats.go does not name.
const storeFailed, streamOffline, duplicateInFlight = 10077, 10118, 10158

// retry calls attempt until it succeeds, fails for good, or patience runs out.
func retry(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	wait := bus.Backoff{First: 20 * time.Millisecond, Longest: 400 * time.Millisecond}
	for {
		once, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := attempt(once)
		cancel()
		if err == nil || !passing(err) || !bus.Sleep(ctx, wait.Next()) {
			return err
		}
	}
}

// publish stores a message once, however often it must be sent, and returns its sequence number.
func (s *Store) publish(ctx context.Context, msg *nats.Msg) (seq uint64, err error) {
	need := uint64(bulkRoom)
	if strings.HasPrefix(msg.Subject, recordRoot) {
		need = recordRoom
	}
	if err := s.opt.Room(need); err != nil {
		return 0, err
	}
	if msg.Header == nil {
		msg.Header = nats.Header{}
	}
	msg.Header.Set(jetstream.MsgIDHeader, rand.Text())
	err = retry(ctx, func(ctx context.Context) error {
		ack, err := s.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
		if err == nil {
			seq = ack.Sequence
		}
		return err
	})
	return seq, err
}

// withStream retries an operation on a stream.
func (s *Store) withStream(ctx context.Context, name string, do func(context.Context, jetstream.Stream) error) error {
	return retry(ctx, func(ctx context.Context) error {
		stream, err := s.js.Stream(ctx, name)
		if err != nil {
			return err
		}
		return do(ctx, stream)
	})
}

func (s *Store) purge(ctx context.Context, name string, which jetstream.StreamPurgeOpt) error {
	return s.withStream(ctx, name, func(ctx context.Context, stream jetstream.Stream) error { return stream.Purge(ctx, which) })
}

func (s *Store) state(ctx context.Context, name string) (state jetstream.StreamState, err error) {
	err = s.withStream(ctx, name, func(_ context.Context, stream jetstream.Stream) error {
		state = stream.CachedInfo().State
		return nil
	})
	return state, err
}
