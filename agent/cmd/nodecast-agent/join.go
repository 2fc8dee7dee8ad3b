package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/agent/internal/uplink"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/wire"
)

func joinCommands() []*cobra.Command { return []*cobra.Command{joinCommand()} }

func joinCommand() *cobra.Command {
	var state, name string
	cmd := &cobra.Command{
		Use:   "join [TOKEN]",
		Short: "Enrol this host in a fleet",
		Long: `Enrol this host in a fleet, with a token from "nodecast token".

With no TOKEN, or with "-", the token is read from stdin, which keeps it out of
the process list and the shell's history. A running agent connects by itself.
Joining again under the same name changes nothing.`,
		Example: "  sudo nodecast-agent join \"$TOKEN\"\n  ssh aggregator sudo nodecast token | sudo nodecast-agent join --name web-17",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			token, err := readToken(cmd, args)
			if err == nil && !cmd.Flags().Changed("name") {
				name, err = os.Hostname()
			}
			if err != nil {
				return err
			}
			switch err := uplink.Join(cmd.Context(), state, token, name); {
			case errors.Is(err, uplink.ErrAlreadyJoined):
				cli.Say(cmd, "This host has already joined as %s.", name)
			case err != nil:
				return err
			default:
				cli.Say(cmd, "Joined as %s. It is ranked once the agent runs: nodecast-agent run --state %s", name, state)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&state, "state", "/var/lib/nodecast-agent", "the agent's state `folder`")
	cmd.Flags().StringVar(&name, "name", "", "this node's `name`, as the scheduler knows it (default the host name)")
	return cmd
}

func readToken(cmd *cobra.Command, args []string) (*wire.Token, error) {
	if len(args) == 1 && args[0] != "-" {
		return wire.ParseToken(args[0])
	}
	if stdin, ok := cmd.InOrStdin().(*os.File); ok && cli.IsTerminal(stdin) {
		cli.Say(cmd, "Paste the token from `nodecast token`, then press Enter and Ctrl-D.")
	}
	text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), wire.MaxMessage))
	if err != nil {
		return nil, fmt.Errorf("reading the token from stdin: %w", err)
	}
	return wire.ParseToken(string(text))
}
