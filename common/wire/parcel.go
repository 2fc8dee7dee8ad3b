package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

// Parcel is one message of encoded reports from one node: a version byte, the
// time of sending by the node's clock as 8 little-endian bytes, then each
// report after its length as a uvarint. Reports can wait in a spool for days,
// so it is the time of sending that shows how wrong a node's clock is.
type Parcel []byte

const parcelVersion, parcelHead = 1, 9

// NewParcel starts an empty parcel.
func NewParcel(sent Millis) Parcel {
	return binary.LittleEndian.AppendUint64(append(make(Parcel, 0, 512), parcelVersion), uint64(sent))
}

// Add returns the parcel with one more encoded report.
func (p Parcel) Add(report []byte) Parcel {
	return append(binary.AppendUvarint(p, uint64(len(report))), report...)
}

// Fits reports whether the parcel has room for a report.
func (p Parcel) Fits(report []byte) bool {
	return len(p)+binary.MaxVarintLen32+len(report) <= MaxMessage
}

// Check counts the reports of a parcel as it was received, without decoding
// them. Sent and Reports may be called only if it succeeds.
func (p Parcel) Check() (reports int, err error) {
	if len(p) <= parcelHead || p[0] != parcelVersion {
		return 0, errors.New("not a parcel of reports")
	}
	if err := checkSize(p, MaxMessage); err != nil {
		return 0, err
	}
	for rest := p[parcelHead:]; len(rest) > 0; reports++ {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(len(rest)-n) {
			return 0, fmt.Errorf("report %d of the parcel is cut short", reports+1)
		}
		if size > MaxReport || reports == MaxParcel {
			return 0, fmt.Errorf("%w: a parcel holds %d reports of %d bytes", ErrTooLarge, MaxParcel, MaxReport)
		}
		rest = rest[n+int(size):]
	}
	return reports, nil
}

// Sent is when the parcel was sent, by the node's clock.
func (p Parcel) Sent() Millis { return Millis(binary.LittleEndian.Uint64(p[1:])) }

// Reports yields the encoded reports, which share the parcel's memory.
func (p Parcel) Reports() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := p[parcelHead:]; len(rest) > 0; {
			size, n := binary.Uvarint(rest)
			end := n + int(size)
			if !yield(rest[n:end:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// Receipt is the answer to a parcel. A sender keeps its reports after any
// receipt but Stored and Malformed, including one it does not know.
type Receipt string

// The receipts.
const (
	Stored    Receipt = "stored"    // on disk, or on a quorum of disks
	Malformed Receipt = "malformed" // sending it again is no use
	Throttled Receipt = "throttled" // the node is past its own rate
	Busy      Receipt = "busy"      // the fleet is catching up; a single report may still get through
	Unstored  Receipt = "unstored"  // JetStream did not take it
)
