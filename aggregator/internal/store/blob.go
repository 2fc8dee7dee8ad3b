package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodecast/nodecast/common/durable"
)

// abandonedAfter is how long after its last chunk an unfinished blob is swept away.
const abandonedAfter = 10 * time.Minute

// manifest is the record that makes a run of chunks a blob. It is written
// last, so a blob is replaced whole or not at all.
type manifest struct {
	Subject string // of its chunks
	First   uint64 // the sequence number of the first
	Size    int64
	Sum     uint32 // CRC-32
	Time    time.Time
}

var manifestFormat = durable.Format[manifest]{Name: "blob", Version: 1}

func (s *Store) manifests() *Table[manifest] { return NewTable(s, manifestFormat) }

// BlobInfo describes a blob.
type BlobInfo struct {
	Name string
	Size int64
	Time time.Time // when it was written
}

// PutBlob stores data of any size under a name. Once it returns, the blob is synced to disk.
func (s *Store) PutBlob(ctx context.Context, name string, data io.Reader) error {
	return s.putBlob(ctx, name, data, time.Now())
}

func (s *Store) putBlob(ctx context.Context, name string, data io.Reader, at time.Time) error {
	m := manifest{Subject: blobRoot + rand.Text(), Time: at}
	if err := s.writeChunks(ctx, &m, data); err != nil {
		s.dropChunks(ctx, m.Subject)
		return fmt.Errorf("storing %q: %w", name, err)
	}
	var old manifest
	err := s.manifests().Change(ctx, name, func(stored *manifest) error {
		old, *stored = *stored, m
		return nil
	})
	if err == nil && old.Subject != m.Subject {
		s.dropChunks(ctx, old.Subject)
	}
	return err
}

func (s *Store) writeChunks(ctx context.Context, m *manifest, data io.Reader) error {
	var chunk bytes.Buffer
	for {
		chunk.Reset()
		if n, err := chunk.ReadFrom(io.LimitReader(data, MaxValue)); n == 0 || err != nil {
			return err
		}
		seq, err := s.publish(ctx, &nats.Msg{Subject: m.Subject, Data: chunk.Bytes()})
		if err != nil {
			return err
		}
		if m.Size == 0 {
			m.First = seq
		}
		m.Size += int64(chunk.Len())
		m.Sum = crc32.Update(m.Sum, crc32.IEEETable, chunk.Bytes())
	}
}

func (s *Store) dropChunks(ctx context.Context, subject string) {
	if subject != "" {
		_ = s.purge(ctx, blobStream, jetstream.WithPurgeSubject(subject)) // Sweep removes what this leaves
	}
}

// ReadBlob copies a blob to w. It returns ErrNotFound if there is none, and
// ErrConflict if it was replaced or deleted part of the way through.
func (s *Store) ReadBlob(ctx context.Context, name string, w io.Writer) error {
	m, revision, err := s.manifests().Get(ctx, name)
	if err != nil || m.Size == 0 {
		return err
	}
	var size int64
	var sum uint32
	chunks := cursor{Store: s, stream: blobStream, filter: m.Subject, position: m.First - 1}
	copyChunk := func(chunk message) error {
		size, sum = size+int64(len(chunk.data)), crc32.Update(sum, crc32.IEEETable, chunk.data)
		_, err := w.Write(chunk.data)
		return err
	}
	if buffer, ok := w.(*bytes.Buffer); ok {
		buffer.Grow(int(m.Size))
	}
	for more := true; more && err == nil && size < m.Size; {
		more, err = chunks.advance(ctx, copyChunk)
	}
	// Asking the leader where the blob ends costs a chunk in JSON, so it is kept for a replica that lags.
	if err == nil && size < m.Size {
		err = chunks.drain(ctx, copyChunk)
	}
	if err == nil && (size != m.Size || sum != m.Sum) {
		var now uint64
		if _, now, err = s.manifests().Get(ctx, name); err == nil && now == revision {
			err = fmt.Errorf("%w: its %d bytes of %d do not match their checksum", durable.ErrDamaged, size, m.Size)
		} else if err == nil || errors.Is(err, ErrNotFound) {
			err = ErrConflict
		}
	}
	return s.manifests().about(name, err)
}

// Blob returns a whole blob, or ErrNotFound.
func (s *Store) Blob(ctx context.Context, name string) ([]byte, error) {
	for {
		var data bytes.Buffer
		if err := s.ReadBlob(ctx, name, &data); err == nil {
			return data.Bytes(), nil
		} else if !errors.Is(err, ErrConflict) {
			return nil, err
		}
	}
}

// DeleteBlob removes a blob, if there is one.
func (s *Store) DeleteBlob(ctx context.Context, name string) error {
	m, _, err := s.manifests().Get(ctx, name)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err == nil {
		if err = s.manifests().Delete(ctx, name); err == nil {
			s.dropChunks(ctx, m.Subject)
		}
	}
	return err
}

// Blobs lists the blobs whose names start with a prefix, in order of name.
func (s *Store) Blobs(ctx context.Context, prefix string) ([]BlobInfo, error) {
	entries, err := s.manifests().List(ctx)
	var blobs []BlobInfo
	for _, e := range entries {
		if strings.HasPrefix(e.Key, prefix) {
			blobs = append(blobs, BlobInfo{Name: e.Key, Size: e.Value.Size, Time: e.Value.Time})
		}
	}
	return blobs, err
}

// Sweep removes the chunks that belong to no blob, as a crash leaves them.
func (s *Store) Sweep(ctx context.Context, now time.Time) error {
	var stream jetstream.Stream
	var subjects map[string]uint64
	err := s.withStream(ctx, blobStream, func(ctx context.Context, found jetstream.Stream) error {
		info, err := found.Info(ctx, jetstream.WithSubjectFilter(blobRoot+"*"))
		if err == nil {
			stream, subjects = found, info.State.Subjects
		}
		return err
	})
	if err != nil {
		return err
	}
	entries, err := s.manifests().List(ctx)
	if err != nil {
		return err
	}
	for _, e := range entries {
		delete(subjects, e.Value.Subject)
	}
	for subject := range subjects {
		// A chunk that cannot be fetched has gone by itself, or is left for the next sweep.
		if chunk, err := stream.GetLastMsgForSubject(ctx, subject); err == nil && now.Sub(chunk.Time) > abandonedAfter {
			s.dropChunks(ctx, subject)
		}
	}
	return nil
}
