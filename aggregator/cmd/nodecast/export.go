package main

import (
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/progress"
	"github.com/nodecast/nodecast/aggregator/internal/transfer"
	"github.com/nodecast/nodecast/common/cli"
)

func folderFormatFlag(cmd *cobra.Command, folder *transfer.Folder) {
	cli.Choice(cmd, &folder.Extension, "format", "how to store the tables",
		map[string]string{"csv": ".csv", "csv.gz": ".csv.gz", "parquet": ".parquet"})
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export DIR",
		Short:   "Write the live history as a recorded fleet",
		Long:    "Writes hourly means of every signal, labels over time, failures and events, for backtest, pandas or a spreadsheet.",
		Example: "  nodecast export ./fleet --format parquet && nodecast backtest ./fleet",
		Args:    cobra.ExactArgs(1),
	}
	folder := transfer.Folder{Extension: ".csv"}
	folderFormatFlag(cmd, &folder)
	server, from := client.Flags(cmd), cli.TimeFlag(cmd, "from", "leave out samples before this hour")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := "/internal/history"
		if !from.IsZero() {
			path += "?from=" + from.Format(time.RFC3339)
		}
		stream, err := server.Stream(cmd.Context(), http.MethodGet, path, "", nil)
		if err != nil {
			return err
		}
		defer func() { _ = stream.Close() }() // only read
		folder.Dir = args[0]
		if err := folder.Prepare(); err != nil {
			return err
		}
		meter := progress.New(cmd.ErrOrStderr())
		count, err := transfer.Export(stream, folder, func(t time.Time) { meter.Step("writing "+t.Format(time.DateOnly), 0, 0) })
		if meter.Done(); err == nil {
			cli.Say(cmd, "Wrote %d nodes and %d hourly samples to %s.", count.Nodes, count.Samples, folder.Dir)
		}
		return err
	}
	return cmd
}
