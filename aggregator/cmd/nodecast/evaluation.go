package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/scorecard"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/ming"
)

// evaluation is the part of backtest that judges the rankings.
type evaluation struct {
	// Training is how the rivals are trained. Set it before the first cut.
	Training ming.Options

	format  *table.Format
	compare bool
	report  string
	card    *scorecard.Card
}

func evaluationFlags(cmd *cobra.Command) *evaluation {
	e := &evaluation{format: cli.FormatFlag(cmd)}
	cmd.Flags().BoolVar(&e.compare, "compare", false, "also train and judge the MING paper's rivals, which takes several times as long")
	cmd.Flags().StringVar(&e.report, "report", "", "write the results, with their curves, to this HTML file")
	cmd.PreRunE = func(*cobra.Command, []string) error { return e.checkReport() }
	return e
}

// checkReport finds a mistyped path before the work, not after it.
func (e *evaluation) checkReport() error {
	if e.report == "" {
		return nil
	}
	if info, err := os.Stat(e.report); err == nil && info.IsDir() {
		return fmt.Errorf("--report %s is a folder; name a file, such as report.html", e.report)
	}
	if _, err := os.Stat(filepath.Dir(e.report) + "/"); err != nil {
		return fmt.Errorf("--report %s: %w", e.report, err)
	}
	return nil
}

// Observe judges the next cut.
func (e *evaluation) Observe(ctx context.Context, state *dataset.State, cut *ming.Cut) error {
	if e.card == nil {
		e.card = scorecard.New(e.compare, e.Training)
	}
	return e.card.Observe(ctx, state, cut)
}

// Print gives the results, once a cut has been observed.
func (e *evaluation) Print(cmd *cobra.Command, _ *dataset.State) error {
	cli.Say(cmd, "%s", e.card.Summary())
	for _, notice := range e.card.Notices() {
		cli.Say(cmd, "%s", notice)
	}
	if err := e.card.Write(cmd.OutOrStdout(), *e.format); err != nil || e.report == "" {
		return err
	}
	dir, err := filepath.Abs(cmd.Flags().Arg(0))
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if err := e.card.Page(filepath.Base(dir)).Write(&page); err != nil {
		return err
	}
	if err := os.WriteFile(e.report, page.Bytes(), 0o644); err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	cli.Say(cmd, "Wrote %s.", e.report)
	return nil
}
