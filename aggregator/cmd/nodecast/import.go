package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/progress"
	"github.com/nodecast/nodecast/aggregator/internal/promimport"
	"github.com/nodecast/nodecast/aggregator/internal/transfer"
	"github.com/nodecast/nodecast/common/cli"
)

func importCommands() []*cobra.Command {
	prometheus := importPrometheusCommand()
	parent := &cobra.Command{
		Use: "import", Short: "Make a recorded fleet from history that you already have", Example: prometheus.Example,
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	parent.AddCommand(prometheus)
	return []*cobra.Command{parent, loadCommand(), exportCommand()}
}

func importPrometheusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prometheus URL [DIR]",
		Short: "Read node_exporter's history into a recorded fleet",
		Long: "Writes signals in the agent's names and units, labels, and failures inferred from gaps and unexpected boots, to\n" +
			"DIR (by default ./fleet). It only reads from Prometheus. If it is interrupted, the same command resumes it.",
		Example: "  nodecast import prometheus http://localhost:9090 ./fleet\n" +
			"  nodecast import prometheus https://prom.example ./fleet --token-file token --selector 'job=\"node\"' --from 2026-10-01",
		Args: cobra.RangeArgs(1, 2),
	}
	var access promimport.Access
	var plan promimport.Plan
	folder, f := transfer.Folder{Dir: "fleet", Extension: ".csv.gz"}, cmd.Flags()
	folderFormatFlag(cmd, &folder)
	from, to := cli.TimeFlag(cmd, "from", "start of the history (default 30 days before its end)"), cli.TimeFlag(cmd, "to", "end of the history (default now)")
	f.DurationVar(&plan.Step, "step", promimport.DefaultStep, "time between samples; at least the scrape interval")
	f.StringVar(&plan.Selector, "selector", "", "PromQL label `matchers` that choose the nodes, such as job=\"node\"")
	f.StringVar(&access.TokenFile, "token-file", "", "`file` with a bearer token")
	f.StringVar(&access.User, "user", "", "`name` for basic authentication")
	f.StringVar(&access.PasswordFile, "password-file", "", "`file` with the password for --user")
	f.StringVar(&access.CAFile, "ca", "", "PEM `file` that verifies the server")
	f.StringVar(&access.CertFile, "cert", "", "PEM `file` with a client certificate")
	f.StringVar(&access.KeyFile, "key", "", "PEM `file` with its key")
	f.StringToStringVar(&access.Headers, "header", nil, "`name=value` of a further header, such as X-Scope-OrgID=ops (repeatable)")
	cmd.MarkFlagsRequiredTogether("user", "password-file")
	cmd.MarkFlagsRequiredTogether("cert", "key")
	cmd.MarkFlagsMutuallyExclusive("user", "token-file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if access.URL = args[0]; len(args) > 1 {
			folder.Dir = args[1]
		}
		plan.From, plan.To, plan.Selector = *from, *to, strings.Trim(plan.Selector, "{} ")
		client, err := promimport.NewClient(access)
		if err != nil {
			return err
		}
		meter := progress.New(cmd.ErrOrStderr())
		s, err := promimport.Import(cmd.Context(), client, plan, folder, meter.Step)
		if meter.Done(); err != nil {
			return err
		}
		cli.Say(cmd, "Wrote %d nodes and %d samples of %d signals to %s, from %s to %s.", s.Nodes, s.Samples, s.Signals, folder.Dir,
			s.First.Format(time.RFC3339), s.Last.Format(time.RFC3339))
		cli.Say(cmd, "Its %d failures are inferred from gaps and boots: remove those that were planned, then run: nodecast backtest %s", s.Failures, folder.Dir)
		return nil
	}
	return cmd
}
