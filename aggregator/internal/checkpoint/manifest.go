// Package checkpoint stores the aggregator's state in JetStream, so that a
// restart or a new replica needs only the reports since.
//
// A checkpoint is a set of blobs that never change, a manifest that names
// them, and one record, the head, that names the manifest. Swapping the head
// commits it: a writer that dies, or is no longer the only one, changes nothing.
package checkpoint

import (
	"hash/crc32"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/history"
	"github.com/nodecast/nodecast/aggregator/internal/track"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// Manifest describes a checkpoint. It never changes; the zero value is that of an empty fleet.
type Manifest struct {
	Serial   uint64
	Time     time.Time
	Position uint64 // in the stream of reports
	Heard    wire.Millis
	// Nodes, Names and Counted let a replica check that its own ledger agrees.
	Nodes   int
	Names   uint32
	Counted uint64
	// Imports counts the changes that did not come by the stream of reports.
	Imports  uint64
	Signals  []string
	Shards   []Shard
	Index    history.Index
	Cuts     []StoredCut
	Verdicts []track.Verdict

	blob     string
	revision uint64 // of the head
}

// Shard names the two blobs of a shard of the ledger.
type Shard struct{ Profiles, Tallies string }

// StoredCut names the blob of a past ranking.
type StoredCut struct {
	Time time.Time
	Blob string
}

// head names the latest manifest, and the one before in case that is damaged.
type head struct {
	Serial           uint64
	Latest, Previous string
}

const headKey = "head"

var (
	headFormat     = durable.Format[head]{Name: "checkpoint", Version: 1}
	manifestFormat = durable.Format[Manifest]{Name: "manifest", Version: 1}
	cutFormat      = durable.Format[track.Cut]{Name: "ranking", Version: 1}
)

// Fingerprint sums up the names, in order, of a directory's first nodes.
func Fingerprint(d *fleet.Directory, nodes int) uint32 {
	var sum uint32
	var line []byte
	for id := range fleet.ID(nodes) {
		line = append(append(line[:0], d.Name(id)...), '\n')
		sum = crc32.Update(sum, crc32.IEEETable, line)
	}
	return sum
}

// blobs are all that a manifest names.
func (m *Manifest) blobs(into map[string]bool) {
	into[m.blob] = true
	for _, s := range m.Shards {
		into[s.Profiles], into[s.Tallies] = true, true
	}
	for _, s := range m.Index {
		into[s.Blob] = true
	}
	for _, c := range m.Cuts {
		into[c.Blob] = true
	}
}
