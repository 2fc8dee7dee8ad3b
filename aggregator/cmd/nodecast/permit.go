package main

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/api"
	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/permit"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/manual"
	"github.com/nodecast/nodecast/common/table"
)

func permitCommands() []*cobra.Command {
	resume := liftCommand(&cobra.Command{
		Use: "resume", Short: "Let the fleet rejuvenate again", Example: "  nodecast resume", Args: cobra.NoArgs,
	}, "Resumed.", func([]string) string { return "pause" })
	return append(manual.Commands(), pauseCommand(), resume, permitsCommand(), actionsCommand())
}

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Stop all rejuvenation in the fleet",
		Long: "Grant no permits until `nodecast resume`, across restarts and failovers. A node that is draining " +
			"calls its action off; one that has applied its remedy finishes. Warnings and the ranking go on.",
		Example: `  nodecast pause --reason "release freeze"`,
		Args:    cobra.NoArgs,
	}
	c := client.Flags(cmd)
	reason := cmd.Flags().String("reason", "", "why, for the audit trail and the nodes' logs")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := client.Send[permit.Status](cmd.Context(), c, http.MethodPut, "/api/v1/pause", api.PauseRequest{Reason: *reason})
		if err == nil {
			sayStops(cmd, status)
			cli.Say(cmd, "Permits still held: %d.", len(status.Permits))
		}
		return err
	}
	return cmd
}

// liftCommand completes a command that deletes something, and says what still stops granting.
func liftCommand(cmd *cobra.Command, done string, path func(args []string) string) *cobra.Command {
	c := client.Flags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		status, err := client.Delete[permit.Status](cmd.Context(), c, "/api/v1/"+path(args))
		if err == nil {
			cli.Say(cmd, "%s", done)
			sayStops(cmd, status)
		}
		return err
	}
	return cmd
}

func sayStops(cmd *cobra.Command, s permit.Status) {
	say := func(what string, stop *permit.Stop, remedy string) {
		if stop == nil {
			return
		}
		if what += " since " + stop.Since.UTC().Format(time.RFC3339); stop.Reason != "" {
			what += ": " + table.Printable(stop.Reason)
		}
		cli.Say(cmd, "%s. To grant permits again, run: %s", what, remedy)
	}
	say("Paused", s.Paused, "nodecast resume")
	say("The breaker is tripped", s.Tripped, "nodecast permits reset-breaker")
	if !s.Doubt.IsZero() {
		cli.Say(cmd, "The record of permits was lost or restored, so none is granted before %s.", s.Doubt.UTC().Format(time.RFC3339))
	}
}

func permitsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "permits",
		Short: "List the nodes that hold or await a permit to rejuvenate",
		Long: "List the permits, then the most urgent waiting nodes. An overdue node has not come back, and one that is down " +
			"failed its health check. Both count against the limits until released.",
		Example: "  nodecast permits\n  nodecast permits release web-17\n  nodecast permits reset-breaker",
		Args:    cobra.NoArgs,
	}
	c, format := client.Flags(cmd), cli.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := client.Get[permit.Status](cmd.Context(), c, "/api/v1/permits")
		if err != nil {
			return err
		}
		sayStops(cmd, status)
		cli.Say(cmd, "%d of the fleet's %d permits in use; %d waiting.", len(status.Permits), status.FleetLimit, status.Queued)
		w := table.NewWriter(cmd.OutOrStdout(), *format, "node", "state", "remedy", "unit", "granted", "age", "expires", "action", "reason")
		none := table.Text("")
		for _, p := range status.Permits {
			w.Row(table.Text(p.Node), table.Text(string(p.State)), table.Text(string(p.Remedy)), table.Text(p.Unit), table.Time(p.Granted),
				table.Text(time.Since(p.Granted).Round(time.Second).String()), table.Time(p.Expires), table.Text(p.ID), none)
		}
		for _, q := range status.Waiting {
			w.Row(table.Text(q.Node), table.Text("waiting"), table.Text(string(q.Remedy)), table.Text(q.Unit), none, none, none, none, table.Text(q.Reason))
		}
		return w.Close()
	}
	cmd.AddCommand(
		liftCommand(&cobra.Command{
			Use: "release NODE", Short: "Stop a node's permit from counting, once you know it is well or gone",
			Example: "  nodecast permits release web-17", Args: cobra.ExactArgs(1),
		}, "Released.", func(args []string) string { return "permits/" + url.PathEscape(args[0]) }),
		liftCommand(&cobra.Command{
			Use: "reset-breaker", Short: "Grant permits again after a run of failed remedies",
			Example: "  nodecast permits reset-breaker", Args: cobra.NoArgs,
		}, "The breaker is reset.", func([]string) string { return "breaker" }))
	return cmd
}

func actionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "actions [NODE]",
		Short:   "Show what was done to the fleet's nodes, and what would have been",
		Example: "  nodecast actions\n  nodecast actions web-17 --since 2026-03-01 --format csv",
		Args:    cobra.MaximumNArgs(1),
	}
	c, format := client.Flags(cmd), cli.FormatFlag(cmd)
	since := cli.TimeFlag(cmd, "since", "leave out what came before this time")
	limit := cmd.Flags().Int("limit", 100, "the most entries to show, counting back from the newest")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := url.Values{"node": args, "limit": {strconv.Itoa(*limit)}}
		if !since.IsZero() {
			query.Set("since", since.Format(time.RFC3339Nano))
		}
		trail, err := client.Get[api.Actions](cmd.Context(), c, "/api/v1/actions?"+query.Encode())
		if err != nil {
			return err
		}
		if len(trail.Actions) == *limit {
			cli.Say(cmd, "Showing the newest %d entries; raise --limit for more.", *limit)
		}
		w := table.NewWriter(cmd.OutOrStdout(), *format, "time", "node", "event", "remedy", "unit", "action", "permit", "reason")
		for _, e := range slices.Backward(trail.Actions) {
			w.Row(table.Time(e.Time), table.Text(e.Node), table.Text(string(e.Event)), table.Text(string(e.Remedy)),
				table.Text(e.Unit), table.Text(e.Action), table.Text(e.Permit), table.Text(e.Reason))
		}
		return w.Close()
	}
	return cmd
}
