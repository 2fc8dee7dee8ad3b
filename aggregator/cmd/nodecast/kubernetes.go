package main

import (
	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/kube"
)

func kubernetesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "kubernetes", Short: "Label and taint a Kubernetes cluster's nodes by their risk", Example: "  nodecast kubernetes reconcile --once --dry-run"}
	kubeconfig := cmd.PersistentFlags().String("kubeconfig", "", "`file` of credentials (default $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	contextName := cmd.PersistentFlags().String("context", "", "`name` of the kubeconfig's context")
	connect := func() (surveyFunc, error) {
		cluster, err := kube.Connect(*kubeconfig, *contextName)
		return cluster.Survey, err
	}
	cmd.AddCommand(
		reconciles(&cobra.Command{
			Use: "reconcile", Short: "Keep the nodes' labels and taints in step with the ranking",
			Long: "Labels every node with nodecast/risk=BAND, and gives those of the bands high and avoid a PreferNoSchedule taint.\n" +
				"It evicts nothing. It runs anywhere that reaches the cluster and the aggregator, and needs only the read token.",
			Example: "  nodecast kubernetes reconcile --once --dry-run\n  nodecast kubernetes reconcile --server https://nodecast.example.com:7470 --ca ca.pem --token-file read.token",
		}, connect),
		removes(&cobra.Command{Use: "remove", Short: "Remove nodecast's labels and taints", Example: "  nodecast kubernetes remove --context staging"}, connect))
	return cmd
}
