//go:build !manual

// Package manual writes a program's man pages. It does so only in a build with
// the tag "manual", which keeps a Markdown renderer out of the shipped programs.
package manual

import "github.com/spf13/cobra"

// Commands adds nothing to an ordinary build.
func Commands() []*cobra.Command { return nil }
