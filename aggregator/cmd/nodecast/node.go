package main

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
)

func nodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "node NODE",
		Short: "Show a node, and its signals beside its peers'",
		Long: `Show how a node stands, then its latest signals beside those of its peers, the furthest first.
Low and high are the peers' 10th and 90th percentiles; distance is in their standard deviations.`,
		Example: "  nodecast node web-17\n  nodecast node web-17 --peers model\n  nodecast node web-17 --hourly --format csv",
		Args:    cobra.ExactArgs(1),
	}
	peers := cmd.Flags().String("peers", "rack", "the `label` that its peers share; the whole fleet if they are too few")
	hourly := cmd.Flags().Bool("hourly", false, "show each hour of the last day")
	server, format := client.Flags(cmd), cli.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, err := client.Get[live.Detail](cmd.Context(), server, nodePath(args[0]))
		if err != nil {
			return err
		}
		h, err := client.Get[live.NodeHistory](cmd.Context(), server, nodePath(args[0])+"/history?peers="+url.QueryEscape(*peers))
		if err != nil {
			return err
		}
		sayNode(cmd, d, h.Peers)
		w := table.NewWriter(cmd.OutOrStdout(), *format, "signal", "unit", "hour", "value", "peers", "low", "high", "distance")
		for _, s := range h.Signals {
			distance := table.Float32(float32(s.Distance))
			for k, value := range slices.Backward(s.Values) {
				if value == nil {
					continue
				}
				w.Row(table.Text(s.Name), table.Text(s.Unit), table.Time(h.Hours[k].Add(-time.Hour)),
					optional(value), optional(s.Median[k]), optional(s.Low[k]), optional(s.High[k]), distance)
				if distance = table.Text(""); !*hourly {
					break
				}
			}
		}
		return w.Close()
	}
	return cmd
}

// optional is a cell that is missing for nil.
func optional[T float32 | float64](x *T) table.Cell {
	if x == nil {
		return table.Text("")
	}
	return table.Float32(float32(*x))
}

func sayNode(cmd *cobra.Command, d live.Detail, peers live.Peers) {
	if d.Rank > 0 {
		cli.Say(cmd, "%s", standing(d.Ranked, d.Of))
	}
	var labels []string
	for _, name := range slices.Sorted(maps.Keys(d.Labels)) {
		labels = append(labels, name+"="+d.Labels[name])
	}
	lastSeen, group := "", "the fleet"
	if !d.LastSeen.IsZero() {
		lastSeen = ", the last at " + d.LastSeen.Format(time.RFC3339)
	}
	if peers.Label != "" {
		group = peers.Label + "=" + peers.Value
	}
	for _, line := range [][2]string{{"Flags", strings.Join(d.Flags, " ")}, {"Labels", strings.Join(labels, ", ")}, {"Agent", d.Agent}} {
		if line[1] != "" {
			cli.Say(cmd, "%s: %s", line[0], table.Printable(line[1]))
		}
	}
	cli.Say(cmd, "Reports: %d%s. Records: %d. Peers: %d in %s.", d.Reports.Counted, lastSeen, len(d.Records), peers.Nodes, table.Printable(group))
}
