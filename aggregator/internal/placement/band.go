// Package placement turns a ranking into advice that every scheduler shares: a
// band for each node, and a choice of nodes for new work.
package placement

import (
	"fmt"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/hint"
)

// Band is how much a node should be avoided. Schedulers get bands, not risks:
// nearly all risks are close to zero, so a linear scale would tell no nodes apart.
type Band uint8

// The bands, from best to worst.
const (
	Low      Band = iota // under half the typical risk
	Typical              // also any node that is unknown, and every node of a stale ranking
	Elevated             // twice the typical risk, aging, or not reporting
	High                 // five times the typical risk
	Avoid                // past the cut, running out within a day, down, retired, or being worked on
)

func (b Band) String() string { return [...]string{"low", "typical", "elevated", "high", "avoid"}[b] }

// MarshalText gives the band's name.
func (b Band) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText reads a band's name.
func (b *Band) UnmarshalText(text []byte) error {
	for *b = range Avoid + 1 {
		if b.String() == string(text) {
			return nil
		}
	}
	return fmt.Errorf("%.20q is not a band", text)
}

const (
	// StaleAfter allows five missed re-rankings.
	StaleAfter = 5 * time.Minute

	elevatedRatio, highRatio = 2, 5
	// Whatever the ratios, most of a fleet must stay usable.
	elevatedShare, highShare = 3, 10 // at most one node in so many
	// negligibleRisk is a daily risk of one failure in 27 years. A ratio
	// between risks closer than this is not worth moving work for.
	negligibleRisk = 1e-4
	// silenceSample nodes, spread over the ranking, tell whether most are silent.
	silenceSample = 101

	unheard = fleet.Silent | fleet.Stopped
)

// Advice reads one snapshot at one time. It is cheap to make for each request.
type Advice struct {
	*fleet.Snapshot
	// Stale says why the ranking cannot be trusted, or is empty.
	Stale   string
	finder  Finder
	typical float64 // the median risk
}

// Advise judges a snapshot as of now.
func Advise(s *fleet.Snapshot, now time.Time) Advice {
	a := Advice{Snapshot: s, finder: Finder{snapshot: s}}
	switch age := now.Sub(s.Time); {
	case s.Time.IsZero() || s.Len() == 0:
		a.Stale = "no node has been ranked yet"
	case age > StaleAfter:
		a.Stale = fmt.Sprintf("the ranking is %s old", age.Round(time.Second))
	case mostlySilent(s):
		a.Stale = "most nodes are not reporting"
	default:
		a.typical = s.At(s.Len() / 2).Risk()
	}
	return a
}

func mostlySilent(s *fleet.Snapshot) bool {
	sample, silent := min(s.Len(), silenceSample), 0
	for i := range sample {
		if s.At(i * s.Len() / sample).Flags().Has(fleet.Silent) {
			silent++
		}
	}
	return 2*silent > sample
}

// standing is all that a node's band depends on. The zero value is that of an unknown node.
type standing struct {
	risk   float64
	rank   int32
	flags  fleet.Flags
	state  hint.State
	faulty bool
}

func standingOf(n fleet.Node) standing {
	return standing{n.Risk(), int32(n.Rank()), n.Flags(), n.State(), n.Faulty()}
}

// standings reads scattered nodes in a short loop of its own, so that the processor waits for many at once.
func standings(matches []Match) []standing {
	all := make([]standing, len(matches))
	for i, m := range matches {
		if m.Known() {
			all[i] = standingOf(m.Node)
		} else if m.retired {
			all[i].flags = fleet.Retired
		}
	}
	return all
}

// Band is a ranked node's band.
func (a Advice) Band(n fleet.Node) Band { return a.band(standingOf(n)) }

// band counts maintenance and retirement even in a stale ranking, since they are the operator's word and not a forecast.
func (a *Advice) band(s standing) Band {
	flags, risk := s.flags, s.risk
	above := func(ratio float64, share int) bool {
		return risk >= ratio*a.typical && risk-a.typical >= negligibleRisk && int(s.rank-1)*share < a.Len()
	}
	switch {
	case flags.Has(fleet.Maintenance | fleet.Retired):
		return Avoid
	case a.Stale != "", s.rank == 0:
		return Typical
	case s.faulty, s.state.Alarm(), flags.Has(fleet.Down | fleet.Rejuvenating):
		return Avoid
	case above(highRatio, highShare):
		return High
	case above(elevatedRatio, elevatedShare), s.state == hint.Aging, flags.Has(unheard):
		return Elevated
	case elevatedRatio*risk < a.typical && a.typical-risk >= negligibleRisk:
		return Low
	}
	return Typical
}

// BandOf is Band by name, for a node that may be unknown.
func (a Advice) BandOf(name string) Band { return a.Bands(a.Match([]string{name}))[0] }

// Match finds nodes by a caller's names for them.
func (a Advice) Match(names []string) []Match { return a.finder.FindAll(names) }

// Bands gives the band of each match.
func (a Advice) Bands(matches []Match) []Band {
	bands := make([]Band, len(matches))
	for i, s := range standings(matches) {
		bands[i] = a.band(s)
	}
	return bands
}

// Reason says, for people, why the named node is in its band.
func (a Advice) Reason(name string) string {
	m := a.Match([]string{name})[0]
	n, ok := m.Node, m.Known()
	switch {
	case ok && n.Flags().Has(fleet.Maintenance):
		return "in maintenance"
	case m.retired:
		return "retired"
	case a.Stale != "":
		return a.Stale + ", so all nodes count as typical"
	case !ok:
		return "unknown to nodecast, so it counts as typical"
	case n.Flags().Has(fleet.Down):
		return "down"
	case n.Flags().Has(fleet.Rejuvenating):
		return "being rejuvenated"
	case n.State() >= hint.Aging && n.Hint().Reason != "":
		return n.State().String() + ": " + n.Hint().Reason
	case n.State() >= hint.Aging:
		return "its agent reports " + n.State().String()
	case n.Flags().Has(unheard):
		return "not reporting since " + n.LastSeen().Format(time.RFC3339)
	}
	reason := fmt.Sprintf("%.3g%% risk of failing within %g h, where %.3g%% is typical; rank %d of %d",
		100*n.Risk(), a.Horizon.Hours(), 100*a.typical, n.Rank(), a.Len())
	if n.Faulty() {
		return "past the cut: " + reason
	}
	return reason
}
