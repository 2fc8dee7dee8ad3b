package migration

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/nodecast/nodecast/common/config"
)

// maxListed keeps the list within one stored record.
const maxListed = 500

// Config is the [migration] section of the aggregator's configuration.
type Config struct {
	// The budget is the lower of MaxNodes and MaxShare of the fleet, but at least one node.
	MaxNodes int     `toml:"max_nodes"`
	MaxShare float64 `toml:"max_share"`
	// A node enters once it has been past the cut for EnterAfter, or at once if
	// critical. It leaves once it has been fit for LeaveAfter.
	EnterAfter config.Duration `toml:"enter_after"`
	LeaveAfter config.Duration `toml:"leave_after"`

	// Emptied says that something without a hook, such as the Slurm reconciler, keeps work off the listed nodes.
	Emptied bool `toml:"emptied"`

	Webhook          string          `toml:"webhook"`
	WebhookTokenFile string          `toml:"webhook_token_file"`
	Command          []string        `toml:"command"`
	Timeout          config.Duration `toml:"timeout"`
}

// DefaultConfig lists nodes and tells nobody.
func DefaultConfig() Config {
	return Config{
		MaxNodes:   100,
		MaxShare:   0.02,                                        // spare capacity that most fleets have
		EnterAfter: config.Duration{Duration: 5 * time.Minute},  // five rankings agree
		LeaveAfter: config.Duration{Duration: time.Hour},        // moving guests back is never urgent
		Timeout:    config.Duration{Duration: 30 * time.Second}, // enough to start a migration, not to wait for it
	}
}

// Validate names the first key that cannot be right.
func (c Config) Validate() error {
	u, err := url.Parse(c.Webhook)
	switch {
	case c.MaxNodes < 1 || c.MaxNodes > maxListed:
		return fmt.Errorf("migration.max_nodes must be from 1 to %d", maxListed)
	case !(c.MaxShare > 0 && c.MaxShare <= 1):
		return errors.New("migration.max_share must be above 0 and at most 1; 0.02 is 2%")
	case c.Timeout.Duration <= 0:
		return errors.New("migration.timeout must be above zero")
	case c.Webhook != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https"):
		return errors.New("migration.webhook must be an http:// or https:// URL")
	case c.Webhook != "" && len(c.Command) > 0:
		return errors.New("set migration.webhook or migration.command, not both")
	}
	return nil
}

// Budget is how many nodes of a fleet may be listed at once.
func (c Config) Budget(fleetSize int) int {
	return max(1, min(c.MaxNodes, int(c.MaxShare*float64(fleetSize))))
}

func (c Config) hasHook() bool { return c.Webhook != "" || len(c.Command) > 0 }
