// Package journal keeps on disk what the agent has done to its host and what
// it is about to do, and the operator's pause.
package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/nodecast/nodecast/agent/internal/policy"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// Phase is how far an action has come. Each is on disk before its work begins.
type Phase string

// The phases, in order.
const (
	Draining  Phase = "draining"  // the hook before may have run
	Acting    Phase = "acting"    // the remedy may have been applied, and never is again
	Restoring Phase = "restoring" // the hook after has yet to pass
	Checking  Phase = "checking"  // whether it helped has yet to be judged
)

// Action is an attempt that has not ended. Its Outcome is set early if it
// went wrong, with Detail to say how.
type Action struct {
	policy.Attempt
	ID     string
	Phase  Phase
	Detail string
	Down   bool // the host is not back in service
}

// Ticket is a permit that the node may hold, from before it first asks until
// the aggregator has heard that it is done.
type Ticket struct {
	ID      string
	Outcome wire.Outcome // empty until the action ends
	Down    bool
}

// Journal is the whole record. It is small, and is replaced in one step.
type Journal struct {
	History policy.History
	Action  *Action
	Ticket  *Ticket
	// Outbox holds the events that have yet to reach the spool.
	Outbox []wire.Event
	// Heard is whether the aggregator has ever answered, and Hold what it last said forbade acting.
	Heard bool
	Hold  string
	// Resumed is the last Control.Resumed that was taken into account.
	Resumed time.Time
}

var format = durable.Format[Journal]{Name: "journal", Version: 1}

func path(state string) string { return filepath.Join(state, "journal") }

// Load reads the journal in a state folder. One that was never written is empty.
func Load(state string) (*Journal, error) {
	j, err := format.Load(path(state))
	if errors.Is(err, fs.ErrNotExist) {
		return new(Journal), nil
	}
	if errors.Is(err, durable.ErrDamaged) {
		return nil, fmt.Errorf("%w; nothing is done until you run: nodecast-agent resume --reset-journal", err)
	}
	return j, err
}

// Save returns once the journal would survive power loss.
func (j *Journal) Save(state string) error { return format.Save(path(state), j) }

// Reset replaces a damaged journal, keeping a copy beside it. What it recorded
// is unknown, so the cool-downs start as if the host had just been rebooted.
func Reset(state string, now time.Time) error {
	if _, err := Load(state); !errors.Is(err, durable.ErrDamaged) {
		return errors.Join(fmt.Errorf("%s is not damaged, so it is left as it is", path(state)), err)
	}
	damaged, err := os.ReadFile(path(state))
	if err != nil {
		return err
	}
	if err := durable.WriteFile(path(state)+".damaged", damaged, 0o600); err != nil {
		return err
	}
	assumed := policy.Attempt{Step: policy.Step{Remedy: wire.RemedyReboot}, At: policy.Stamp{Time: now}, Acted: true, Outcome: wire.OutcomeHelped}
	return (&Journal{History: policy.History{assumed}}).Save(state)
}
