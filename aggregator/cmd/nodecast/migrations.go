package main

import (
	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/migration"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
)

func migrationsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "migrations",
		Short:   "List the nodes that work should be moved off",
		Long:    "Lists the nodes that are past the cut or critical, within the budget set under [migration] in the configuration.",
		Example: "  nodecast migrations --format csv",
		Args:    cobra.NoArgs,
	}
	server, format := client.Flags(cmd), cli.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := client.Get[migration.Status](cmd.Context(), server, "/api/v1/migrations")
		if err != nil {
			return err
		}
		if status.Stale {
			cli.Say(cmd, "The ranking is stale, so the list stands still.")
		}
		if status.Waiting > 0 {
			cli.Say(cmd, "%d more are due, but the budget is %d.", status.Waiting, status.Budget)
		}
		w := table.NewWriter(cmd.OutOrStdout(), *format, "node", "since", "reason", "hook_problem")
		for _, e := range status.Entries {
			if e.Listed {
				w.Row(table.Text(e.Node), table.Time(e.Since), table.Text(e.Reason), table.Text(e.Problem))
			} else if e.Problem != "" {
				cli.Say(cmd, "%q has left the list, but the hook has not been told: %s", e.Node, e.Problem)
			}
		}
		return w.Close()
	}
	return cmd
}
