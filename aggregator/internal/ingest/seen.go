package ingest

import "slices"

// run is an unbroken range of sequence numbers within one epoch.
type run struct {
	_                  struct{} `cbor:",toarray"`
	Epoch, First, Last uint64
}

// maxRuns bounds what is remembered of a node. A boot takes one run and each
// gap another, and only what is still in an agent's spool can come again.
const maxRuns = 128

// seen is the set of a node's reports that were counted, the run most recently added to last.
type seen []run

// add reports whether a report is new, and notes it.
func (s *seen) add(epoch, seq uint64) bool {
	runs := *s
	if n := len(runs); n == 1 && runs[0].Epoch == epoch && runs[0].Last+1 == seq && seq != 0 {
		runs[0].Last = seq
		return true
	}
	if slices.ContainsFunc(runs, func(r run) bool { return r.Epoch == epoch && r.First <= seq && seq <= r.Last }) {
		return false
	}
	joined := run{Epoch: epoch, First: seq, Last: seq}
	runs = slices.DeleteFunc(runs, func(r run) bool {
		switch {
		case r.Epoch == epoch && r.Last < seq && r.Last+1 == seq:
			joined.First = r.First
		case r.Epoch == epoch && r.First > seq && r.First-1 == seq:
			joined.Last = r.Last
		default:
			return false
		}
		return true
	})
	if len(runs) == maxRuns {
		runs = slices.Delete(runs, 0, 1)
	}
	*s = append(runs, joined)
	return true
}

func (s seen) hasEpoch(epoch uint64) bool {
	return slices.ContainsFunc(s, func(r run) bool { return r.Epoch == epoch })
}
