package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/slurm"
)

func slurmCommand() *cobra.Command {
	cluster := slurm.Default()
	connect := func() (surveyFunc, error) {
		if !slices.IsSorted(cluster.Add[:]) {
			return nil, errors.New("--add-elevated, --add-high and --add-avoid may not fall, in that order, or Slurm would prefer the riskier nodes")
		}
		return cluster.Survey, nil
	}
	reconcile := reconciles(&cobra.Command{
		Use: "reconcile", Short: "Keep the nodes' weights and drains in step with the ranking",
		Long: "Adds to the weights of risky nodes, so that Slurm chooses them last, and drains those on the migration list.\n" +
			"Running jobs go on. Run it as SlurmUser or root, where sinfo and scontrol work; it needs only the read token.",
		Example: "  nodecast slurm reconcile --once --dry-run\n  sudo -u slurm nodecast slurm reconcile --server https://nodecast.example.com:7470 --ca ca.pem --token-file read.token",
	}, connect)
	for i, band := range []string{"elevated", "high", "avoid"} {
		reconcile.Flags().Uint32Var(&cluster.Add[i], "add-"+band, cluster.Add[i], "`weight` added to a node of the band "+band)
	}
	reconcile.Flags().BoolVar(&cluster.Drain, "drain", cluster.Drain, "drain the nodes on the migration list; --drain=false only sets weights")
	remove := removes(&cobra.Command{Use: "remove", Short: "Restore the site's weights, and lift nodecast's drains", Example: "  sudo nodecast slurm remove"}, connect)

	cmd := &cobra.Command{Use: "slurm", Short: "Weight and drain a Slurm cluster's nodes by their risk", Example: "  nodecast slurm reconcile --once --dry-run"}
	cmd.AddCommand(reconcile, remove)
	return cmd
}
