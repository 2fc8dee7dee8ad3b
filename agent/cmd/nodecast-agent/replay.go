package main

import (
	"bytes"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/agent/internal/replay"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/forecast"
)

func replayCommands() []*cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay FILE",
		Short: "Show the hints and forecasts that the agent would have given on recorded history",
		Long: `Replay runs the agent's own forecaster over recorded history, and changes nothing.

FILE is a table with time, mem_available and mem_total (in bytes), the output of
sadf -d, "-" for either on standard input, or the folder of a recorded fleet.
It prints a summary or, with --format csv or json, a row for each row of input.`,
		Example: `  nodecast-agent replay trace.csv
  nodecast-agent replay trace.csv --format csv > hints.csv
  nodecast-agent replay trace.csv --report replay.html
  nodecast-agent replay ./fleet --node web-17
  sadf -d /var/log/sysstat/sa14 -- -A | nodecast-agent replay -`,
		Args: cobra.ExactArgs(1),
	}
	format, opt := cli.FormatFlag(cmd), cli.ReadFlags(cmd)
	node := cmd.Flags().String("node", "", "the `name` of the host to replay, where the input holds several")
	report := cmd.Flags().String("report", "", "also write a self-contained HTML page of observed against forecast to this `file`")
	paper := cmd.Flags().Bool("paper", false, "print the evaluation of Jia et al. (2015) on this trace instead")
	wide := cmd.Flags().Bool("wide", false, "print a row for each row of input, with intervals, swap, onset and reason")
	cmd.MarkFlagsMutuallyExclusive("paper", "wide")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if sameFile(args[0], *report) {
			return fmt.Errorf("--report %s would overwrite the input", *report)
		}
		trace, err := replay.Read(args[0], *node, *opt)
		if err != nil {
			return err
		}
		var rows *replay.Rows
		if !*paper && (*wide || *format != table.Aligned) {
			rows = replay.NewRows(cmd.OutOrStdout(), *format, *wide)
		}
		result, err := replay.Run(cmd.Context(), trace, rows)
		if err != nil {
			return err
		}
		switch {
		case *paper:
			err = printPaper(cmd, trace, *format)
		case rows != nil:
			err = rows.Close()
		default:
			err = result.WriteSummary(cmd.OutOrStdout())
		}
		for _, note := range result.Notes {
			cli.Say(cmd, "%s", note)
		}
		if err != nil || *report == "" {
			return err
		}
		var page bytes.Buffer
		if err = result.WriteReport(&page); err == nil {
			err = os.WriteFile(*report, page.Bytes(), 0o644)
		}
		if err != nil {
			return fmt.Errorf("writing the report: %w", err)
		}
		cli.Say(cmd, "Wrote %s", *report)
		return nil
	}
	return []*cobra.Command{cmd}
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func printPaper(cmd *cobra.Command, trace *replay.Trace, format table.Format) error {
	e, err := forecast.Evaluate(trace.Samples())
	if err != nil {
		return fmt.Errorf("%s: %w", trace.Name, err)
	}
	if err := replay.WritePaper(cmd.OutOrStdout(), format, e); err != nil {
		return err
	}
	for _, line := range replay.DescribePaper(e) {
		if format != table.Aligned {
			cli.Say(cmd, "%s", line)
		} else if _, err := fmt.Fprintln(cmd.OutOrStdout(), line); err != nil {
			return err
		}
	}
	return nil
}
