package policy

import (
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/nodecast/nodecast/common/wire"
)

// Isolation is the position of a joined node that cannot reach the aggregator.
type Isolation struct {
	Node string
	For  time.Duration // how long it has asked in vain
	// Heard is whether the aggregator has ever answered, and Hold what it then said forbade acting.
	Heard bool
	Hold  string
}

// outage is the least time without an answer that is more than a failover or an upgrade.
const outage = 2 * time.Minute

// Offline says why a step may not be taken without a permit; it is empty if it may.
func Offline(c *Config, step Step, i Isolation) string {
	turn := float64(crc32.ChecksumIEEE([]byte(i.Node))) / math.MaxUint32
	delay := outage + time.Duration(turn*float64(c.Stagger.Duration))
	switch {
	case !c.OfflineRestarts:
		return "out of contact with the aggregator, so only warning"
	case step.Remedy != wire.RemedyRestart:
		return "out of contact with the aggregator, where only units are restarted"
	case !i.Heard:
		return "out of contact with the aggregator, and it is unknown whether the fleet is paused"
	case i.Hold != "":
		return "out of contact with the aggregator, which last said: " + i.Hold
	case i.For < delay:
		return fmt.Sprintf("out of contact with the aggregator; this node's turn comes after %s", delay.Round(time.Second))
	}
	return ""
}
