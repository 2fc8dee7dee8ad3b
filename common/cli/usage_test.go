package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestMistakesNameTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"copy":               "missing URL; usage: tool copy URL [DIR]",
		"copy a b c":         "too many arguments (3); usage: tool copy URL [DIR]",
		"copy a --formta":    "unknown flag: --formta; did you mean --format?",
		"copy a --elsewhere": "unknown flag: --elsewhere; see tool copy --help",
		"copy a --every 7d":  `--every: "7d" is not a length of time in h, m or s`,
		"copy a --at 1/2/26": `invalid argument "1/2/26" for "--at" flag: write it as 2024-01-31`,
		"group drop":         "missing NODE; usage: tool group drop NODE...",
		"group dorp":         `unknown command "dorp"; tool group has: drop`,
		"group":              "",
		"copy a b":           "",
	} {
		run := func(*cobra.Command, []string) error { return nil }
		copying := &cobra.Command{Use: "copy URL [DIR]", Args: cobra.RangeArgs(1, 2), RunE: run}
		FormatFlag(copying)
		TimeFlag(copying, "at", "")
		copying.Flags().Duration("every", 0, "")
		group := &cobra.Command{Use: "group"}
		group.AddCommand(&cobra.Command{Use: "drop NODE...", Args: cobra.MinimumNArgs(1), RunE: run})
		root := Root("tool", "", "", copying, group)
		root.SetOut(io.Discard)
		root.SetArgs(strings.Fields(line))
		if err := root.Execute(); (err == nil) != (want == "") || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("tool %s: got %v, want %q", line, err, want)
		}
	}
}
