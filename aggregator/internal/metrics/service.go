package metrics

import (
	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/gate"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/migration"
	"github.com/nodecast/nodecast/aggregator/internal/permit"
)

func (out scrape) vitals(v fleet.Vitals) {
	out.flag("leader", "Whether this aggregator leads.", v.Leader)
	out.gauge("ingest_lag_seconds", "How far this aggregator is behind the stream of reports.", v.Lag.Seconds())
	out.gauge("ranking_duration_seconds", "How long the latest scoring of the whole fleet took.", v.RankTook.Seconds())
	out.moment("checkpoint", "When the latest checkpoint was made.", v.Checkpoint)
	out.gauge("history_bytes", "The size of the stored history.", float64(v.HistoryBytes))
	out.count("failure_records", "Failures on record.", v.Failures)
	out.counters("reports", "Reports read from the stream.", "result",
		map[string]uint64{"counted": v.Counted, "repeated": v.Repeated, "malformed": v.Malformed})
	out.counter("reports_late", "Counted reports that arrived over a minute after their time.", v.Late)
	out.counter("reports_wrong_clock", "Counted reports whose node's clock was wrong.", v.WrongClock)
	out.counters("report_parts_refused", "Parts of counted reports that were past a limit.", "part",
		map[string]uint64{"signal": v.RefusedSignals, "label": v.RefusedLabels, "event": v.RefusedEvents})
}

func (out scrape) gate(g gate.Stats) {
	out.counters("received_reports", "Reports that nodes sent to this aggregator. Those not stored are sent again.", "result",
		map[string]uint64{"stored": g.Stored, "unstored": g.Unstored, "deferred": g.Deferred})
	out.counters("refused_messages", "Messages from nodes that were refused.", "reason",
		map[string]uint64{"malformed": g.Malformed, "throttled": g.Throttled})
	out.counter("expulsions", "Times that a flooding node was disconnected.", g.Expelled)
}

func (out scrape) training(m live.Models) {
	out.flag("training_running", "Whether this aggregator is training now.", m.Training != nil)
	out.flag("last_training_failed", "Whether the latest training ended in an error.", m.Last != nil && m.Last.Failed)
	if m.Last != nil {
		out.moment("last_training", "When the latest training began.", m.Last.Time)
		out.gauge("last_training_duration_seconds", "How long the latest training took.", m.Last.Seconds)
	}
}

func (out scrape) permits(s permit.Status) {
	states := map[permit.State]int{permit.Held: 0, permit.Overdue: 0, permit.Down: 0}
	for _, p := range s.Permits {
		states[p.State]++
	}
	for state, n := range states {
		out.count("permits", "Permits that count against the limits.", n, "state", string(state))
	}
	out.count("permits_limit", "How many nodes of the fleet may hold a permit at once.", s.FleetLimit)
	out.count("permits_waiting", "Nodes that wait for a permit. Only the leader knows them.", s.Queued)
	out.flag("permits_paused", "Whether an operator has paused rejuvenation.", s.Paused != nil)
	out.flag("permits_breaker_tripped", "Whether failed remedies have stopped all granting.", s.Tripped != nil)
}

func (out scrape) migrations(s migration.Status) {
	var listed, failing int
	for _, e := range s.Entries {
		if e.Listed {
			listed++
		}
		if e.Problem != "" {
			failing++
		}
	}
	out.count("migration_nodes", "Nodes on the migration list.", listed)
	out.count("migration_budget_nodes", "How many nodes the migration list may hold.", s.Budget)
	out.count("migration_waiting_nodes", "Nodes that are due for the migration list but do not fit its budget.", s.Waiting)
	out.count("migration_undelivered_events", "Changes of the migration list on which the hook has failed so far.", failing)
}
