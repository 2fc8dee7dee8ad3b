package main

import (
	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/agent/internal/config"
	"github.com/nodecast/nodecast/agent/internal/probe"
	"github.com/nodecast/nodecast/agent/internal/service"
)

func hostCommands() []*cobra.Command {
	return []*cobra.Command{runCommand(), statusCommand(), checkCommand()}
}

// stateFlag adds --state.
func stateFlag(cmd *cobra.Command, to *string) {
	cmd.Flags().StringVar(to, "state", "/var/lib/nodecast-agent", "the agent's state `folder`")
}

// hostFlags adds the flags that say where the agent's files are.
func hostFlags(cmd *cobra.Command) *service.Options {
	opt := &service.Options{Roots: probe.RootsFromEnv()}
	stateFlag(cmd, &opt.State)
	cmd.Flags().StringVar(&opt.Config, "config", "", "configuration `file` (default "+config.DefaultPath+", if it exists)")
	return opt
}
