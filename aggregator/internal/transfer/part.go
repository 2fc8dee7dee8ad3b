// Package transfer moves history between recorded fleets and a live aggregator.
package transfer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/common/durable"
)

// History travels in parts, so that neither side holds all of it encoded.
const (
	MaxPartBytes = 256 << 20
	partNodes    = 5000    // with their labels and records
	partValues   = 1 << 22 // 32 MiB of means
)

// Part is the stored form of some history.
var Part = durable.Format[live.Recorded]{Name: "history-part", Version: 1}

// Send streams a past as parts, each after its length in 4 bytes, and ends with
// a length of zero. The nodes come first; roll-ups number them across all parts.
func Send(ctx context.Context, w io.Writer, past *live.Past, hours history.Range) error {
	send := func(part *live.Recorded) error {
		data, err := Part.Encode(part)
		if err == nil {
			_, err = w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(data))), data...))
		}
		return err
	}
	for first := 0; first < past.Len(); first += partNodes {
		part := live.Recorded{Signals: past.Signals}
		for id := first; id < min(first+partNodes, past.Len()); id++ {
			profile := past.Of(fleet.ID(id))
			part.Nodes, part.Records = append(part.Nodes, profile), append(part.Records, past.Records[profile.Name]...)
		}
		if err := send(&part); err != nil {
			return err
		}
	}
	err := past.Scan(ctx, hours, history.All, func(hour []history.Rollup) error {
		for rollups := range slices.Chunk(hour, partValues/max(1, len(past.Signals))) {
			if err := send(&live.Recorded{Rollups: rollups}); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		_, err = w.Write(make([]byte, 4))
	}
	return err
}

// receive reads the next part that Send wrote, or nil after the last.
func receive(r io.Reader) (*live.Recorded, error) {
	var size uint32
	err := binary.Read(r, binary.LittleEndian, &size)
	if err == nil && size == 0 {
		return nil, nil
	}
	if size > MaxPartBytes {
		return nil, errors.New("the answer is not an aggregator's history")
	}
	data := make([]byte, size)
	if err == nil {
		_, err = io.ReadFull(r, data)
	}
	if err != nil {
		return nil, fmt.Errorf("the aggregator broke off before the end of its history; see its log: %w", err)
	}
	return Part.Decode(data)
}
