package main

import "github.com/spf13/cobra"

func joinCommands() []*cobra.Command { return nil }
