// Command nodecast ranks a fleet by how likely each node is to fail, live or from recorded history.
package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/common/cli"
)

func main() { os.Exit(cli.Main(newRoot())) }

func newRoot() *cobra.Command {
	return cli.Root("nodecast", "Rank a fleet by how likely each node is to fail",
		"  nodecast serve --state ./state\n  nodecast rank\n  nodecast simulate ./fleet && nodecast backtest ./fleet",
		slices.Concat(liveCommands(), accessCommands(), permitCommands(), modelCommands(), simulateCommands(), schedulerCommands(), importCommands())...)
}
