package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/common/cli"
)

func clusterConfigCommand() *cobra.Command {
	var state string
	var plan broker.ClusterPlan
	cmd := &cobra.Command{
		Use:   "cluster-config DIR --servers HOST,HOST,HOST",
		Short: "Write the configuration and certificates of a NATS cluster",
		Long: `Write a folder for each server of a NATS cluster, with its configuration and
certificate. The cluster gives nodes the same permissions as the embedded server.

It uses the secrets in the state folder, and makes them if there are none. For a
cluster that exists already, merge the accounts and authorization into its own.`,
		Example: "  sudo nodecast cluster-config ./cluster --servers nats1,nats2,nats3 --install-dir /etc/nats --store-dir /var/lib/nats",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			folders, err := broker.WriteCluster(state, args[0], plan)
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), strings.Join(folders, "\n")); err != nil {
				return err
			}
			cli.Say(cmd, "Start each server with `nats-server -c server.conf`, then: nodecast serve --state %s --nats %s", state, strings.Join(plan.Servers, ","))
			return nil
		},
	}
	stateFolderFlag(cmd, &state)
	f := cmd.Flags()
	f.StringSliceVar(&plan.Servers, "servers", nil, "`addresses` at which clients reach the servers; the port is 4222 unless given")
	f.StringSliceVar(&plan.Routes, "routes", nil, "`addresses` at which the servers reach each other (default each one's port plus 2000)")
	f.StringSliceVar(&plan.Leaves, "leaves", nil, "`addresses` of leaf servers, which hold nodes' connections and store nothing; pass them to serve --advertise")
	f.StringSliceVar(&plan.Hubs, "hubs", nil, "`addresses` at which leaves reach the servers (default each one's port plus 3200)")
	f.StringVar(&plan.InstallDir, "install-dir", "", "`folder` that a server's files will be copied to (default where they are written)")
	f.StringVar(&plan.StoreDir, "store-dir", "", "`folder` for a server's data (default beside its files)")
	return cmd
}
