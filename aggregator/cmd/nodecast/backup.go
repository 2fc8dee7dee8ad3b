package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/durable"
)

func backupCommand() *cobra.Command {
	var state string
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy all that the aggregator keeps into one file",
		Long: `Copy all that the aggregator keeps into one file, or to stdout if FILE is "-".
The aggregator may be running. The file holds the fleet's secrets: guard it.`,
		Example: "  sudo nodecast backup /srv/backups/nodecast.backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var contents store.Contents
			switch {
			case args[0] != "-":
				contents, err = backupToFile(cmd.Context(), state, args[0])
			case cli.IsTerminal(cmd.OutOrStdout()):
				err = errors.New("a backup is not text; name a file, or redirect stdout")
			default:
				contents, err = broker.Backup(cmd.Context(), state, cmd.OutOrStdout())
			}
			if err == nil {
				cli.Say(cmd, "Backed up %s.", describeBackup(contents))
			}
			return err
		},
	}
	stateFolderFlag(cmd, &state)
	return cmd
}

// backupToFile leaves any earlier file in place unless the new one is whole.
func backupToFile(ctx context.Context, state, path string) (contents store.Contents, err error) {
	if info, missing := os.Stat(path); missing == nil && !info.Mode().IsRegular() {
		return contents, fmt.Errorf("%s is not a regular file; name one, or use - for stdout", path)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return contents, fmt.Errorf("writing %s: %w", path, err)
	}
	if contents, err = broker.Backup(ctx, state, file); err == nil {
		err = errors.Join(file.CloseAtomicallyReplace(), durable.SyncDir(filepath.Dir(path)))
	}
	return contents, errors.Join(err, file.Cleanup())
}

func describeBackup(c store.Contents) string {
	return fmt.Sprintf("%d records, %d files of history and models, and %d bundles of reports", c.Records, c.Blobs, c.Bundles)
}

func restoreCommand() *cobra.Command {
	var options broker.Options
	var replace bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup into a state folder, or into a NATS cluster",
		Long: `Put a backup into a state folder, or with --nats into a cluster. No aggregator may
be running there. The whole file is checked before anything is changed.

Nodes need not join again, even those that joined after the backup was taken.`,
		Example: "  sudo nodecast restore nodecast.backup\n  sudo nodecast restore nodecast.backup --nats nats1,nats2,nats3",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }() // only read
			options.Log = cli.Logger(cmd.ErrOrStderr())
			contents, err := broker.Restore(cmd.Context(), options, file, replace)
			if err != nil {
				return fmt.Errorf("restoring %s: %w", args[0], err)
			}
			cli.Say(cmd, "Restored %s, as of %s. Tokens and credentials revoked since then must be revoked again.",
				describeBackup(contents), contents.Time.UTC().Format(time.RFC3339))
			return nil
		},
	}
	stateFolderFlag(cmd, &options.State)
	cmd.Flags().StringVar(&options.NATS, "nats", "", "`URLs` of a cluster's servers, with commas between")
	cmd.Flags().StringVar(&options.CAFile, "nats-ca", "", "PEM `file` of the CA that signed the cluster's certificates, if it is your own")
	cmd.Flags().BoolVar(&replace, "replace", false, "discard the data that is there")
	return cmd
}
