// Command nodecast-agent watches one host, forecasts exhaustion and rejuvenates it in time.
package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/common/cli"
)

func main() { os.Exit(cli.Main(newRoot())) }

func newRoot() *cobra.Command {
	return cli.Root("nodecast-agent", "Forecast this host's exhaustion, and rejuvenate it in time",
		"  nodecast-agent run --state ./state\n  nodecast-agent status --state ./state\n  nodecast-agent replay trace.csv",
		slices.Concat(hostCommands(), joinCommands(), actCommands(), replayCommands())...)
}
