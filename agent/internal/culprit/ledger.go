// Package culprit says what took the memory that a host has lost: a systemd
// unit, a container, the kernel's slab, or nothing that can be named.
package culprit

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/probe"
)

const (
	// maxEntries keeps entries about a fifth of their age apart, over a year.
	maxEntries = 96
	// smallest is the least that a group must have held to be followed, in bytes.
	smallest = 1 << 20
)

// Ledger records who held memory when, during one boot. Old entries are
// thinned, so it does not grow with time. The zero value is empty.
type Ledger struct {
	At       []time.Duration // uptime
	Left     []float32       // the host's free memory and swap
	Accounts map[string]*Account
}

// Account is what one suspect held at each of the ledger's times.
type Account struct {
	Kind finding.CulpritKind
	Name string
	Held []float32
}

// Record enters a sample, if it has both memory and cgroups.
func (l *Ledger) Record(s *probe.Sample) {
	if !s.Scanned || !s.Memory.Valid() {
		return
	}
	if len(l.At) == 0 || s.Uptime <= l.At[len(l.At)-1] {
		*l = Ledger{Accounts: map[string]*Account{}}
	}
	n := len(l.At)
	l.At, l.Left = append(l.At, s.Uptime), append(l.Left, float32(s.Memory.Left()))
	enter := func(g probe.Group) {
		a := l.Accounts[g.Path]
		if a == nil {
			if g.Held < smallest {
				return
			}
			a = &Account{Kind: g.Kind, Name: g.Name, Held: make([]float32, n)}
			l.Accounts[g.Path] = a
		}
		a.Held = append(a.Held[:n], float32(g.Held))
	}
	enter(probe.Group{Kind: finding.Slab, Held: s.Memory.Slab})
	for _, g := range s.Groups {
		enter(g)
	}
	maps.DeleteFunc(l.Accounts, func(_ string, a *Account) bool { return len(a.Held) == n })
	if len(l.At) > maxEntries {
		l.thin()
	}
}

// thin drops the entry that leaves the smallest gap for its age.
func (l *Ledger) thin() {
	now := l.At[len(l.At)-1]
	drop, least := 1, math.Inf(1)
	for i := 1; i < len(l.At)-1; i++ {
		if gap := float64(l.At[i+1]-l.At[i-1]) / float64(now-l.At[i]); gap < least {
			drop, least = i, gap
		}
	}
	l.At, l.Left = slices.Delete(l.At, drop, drop+1), slices.Delete(l.Left, drop, drop+1)
	for _, a := range l.Accounts {
		a.Held = slices.Delete(a.Held, drop, drop+1)
	}
}
