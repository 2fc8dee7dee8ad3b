package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/forecast"
	"github.com/nodecast/nodecast/models/ming"
)

// wholeFleet is the largest page. One page is one ranking, where several might straddle two.
const wholeFleet = 1_000_000

// rankLive adds to `rank` the flags that find the aggregator, and returns what prints its ranking.
func rankLive(cmd *cobra.Command) func(format table.Format) error {
	server := client.Flags(cmd)
	labels := cmd.Flags().StringArray("label", nil, "live: only nodes with this `name=value` (repeatable)")
	return func(format table.Format) error {
		limit, limitErr := cmd.Flags().GetInt("limit")
		topShare, shareErr := cmd.Flags().GetFloat64("top-share")
		if err := errors.Join(limitErr, shareErr); err != nil {
			return err
		}
		if !cmd.Flags().Changed("limit") && format == table.Aligned && cli.IsTerminal(cmd.OutOrStdout()) {
			limit = tableRows
		}
		query := url.Values{"limit": {strconv.Itoa(min(cmp.Or(limit, wholeFleet), wholeFleet))}, "label": *labels}
		page, err := client.Get[live.Page](cmd.Context(), server, "/api/v1/ranking?"+query.Encode())
		if err != nil {
			return err
		}
		for i := range page.Nodes {
			if n := &page.Nodes[i]; topShare > 0 {
				n.Faulty, page.Model.Cut = n.Rank <= new(ming.Model).Faulty(page.Ranked, topShare), ""
			}
		}
		sayLiveRanking(cmd, page)
		return printLiveRanking(cmd, format, page.Nodes)
	}
}

func sayLiveRanking(cmd *cobra.Command, page live.Page) {
	if page.Ranked == 0 {
		cli.Say(cmd, "No node has reported yet. Run `nodecast token`, then `nodecast-agent join TOKEN` and `nodecast-agent run` on each host.")
		return
	}
	cli.Say(cmd, "%d of %d nodes at %s. Risk is the chance of failing within %g hours.", len(page.Nodes), page.Ranked, page.Time.Format(time.RFC3339), page.HorizonHours)
	if age := time.Since(page.Time); age > placement.StaleAfter {
		cli.Say(cmd, "This ranking is stale: it is %s old.", forecast.Span(age))
	}
	sayModel(cmd, page.Model)
	if page.Model.Cut != "" {
		cli.Say(cmd, "%s", page.Model.Cut)
	}
}

func sayModel(cmd *cobra.Command, m fleet.Model) {
	if m.Simulated {
		cli.Say(cmd, "This fleet has simulated nodes.")
	}
	cli.Say(cmd, "%s", m.Note)
}

func printLiveRanking(cmd *cobra.Command, format table.Format, nodes []live.Ranked) error {
	columns := []string{"rank", "node", "score", "risk", "faulty", "hint", "exhaustion", "culprit", "flags"}
	if format == table.CSV {
		columns = columns[:5] // as for a recorded fleet, which scripts rely on
	}
	w := table.NewWriter(cmd.OutOrStdout(), format, columns...)
	for _, n := range nodes {
		w.Row([]table.Cell{table.Int(n.Rank), table.Text(n.Node), table.Float32(float32(n.Score)), table.Float32(float32(n.Risk)), table.Bool(n.Faulty),
			table.Text(n.Hint), wholeSeconds(n.Exhaustion), table.Text(n.Culprit), table.Text(strings.Join(n.Flags, " "))}[:len(columns)]...)
	}
	return w.Close()
}

// standing says in a sentence where a node stands.
func standing(n live.Ranked, of int) string {
	text := fmt.Sprintf("%s ranks %d of %d, with a risk of %.2g%%. Its hint is %s", n.Node, n.Rank, of, 100*n.Risk, n.Hint)
	if n.Reason != "" {
		text += ": " + strings.TrimSuffix(n.Reason, ".")
	}
	return table.Printable(text + ".")
}
