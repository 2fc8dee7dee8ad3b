package placement

import (
	"hash/maphash"
	"math/bits"
	"net/netip"
	"strings"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
)

// likeness is how close a spelling is to a node's name. The closer claim to a spelling wins.
type likeness uint8

const (
	unlike likeness = iota
	short           // in lower case, without its domain
	folded          // in lower case
	exact
)

// shared stands for the ID of a spelling to which several nodes have the same claim.
const shared fleet.ID = -1

type spelling struct {
	hash     uint64
	id       fleet.ID
	likeness likeness
}

// spellings is an open-addressed table that keeps only hashes: a lookup is then one
// cache miss where a map's is three, and those are most of a large request's time.
// Among a million spellings, one lookup in 10^13 meets another's hash.
type spellings struct {
	seed  maphash.Seed
	slots []spelling
}

func spell(s *fleet.Snapshot) spellings {
	each := func(yield func(string, fleet.ID, likeness)) {
		for n := range s.Unordered() {
			yield(n.Name(), n.ID(), exact)
			lower := strings.ToLower(n.Name())
			if lower != n.Name() {
				yield(lower, n.ID(), folded)
			}
			if host, ok := withoutDomain(lower); ok {
				yield(host, n.ID(), short)
			}
		}
	}
	var count uint
	each(func(string, fleet.ID, likeness) { count++ })
	t := spellings{maphash.MakeSeed(), make([]spelling, 1<<bits.Len(count+count/2))} // at most two thirds full
	each(func(text string, id fleet.ID, l likeness) {
		hash := t.hash(text)
		if slot := t.slot(hash); l > slot.likeness {
			*slot = spelling{hash, id, l}
		} else if l == slot.likeness {
			slot.id = shared
		}
	})
	return t
}

func (t spellings) hash(text string) uint64 { return maphash.String(t.seed, text) }

func (t spellings) home(hash uint64) *spelling { return &t.slots[hash&uint64(len(t.slots)-1)] }

// slot is where a hash is, or would go.
func (t spellings) slot(hash uint64) *spelling {
	for at := hash; ; at++ {
		if s := t.home(at); s.likeness == unlike || s.hash == hash {
			return s
		}
	}
}

// findAll gives each name's closest spelling. Each step is a short loop of its
// own, so that the processor waits for many reads of memory at once.
func (t spellings) findAll(names []string) []spelling {
	found := make([]spelling, len(names))
	pending, hashes := make([]int32, len(names)), make([]uint64, 0, len(names))
	for i := range pending {
		pending[i] = int32(i)
	}
	try := func(least likeness, respell func(string) (string, bool)) {
		tried, left := make([]int32, 0, len(pending)), pending[:0]
		hashes = hashes[:0]
		for _, i := range pending {
			if text, ok := respell(names[i]); ok {
				tried, hashes = append(tried, i), append(hashes, t.hash(text))
			} else {
				left = append(left, i)
			}
		}
		for j, i := range tried {
			found[i] = *t.home(hashes[j])
		}
		for j, i := range tried {
			if found[i] = *t.slot(hashes[j]); found[i].likeness < least {
				found[i], left = spelling{}, append(left, i)
			}
		}
		pending = left
	}
	try(short, func(name string) (string, bool) { return name, true })
	try(short, func(name string) (string, bool) {
		lower := strings.ToLower(name)
		return lower, lower != name
	})
	// Only a node without a domain matches here: two domains that differ mean two hosts.
	try(folded, func(name string) (string, bool) { return withoutDomain(strings.ToLower(name)) })
	return found
}

// withoutDomain gives the first part of a name that has several. An IP address has no domain.
func withoutDomain(name string) (string, bool) {
	host, _, ok := strings.Cut(name, ".")
	if ok && name[len(name)-1] <= '9' {
		_, err := netip.ParseAddr(name)
		ok = err != nil
	}
	return host, ok
}
