package live

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nodecast/nodecast/common/config"
)

// Config is the part of the configuration that may change while the service runs.
type Config struct {
	Ranking  RankingConfig  `toml:"ranking"`
	Failures FailuresConfig `toml:"failures"`
	Storage  StorageConfig  `toml:"storage"`
}

// RankingConfig says how to train and rank.
type RankingConfig struct {
	CostRatio    float64         `toml:"cost_ratio"`
	TopShare     float64         `toml:"top_share"`
	RetrainEvery config.Duration `toml:"retrain_every"`
	Seed         uint64          `toml:"seed"`
}

// FailuresConfig says how failures are told.
type FailuresConfig struct {
	SilentAfter config.Duration `toml:"silent_after"`
}

// StorageConfig bounds what is stored.
type StorageConfig struct {
	DiskBudget      Size            `toml:"disk_budget"`
	CheckpointEvery config.Duration `toml:"checkpoint_every"`
}

// DefaultConfig suits any fleet up to half a million nodes.
func DefaultConfig() Config {
	return Config{
		// The cost ratio and the daily training are the paper's.
		Ranking: RankingConfig{CostRatio: 2, RetrainEvery: config.Duration{Duration: 24 * time.Hour}, Seed: 1},
		// Three reports at the agent's default interval.
		Failures: FailuresConfig{SilentAfter: config.Duration{Duration: 3 * time.Minute}},
		// At half a million nodes, a restart counts two minutes of reports again in about ten seconds.
		Storage: StorageConfig{DiskBudget: Size{20 * humanize.GByte}, CheckpointEvery: config.Duration{Duration: 2 * time.Minute}},
	}
}

// Validate finds the values that cannot work.
func (c Config) Validate() error {
	const leastBudget, longestCheckpoint = 100 * humanize.MByte, 10 * time.Minute
	var all []error
	need := func(ok bool, key, want string) {
		if !ok {
			all = append(all, fmt.Errorf("%s must be %s", key, want))
		}
	}
	r, every := c.Ranking, c.Storage.CheckpointEvery.Duration
	need(r.CostRatio > 0 && !math.IsInf(r.CostRatio, 0), "ranking.cost_ratio", "above 0")
	need(r.TopShare >= 0 && r.TopShare < 1, "ranking.top_share", "at least 0 and below 1, such as 0.01 for the top 1%")
	need(r.RetrainEvery.Duration == 0 || r.RetrainEvery.Duration >= time.Minute, "ranking.retrain_every", `a minute or more, or "0s" for never`)
	need(c.Failures.SilentAfter.Duration >= time.Second, "failures.silent_after", "a second or more")
	need(c.Storage.DiskBudget.Bytes >= leastBudget, "storage.disk_budget", "at least "+humanize.Bytes(leastBudget))
	need(every >= time.Second && every <= longestCheckpoint, "storage.checkpoint_every", "from a second to ten minutes")
	return errors.Join(all...)
}

// ReportBytes is the part of the budget for raw reports, which need only outlast a few checkpoints.
func (c StorageConfig) ReportBytes() int64 { return c.DiskBudget.Bytes / 5 }

// historyBytes is the part for roll-ups. The last fifth is for checkpoints, records and models.
func (c StorageConfig) historyBytes() int64 { return c.DiskBudget.Bytes / 5 * 3 }

// Size is an amount of disk, written as "20GB" or "512MiB".
type Size struct{ Bytes int64 }

// UnmarshalText reads a size.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes > math.MaxInt64 {
		return fmt.Errorf(`%q is not a size such as "20GB" or "512MiB"`, text)
	}
	s.Bytes = int64(bytes)
	return nil
}
