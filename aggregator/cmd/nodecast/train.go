package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/models/dataset"
)

func trainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "train DIR --out FILE",
		Short: "Train a model on a recorded fleet",
		Long: "Trains the cold-start ranker and MING on a recorded fleet, tries both on its latest failures,\n" +
			"and saves the better. DIR holds the tables samples, nodes and failures.",
		Example: "  nodecast train ./fleet --out fleet.model\n  nodecast rank ./fleet --model fleet.model",
		Args:    cobra.ExactArgs(1),
	}
	out := cmd.Flags().String("out", "", "file to save the model in")
	at := cli.TimeFlag(cmd, "at", "use only what was known at this time (default the end of the data)")
	r := recordedFlags(cmd, dataset.LiveHorizon)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *out == "" {
			return errors.New("give --out FILE to save the model in")
		}
		if err := checkOutput("out", *out); err != nil {
			return err
		}
		fleet, err := r.read(args[0], dataset.ReadOptions{Keep: dataset.KeepExamples, Until: *at})
		if err != nil {
			return err
		}
		now, err := r.present(fleet, *at)
		if err != nil {
			return err
		}
		model, err := r.train(fleet, now)
		if err != nil {
			return err
		}
		data, err := model.Encode()
		if err == nil {
			err = durable.WriteFile(*out, data, 0o644)
		}
		if err == nil {
			describeModel(cmd, model)
			cli.Say(cmd, "%s\nSaved as %s.", model.CutNote(), *out)
		}
		return err
	}
	return cmd
}
