package main

import "github.com/spf13/cobra"

func permitCommands() []*cobra.Command { return nil }
