// Package fleettest builds ranking snapshots for tests.
package fleettest

import (
	"maps"
	"slices"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/common/wire"
)

// Node describes one node of a snapshot.
type Node struct {
	Name        string
	Score, Risk float64
	Faulty      bool
	Labels      map[string]string
	Hint        wire.Hint
	Flags       fleet.Flags
	LastSeen    time.Time // the snapshot's time if zero
}

// Snapshot ranks the nodes by their scores, as at a time.
func Snapshot(at time.Time, nodes ...Node) *fleet.Snapshot {
	var roster fleet.Roster
	scored := make([]fleet.Scored, len(nodes))
	var retired []fleet.ID
	status := make([]fleet.Status, len(nodes))
	for i, n := range nodes {
		id := roster.Add(n.Name)
		var labels []wire.Label
		for _, name := range slices.Sorted(maps.Keys(n.Labels)) {
			labels = append(labels, wire.Label{Name: name, Value: n.Labels[name]})
		}
		roster.SetLabels(id, labels)
		if n.Flags.Has(fleet.Retired) {
			retired = append(retired, id)
		}
		if n.LastSeen.IsZero() {
			n.LastSeen = at
		}
		scored[i] = fleet.Scored{ID: id, Score: fleet.Score{Score: n.Score, Risk: n.Risk, Faulty: n.Faulty}}
		status[i] = fleet.Status{LastSeen: wire.At(n.LastSeen), Hint: &n.Hint, State: n.Hint.State, Flags: n.Flags}
	}
	directory := roster.Freeze()
	blank := fleet.Ranking{Time: at, Horizon: 24 * time.Hour, Model: fleet.Model{Kind: "test"}}
	return fleet.NewSnapshot(directory, blank.With(directory, scored, nil).With(directory, nil, retired), status)
}
