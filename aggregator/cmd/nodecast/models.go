package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/api"
	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/progress"
	"github.com/nodecast/nodecast/aggregator/internal/track"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
)

const modelsPath = "/api/v1/models"

func modelsCommand() *cobra.Command {
	list := func(cmd *cobra.Command, server *client.Client, _ []string) (live.Models, error) {
		return client.Get[live.Models](cmd.Context(), server, modelsPath)
	}
	cmd := showsModels(&cobra.Command{
		Use:   "models",
		Short: "List the live fleet's models, train one now, or roll back",
		Long: `List the stored models. Each one's average precision is from failures that it had not trained on,
beside that of ranking by past failures alone.`,
		Example: "  nodecast models\n  nodecast models train\n  nodecast models rollback", Args: cobra.NoArgs,
	}, list)
	cmd.AddCommand(
		showsModels(&cobra.Command{Use: "list", Short: "List the stored models", Example: "  nodecast models list", Args: cobra.NoArgs}, list),
		showsModels(&cobra.Command{
			Use: "train", Short: "Train now, and wait for the result",
			Long:    "Train now on all that has been reported. The new model serves only if it earns its place, as in the daily training.",
			Example: "  nodecast models train", Args: cobra.NoArgs,
		}, trainNow),
		showsModels(&cobra.Command{
			Use: "rollback [VERSION]", Short: "Put an earlier model back in service",
			Long:    "Put a stored model in service: by default the one before. Version 0 ranks by hints and history.\nThe next training waits a whole period.",
			Example: "  nodecast models rollback\n  nodecast models rollback 12", Args: cobra.MaximumNArgs(1),
		}, rollBack),
		verdictsCommand())
	return cmd
}

// showsModels makes a command print the models that a call returns.
func showsModels(cmd *cobra.Command, call func(*cobra.Command, *client.Client, []string) (live.Models, error)) *cobra.Command {
	server, format := client.Flags(cmd), cli.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, err := call(cmd, server, args)
		if err != nil {
			return err
		}
		if m.Last != nil {
			cli.Say(cmd, "Last training, at %s: %s", m.Last.Time.Format(time.RFC3339), m.Last.Why)
		}
		for _, line := range []string{m.Description, m.Lacks, m.Cut} {
			if line != "" {
				cli.Say(cmd, "%s", line)
			}
		}
		w := table.NewWriter(cmd.OutOrStdout(), *format, "version", "serving", "kind", "trained", "failures", "average_precision", "baseline", "simulated")
		for _, e := range m.Models {
			var precision, baseline *float64
			if e.Trial != nil {
				precision, baseline = &e.Trial.AveragePrecision, &e.Trial.Baseline
			}
			w.Row(table.Int(e.Version), table.Bool(e.Version == m.Serving), table.Text(e.Kind), wholeSeconds(e.Trained),
				table.Int(e.Failures), optional(precision), optional(baseline), table.Bool(e.Simulated))
		}
		return w.Close()
	}
	return cmd
}

func trainNow(cmd *cobra.Command, server *client.Client, _ []string) (live.Models, error) {
	// The first call finds the server, which the two that follow at once must not race to do.
	if _, err := client.Get[live.Models](cmd.Context(), server, modelsPath); err != nil {
		return live.Models{}, err
	}
	ctx, stop := context.WithCancel(cmd.Context())
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		meter := progress.New(cmd.ErrOrStderr())
		defer meter.Done()
		for bus.Sleep(ctx, time.Second/2) {
			if m, err := client.Get[live.Models](ctx, server, modelsPath); err == nil && m.Training != nil {
				meter.Step(m.Training.Stage, m.Training.Done, m.Training.Total)
			}
		}
	}()
	m, err := client.Send[live.Models](ctx, server, http.MethodPost, modelsPath+"/train", struct{}{})
	stop()
	<-watched
	return m, err
}

func rollBack(cmd *cobra.Command, server *client.Client, args []string) (live.Models, error) {
	var to api.Rollback
	if len(args) > 0 {
		version, err := strconv.Atoi(args[0])
		if err != nil {
			return live.Models{}, fmt.Errorf("%q is not a version; `nodecast models` lists them", args[0])
		}
		to.Version = &version
	}
	return client.Send[live.Models](cmd.Context(), server, http.MethodPost, modelsPath+"/rollback", to)
}

func verdictsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "record", Short: "Show how past rankings came true",
		Long:    "Show how each day's first ranking came true, beside ranking by past failures alone.\nCaught counts the failed nodes that were in the top 5%.",
		Example: "  nodecast models record", Args: cobra.NoArgs,
	}
	server, format := client.Flags(cmd), cli.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		m, err := client.Get[live.Models](cmd.Context(), server, modelsPath)
		if err != nil {
			return err
		}
		if !m.NextVerdict.IsZero() {
			cli.Say(cmd, "The next ranking can be judged at %s.", m.NextVerdict.Format(time.RFC3339))
		}
		w := table.NewWriter(cmd.OutOrStdout(), *format, "time", "version", "nodes", "failed", "caught", "average_precision", "baseline_caught", "baseline_average_precision")
		for _, v := range m.Verdicts {
			row := []table.Cell{wholeSeconds(v.Time), table.Int(v.Version), table.Int(v.Nodes), table.Int(v.Failed)}
			for _, r := range []*track.Result{v.Model, v.Baseline} {
				if r == nil {
					row = append(row, table.Text(""), table.Text(""))
				} else {
					row = append(row, optional(&r.Caught), optional(&r.AveragePrecision))
				}
			}
			w.Row(row...)
		}
		return w.Close()
	}
	return cmd
}
