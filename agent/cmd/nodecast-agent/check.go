package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/agent/internal/service"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Test the configuration, permissions, each signal and the connection",
		Long: "Test all that the agent needs, and say how to mend what is wrong. It changes nothing.\n" +
			"The exit status is 1 if a check failed; what is only missing does not count.",
		Example: "  sudo nodecast-agent check\n  nodecast-agent check --state ./state --config new.toml",
		Args:    cobra.NoArgs,
	}
	opt, format := hostFlags(cmd), cli.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		results := service.Check(cmd.Context(), *opt)
		var failed []string
		for _, r := range results {
			if r.Verdict == service.Failed {
				failed = append(failed, r.Name)
			}
		}
		err := printChecks(cmd.OutOrStdout(), *format, results)
		if len(failed) > 0 {
			return errors.Join(err, fmt.Errorf("failed: %s", strings.Join(failed, ", ")))
		}
		return err
	}
	return cmd
}

func printChecks(out io.Writer, format table.Format, results []service.Result) error {
	if format != table.Aligned {
		w := table.NewWriter(out, format, "check", "result", "detail", "mend")
		for _, r := range results {
			w.Row(table.Text(r.Name), table.Text(string(r.Verdict)), table.Text(r.Detail), table.Text(r.Mend))
		}
		return w.Close()
	}
	var text strings.Builder
	line := func(verdict service.Verdict, name, detail string) {
		text.WriteString(strings.TrimRight(fmt.Sprintf("%-8s %-14s %s", verdict, name, table.Printable(detail)), " ") + "\n")
	}
	for _, r := range results {
		line(r.Verdict, r.Name, r.Detail)
		if r.Mend != "" {
			line("", "", "→ "+r.Mend)
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}
