package main

import (
	"net/url"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
)

func nodePath(name string) string { return "/api/v1/nodes/" + url.PathEscape(name) }

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [NODE]",
		Short: "Say why a node ranks where it does, or what moves the whole ranking",
		Long: `For a node, list the signals, groups and history that raise and lower its score, from the
model's own attributions. An effect of 0.7 doubles the odds against a typical node's.
Without a node, list what moves the whole ranking most.`,
		Example: "  nodecast explain web-17\n  nodecast explain",
		Args:    cobra.MaximumNArgs(1),
	}
	server, format := client.Flags(cmd), cli.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return explainFleet(cmd, server, *format)
		}
		e, err := client.Get[live.Explanation](cmd.Context(), server, nodePath(args[0])+"/explanation")
		if err != nil {
			return err
		}
		cli.Say(cmd, "%s", standing(e.Ranked, e.Of))
		if sayModel(cmd, e.Model); len(e.Reasons) == 0 {
			cli.Say(cmd, "Nothing sets it apart from a typical node.")
		}
		w := table.NewWriter(cmd.OutOrStdout(), *format, "effect", "kind", "name", "value")
		for _, r := range e.Reasons {
			w.Row(table.Float32(float32(r.Effect)), table.Text(r.Kind), table.Text(r.Name), table.Text(r.Value))
		}
		return w.Close()
	}
	return cmd
}

func explainFleet(cmd *cobra.Command, server *client.Client, format table.Format) error {
	all, err := client.Get[live.Influences](cmd.Context(), server, "/api/v1/influences")
	if err != nil {
		return err
	}
	if sayModel(cmd, all.Model); len(all.Influences) == 0 {
		cli.Say(cmd, "Nothing sets any node apart yet.")
	}
	w := table.NewWriter(cmd.OutOrStdout(), format, "share", "kind", "name")
	for _, i := range all.Influences {
		w.Row(table.Float32(float32(i.Share)), table.Text(i.Kind), table.Text(i.Name))
	}
	return w.Close()
}
