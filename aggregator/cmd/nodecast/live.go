package main

import "github.com/spf13/cobra"

func liveCommands() []*cobra.Command {
	return []*cobra.Command{
		serveCommand(), nodeCommand(), explainCommand(), groupsCommand(), failuresCommand(),
		maintenanceCommand(), retireCommand(), modelsCommand(),
	}
}
