package ingest

import (
	"slices"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/wire"
)

// maxWitnesses is several times the two that a failure needs.
const maxWitnesses = 16

// Testimony is what one peer says of a node. It is not stored, since a peer
// repeats it in every report for as long as it holds.
type Testimony struct {
	Witness fleet.ID
	Dead    bool // else it is cut off, or left on purpose
	Left    bool
	Since   wire.Millis
	Given   wire.Millis // the time of the witness's report
}

func (l *Ledger) hearWitness(witness fleet.ID, w *wire.Witness, at wire.Millis, clock clock) {
	n := l.Node(witness)
	if n.NoGossip = w != nil && w.Peers > 0 && w.Reached == 0; w == nil {
		return
	}
	if n.Pool != w.Pool {
		n.Pool = l.word(w.Pool)
	}
	if w.Reached == 0 {
		return // it may be behind a firewall
	}
	hear := func(sightings []wire.Sighting, t Testimony) {
		for _, s := range sightings {
			id, known := l.Roster.Find(s.Node)
			if !known || id == witness {
				continue
			}
			t.Since, _ = clock.place(s.Since)
			others := slices.DeleteFunc(l.testimony[id], func(o Testimony) bool { return o.Witness == witness })
			l.testimony[id] = append(others[max(0, len(others)+1-maxWitnesses):], t)
		}
	}
	hear(w.Dead, Testimony{Witness: witness, Given: at, Dead: true})
	hear(w.CutOff, Testimony{Witness: witness, Given: at})
	hear(w.Left, Testimony{Witness: witness, Given: at, Left: true})
}

// Testimony gives what still stands, by the node it is about: that which was
// in a witness's newest report, and came after the node's own. It forgets the rest.
func (l *Ledger) Testimony() map[fleet.ID][]Testimony {
	for id, all := range l.testimony {
		all = slices.DeleteFunc(all, func(t Testimony) bool {
			return t.Given != l.Node(t.Witness).Latest || t.Given <= l.Node(id).LastSeen
		})
		if l.testimony[id] = all; len(all) == 0 {
			delete(l.testimony, id)
		}
	}
	return l.testimony
}
