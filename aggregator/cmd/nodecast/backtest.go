package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/ming"
)

const (
	week = 7 * 24 * time.Hour
	// defaultCuts is a year of weekly cuts.
	defaultCuts = 52
)

// backtest is the backtest command's flags.
type backtest struct {
	*recorded
	plan       ming.Plan
	scoresPath string
	evaluation *evaluation
}

func backtestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backtest DIR",
		Short: "Replay a recorded fleet's past, and measure the rankings against what then failed",
		Long: "Ranks the fleet at each cut from --from to --to, knowing only what was known then, and retraining as the live\n" +
			"system does. A cut is scored even where the data ends too early to judge it.",
		Example: "  nodecast backtest ./fleet --horizon 24h\n" +
			"  nodecast backtest ./fleet --from 2026-01-15 --to 2026-03-01 --every 168h --horizon 168h --scores scores.csv",
		Args: cobra.ExactArgs(1),
	}
	b := &backtest{recorded: recordedFlags(cmd, week), evaluation: evaluationFlags(cmd)}
	from := cli.TimeFlag(cmd, "from", "the first cut (default half way through the data, or 52 cuts before the last)")
	to := cli.TimeFlag(cmd, "to", "no cut is later (default the last time that can be judged)")
	cmd.Flags().DurationVar(&b.plan.Every, "every", 0, "time between cuts (default the horizon)")
	cmd.Flags().DurationVar(&b.plan.RetrainEvery, "retrain-every", 0, "time between trainings (default four weeks, and sooner while history is short)")
	cmd.Flags().StringVar(&b.scoresPath, "scores", "", "write time,node,score for every node at every cut to this file (.csv, .csv.gz or .parquet)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !cmd.Flags().Changed("every") {
			b.plan.Every = b.horizon
		}
		b.plan.From, b.plan.To = *from, *to
		switch {
		case b.plan.Every < time.Minute && cmd.Flags().Changed("every"):
			return errors.New("--every must be a minute or more")
		case b.plan.RetrainEvery < 0:
			return errors.New("--retrain-every cannot be negative")
		case !to.IsZero() && to.Before(*from):
			return errors.New("--to is before --from")
		}
		return b.run(args[0])
	}
	return cmd
}

func (b *backtest) run(dir string) error {
	if err := checkOutput("scores", b.scoresPath); err != nil {
		return err
	}
	fleet, err := b.read(dir, dataset.ReadOptions{Keep: dataset.KeepAll, Layout: dataset.Layout{Origin: b.plan.From}, Settled: b.plan.From})
	if err != nil {
		return err
	}
	if err := b.chooseCuts(fleet); err != nil {
		return err
	}
	if b.scoresPath == "" {
		err = b.replay(fleet, nil)
	} else {
		err = table.WriteFile(b.scoresPath, []string{"time", "node", "score"}, func(w *table.Writer) error { return b.replay(fleet, w) })
	}
	if err != nil {
		return err
	}
	return b.evaluation.Print(b.cmd, fleet.State)
}

// replay ranks and judges each cut, writing its scores unless that is nil.
func (b *backtest) replay(fleet *dataset.Recording, scores *table.Writer) error {
	defer b.meter.Done()
	ctx := b.cmd.Context()
	b.plan.Options, b.evaluation.Training = b.training, b.training
	return ming.Backtest(ctx, fleet.State, b.plan, func(cut *ming.Cut) error {
		if cut.Retrained {
			b.meter.Done()
			cli.Say(b.cmd, "%s  %s", cut.Time.Format(time.RFC3339), cut.Why)
		}
		for i := 0; i < len(cut.Nodes) && scores != nil; i++ {
			scores.Row(table.Time(cut.Time), table.Text(fleet.Name(cut.Nodes[i])), table.Float32(cut.Scores[i].Score))
		}
		return b.evaluation.Observe(ctx, fleet.State, cut)
	})
}

// chooseCuts fills in the first and last cut where they were not given.
func (b *backtest) chooseCuts(fleet *dataset.Recording) error {
	p := &b.plan
	first, _ := fleet.Span()
	if (p.From.IsZero() || p.To.IsZero()) && first.IsZero() {
		return errors.New("the fleet has no samples and no failures, so there is nothing to test; to score it anyway, give --from and --to")
	}
	if p.To.IsZero() {
		if p.To = fleet.Last.Add(-dataset.Gap - b.horizon).Truncate(fleet.Layout().Step); p.To.Before(p.From) {
			p.To = p.From
		}
	}
	if p.From.IsZero() {
		if p.To.Before(first) {
			return fmt.Errorf("the data begins at %s, after the last cut, %s; choose a shorter --horizon or a later --to", first.Format(time.RFC3339), p.To.Format(time.RFC3339))
		}
		p.From = p.To.Add(-min(p.To.Sub(first)/2/p.Every, defaultCuts-1) * p.Every)
	}
	return nil
}
