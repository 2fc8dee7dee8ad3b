package outcome

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// witnessesNeeded is two because one loaded peer can lose sight of a healthy node.
	witnessesNeeded = 2
	// rackLostShare of a pool, and at least rackLostNodes, falling silent together is the loss of a rack.
	rackLostShare, rackLostNodes = 0.75, 2
	// rackPatience times the usual wait lets a switch reboot, which from outside looks like the loss of its rack.
	rackPatience = 3
	// outageShare of the fleet falling silent, in more than one pool, is more likely our fault than theirs.
	outageShare = 0.5
)

// Silence is a node whose reports are overdue, with what is known around it.
type Silence struct {
	Node, Boot string
	LastSeen   time.Time
	Overdue    time.Duration // how long it may go unheard
	// Witnesses are the peers that report on time and find it dead, the first of them since DeadSince.
	Witnesses []string
	DeadSince time.Time
	// Vouched is set if any such peer finds it alive, or heard it say goodbye.
	Vouched bool
	// The nodes that were reporting lately, and those of them now silent, in its pool and in the fleet.
	Pool                   string
	PoolSize, PoolSilent   int
	FleetSize, FleetSilent int
}

// Undecided reports whether Silent may have anything to write. It does not read the counts of silent nodes.
func Undecided(records []Record, s Silence) bool {
	if s.Vouched {
		return slices.ContainsFunc(records, Record.Unresolved)
	}
	return len(s.Witnesses) >= witnessesNeeded && !excused(records, s.LastSeen) && !spokenFor(records, s.LastSeen, s.LastSeen) &&
		!slices.ContainsFunc(records, func(r Record) bool {
			return r.Unresolved() || r.Source == FromPeers && r.Corrected && !r.Start.Before(s.LastSeen)
		})
}

// Silent judges a silence. Only peers can make it a failure: unheard is not dead.
func Silent(records []Record, s Silence, now time.Time) []Record {
	if s.Vouched {
		return withdraw(records, "a peer found it alive", Record.Unresolved)
	}
	outage := s.FleetSilent > s.PoolSilent && float64(s.FleetSilent) > outageShare*float64(s.FleetSize)
	if outage || !Undecided(records, s) {
		return nil
	}
	r := Record{Node: s.Node, Kind: Failure, Start: s.LastSeen, Cause: CauseSilence, Source: FromPeers, Boot: s.Boot,
		Evidence: fmt.Sprintf("no report, and found dead by %s", strings.Join(slices.Sorted(slices.Values(s.Witnesses)), ", "))}
	if s.DeadSince.After(r.Start) {
		r.Start = s.DeadSince
	}
	wait := s.Overdue
	if s.Pool != "" && s.PoolSilent >= rackLostNodes && float64(s.PoolSilent) >= rackLostShare*float64(s.PoolSize) {
		r.Cause, wait = CauseRackLost, rackPatience*wait
		r.Evidence += fmt.Sprintf("; %d of the %d nodes of %s fell silent", s.PoolSilent, s.PoolSize, s.Pool)
	}
	if now.Sub(s.LastSeen) < wait {
		return nil
	}
	return add(records, r)
}

// Return is a node's newest report, after it was recorded as silent.
type Return struct {
	Boot      string
	BootSince time.Time
	Latest    time.Time
}

// Returned judges a node that is heard again. Its boot events must have been judged first.
func Returned(records []Record, back Return) []Record {
	i := slices.IndexFunc(records, Record.Unresolved)
	if i < 0 || !back.Latest.After(records[i].Start) {
		return nil
	}
	r := records[i]
	if back.Boot == r.Boot {
		return withdraw(records[i:i+1], "the host never went down: it was cut off, or its agent was not running", Record.Unresolved)
	}
	if r.End = back.BootSince; r.End.Before(r.Start) {
		r.End = r.Start
	}
	return []Record{r}
}
