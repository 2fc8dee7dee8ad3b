package serve

import (
	"errors"
	"fmt"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/migration"
	"github.com/nodecast/nodecast/aggregator/internal/permit"
	"github.com/nodecast/nodecast/common/config"
)

// DefaultConfigFile is read if it exists.
const DefaultConfigFile = "/etc/nodecast/nodecast.toml"

// Config is the aggregator's configuration file. HTTP and NATS take a restart to change.
type Config struct {
	HTTP HTTPConfig `toml:"http"`
	NATS NATSConfig `toml:"nats"`
	live.Config
	Permits   permit.Config    `toml:"permits"`
	Migration migration.Config `toml:"migration"`
}

// HTTPConfig says where the API listens, and with which certificates off loopback.
type HTTPConfig struct {
	Listen       string   `toml:"listen"`
	Hosts        []string `toml:"hosts"`
	CertFile     string   `toml:"cert_file"`
	KeyFile      string   `toml:"key_file"`
	ClientCAFile string   `toml:"client_ca_file"`
}

// NATSConfig holds the broker.Options that an operator sets.
type NATSConfig struct {
	Listen      string   `toml:"listen"`
	Advertise   []string `toml:"advertise"`
	URL         string   `toml:"url"`
	SecretsFile string   `toml:"secrets_file"`
	CertFile    string   `toml:"cert_file"`
	KeyFile     string   `toml:"key_file"`
	CAFile      string   `toml:"ca_file"`
}

// DefaultConfig listens on loopback alone.
func DefaultConfig() Config {
	return Config{
		HTTP:      HTTPConfig{Listen: client.DefaultListen},
		NATS:      NATSConfig{Listen: broker.DefaultListen},
		Config:    live.DefaultConfig(),
		Permits:   permit.DefaultConfig(),
		Migration: migration.DefaultConfig(),
	}
}

// Validate finds the values that cannot work.
func (c Config) Validate() error {
	all := []error{c.Config.Validate(), c.Permits.Validate(), c.Migration.Validate()}
	if (c.HTTP.CertFile == "") != (c.HTTP.KeyFile == "") {
		all = append(all, errors.New("http.cert_file and http.key_file go together"))
	}
	if c.HTTP.Listen == "" {
		all = append(all, errors.New(`http.listen must be an address, such as "127.0.0.1:7470"`))
	}
	return errors.Join(all...)
}

// LoadConfig reads and checks a file, or DefaultConfigFile if it exists and path is empty.
func LoadConfig(path string) (Config, error) {
	c, optional := DefaultConfig(), path == ""
	if optional {
		path = DefaultConfigFile
	}
	if err := config.Load(path, optional, &c); err != nil {
		return c, err
	}
	if err := c.Validate(); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}
