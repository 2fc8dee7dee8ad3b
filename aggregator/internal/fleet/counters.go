package fleet

import "time"

// Counters count what this aggregator has done since it last loaded its state.
type Counters struct {
	Counted    uint64 `json:"counted" doc:"Reports, each once"`
	Repeated   uint64 `json:"repeated" doc:"Reports that had been counted before"`
	Late       uint64 `json:"late" doc:"Counted reports that arrived over a minute after their time"`
	WrongClock uint64 `json:"wrong_clock" doc:"Counted reports whose node's clock was wrong"`
	Malformed  uint64 `json:"malformed" doc:"Reports that could not be read, or were past a limit"`
	// Parts of counted reports that were past a limit of the fleet's.
	RefusedSignals uint64 `json:"refused_signals"`
	RefusedLabels  uint64 `json:"refused_labels"`
	RefusedEvents  uint64 `json:"refused_events"`
}

// Vitals are the aggregator's own health.
type Vitals struct {
	Counters
	Leader       bool          `json:"leader"`
	CaughtUp     bool          `json:"caught_up" doc:"It has counted all that was waiting when it started"`
	Lag          time.Duration `json:"lag_ns" doc:"How long reports wait to be counted"`
	RankTook     time.Duration `json:"rank_took_ns" doc:"The latest scoring of the whole fleet"`
	Checkpoint   time.Time     `json:"checkpoint,omitzero" doc:"The time of the latest"`
	HistoryBytes int64         `json:"history_bytes"`
	Failures     int           `json:"failures" doc:"On record"`
}
