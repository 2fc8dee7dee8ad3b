package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/common/cli"
)

func rotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rotate", Short: "Replace the CA, the gossip key or the HTTP tokens",
		Example: "  sudo nodecast rotate ca\n  sudo nodecast rotate gossip", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(rotateCACommand(), rotateGossipCommand(), rotateTokensCommand())
	return cmd
}

func rotateCACommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "ca", Short: "Replace the fleet's CA, without an outage",
		Long: `Replace the fleet's CA, without an outage.

The old CA signs the new one, so nodes that are away still get in. Both are
trusted until --finish. On a cluster, give each server its new certificate in
between: run "nodecast cluster-config" again, copy the files and reload it.`,
		Example: "  sudo nodecast rotate ca\n  sudo nodecast rotate ca --finish", Args: cobra.NoArgs,
	}
	finish := cmd.Flags().Bool("finish", false, "stop trusting the old CA")
	return linked(cmd, func(link *broker.Link, _ []string) error {
		if *finish {
			if err := link.RetireCA(cmd.Context()); err != nil {
				return err
			}
			cli.Say(cmd, "Nodes stop trusting the old CA within an hour. Take a new backup: the older ones hold only the old CA.")
			return nil
		}
		if err := link.ChangeSecrets(cmd.Context(), func(s *secrets.Secrets) error { return s.CA.Rotate() }); err != nil {
			return err
		}
		if link.Clustered() {
			cli.Say(cmd, "There is a new CA. Run `nodecast cluster-config` again, install each server's files and reload it.")
		} else {
			cli.Say(cmd, "The new CA is in use.")
		}
		cli.Say(cmd, "To stop trusting the old one: nodecast rotate ca --finish")
		return nil
	})
}

func rotateGossipCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "gossip", Short: "Replace the key of the gossip pools, without an outage", Example: "  sudo nodecast rotate gossip", Args: cobra.NoArgs}
	return linked(cmd, func(link *broker.Link, _ []string) error {
		if err := link.ChangeSecrets(cmd.Context(), func(s *secrets.Secrets) error { return s.Gossip.Rotate(time.Now()) }); err != nil {
			return err
		}
		ring := link.Secrets().Gossip
		cli.Say(cmd, "Agents use the new key from %s, and drop the old one from %s.", ring.Switch.UTC().Format(time.RFC3339), ring.Settled().UTC().Format(time.RFC3339))
		return nil
	})
}

func rotateTokensCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tokens", Short: "Replace the admin and read tokens of the HTTP API", Example: "  sudo nodecast rotate tokens", Args: cobra.NoArgs}
	return linked(cmd, func(link *broker.Link, _ []string) error {
		err := link.ChangeSecrets(cmd.Context(), func(s *secrets.Secrets) error {
			s.RotateTokens()
			return nil
		})
		if err == nil {
			cli.Say(cmd, "The new tokens are in %s and %s in the state folder. The old ones no longer work.", secrets.AdminTokenFile, secrets.ReadTokenFile)
		}
		return err
	})
}
