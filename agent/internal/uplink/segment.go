package uplink

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"os"

	"github.com/nodecast/nodecast/common/durable"
)

// A segment is a file of durable records: a sealed header, then encoded reports.
var segmentFormat = durable.Format[struct{}]{Name: "spool", Version: 1}

// segment is what is known of one file of the spool.
type segment struct {
	id      uint64
	size    int64 // up to the end of its last whole report
	pending int   // reports that have no receipt
}

// scan finds the reports in part of a segment.
type scan struct {
	data []byte
	// damaged is set once bytes were skipped that are not just a torn end.
	damaged bool
}

// reports yields each whole report with the offset of its end, stepping over damage.
func (s *scan) reports() iter.Seq2[[]byte, int64] {
	return func(yield func([]byte, int64) bool) {
		for rest := s.data; len(rest) > 0; {
			payload, next, err := durable.NextRecord(rest)
			switch {
			case errors.Is(err, durable.ErrTorn):
				return
			case err != nil:
				s.damaged, next = true, rest[1:]
			case len(payload) == 0: // a run of zeros, as a power cut can leave
				s.damaged = true
			case bytes.HasPrefix(payload, []byte("nodecast ")):
				if _, err := segmentFormat.Unseal(payload); err != nil {
					s.damaged = true
					return
				}
			case !yield(payload, int64(len(s.data)-len(next))):
				return
			}
			rest = next
		}
	}
}

// readPart reads a file from one offset up to another, or up to its end if that comes first.
func readPart(path string, from, to int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data := make([]byte, to-from)
	n, err := f.ReadAt(data, from)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], errors.Join(err, f.Close())
}

// overwrite replaces a small file's content in place. Truncating it first, as
// os.WriteFile does, would make ext4 and XFS flush it to disk on every close.
func overwrite(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Truncate(int64(len(data))), f.Close())
}
