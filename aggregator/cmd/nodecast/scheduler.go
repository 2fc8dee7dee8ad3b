package main

import "github.com/spf13/cobra"

func schedulerCommands() []*cobra.Command {
	return []*cobra.Command{placeCommand(), migrationsCommand(), kubernetesCommand(), slurmCommand()}
}
