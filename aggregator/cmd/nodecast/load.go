package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/ingest"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/transfer"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/ming"
)

func loadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "load DIR",
		Short: "Add a recorded fleet to the live history, and train on it",
		Long: "Gives the aggregator a past, so that it starts out trained. What it already knows of a node's hour stands,\n" +
			"so loading twice changes nothing. Nodes must have the names that their agents join under.",
		Example: "  nodecast import prometheus http://localhost:9090 ./fleet && nodecast load ./fleet",
		Args:    cobra.ExactArgs(1),
	}
	server := client.Flags(cmd)
	reader := &recorded{cmd: cmd, table: cli.ReadFlags(cmd), training: ming.Options{CostRatio: ming.DefaultCostRatio}}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if _, err := client.Get[live.Models](ctx, server, "/api/v1/models"); err != nil {
			return err // before a long read
		}
		fleet, err := reader.read(args[0], dataset.ReadOptions{Keep: dataset.KeepAll, Layout: dataset.LiveLayout()})
		if err != nil {
			return err
		}
		total, tooOld, err := sendParts(ctx, server, fleet, func(done int) { reader.meter.Step("loading nodes", done, fleet.Len()) })
		if reader.meter.Done(); err != nil {
			return fmt.Errorf("loading %s: %w", args[0], err)
		}
		if tooOld > 0 {
			cli.Say(cmd, "Left out %d hourly samples from before the last %d days, which are all that the live models learn from.", tooOld, ingest.MaxDays)
		}
		if total == (live.Loaded{}) {
			cli.Say(cmd, "Nothing was added: the aggregator already has these nodes, hours and records, and keeps its own values and labels for them.")
			return nil
		}
		cli.Say(cmd, "Added %d nodes, %d hourly samples and %d failures and events. Training.", total.Nodes, total.Hours, total.Records)
		if _, err := client.Send[live.Models](ctx, server, http.MethodPost, "/api/v1/models/train", struct{}{}); err != nil {
			return fmt.Errorf("the fleet is loaded, but training failed: %w", err)
		}
		cli.Say(cmd, "Done; `nodecast models` says what was learnt.")
		return nil
	}
	return cmd
}

// sendParts keeps two parts on their way, so that one's records are synced while the next one's samples are packed.
func sendParts(ctx context.Context, server *client.Client, fleet *dataset.Recording, progress func(done int)) (total live.Loaded, tooOld int, err error) {
	var mu sync.Mutex
	sending, ctx := errgroup.WithContext(ctx)
	sending.SetLimit(2)
	tooOld, err = transfer.Parts(fleet, time.Now(), func(part *live.Recorded, done int) error {
		data, err := transfer.Part.Encode(part)
		if err != nil {
			return err
		}
		sending.Go(func() error {
			answer, err := server.Stream(ctx, http.MethodPost, "/internal/history", "application/octet-stream", bytes.NewReader(data))
			if err != nil {
				return err
			}
			var added live.Loaded
			err = errors.Join(json.NewDecoder(answer).Decode(&added), answer.Close())
			mu.Lock()
			defer mu.Unlock()
			total = live.Loaded{Nodes: total.Nodes + added.Nodes, Hours: total.Hours + added.Hours, Records: total.Records + added.Records}
			return err
		})
		progress(done)
		return ctx.Err()
	})
	err = cmp.Or(sending.Wait(), err)
	return total, tooOld, err
}
