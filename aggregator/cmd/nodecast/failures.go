package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/api"
	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
)

func failuresCommand() *cobra.Command {
	const path = "/api/v1/failures"
	cmd := listsRecords(path, &cobra.Command{
		Use:   "failures [NODE]",
		Short: "List, add, correct and remove the failures that the models learn from",
		Long: `List the failures, newest first. An unclean reboot, a host-wide OOM kill and a silence
that two peers confirm are recorded without hand work.`,
		Example: "  nodecast failures\n  nodecast failures add web-17 --start '2026-11-05 14:30' --cause disk\n  nodecast failures remove 3fa85f6457174b",
	})
	add := &cobra.Command{
		Use: "add NODE...", Short: "Record a failure",
		Example: "  nodecast failures add web-17 --start '2026-11-05 14:30' --end '2026-11-05 18:00' --cause disk --evidence 'ticket 4711'",
	}
	list := &cobra.Command{Use: "list [NODE]", Short: "List the failures", Example: "  nodecast failures list --since 2026-11-01"}
	cmd.AddCommand(listsRecords(path, list), addsRecords(add, func(*api.NewRecord) string { return path }), correctCommand("failures"), removeCommand("failures"))
	return cmd
}

func printRecords(cmd *cobra.Command, format table.Format, records []outcome.Record) error {
	w := table.NewWriter(cmd.OutOrStdout(), format, "id", "node", "kind", "start", "end", "cause", "source", "removed", "evidence")
	for _, r := range records {
		w.Row(table.Text(r.ID), table.Text(r.Node), table.Text(string(r.Kind)), wholeSeconds(r.Start), wholeSeconds(r.End),
			table.Text(r.Cause), table.Text(string(r.Source)), table.Bool(r.Removed), table.Text(r.Evidence))
	}
	return w.Close()
}

// listsRecords makes a command list the records at a path.
func listsRecords(path string, cmd *cobra.Command) *cobra.Command {
	since := cli.TimeFlag(cmd, "since", "only those that start at or after this")
	ongoing := cmd.Flags().Bool("ongoing", false, "only those that have not ended")
	removed := cmd.Flags().Bool("removed", false, "also those that were removed or withdrawn")
	server, format := client.Flags(cmd), cli.FormatFlag(cmd)
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := url.Values{"node": args, "since": {since.Format(time.RFC3339)}, "limit": {everyRow},
			"ongoing": {strconv.FormatBool(*ongoing)}, "removed": {strconv.FormatBool(*removed)}}
		page, err := client.Get[live.RecordPage](cmd.Context(), server, path+"?"+query.Encode())
		if err != nil {
			return err
		}
		if page.Total == 0 {
			cli.Say(cmd, "None is on record.")
		}
		return printRecords(cmd, *format, page.Records)
	}
	return cmd
}

// changesRecords makes a command change records for each argument, and print them. One that fails does not stop the rest.
func changesRecords(cmd *cobra.Command, change func(server *client.Client, arg string) ([]outcome.Record, error)) *cobra.Command {
	server, format := client.Flags(cmd), cli.FormatFlag(cmd)
	cmd.Args = cobra.MinimumNArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) (failed error) {
		var changed []outcome.Record
		for _, arg := range args {
			records, err := change(server, arg)
			if err != nil {
				failed = errors.Join(failed, err)
				continue
			}
			changed = append(changed, records...)
		}
		if len(changed) == 0 {
			return failed
		}
		return errors.Join(failed, printRecords(cmd, *format, changed))
	}
	return cmd
}

// addsRecords makes a command add a record for each node. prepare may change the record, and gives the path to send it to.
func addsRecords(cmd *cobra.Command, prepare func(*api.NewRecord) string) *cobra.Command {
	start, end := cli.TimeFlag(cmd, "start", "when it began (default now)"), cli.TimeFlag(cmd, "end", "when it ended, if known")
	cause := cmd.Flags().String("cause", "", "a word for the cause, such as disk")
	evidence := cmd.Flags().String("evidence", "", "a note, such as a ticket's number")
	return changesRecords(cmd, func(server *client.Client, node string) ([]outcome.Record, error) {
		r := api.NewRecord{Node: node, Start: *start, End: *end, Cause: *cause, Evidence: *evidence}
		path := prepare(&r)
		added, err := client.Send[outcome.Record](cmd.Context(), server, http.MethodPost, path, r)
		return []outcome.Record{added}, err
	})
}

func recordPath(id string) string { return "/api/v1/records/" + url.PathEscape(id) }

func correctCommand(parent string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "correct ID...", Short: "Change a record; nothing automatic changes it afterwards",
		Example: fmt.Sprintf("  nodecast %s correct 3fa85f6457174b --cause power --end '2026-11-05 18:00'", parent),
	}
	f := cmd.Flags()
	start, end := cli.TimeFlag(cmd, "start", "when it began"), cli.TimeFlag(cmd, "end", "when it ended")
	f.Bool("no-end", false, "take its end away")
	cause, evidence := f.String("cause", "", "a word for the cause"), f.String("evidence", "", "a note")
	f.Bool("restore", false, "put it back after it was removed")
	cmd.MarkFlagsOneRequired("start", "end", "no-end", "cause", "evidence", "restore")
	cmd.MarkFlagsMutuallyExclusive("end", "no-end")
	return changesRecords(cmd, func(server *client.Client, id string) ([]outcome.Record, error) {
		var c live.Correction
		override(f.Changed("start"), &c.Start, start)
		override(f.Changed("end") || f.Changed("no-end"), &c.End, end)
		override(f.Changed("cause"), &c.Cause, cause)
		override(f.Changed("evidence"), &c.Evidence, evidence)
		override(f.Changed("restore"), &c.Removed, new(false))
		r, err := client.Send[outcome.Record](cmd.Context(), server, http.MethodPatch, recordPath(id), c)
		return []outcome.Record{r}, err
	})
}

func removeCommand(parent string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove ID...", Short: "Remove a record that is wrong",
		Example: fmt.Sprintf("  nodecast %s remove 3fa85f6457174b", parent),
	}
	return changesRecords(cmd, func(server *client.Client, id string) ([]outcome.Record, error) {
		r, err := client.Delete[outcome.Record](cmd.Context(), server, recordPath(id))
		return []outcome.Record{r}, err
	})
}
