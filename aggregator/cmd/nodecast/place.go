package main

import (
	"errors"
	"math"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/api"
	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
)

func placeCommand() *cobra.Command {
	var req placement.Request
	cmd := &cobra.Command{
		Use:   "place [CANDIDATE...]",
		Short: "Choose healthy nodes for new work",
		Long: "Chooses among the candidates, or the whole fleet. Nodes of about the same risk come in a random order, so that\n" +
			"callers do not all go to one. It fails if no node is fit for work.",
		Example: "  nodecast place --count 3 --spread rack\n  nodecast place --selector model=m256 --format json\n  nodecast place web1 web2 web3",
	}
	req.Count = cmd.Flags().Int("count", 1, "how many nodes")
	cmd.Flags().StringToStringVar(&req.Selector, "selector", nil, "`label=value` that a node must have (repeatable)")
	cmd.Flags().StringVar(&req.Spread, "spread", "", "`label` whose values should be used evenly, such as rack")
	server, format := client.Flags(cmd), cli.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			req.Candidates = args
		}
		placed, err := client.Send[api.Placed](cmd.Context(), server, http.MethodPost, "/api/v1/placement", req)
		if err != nil {
			return err
		}
		if placed.Stale {
			cli.Say(cmd, "The choice is neutral: %s.", placed.Note)
		}
		if len(placed.Nodes) == 0 {
			return errors.New("no node both matches and is fit for work")
		}
		if len(placed.Nodes) < *req.Count {
			cli.Say(cmd, "Only %d of the %d nodes asked for both match and are fit for work.", len(placed.Nodes), *req.Count)
		}
		w := table.NewWriter(cmd.OutOrStdout(), *format, "node", "band", "risk", "group", "reason")
		for _, n := range placed.Nodes {
			if placed.Stale {
				n.Risk = math.NaN() // unknown, which 0 would pass off as safe
			}
			w.Row(table.Text(n.Node), table.Text(n.Band), table.Number(n.Risk), table.Text(n.Group), table.Text(n.Reason))
		}
		return w.Close()
	}
	return cmd
}
