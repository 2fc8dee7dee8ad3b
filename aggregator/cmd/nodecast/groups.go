package main

import (
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
)

// everyRow is the most that the API lists of groups or records.
const everyRow = "10000000"

func groupsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "groups [LABEL]",
		Short: "Show the racks, builds or models that fail more than their share",
		Long: `Show the groups of nodes that fail more than chance explains, or every group of one label.

Ratio is how many times as likely a member was to fail as any other node, and low and high
are its 95% interval; a blank is unbounded. A node that fails again and again counts once.`,
		Example: "  nodecast groups\n  nodecast groups rack --days 90",
		Args:    cobra.MaximumNArgs(1),
	}
	days := cmd.Flags().Int("days", live.DefaultDays, "how far back failures count")
	all := cmd.Flags().Bool("all", false, "also show the groups that do not stand out")
	server, format := client.Flags(cmd), cli.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := url.Values{"days": {strconv.Itoa(*days)}, "all": {strconv.FormatBool(*all)}, "label": args, "limit": {everyRow}}
		found, err := client.Get[live.Groups](cmd.Context(), server, "/api/v1/groups?"+query.Encode())
		if err != nil {
			return err
		}
		if cli.Say(cmd, "Compared %d groups on %d failures in %d days.", found.Compared, found.Failures, *days); found.Simulated {
			cli.Say(cmd, "This fleet has simulated nodes.")
		}
		if found.Total == 0 {
			cli.Say(cmd, "None fails more than chance explains; --all shows them all.")
		}
		w := table.NewWriter(cmd.OutOrStdout(), *format,
			"label", "value", "nodes", "aging", "failures", "failed_nodes", "expected", "ratio", "low", "high", "stands_out", "explained_by")
		for _, g := range found.Groups {
			w.Row(table.Text(g.Label), table.Text(g.Value), table.Int(g.Nodes), table.Int(g.Aging), table.Int(g.Failures), table.Int(g.FailedNodes),
				optional(&g.Expected), optional(g.Ratio), optional(g.Low), optional(g.High), table.Bool(g.StandsOut), table.Text(g.ExplainedBy))
		}
		return w.Close()
	}
	return cmd
}
