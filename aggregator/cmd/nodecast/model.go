package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/progress"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/ming"
)

func modelCommands() []*cobra.Command {
	return []*cobra.Command{rankCommand(), trainCommand(), backtestCommand()}
}

// recorded is what the commands that work on a recorded fleet share.
type recorded struct {
	cmd      *cobra.Command
	table    *table.Options
	horizon  time.Duration
	training ming.Options
	meter    *progress.Meter
}

func recordedFlags(cmd *cobra.Command, horizon time.Duration) *recorded {
	r := &recorded{cmd: cmd, table: cli.ReadFlags(cmd)}
	cmd.Flags().DurationVar(&r.horizon, "horizon", horizon, "how far ahead to look, after a gap of 6h")
	cmd.Flags().Uint64Var(&r.training.Seed, "seed", 0, "the same seed gives the same scores")
	cmd.Flags().Float64Var(&r.training.CostRatio, "cost-ratio", ming.DefaultCostRatio, "cost of a false alarm against that of a missed failure")
	cli.Choice(cmd, &r.training.Kind, "ranker", "which model serves; auto is whichever does better on unseen failures",
		map[string]ming.Kind{"auto": "", string(ming.ColdStart): ming.ColdStart, string(ming.MING): ming.MING})
	return r
}

// read loads a fleet, and tells the person what it holds and what was left out.
func (r *recorded) read(dir string, opt dataset.ReadOptions) (*dataset.Recording, error) {
	if !(r.training.CostRatio > 0) || math.IsInf(r.training.CostRatio, 0) {
		return nil, errors.New("--cost-ratio must be above zero")
	}
	r.meter = progress.New(r.cmd.ErrOrStderr())
	r.training.Progress = r.meter.Step
	opt.Table, opt.Progress = *r.table, func(rows int) { r.meter.Step(fmt.Sprintf("reading samples: %d rows", rows), 0, 0) }
	if opt.Layout.Horizon == 0 {
		opt.Layout.Horizon = r.horizon
	}
	fleet, err := dataset.Read(r.cmd.Context(), dir, opt)
	r.meter.Done()
	if err != nil {
		return nil, err
	}
	for _, note := range fleet.Notes {
		cli.Say(r.cmd, "%s", note)
	}
	if fleet.Simulated() {
		cli.Say(r.cmd, "This fleet is simulated: its results say nothing of accuracy on real ones.")
	}
	return fleet, nil
}

// present is the time to work at: the one asked for, or the end of the data.
func (r *recorded) present(fleet *dataset.Recording, at time.Time) (time.Time, error) {
	if at.IsZero() {
		if at = fleet.Last; time.Until(at) > 24*time.Hour {
			cli.Say(r.cmd, "The data ends in the future, at %s. If a row's date is wrong, mend it or give --at.", at.Format(time.RFC3339))
		}
	}
	if at.IsZero() {
		return at, errors.New("the fleet has no samples and no failures, so there is nothing to rank by; to rank it anyway, give --at")
	}
	if fleet.Last.IsZero() && !fleet.First.IsZero() {
		return at, fmt.Errorf("--at %s is before the data, which begins at %s", at.Format(time.RFC3339), fleet.First.Format(time.RFC3339))
	}
	if len(fleet.Present(at)) == 0 {
		return at, fmt.Errorf("the fleet has no nodes at %s", at.Format(time.RFC3339))
	}
	if !fleet.Last.IsZero() && at.Sub(fleet.Last) > fleet.Layout().Horizon {
		cli.Say(r.cmd, "The last sample or failure before --at is of %s, so this rests on old data.", fleet.Last.Format(time.RFC3339))
	}
	return at, nil
}

// train runs the retraining policy once, from nothing, and says what it chose.
func (r *recorded) train(fleet *dataset.Recording, now time.Time) (*ming.Model, error) {
	decision, err := ming.Retrain(r.cmd.Context(), fleet.State, now, nil, r.training)
	r.meter.Done()
	if err == nil {
		cli.Say(r.cmd, "%s", decision.Why)
	}
	return decision.Model, err
}

func describeModel(cmd *cobra.Command, model *ming.Model) {
	cli.Say(cmd, "%s", model.Describe())
	if lacks := model.Lacks(); lacks != "" {
		cli.Say(cmd, "%s", lacks)
	}
}

// checkOutput refuses, before any long work, a path that a finished file could not or should not replace.
func checkOutput(flag, path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("--%s: %s is not a regular file", flag, path)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	return nil
}

func loadModel(path string) (*ming.Model, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	model, err := ming.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; make a new one with nodecast train", path, err)
	}
	return model, nil
}
