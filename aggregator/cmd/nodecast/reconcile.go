package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/scheduler"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
)

// surveyFunc reads a scheduler's nodes.
type surveyFunc = func(context.Context) (scheduler.Survey, error)

// reconciles makes cmd keep a scheduler in step. It calls connect once the flags are read.
func reconciles(cmd *cobra.Command, connect func() (surveyFunc, error)) *cobra.Command {
	r, format := reconcilerFlags(cmd)
	once := cmd.Flags().Bool("once", false, "make one pass, print its changes and end")
	interval := cmd.Flags().Duration("interval", 30*time.Second, "time between passes")
	cmd.Flags().DurationVar(&r.Hold, "hold", 5*time.Minute, "how long a node must deserve a better band before it gets one")
	server := client.Flags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *interval <= 0 {
			return errors.New("--interval must be more than zero")
		}
		if r.Survey, err = connect(); err != nil {
			return err
		}
		r.Ask = func(ctx context.Context, q scheduler.Question) (scheduler.Answer, error) {
			answer, err := client.Send[scheduler.Answer](ctx, server, http.MethodPost, "/api/v1/advice", q)
			if err != nil { // find the server and read the token afresh, as either may have changed
				*server = client.Client{Server: server.Server, State: server.State, TokenFile: server.TokenFile, CAFile: server.CAFile}
			}
			return answer, err
		}
		if *once {
			return printPlan(cmd, *format, r.Once)
		}
		r.Log = cli.Logger(cmd.ErrOrStderr())
		r.Log.Info().Bool("dry_run", r.DryRun).Msgf("reconciling every %s", *interval)
		r.Run(cmd.Context(), *interval)
		return nil
	}
	return cmd
}

// removes makes cmd undo a reconciler's changes.
func removes(cmd *cobra.Command, connect func() (surveyFunc, error)) *cobra.Command {
	r, format := reconcilerFlags(cmd)
	cmd.Long = "Stop the reconciler first, or it puts them back. This does not need the aggregator."
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if r.Survey, err = connect(); err != nil {
			return err
		}
		return printPlan(cmd, *format, r.Remove)
	}
	return cmd
}

func reconcilerFlags(cmd *cobra.Command) (*scheduler.Reconciler, *table.Format) {
	r := new(scheduler.Reconciler)
	cmd.Args = cobra.NoArgs
	cmd.Flags().BoolVar(&r.DryRun, "dry-run", false, "only say what would change")
	return r, cli.FormatFlag(cmd)
}

func printPlan(cmd *cobra.Command, format table.Format, pass func(context.Context) (scheduler.Plan, error)) error {
	plan, err := pass(cmd.Context())
	if err != nil {
		return err
	}
	for _, note := range plan.Notes {
		cli.Say(cmd, "Note: %s.", note)
	}
	w := table.NewWriter(cmd.OutOrStdout(), format, "node", "what", "from", "to", "reason")
	for _, c := range plan.Changes {
		w.Row(table.Text(c.Node), table.Text(c.What), table.Text(c.From), table.Text(c.To), table.Text(c.Reason))
	}
	return w.Close()
}
