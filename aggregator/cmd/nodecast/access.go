package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/access"
	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/common/wire"
)

func accessCommands() []*cobra.Command {
	return []*cobra.Command{tokenCommand(), credentialsCommand(), rotateCommand(), backupCommand(), restoreCommand(), clusterConfigCommand()}
}

// stateFolderFlag adds --state to a command that works on the aggregator's own machine.
func stateFolderFlag(cmd *cobra.Command, to *string) {
	cmd.Flags().StringVar(to, "state", cmp.Or(os.Getenv("NODECAST_STATE"), client.DefaultState), "the aggregator's state `folder`")
}

// linked gives a command --state, and runs it with a connection to that aggregator's NATS.
func linked(cmd *cobra.Command, run func(link *broker.Link, args []string) error) *cobra.Command {
	var state string
	stateFolderFlag(cmd, &state)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		link, err := broker.Attach(cmd.Context(), state)
		if err != nil {
			return err
		}
		defer link.Close()
		return run(link, args)
	}
	return cmd
}

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a token with which hosts can join",
		Long: `Print a token with which any number of hosts can join until it expires.

It holds the address that "serve --advertise" set, and the pin of the fleet's CA.
A token cannot take a name that is enrolled, unless it was made with --replace.`,
		Example: "  sudo nodecast token --ttl 1h\n  sudo nodecast token --replace web-17   # for a reimaged host, which keeps its history",
		Args:    cobra.NoArgs,
	}
	life := cmd.Flags().Duration("ttl", 24*time.Hour, "how long the token can be used")
	replace := cmd.Flags().String("replace", "", "let one host take over this enrolled `name`")
	cmd.AddCommand(tokenListCommand(), tokenRevokeCommand())
	return linked(cmd, func(link *broker.Link, _ []string) error {
		if *life <= 0 {
			return errors.New("--ttl must be more than zero")
		}
		token, err := link.NewToken(cmd.Context(), *life, *replace)
		if err != nil {
			return err
		}
		text, err := token.Text()
		if err != nil {
			return err
		}
		if _, err = fmt.Fprintln(cmd.OutOrStdout(), text); cli.IsTerminal(cmd.OutOrStdout()) && client.OnLoopback(token.Servers[0]) {
			cli.Say(cmd, "This token works only on this machine. For others, run `nodecast serve` with --nats-listen :7471.")
		}
		return err
	})
}

func tokenListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the join tokens", Example: "  sudo nodecast token list", Args: cobra.NoArgs}
	format := cli.FormatFlag(cmd)
	return linked(cmd, func(link *broker.Link, _ []string) error {
		tokens, err := link.Registry.Tokens(cmd.Context())
		if err != nil {
			return err
		}
		w, now := table.NewWriter(cmd.OutOrStdout(), *format, "id", "state", "created", "expires", "replaces"), time.Now()
		for _, e := range tokens {
			t := e.Value
			w.Row(table.Text(e.Key), table.Text(t.State(now)), wholeSeconds(t.Created), wholeSeconds(t.Expires), table.Text(t.Replaces))
		}
		return w.Close()
	})
}

func wholeSeconds(t time.Time) table.Cell { return table.Time(t.Truncate(time.Second)) }

func tokenRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "revoke ID|TOKEN", Short: "Stop a token from enrolling any more hosts",
		Example: "  sudo nodecast token revoke k3j7d2qa", Args: cobra.ExactArgs(1),
	}
	return linked(cmd, func(link *broker.Link, args []string) error {
		id := strings.TrimSpace(args[0])
		if token, notToken := wire.ParseToken(id); notToken == nil {
			id = access.TokenID(token.Secret)
		}
		if err := link.Registry.RevokeToken(cmd.Context(), id); err != nil {
			return err
		}
		cli.Say(cmd, "Revoked token %s. Hosts that joined with it stay enrolled; `nodecast credentials` shows which.", id)
		return nil
	})
}

func credentialsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "credentials", Short: "List the nodes that have joined, or revoke one",
		Example: "  sudo nodecast credentials\n  sudo nodecast credentials revoke web-17", Args: cobra.NoArgs,
	}
	format := cli.FormatFlag(cmd)
	cmd.AddCommand(credentialsRevokeCommand())
	return linked(cmd, func(link *broker.Link, _ []string) error {
		enrolments, err := link.Registry.Enrolments(cmd.Context())
		if err != nil {
			return err
		}
		w := table.NewWriter(cmd.OutOrStdout(), *format, "node", "state", "joined", "renewed", "token")
		for _, entry := range enrolments {
			e := entry.Value
			w.Row(table.Text(e.Node), table.Text(e.State()), wholeSeconds(wire.Millis(e.Serial).Time()), wholeSeconds(e.Issued.Time()), table.Text(e.Token))
		}
		return w.Close()
	})
}

func credentialsRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "revoke NODE...", Short: "Disconnect nodes and keep them out",
		Long: `Disconnect nodes and keep them out. Each name stays taken, and keeps its history,
until a host joins with a token from "nodecast token --replace NODE".`,
		Example: "  sudo nodecast credentials revoke web-17", Args: cobra.MinimumNArgs(1),
	}
	return linked(cmd, func(link *broker.Link, nodes []string) (failed error) {
		for _, node := range nodes {
			if err := link.Revoke(cmd.Context(), node); err != nil {
				failed = errors.Join(failed, err)
			} else {
				cli.Say(cmd, "Revoked %s.", node)
			}
		}
		return failed
	})
}
