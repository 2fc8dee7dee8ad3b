package fleet

import "time"

// Counters count what this aggregator has done since it started.
type Counters struct {
	Counted    uint64 // reports, each once
	Repeated   uint64 // reports that had been counted before
	Late       uint64 // counted reports that arrived over a minute after their time
	WrongClock uint64 // counted reports whose node's clock was wrong
	Malformed  uint64 // reports that could not be read
	// Parts of counted reports that were past a limit.
	RefusedSignals, RefusedLabels, RefusedEvents uint64
}

// Vitals are the aggregator's own health.
type Vitals struct {
	Counters
	Leader       bool
	Lag          time.Duration // how far behind the stream of reports it is
	RankTook     time.Duration // the latest scoring of the whole fleet
	Checkpoint   time.Time     // the latest; zero if none
	HistoryBytes int64
	Failures     int // records, those removed aside
}
