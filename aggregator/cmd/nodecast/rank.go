package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/ming"
)

// tableRows fit a terminal.
const tableRows = 20

// ranking is the rank command's flags.
type ranking struct {
	*recorded
	format    *table.Format
	at        *time.Time
	modelPath string
	topShare  float64
	limit     int
}

func rankCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rank [DIR]",
		Short: "Print the live ranking, or that of a recorded fleet",
		Long: "Lists nodes with the most failure-prone first. Risk is the probability of failing within the horizon, and faulty\n" +
			"marks the nodes that it pays to empty. With DIR it ranks a recorded fleet, training first unless given --model.",
		Example: "  nodecast rank\n  nodecast rank ./fleet --at 2026-01-20 --format csv\n  nodecast rank ./fleet --model fleet.model --top-share 0.01",
		Args:    cobra.MaximumNArgs(1),
	}
	r := &ranking{
		recorded: recordedFlags(cmd, dataset.LiveHorizon), format: cli.FormatFlag(cmd),
		at: cli.TimeFlag(cmd, "at", "rank a recorded fleet as of this time (default the end of the data)"),
	}
	cmd.Flags().StringVar(&r.modelPath, "model", "", "rank a recorded fleet with this file from nodecast train")
	cmd.Flags().Float64Var(&r.topShare, "top-share", 0, "call this share of the nodes faulty, such as 0.01, in place of the cost-sensitive cut")
	cmd.Flags().IntVar(&r.limit, "limit", 0, "print only this many nodes; 0 for all (default 20 in a table on a terminal, else all)")
	live := rankLive(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		training := []string{"horizon", "seed", "cost-ratio", "ranker"}
		switch {
		case !(r.topShare >= 0 && r.topShare <= 1):
			return errors.New("--top-share must be from 0 to 1, such as 0.01 for 1%")
		case r.limit < 0:
			return errors.New("--limit cannot be negative")
		case len(args) == 0:
			if err := refuseFlags(cmd, "needs a recorded fleet: nodecast rank DIR", append(training, "at", "model")); err != nil {
				return err
			}
			return live(*r.format)
		case r.modelPath != "":
			if err := refuseFlags(cmd, "is fixed by the model; give it to nodecast train", training); err != nil {
				return err
			}
		}
		if err := refuseFlags(cmd, "is for the live ranking: nodecast rank, with no folder", []string{"label", "server", "state"}); err != nil {
			return err
		}
		return r.run(args[0])
	}
	return cmd
}

func refuseFlags(cmd *cobra.Command, why string, names []string) error {
	if i := slices.IndexFunc(names, cmd.Flags().Changed); i >= 0 {
		return fmt.Errorf("--%s %s", names[i], why)
	}
	return nil
}

func (r *ranking) run(dir string) (err error) {
	var model *ming.Model
	opt := dataset.ReadOptions{Keep: dataset.KeepWindow | dataset.KeepExamples, Until: *r.at}
	if r.modelPath != "" {
		if model, err = loadModel(r.modelPath); err != nil {
			return err
		}
		opt.Keep, opt.Layout = dataset.KeepWindow, model.Layout
	}
	fleet, err := r.read(dir, opt)
	if err != nil {
		return err
	}
	now, err := r.present(fleet, *r.at)
	if err != nil {
		return err
	}
	if model == nil {
		if model, err = r.train(fleet, now); err != nil {
			return err
		}
	} else {
		r.checkFit(model, fleet, now)
	}
	ids, scores, err := ming.NewRanker(model, fleet.State, now).Ranking(r.cmd.Context())
	if err != nil {
		return err
	}
	describeModel(r.cmd, model)
	if r.topShare == 0 {
		cli.Say(r.cmd, "%s", model.CutNote())
	}
	cli.Say(r.cmd, "Ranked %d nodes at %s, for the %g hours from %g hours later.", len(ids), now.Format(time.RFC3339), model.Layout.Horizon.Hours(), dataset.Gap.Hours())
	return r.print(fleet, ids, scores, model.Faulty(len(ids), r.topShare))
}

// checkFit warns of a model that was made for other data, or has seen the future.
func (r *ranking) checkFit(model *ming.Model, fleet *dataset.Recording, now time.Time) {
	if lacking := fleet.Lacks(model.Schema); len(lacking) > 0 {
		cli.Say(r.cmd, "The model reads columns that this fleet lacks, which count as missing: %s.", table.Printable(strings.Join(lacking, ", ")))
	}
	if model.Info.Trained.After(now) {
		cli.Say(r.cmd, "The model has learnt from data after %s, so this ranking is no test of it.", now.Format(time.RFC3339))
	}
}

func (r *ranking) print(fleet *dataset.Recording, ids []dataset.NodeID, scores []ming.Score, faulty int) error {
	out, shown := r.cmd.OutOrStdout(), len(ids)
	if r.limit > 0 {
		shown = min(shown, r.limit)
	} else if !r.cmd.Flags().Changed("limit") && *r.format == table.Aligned && cli.IsTerminal(out) {
		shown = min(shown, max(tableRows, faulty))
	}
	w := table.NewWriter(out, *r.format, "rank", "node", "score", "risk", "faulty")
	for i, id := range ids[:shown] {
		w.Row(table.Int(i+1), table.Text(fleet.Name(id)), table.Float32(scores[i].Score), table.Float32(scores[i].Risk), table.Bool(i < faulty))
	}
	err := w.Close()
	if err == nil && r.limit == 0 && shown < len(ids) {
		cli.Say(r.cmd, "%d more nodes follow; --limit 0 shows them.", len(ids)-shown)
	}
	return err
}
