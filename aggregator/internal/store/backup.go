package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/nodecast/nodecast/common/durable"
)

// A backup is a sealed header with no payload, then a zstd stream of CBOR
// items: a preface, changes in the order in which to replay them, and an end.
var backupFormat = durable.Format[item]{Name: "backup", Version: 1}

type itemKind uint8

const (
	itemPreface  itemKind = iota + 1 // Data is the caller's
	itemRecord                       // Name is its subject; no Data means deleted
	itemBlob                         // Name, Time and Data
	itemBlobGone                     // Name
	itemReports                      // Seq and Data
	itemEnd                          // Seq is the position of the log
)

type item struct {
	_    struct{} `cbor:",toarray"`
	Kind itemKind
	Name string
	Seq  uint64
	Time int64 // in nanoseconds
	Data []byte
}

// maxPasses bounds a backup's chase of a store whose blobs keep changing.
const maxPasses = 20

// Contents describes a backup.
type Contents struct {
	Preface                 []byte
	Time                    time.Time
	Records, Blobs, Bundles int
}

func (c *Contents) count(it *item) {
	switch {
	case it.Kind == itemPreface:
		c.Preface, c.Time = it.Data, time.Unix(0, it.Time)
	case it.Kind == itemRecord && len(it.Data) > 0:
		c.Records++
	case it.Kind == itemBlob:
		c.Blobs++
	case it.Kind == itemReports:
		c.Bundles++
	}
}

// Backup copies a store that may be in use. It follows the changes made while
// it runs until a pass meets no new blob, so that what it holds is the store as
// it was at one moment: the records, the blobs they name, and the reports since.
func (s *Store) Backup(ctx context.Context, w io.Writer, preface []byte) (contents Contents, err error) {
	if _, err := w.Write(backupFormat.Seal(nil)); err != nil {
		return contents, err
	}
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return contents, err
	}
	encoder := cbor.NewEncoder(compressed)
	err = s.export(ctx, preface, func(it item) error {
		contents.count(&it)
		return encoder.Encode(&it)
	})
	return contents, errors.Join(err, compressed.Close())
}

func (s *Store) export(ctx context.Context, preface []byte, write func(item) error) error {
	if err := write(item{Kind: itemPreface, Time: time.Now().UnixNano(), Data: preface}); err != nil {
		return err
	}
	records := cursor{Store: s, stream: RecordStream, filter: recordRoot + ">"}
	reports := cursor{Store: s, stream: reportStream, filter: reportSubject}
	for range maxPasses {
		settled := true
		err := records.drain(ctx, func(m message) error {
			switch kindOf(m.subject) {
			case restorationFormat.Name:
				return nil
			case manifestFormat.Name:
				settled = false
				return s.exportBlob(ctx, m, write)
			}
			return write(item{Kind: itemRecord, Name: m.subject, Data: m.data})
		})
		if err != nil {
			return err
		}
		position, err := s.LastPosition(ctx)
		if err == nil {
			err = reports.drain(ctx, func(m message) error { return write(item{Kind: itemReports, Seq: m.seq, Data: m.data}) })
		}
		if err != nil {
			return err
		}
		if settled {
			return write(item{Kind: itemEnd, Seq: max(position, reports.position)})
		}
	}
	return errors.New("the store changes faster than it can be copied; write the backup to a faster disk")
}

func kindOf(subject string) string {
	kind, _, _ := strings.Cut(strings.TrimPrefix(subject, recordRoot), ".")
	return kind
}

func (s *Store) exportBlob(ctx context.Context, m message, write func(item) error) error {
	e, err := s.manifests().entry(m)
	if err != nil {
		return err
	}
	data, err := s.Blob(ctx, e.Key)
	if e.Value == nil || errors.Is(err, ErrNotFound) {
		return write(item{Kind: itemBlobGone, Name: e.Key})
	} else if err != nil {
		return err
	}
	return write(item{Kind: itemBlob, Name: e.Key, Time: e.Value.Time.UnixNano(), Data: data})
}

// readBackup visits a backup's items, and fails unless it is whole.
func readBackup(r io.Reader, visit func(*item) error) error {
	var header bytes.Buffer
	if _, err := header.ReadFrom(io.LimitReader(r, int64(len(backupFormat.Seal(nil))))); err != nil {
		return err
	}
	if _, err := backupFormat.Unseal(header.Bytes()); err != nil {
		return err
	}
	compressed, err := zstd.NewReader(r, zstd.WithDecoderMaxWindow(64<<20), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer compressed.Close()
	decoder := cbor.NewDecoder(compressed)
	for n, ended := 1, false; ; n++ {
		var it item
		switch err := decoder.Decode(&it); {
		case ended && errors.Is(err, io.EOF): // by now zstd has checked its checksum
			return nil
		case err != nil:
			return fmt.Errorf("%w or cut short at item %d: %w", durable.ErrDamaged, n, err)
		case ended || (n == 1) != (it.Kind == itemPreface) || it.Kind == itemRecord && !strings.HasPrefix(it.Name, recordRoot):
			return fmt.Errorf("%w: item %d is out of place", durable.ErrDamaged, n)
		}
		if err := visit(&it); err != nil {
			return err
		}
		ended = it.Kind == itemEnd
	}
}

// Inspect reads a whole backup, and fails if any of it is damaged.
func Inspect(r io.Reader) (contents Contents, err error) {
	err = readBackup(r, func(it *item) error {
		contents.count(it)
		return nil
	})
	return contents, err
}
