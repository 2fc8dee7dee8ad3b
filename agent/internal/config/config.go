// Package config is the agent's configuration file. agent.toml, beside this
// file, is the commented example that the packages install.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/nodecast/nodecast/agent/internal/policy"
	"github.com/nodecast/nodecast/common/config"
	"github.com/nodecast/nodecast/common/wire"
)

// DefaultPath is read if it exists and no other file is named.
const DefaultPath = "/etc/nodecast/agent.toml"

// The bounds on intervals. Slower sampling would miss a fast leak, and slower
// reports would make a node look silent.
const (
	shortestInterval = 200 * time.Millisecond
	longestSample    = 5 * time.Minute
	longestReport    = 15 * time.Minute
)

// foundLabels is how many labels the agent finds by itself.
const foundLabels = 6

var labelName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

// Config is the whole file.
type Config struct {
	SampleInterval config.Duration   `toml:"sample_interval"`
	ReportInterval config.Duration   `toml:"report_interval"`
	Labels         map[string]string `toml:"labels"`
	Signals        Signals           `toml:"signals"`
	Metrics        Metrics           `toml:"metrics"`
	Gossip         Gossip            `toml:"gossip"`
	Rejuvenation   policy.Config     `toml:"rejuvenation"`
}

// Signals says what is read besides the usual.
type Signals struct {
	Syscalls     bool     `toml:"syscalls"`
	Textfile     string   `toml:"textfile"`
	Mounts       []string `toml:"mounts"`
	IgnoreMounts []string `toml:"ignore_mounts"`
}

// Metrics is the Prometheus endpoint, which is off unless it has an address.
type Metrics struct {
	Listen string `toml:"listen"`
}

// Gossip is the node's part in its pool, once it has joined a fleet.
type Gossip struct {
	Enabled bool       `toml:"enabled"`
	Address netip.Addr `toml:"address"` // by default, the one that reaches the aggregator
	Port    uint16     `toml:"port"`
}

// Default is the configuration without a file.
func Default() Config {
	return Config{
		// Four samples a minute see a leak that takes ten minutes, for a negligible cost.
		SampleInterval: config.Duration{Duration: 15 * time.Second},
		ReportInterval: config.Duration{Duration: time.Minute},
		Signals:        Signals{Syscalls: true},
		Gossip:         Gossip{Enabled: true, Port: 7472},
		Rejuvenation:   policy.DefaultConfig(),
	}
}

// Load reads a file over the defaults. An empty path means DefaultPath, if there is such a file.
func Load(file string) (Config, error) {
	c := Default()
	name := cmp.Or(file, DefaultPath)
	if err := config.Load(name, file == "", &c); err != nil {
		return Config{}, err
	}
	if err := c.Validate(); err != nil {
		return Config{}, fmt.Errorf("%s: %w", name, err)
	}
	return c, nil
}

// Validate names every setting that cannot work.
func (c *Config) Validate() error {
	var errs []error
	fail := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	if d := c.SampleInterval.Duration; d < shortestInterval || d > longestSample {
		fail("sample_interval is %s; it must be from %s to %s", d, shortestInterval, longestSample)
	}
	if d := c.ReportInterval.Duration; d < c.SampleInterval.Duration || d > longestReport {
		fail("report_interval is %s; it must be from sample_interval (%s) to %s", d, c.SampleInterval, longestReport)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Labels)) {
		if !labelName.MatchString(name) || name == "node" || name == "since" { // those are a table's own columns
			fail(`labels: %q cannot be a label; use lower-case letters, digits and _, as in "update_domain"`, name)
		}
		if err := wire.CheckLabel(name, c.Labels[name]); err != nil {
			fail("labels: %w", err)
		}
	}
	if most := wire.MaxLabels - foundLabels; len(c.Labels) > most {
		fail("there are %d labels; the limit is %d", len(c.Labels), most)
	}
	if dir := c.Signals.Textfile; dir != "" && !path.IsAbs(dir) {
		fail("signals.textfile %q must be an absolute path", dir)
	}
	for _, mount := range c.Signals.Mounts {
		if !path.IsAbs(mount) {
			fail("signals.mounts: %q must be an absolute path", mount)
		}
	}
	for _, pattern := range c.Signals.IgnoreMounts {
		if _, err := path.Match(pattern, ""); err != nil || !path.IsAbs(pattern) {
			fail(`signals.ignore_mounts: %q must be a path or a pattern such as "/mnt/*"`, pattern)
		}
	}
	if _, _, err := net.SplitHostPort(c.Metrics.Listen); err != nil && c.Metrics.Listen != "" {
		fail(`metrics.listen %q must be an address such as "127.0.0.1:7473"`, c.Metrics.Listen)
	}
	if ip := c.Gossip.Address; ip.IsValid() && !ip.IsGlobalUnicast() && !ip.IsLoopback() {
		fail("gossip.address %q must be one address of this host that its peers can reach", ip)
	}
	return errors.Join(append(errs, c.Rejuvenation.Validate())...)
}
