// Package clitest checks a program's help against its commands.
package clitest

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var (
	commandEnd = regexp.MustCompile(`\n|&&| [|>#] `)
	word       = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\S)+`)
)

// CheckExamples fails unless every command has an example that uses it, and
// the program accepts the flags and arguments of each of its calls there.
func CheckExamples(t *testing.T, newRoot func() *cobra.Command) {
	t.Helper()
	for pending := []*cobra.Command{newRoot()}; len(pending) > 0; pending = pending[1:] {
		cmd := pending[0]
		pending = append(pending, cmd.Commands()...)
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example that uses it", cmd.CommandPath())
		}
		for _, call := range commandEnd.Split(strings.ReplaceAll(cmd.Example, "\\\n", " "), -1) {
			words := word.FindAllString(call, -1)
			if i := slices.Index(words, cmd.Root().Name()); i >= 0 {
				if err := parse(newRoot(), words[i+1:]); err != nil {
					t.Errorf("the example of %s, %q: %v", cmd.CommandPath(), strings.TrimSpace(call), err)
				}
			}
		}
	}
}

func parse(root *cobra.Command, words []string) error {
	for i := range words {
		words[i] = strings.Trim(words[i], `'"`)
	}
	cmd, rest, err := root.Find(words)
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	if err := cmd.ValidateArgs(cmd.Flags().Args()); err != nil {
		return err
	}
	return cmd.ValidateRequiredFlags()
}
