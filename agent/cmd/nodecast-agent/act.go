package main

import "github.com/spf13/cobra"

func actCommands() []*cobra.Command { return nil }
