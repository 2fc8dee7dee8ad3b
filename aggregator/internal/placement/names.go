package placement

import (
	"net/netip"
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

// aliases holds the other names of the nodes of one snapshot.
type aliases struct {
	time time.Time
	size int
	done chan struct{}
	// Both give our name by one in lower case, or "" if several nodes share it.
	folded, short map[string]string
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
		a := &aliases{time: s.Time, size: s.Len(), done: make(chan struct{}), folded: map[string]string{}, short: map[string]string{}}
		n.latest = a
		go func() {
			defer close(a.done)
			a.fill(s)
			n.mu.Lock()
			defer n.mu.Unlock()
			n.made = a
		}()
	}
	return n.latest, n.made
}

func (a *aliases) fill(s *fleet.Snapshot) {
	add := func(to map[string]string, alias, name string) {
		if _, taken := to[alias]; taken {
			name = ""
		}
		to[alias] = name
	}
	for n := range s.Unordered() {
		lower := strings.ToLower(n.Name())
		if lower != n.Name() {
			add(a.folded, lower, n.Name())
		}
		if host, ok := withoutDomain(lower); ok {
			add(a.short, host, n.Name())
		}
	}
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

// Advise judges the finder's snapshot, and matches names as Find does.
func (f Finder) Advise(now time.Time) Advice {
	a := Advise(f.snapshot, now)
	a.Match = f.Find
	return a
}

// Find prefers the exact name. Failing that it ignores case, and a domain that
// only one side has. It never guesses between two nodes.
func (f Finder) Find(name string) (fleet.Node, bool) {
	if n, ok := f.snapshot.Find(name); ok {
		return n, true
	}
	lower := strings.ToLower(name)
	if n, ok := f.anyCase(lower, name); ok {
		return n, true
	}
	if host, ok := withoutDomain(lower); ok {
		return f.anyCase(host, name)
	}
	return f.snapshot.Find(f.aliases.short[lower])
}

func (f Finder) anyCase(lower, tried string) (fleet.Node, bool) {
	if lower != tried {
		if n, ok := f.snapshot.Find(lower); ok {
			return n, true
		}
	}
	return f.snapshot.Find(f.aliases.folded[lower])
}
