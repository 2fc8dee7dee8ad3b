package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

const reportTopic = "+reports" // no table's kind has a plus sign

var bundleFormat = durable.Format[Bundle]{Name: "reports", Version: 1}

// Bundle is the parcels of many nodes, stored as one message so that they
// share one sync to disk and JetStream keeps no index of nodes. Each is written
// as the time it was received (8 bytes), the lengths of the node's name (2) and
// of the parcel (4), the name and the parcel. Numbers are little-endian.
type Bundle []byte

const entryHead = 14

// Add returns the bundle with a parcel that has been checked.
func (b Bundle) Add(node string, received time.Time, parcel wire.Parcel) Bundle {
	b = binary.LittleEndian.AppendUint64(b, uint64(wire.At(received)))
	b = binary.LittleEndian.AppendUint16(b, uint16(len(node)))
	b = binary.LittleEndian.AppendUint32(b, uint32(len(parcel)))
	return append(append(b, node...), parcel...)
}

// Full reports whether another parcel might not fit.
func (b Bundle) Full() bool { return len(b)+entryHead+wire.MaxName+wire.MaxMessage > MaxValue }

// Delivery is one report as it arrived.
type Delivery struct {
	Node     string    // verified by the broker
	Received time.Time // by the clock of the aggregator that took it
	Sent     time.Time // by the node's clock; Sent less Received is its skew
	Data     []byte    // for wire.DecodeReport
}

// unpack appends the reports of a stored bundle.
func unpack(to []Delivery, sealed []byte) ([]Delivery, error) {
	rest, err := bundleFormat.Unseal(sealed)
	for err == nil && len(rest) > 0 {
		if len(rest) < entryHead {
			return to, durable.ErrDamaged
		}
		nameEnd := entryHead + int(binary.LittleEndian.Uint16(rest[8:]))
		end := nameEnd + int(binary.LittleEndian.Uint32(rest[10:]))
		if end > len(rest) {
			return to, durable.ErrDamaged
		}
		parcel := wire.Parcel(rest[nameEnd:end])
		if _, err := parcel.Check(); err != nil {
			return to, err
		}
		d := Delivery{Node: string(rest[entryHead:nameEnd]), Received: wire.Millis(binary.LittleEndian.Uint64(rest)).Time(), Sent: parcel.Sent().Time()}
		for d.Data = range parcel.Reports() {
			to = append(to, d)
		}
		rest = rest[end:]
	}
	return to, err
}

// Append adds a bundle to the log of reports.
func (s *Store) Append(ctx context.Context, b Bundle) error {
	defer s.nudge(reportTopic)
	_, err := s.publish(ctx, &nats.Msg{Subject: reportSubject, Data: bundleFormat.Seal(b)})
	return err
}

// Batch is the reports of one bundle, so every aggregator sees the same batches.
type Batch struct {
	Position uint64 // pass it to Consume to resume after this batch
	// Reports is reused for the next batch; the Data in it is not.
	Reports []Delivery
	// CaughtUp is set once all that was stored before Consume began has been handled.
	CaughtUp bool
	// Lost counts the batches just before this one that had expired or were damaged.
	Lost uint64
}

// Consume hands every report after a position to handle, in the order stored,
// which is the same for every aggregator. An empty batch marks the moment of
// catching up. It waits out any outage, and returns when ctx ends or handle fails.
func (s *Store) Consume(ctx context.Context, after uint64, handle func(Batch) error) error {
	c := &cursor{Store: s, stream: reportStream, filter: reportSubject, position: after}
	var batch Batch
	return c.follow(ctx, reportTopic, func(m message) (err error) {
		batch.Position, batch.Lost = m.seq, 0
		if c.position > 0 {
			batch.Lost = m.seq - c.position - 1
		}
		if batch.Reports, err = unpack(batch.Reports[:0], m.data); err != nil {
			batch.Lost++
		}
		return handle(batch)
	}, func() error {
		batch.CaughtUp = true
		return handle(Batch{Position: c.position, CaughtUp: true})
	})
}

// Trim drops the reports up to a position, ahead of their expiry.
func (s *Store) Trim(ctx context.Context, position uint64) error {
	if position == 0 {
		return nil // JetStream reads "up to sequence 1" as "everything"
	}
	if err := s.purge(ctx, reportStream, jetstream.WithPurgeSequence(position+1)); err != nil {
		return fmt.Errorf("trimming the log of reports: %w", err)
	}
	return nil
}

// LastPosition is the position that Consume reaches once it has handled all that is stored now.
func (s *Store) LastPosition(ctx context.Context) (uint64, error) {
	state, err := s.state(ctx, reportStream)
	return state.LastSeq, err
}
