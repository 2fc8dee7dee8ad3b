package rejuvenate

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/nodecast/nodecast/agent/internal/journal"
	"github.com/nodecast/nodecast/agent/internal/policy"
	"github.com/nodecast/nodecast/agent/internal/systemd"
)

// Check reports all that would keep the configured remedies from working. It changes nothing.
func Check(ctx context.Context, c policy.Config, state string) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	_, journalErr := journal.Load(state)
	_, controlErr := journal.LoadControl(state)
	faults := []error{journalErr, controlErr}
	for _, p := range c.Programs() {
		if _, err := exec.LookPath(p.Argv[0]); err != nil {
			faults = append(faults, fmt.Errorf("rejuvenation.%s: %w", p.Key, err))
		}
	}
	if len(c.Units) > 0 {
		if _, err := systemd.FailedUnits(ctx); err != nil {
			faults = append(faults, fmt.Errorf("rejuvenation.units needs systemd on the system bus: %w", err))
		}
	}
	if c.Reboot {
		if err := (systemd.Host{}).Inhibited(ctx); err != nil {
			faults = append(faults, fmt.Errorf("rejuvenation.reboot would wait: %w", err))
		}
	}
	return errors.Join(faults...)
}
