// Package policy decides whether, how and when to rejuvenate a host. It is
// pure: it reads no clock and no file, and changes nothing.
package policy

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodecast/nodecast/common/config"
)

// Config is the [rejuvenation] section of the agent's configuration. docs/rejuvenation.md describes it.
type Config struct {
	Units   []string `toml:"units"`
	Command []string `toml:"command"`
	Reboot  bool     `toml:"reboot"`

	Windows                 []Window `toml:"windows"`
	Timezone                Zone     `toml:"timezone"`
	CriticalOverridesWindow bool     `toml:"critical_overrides_window"`

	Before  []string        `toml:"before"`
	After   []string        `toml:"after"`
	Timeout config.Duration `toml:"timeout"`

	Notice         config.Duration `toml:"notice"`
	Settle         config.Duration `toml:"settle"`
	Cooldown       config.Duration `toml:"cooldown"`
	RebootCooldown config.Duration `toml:"reboot_cooldown"`
	MinUptime      config.Duration `toml:"min_uptime"`
	DailyBudget    int             `toml:"daily_budget"`

	OfflineRestarts bool            `toml:"offline_restarts"`
	Stagger         config.Duration `toml:"stagger"`
}

// DefaultConfig only observes.
func DefaultConfig() Config {
	return Config{
		Timeout:        config.Duration{Duration: 10 * time.Minute}, // enough to drain a busy Kubernetes node
		Notice:         config.Duration{Duration: 5 * time.Minute},  // enough for someone at the console to pause
		Settle:         config.Duration{Duration: time.Minute},      // a service has started, and a leak has not yet returned
		Cooldown:       config.Duration{Duration: 30 * time.Minute}, // the forecast has forgotten the old trend
		RebootCooldown: config.Duration{Duration: day},              // a host that needs more needs a person
		MinUptime:      config.Duration{Duration: 15 * time.Minute}, // warm-up looks like a leak
		DailyBudget:    4,                                           // every remedy once, and one to spare
		Stagger:        config.Duration{Duration: 30 * time.Minute}, // under a minute apart in a rack of 40
	}
}

// maxBudget keeps the journal small, and is one remedy every 90 seconds.
const maxBudget = 1000

// Validate reports every setting that cannot be meant.
func (c *Config) Validate() error {
	var faults []error
	fault := func(key, format string, args ...any) {
		faults = append(faults, fmt.Errorf("rejuvenation.%s: %s", key, fmt.Sprintf(format, args...)))
	}
	for _, pattern := range c.Units {
		_, err := matchUnit(pattern, "")
		switch suffix := path.Ext(pattern); {
		case err != nil || pattern == "" || strings.ContainsAny(pattern, " ,/"):
			fault("units", `%q is not one name or pattern, such as "web.service" or "worker@*"`, pattern)
		case slices.Contains([]string{".scope", ".slice", ".socket", ".target", ".timer", ".mount"}, suffix):
			fault("units", "%q: only services can be restarted; use rejuvenation.command for a %s", pattern, suffix[1:])
		}
	}
	for _, p := range c.Programs() {
		if !path.IsAbs(p.Argv[0]) {
			fault(p.Key, `%q is not a full path; write the program and each argument apart, as in ["/usr/bin/logger", "hello"]`, p.Argv[0])
		}
	}
	if c.Timeout.Duration <= 0 {
		fault("timeout", "must be more than zero")
	}
	if c.DailyBudget < 1 || c.DailyBudget > maxBudget {
		fault("daily_budget", "must be from 1 to %d; to stop acting, run nodecast-agent pause", maxBudget)
	}
	return errors.Join(faults...)
}

// Program is one of the operator's programs, with its key in the configuration.
type Program struct {
	Key  string
	Argv []string
}

// Programs lists the hooks and the command that are set.
func (c *Config) Programs() []Program {
	all := []Program{{"before", c.Before}, {"command", c.Command}, {"after", c.After}}
	return slices.DeleteFunc(all, func(p Program) bool { return len(p.Argv) == 0 })
}

// Acts reports whether any remedy is switched on.
func (c *Config) Acts() bool { return len(c.Units) > 0 || len(c.Command) > 0 || c.Reboot }

// optedIn reports whether the operator lets a service be restarted. As with
// systemctl, ".service" may be left out.
func (c *Config) optedIn(unit string) bool {
	return slices.ContainsFunc(c.Units, func(pattern string) bool {
		whole, _ := matchUnit(pattern, unit) // Validate has checked the pattern
		short, _ := matchUnit(pattern+".service", unit)
		return whole || short
	})
}

// matchUnit takes a backslash as itself, since unit names hold escapes such as \x2d.
func matchUnit(pattern, unit string) (bool, error) {
	return path.Match(strings.ReplaceAll(pattern, `\`, `\\`), unit)
}
