package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/demo"
)

func demoCommand() *cobra.Command {
	var d demo.Demo
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the whole system here, with a simulated fleet",
		Long: "Starts an aggregator, an agent that observes this host, and simulated nodes that report over NATS. It trains,\n" +
			"prints the ranking and serves until Ctrl-C. Everything stays on loopback and in a temporary folder.",
		Example: "  nodecast demo --nodes 500",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().IntVar(&d.Nodes, "nodes", 300, "number of simulated nodes")
	cmd.Flags().StringVar(&d.Listen, "listen", "", "`address` of the dashboard and API (default "+client.DefaultListen+", or a free port if that is taken)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if d.Nodes < 1 || d.Nodes > maxSimulatedNodes {
			return fmt.Errorf("--nodes must be from 1 to %d", maxSimulatedNodes)
		}
		if d.Aggregator, err = os.Executable(); err != nil {
			return err
		}
		if d.Agent, err = exec.LookPath(filepath.Join(filepath.Dir(d.Aggregator), "nodecast-agent")); err != nil {
			return errors.Join(errors.New("the demo needs nodecast-agent in the same folder as nodecast"), err)
		}
		if d.Listen == "" {
			d.Listen = "127.0.0.1:0"
			if probe, err := net.Listen("tcp", client.DefaultListen); err == nil && probe.Close() == nil {
				d.Listen = client.DefaultListen
			}
		}
		d.Out, d.Log = cmd.OutOrStdout(), cmd.ErrOrStderr()
		return d.Run(cmd.Context())
	}
	return cmd
}
