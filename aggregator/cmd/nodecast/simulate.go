package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/progress"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/models/sim"
)

const (
	maxSimulatedNodes = 1_000_000
	maxSimulatedDays  = 3650
)

func simulateCommands() []*cobra.Command { return []*cobra.Command{demoCommand(), simulateCommand()} }

func simulateCommand() *cobra.Command {
	var config sim.Config
	var step time.Duration
	cmd := &cobra.Command{
		Use:   "simulate DIR",
		Short: "Write a simulated fleet",
		Long: "Writes a recorded fleet with planted causes of failure: memory leaks, wearing disks, bad racks, a bad OS build\n" +
			"and failures without warning. It is for trying commands out, and says nothing of accuracy on real fleets.",
		Example: "  nodecast simulate ./fleet --nodes 300 --days 30 --seed 1\n  nodecast rank ./fleet",
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().IntVar(&config.Nodes, "nodes", 300, "number of nodes")
	cmd.Flags().IntVar(&config.Days, "days", 30, "days of history")
	cmd.Flags().Uint64Var(&config.Seed, "seed", 1, "the same seed gives the same fleet")
	cmd.Flags().DurationVar(&step, "step", time.Hour, "time between samples")
	start := cli.TimeFlag(cmd, "start", "when the history begins; load takes only recent samples (default 2026-01-01)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case config.Nodes < 1 || config.Nodes > maxSimulatedNodes:
			return fmt.Errorf("--nodes must be from 1 to %d", maxSimulatedNodes)
		case config.Days < 1 || config.Days > maxSimulatedDays:
			return fmt.Errorf("--days must be from 1 to %d", maxSimulatedDays)
		case step < time.Second || step > 24*time.Hour:
			return errors.New("--step must be from 1s to 24h")
		}
		if config.Start = *start; start.IsZero() {
			config.Start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		}
		if err := os.MkdirAll(args[0], 0o755); err != nil {
			return err
		}
		fleet, meter := sim.New(config), progress.New(cmd.ErrOrStderr())
		err := fleet.Write(cmd.Context(), args[0], step, func(done, total int) { meter.Step("writing samples", done, total) })
		meter.Done()
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%w; choose a new folder", err)
		}
		if err == nil {
			cli.Say(cmd, "Wrote a simulated fleet to %s: %d nodes and %d failures, from %s to %s.", args[0],
				len(fleet.Nodes), len(fleet.Failures), fleet.Start.Format(time.RFC3339), fleet.End.Format(time.RFC3339))
		}
		return err
	}
	return cmd
}
