// Package permit keeps the fleet from rejuvenating all at once: it grants
// leases within limits, most urgent first, and keeps the audit trail.
package permit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodecast/nodecast/common/config"
)

// Config is the [permits] section of the aggregator's configuration. docs/rejuvenation.md describes it.
type Config struct {
	Lease   config.Duration  `toml:"lease"`
	Retry   config.Duration  `toml:"retry"`
	Breaker int              `toml:"breaker"`
	Fleet   Limit            `toml:"fleet"`
	Groups  map[string]Limit `toml:"groups"` // by label
}

// Limit bounds the nodes of a group that hold a permit. A nil field sets no bound.
type Limit struct {
	Count   *int     `toml:"count"`
	Percent *float64 `toml:"percent"`
}

// DefaultConfig suits a fleet whose services can each spare a tenth of their nodes.
func DefaultConfig() Config {
	return Config{
		Lease:   config.Duration{Duration: 15 * time.Minute}, // a large server takes ten minutes to reboot
		Retry:   config.Duration{Duration: 5 * time.Second},  // a free permit is idle for a small part of an action
		Breaker: 3,                                           // one or two may be chance
		Fleet:   Limit{new(10), new(10.0)},
		Groups:  map[string]Limit{"rack": {new(2), new(10.0)}},
	}
}

// maxPermits keeps the ledger within one stored record.
const maxPermits = 1000

// Validate reports every setting that cannot be meant.
func (c *Config) Validate() error {
	faults := []error{c.Fleet.validate("permits.fleet")}
	for _, label := range c.labels() {
		faults = append(faults, c.Groups[label].validate("permits.groups."+label))
	}
	if c.Lease.Duration < time.Second {
		faults = append(faults, errors.New("permits.lease: must be at least 1s"))
	}
	if c.Retry.Duration < 10*time.Millisecond {
		faults = append(faults, errors.New("permits.retry: must be at least 10ms"))
	}
	if c.Breaker < 1 || c.Breaker > maxPermits {
		faults = append(faults, fmt.Errorf("permits.breaker: must be from 1 to %d", maxPermits))
	}
	return errors.Join(faults...)
}

func (c *Config) labels() []string { return slices.Sorted(maps.Keys(c.Groups)) }

func (l Limit) validate(key string) error {
	switch {
	case l.Count == nil && l.Percent == nil:
		return fmt.Errorf("%s: give a count, a percent or both", key)
	case l.Count != nil && (*l.Count < 1 || *l.Count > maxPermits):
		return fmt.Errorf("%s.count: must be from 1 to %d; to grant nothing, run nodecast pause", key, maxPermits)
	case l.Percent != nil && !(*l.Percent > 0 && *l.Percent <= 100):
		return fmt.Errorf("%s.percent: must be above 0 and at most 100", key)
	}
	return nil
}

// of is the limit for a group of some size. It is at least one, or a small group could never heal.
func (l Limit) of(size int) int {
	most := maxPermits
	if l.Count != nil {
		most = *l.Count
	}
	if l.Percent != nil {
		most = min(most, int(*l.Percent*float64(size)/100))
	}
	return max(most, 1)
}
