//go:build manual

package manual

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// Commands gives the hidden command that writes the man pages.
func Commands() []*cobra.Command {
	return []*cobra.Command{{
		Use: "manual FOLDER", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			root := cmd.Root()
			root.DisableAutoGenTag = true
			return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: root.Name() + " " + root.Version, Manual: "nodecast"}, args[0])
		},
	}}
}
