package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// typoDistance is how many letters a slip changes: two swapped ones count as two.
const typoDistance = 2

// flagError adds the flag that was probably meant, or else where to read on.
func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		meant, least := "", typoDistance+1
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if d := levenshtein.ComputeDistance(unknown.GetSpecifiedName(), f.Name); d < least && !f.Hidden {
				meant, least = f.Name, d
			}
		})
		if meant != "" {
			return fmt.Errorf("%w; did you mean --%s?", err, meant)
		}
	}
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok && bad.GetFlag().Value.Type() == "duration" {
		return fmt.Errorf("--%s: %q is not a length of time in h, m or s, such as 90m, or 168h for a week", bad.GetFlag().Name, bad.GetValue())
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// explainArgs makes parent's commands, at every depth, say which argument is missing or unwanted.
func explainArgs(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.Runnable() { // cobra would answer a mistyped subcommand with help and success
			cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
		if accept := cmd.Args; accept != nil {
			cmd.Args = func(cmd *cobra.Command, args []string) error {
				if err := accept(cmd, args); err != nil {
					return argsError(cmd, args, err)
				}
				return nil
			}
		}
		explainArgs(cmd)
	}
}

// argsError reads the arguments' names from the usage line, where optional ones are in brackets.
func argsError(cmd *cobra.Command, args []string, err error) error {
	positional, _, _ := strings.Cut(cmd.Use, " --")
	names := strings.Fields(positional)[1:]
	switch {
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		err = fmt.Errorf("missing %s", strings.TrimSuffix(names[len(args)], "..."))
	case len(args) > len(names) && cmd.HasSubCommands():
		var choices []string
		for _, sub := range cmd.Commands() {
			choices = append(choices, sub.Name())
		}
		return fmt.Errorf("unknown command %q; %s has: %s", args[0], cmd.CommandPath(), strings.Join(choices, ", "))
	case len(args) > len(names):
		// The argument is not echoed: it may be a token.
		err = fmt.Errorf("too many arguments (%d)", len(args))
	}
	return fmt.Errorf("%w; usage: %s\nFor example:\n%s", err, cmd.UseLine(), cmd.Example)
}
