package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/agent/internal/journal"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/manual"
)

func actCommands() []*cobra.Command {
	return append(manual.Commands(), pauseCommand(), resumeCommand())
}

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Stop this host from being rejuvenated",
		Long: "Stop this host from being rejuvenated until `nodecast-agent resume`, across restarts and reboots. " +
			"The agent goes on watching and warning. An action that has not reached its remedy is called off.",
		Example: `  nodecast-agent pause --reason "taking a heap dump"`,
		Args:    cobra.NoArgs,
	}
	state := controlFolder(cmd)
	reason := cmd.Flags().String("reason", "", "why, for the log and the status")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := (&journal.Control{Paused: true, Reason: *reason}).Save(*state); err != nil {
			return err
		}
		cli.Say(cmd, "Paused: this host is not rejuvenated until you run nodecast-agent resume.")
		return nil
	}
	return cmd
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "Let this host be rejuvenated again",
		Long: "Lift this host's pause, and let the agent try again the remedies that did not help. " +
			"Cool-downs, the daily budget and the fleet's pause still hold.",
		Example: "  nodecast-agent resume\n  nodecast-agent resume --reset-journal",
		Args:    cobra.NoArgs,
	}
	state := controlFolder(cmd)
	reset := cmd.Flags().Bool("reset-journal", false, "set a damaged journal aside, and start the cool-downs afresh")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		now := time.Now()
		if *reset {
			if err := journal.Reset(*state, now); err != nil {
				return err
			}
			cli.Say(cmd, "The journal is new. If an action was under way, check that this host is not still drained.")
		}
		if _, err := journal.Load(*state); err != nil {
			return err
		}
		if err := (&journal.Control{Resumed: now}).Save(*state); err != nil {
			return err
		}
		cli.Say(cmd, "Resumed.")
		return nil
	}
	return cmd
}

// controlFolder adds --state, and refuses a folder that does not exist: a pause written there would stop nothing.
func controlFolder(cmd *cobra.Command) *string {
	state := new(string)
	stateFlag(cmd, state)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if _, err := os.ReadDir(*state); err != nil {
			return fmt.Errorf("%w; run this as root, or name the agent's folder with --state", err)
		}
		return nil
	}
	return state
}
