package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/agent/internal/footprint"
	"github.com/nodecast/nodecast/agent/internal/service"
	"github.com/nodecast/nodecast/common/cli"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Watch this host, forecast exhaustion and report",
		Long: "Run the agent's service. It works alone if the host never joined, needs no configuration file,\n" +
			"and only observes until remedies are turned on. SIGHUP reloads the configuration.",
		Example: "  sudo nodecast-agent run\n  nodecast-agent run --state ./state",
		Args:    cobra.NoArgs,
	}
	opt := hostFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		reload := make(chan os.Signal, 1)
		signal.Notify(reload, syscall.SIGHUP)
		defer signal.Stop(reload)
		footprint.Tune()
		opt.Reload, opt.Log = reload, cli.Logger(cmd.ErrOrStderr())
		opt.Settled = func() {
			if err := footprint.Settle(); err != nil {
				opt.Log.Info().Err(err).Msg("the agent may be slow while the host is out of memory")
			}
		}
		return service.Run(cmd.Context(), *opt)
	}
	return cmd
}
