package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/api"
	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/outcome"
)

func maintenanceCommand() *cobra.Command {
	const path = "/api/v1/maintenance"
	cmd := listsRecords(path, &cobra.Command{
		Use:   "maintenance [NODE]",
		Short: "List, start and end maintenance",
		Long: `List the times that nodes were in maintenance, drained or being rejuvenated.

A node in maintenance gets no new work, nothing that happens to it is a failure, and the
models count it as neither healthy nor faulty.`,
		Example: "  nodecast maintenance --ongoing\n  nodecast maintenance start web-17 web-18 --for 2h\n  nodecast maintenance end web-17",
	})
	start := &cobra.Command{
		Use: "start NODE...", Short: "Put nodes in maintenance",
		Long:    "Put nodes in maintenance. With a start in the past, the failures that nodecast itself recorded since\nare withdrawn; those that were added, corrected or loaded stay.",
		Example: "  nodecast maintenance start web-17 --for 2h --cause firmware",
	}
	lasts := start.Flags().Duration("for", 0, "end it after this long (default: until it is ended)")
	addsRecords(start, func(r *api.NewRecord) string {
		if *lasts != 0 {
			r.Start = cmp.Or(r.Start, time.Now())
			r.End = r.Start.Add(*lasts)
		}
		return path
	})
	start.MarkFlagsMutuallyExclusive("for", "end")
	end := &cobra.Command{Use: "end NODE...", Short: "End nodes' maintenance now", Example: "  nodecast maintenance end web-17"}
	cmd.AddCommand(start, endsRecords(end, path, "in maintenance"), correctCommand("maintenance"), removeCommand("maintenance"))
	return cmd
}

func retireCommand() *cobra.Command {
	const path = "/api/v1/retirements"
	cmd := addsRecords(&cobra.Command{
		Use:   "retire NODE...",
		Short: "Take nodes out of the ranking for good",
		Long: `Take nodes out of the ranking. Their history still teaches the models, and their silence is
no failure. To shut a host out as well, use "nodecast credentials revoke".`,
		Example: "  nodecast retire web-17\n  nodecast retire undo web-17",
	}, func(*api.NewRecord) string { return path })
	undo := &cobra.Command{Use: "undo NODE...", Short: "Put retired nodes back in the ranking", Example: "  nodecast retire undo web-17"}
	list := &cobra.Command{Use: "list [NODE]", Short: "List the retirements", Example: "  nodecast retire list --ongoing"}
	cmd.AddCommand(endsRecords(undo, path, "retired"), listsRecords(path, list))
	return cmd
}

// endsRecords makes a command end what each node has going on at a path.
func endsRecords(cmd *cobra.Command, path, condition string) *cobra.Command {
	return changesRecords(cmd, func(server *client.Client, node string) ([]outcome.Record, error) {
		ended, err := client.Send[api.Ended](cmd.Context(), server, http.MethodPost, path+"/"+url.PathEscape(node)+"/end", struct{}{})
		if err == nil && len(ended.Records) == 0 {
			err = fmt.Errorf("%s is not %s", node, condition)
		}
		return ended.Records, err
	})
}
