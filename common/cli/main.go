// Package cli holds what both programs' commands share: running, the version,
// logging, progress, and the flags for tables and times.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// version is set by the linker in release builds.
var version string

// Version is the release that this binary was built from.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Root builds a program's top command, with `version` among its commands.
func Root(name, short, example string, commands ...*cobra.Command) *cobra.Command {
	root := &cobra.Command{Use: name, Short: short, Example: example, Version: Version(), SilenceUsage: true, SilenceErrors: true}
	root.SetVersionTemplate(name + " {{.Version}}\n")
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(commands...)
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Example: "  " + name + " version", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), name, Version())
			return err
		},
	})
	explainArgs(root)
	return root
}

// interruptedStatus is what a shell reports for Ctrl-C.
const interruptedStatus = 130

// Main runs root and returns the exit status. The first SIGINT or SIGTERM
// cancels the command's context, and a second ends the process.
func Main(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	status, message := 1, err.Error()
	if ctx.Err() != nil {
		status, message = interruptedStatus, strings.ReplaceAll(message, context.Canceled.Error(), "interrupted")
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", root.Name(), message)
	return status
}

// IsTerminal reports whether a person is watching w.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Logger logs a service's lines to w, leaving the time to the journal where
// systemd has connected w to it.
func Logger(w io.Writer) zerolog.Logger {
	console := zerolog.ConsoleWriter{Out: zerolog.SyncWriter(w), NoColor: !IsTerminal(w), TimeFormat: time.RFC3339}
	if os.Getenv("JOURNAL_STREAM") != "" {
		console.PartsExclude = []string{zerolog.TimestampFieldName}
	}
	return zerolog.New(console).Level(zerolog.InfoLevel).With().Timestamp().Logger()
}

// Say tells the person something on stderr, apart from the command's results.
func Say(cmd *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintf(cmd.ErrOrStderr(), format+"\n", args...) // there is nowhere left to report it
}
