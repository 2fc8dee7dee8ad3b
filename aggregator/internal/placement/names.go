package placement

import (
	"strings"
	"sync"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
)

// Names finds nodes by the names that a scheduler has for them. The zero value
// is ready, and safe for concurrent use.
type Names struct {
	mu     sync.Mutex
	latest *aliases // may still be in the making
	made   *aliases
}

// aliases holds the names of the nodes of one snapshot.
type aliases struct {
	time time.Time
	size int
	done chan struct{}
	spellings
}

// Finder matches names within one snapshot.
type Finder struct {
	snapshot *fleet.Snapshot
	aliases  *aliases
}

// In gives a finder that knows every node of a snapshot.
func (n *Names) In(s *fleet.Snapshot) Finder {
	for {
		latest, _ := n.refresh(s)
		<-latest.done
		if latest.covers(s) {
			return Finder{s, latest}
		}
	}
}

// Promptly is In without the wait, which on a huge fleet is a tenth of a second:
// a node that has joined since the last call may be found by its exact name only.
func (n *Names) Promptly(s *fleet.Snapshot) Finder {
	const noWait = 2000 // so few nodes take well under a millisecond
	if _, made := n.refresh(s); made != nil && s.Len() > noWait {
		return Finder{s, made}
	}
	return n.In(s)
}

func (a *aliases) covers(s *fleet.Snapshot) bool { return a.size == s.Len() && a.time.Equal(s.Time) }

// refresh starts on the aliases of a new snapshot, unless others are being made.
func (n *Names) refresh(s *fleet.Snapshot) (latest, made *aliases) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.latest == nil || n.latest == n.made && !n.latest.covers(s) {
		a := &aliases{time: s.Time, size: s.Len(), done: make(chan struct{})}
		n.latest = a
		go func() {
			defer close(a.done)
			a.spellings = spell(s)
			n.mu.Lock()
			defer n.mu.Unlock()
			n.made = a
		}()
	}
	return n.latest, n.made
}

// Advise judges the finder's snapshot, and matches names as FindAll does.
func (f Finder) Advise(now time.Time) Advice {
	a := Advise(f.snapshot, now)
	a.finder = f
	return a
}

// Match is a ranked node, or has none if its name is unknown or retired.
type Match struct {
	fleet.Node
	retired bool
}

// Known reports whether there is a node.
func (m Match) Known() bool { return m.Node != fleet.Node{} }

// FindAll prefers the exact name. Failing that it ignores case, and a domain
// that only one side has. It never guesses between two nodes.
func (f Finder) FindAll(names []string) []Match {
	matches := make([]Match, len(names))
	if f.aliases != nil {
		for i, s := range f.aliases.findAll(names) {
			if n, ok := f.snapshot.ByID(s.id); ok && s.likeness != unlike {
				matches[i] = Match{Node: n}
			}
		}
	}
	// In another snapshot's aliases, a number may be that of another node.
	trusted := f.aliases != nil && f.aliases.covers(f.snapshot)
	for i, m := range matches {
		if m.Known() && (trusted || m.Name() == names[i]) {
			continue
		}
		if n, ok := f.snapshot.Find(names[i]); ok {
			matches[i] = Match{Node: n}
		} else if retired := f.snapshot.Retired(names[i]); retired || m.Known() && !sameHost(m.Name(), names[i]) {
			matches[i] = Match{retired: retired}
		}
	}
	return matches
}

func sameHost(a, b string) bool {
	a, _, _ = strings.Cut(a, ".")
	b, _, _ = strings.Cut(b, ".")
	return strings.EqualFold(a, b)
}
