package main

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/history"
	"github.com/nodecast/nodecast/agent/internal/service"
	"github.com/nodecast/nodecast/agent/internal/uplink"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/models/forecast"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show this host's state, the time left, the culprit and why",
		Long: "Show what the running service sees. Without one, judge a fresh sample by the saved history.\n" +
			"CSV and JSON have a row for each resource, the most urgent first.",
		Example: "  sudo nodecast-agent status\n  nodecast-agent status --state ./state --format json",
		Args:    cobra.NoArgs,
	}
	opt, format := hostFlags(cmd), cli.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		st, err := service.ReadStatus(cmd.Context(), *opt)
		if err != nil {
			return err
		}
		if *format == table.Aligned {
			return printStatus(cmd.OutOrStdout(), st)
		}
		if !st.Running {
			cli.Say(cmd, "The service is %s.", notRunning)
		}
		return printFindings(cmd.OutOrStdout(), *format, st.Look)
	}
	return cmd
}

const notRunning = "not running; this is one fresh sample, judged by the saved history"

func printFindings(out io.Writer, format table.Format, look finding.Look) error {
	w := table.NewWriter(out, format, "time", "resource", "state", "left", "capacity", "exhaustion_time", "onset", "culprit", "share", "reason")
	for _, f := range look.Findings {
		left, capacity, share := math.NaN(), math.NaN(), math.NaN()
		if f.Capacity > 0 {
			left, capacity = f.Left, f.Capacity
		}
		if f.Culprit.Kind != finding.None {
			share = f.Culprit.Share
		}
		w.Row(table.Time(look.Time), table.Text(f.Resource.String()), table.Text(f.State.String()), table.Number(left), table.Number(capacity),
			table.Time(f.Exhaustion), table.Time(f.Onset), table.Text(f.Culprit.String()), table.Number(share), table.Text(f.Reason))
	}
	return w.Close()
}

func printStatus(out io.Writer, st *service.Status) error {
	var text strings.Builder
	line := func(name, format string, args ...any) {
		fmt.Fprintf(&text, "%-10s %s\n", name, table.Printable(fmt.Sprintf(format, args...)))
	}
	worst := st.Look.Worst()
	line("State", "%s", worst.State)
	if !worst.Exhaustion.IsZero() {
		line("Time left", "%s, until %s", timeLeft(worst, st.Look.Time), worst.Exhaustion.Local().Format(time.RFC3339))
	}
	if worst.Culprit.Kind != finding.None {
		line("Culprit", "%s", worst.Culprit)
	} else if worst.State >= hint.Aging {
		line("Culprit", "none found")
	}
	line("Why", "%s", worst.Reason)
	for _, f := range st.Forecasts {
		if worst.State != hint.Unknown && (f.Ahead == time.Hour || f.Ahead == 24*time.Hour) {
			line(fmt.Sprintf("In %.0f h", f.Ahead.Hours()), "%s of memory available (%s to %s)", forecast.Bytes(f.Available), forecast.Bytes(f.Low), forecast.Bytes(f.High))
		}
	}
	if st.Running {
		line("Acting", "%s", st.Acting)
		line("Fleet", "%s", describeLink(st.Link))
		if st.Link.Joined {
			line("Gossip", "%s", st.Gossip.Summary)
		}
	} else {
		line("Service", notRunning)
	}
	for _, problem := range st.Problems {
		line("Problem", "%s", strings.ReplaceAll(problem, "\n", "; "))
	}
	drawChart(&text, st.Chart, worst.Resource)
	if _, err := io.WriteString(out, text.String()+"\n"); err != nil {
		return err
	}

	w := table.NewWriter(out, table.Aligned, "resource", "state", "left", "of", "time_left")
	for _, f := range st.Look.Findings {
		var left, capacity string
		if amount := history.Amount(f.Resource.Kind); f.Capacity > 0 {
			left, capacity = amount(f.Left), amount(f.Capacity)
		}
		w.Row(table.Text(f.Resource.String()), table.Text(f.State.String()), table.Text(left), table.Text(capacity), table.Text(timeLeft(f, st.Look.Time)))
	}
	return w.Close()
}

func timeLeft(f finding.Finding, now time.Time) string {
	if f.Exhaustion.IsZero() {
		return ""
	}
	return forecast.Span(f.Exhaustion.Sub(now))
}

func describeLink(link uplink.Status) string {
	switch {
	case !link.Joined:
		return "not joined; this host works alone"
	case link.Connected:
		return "connected as " + link.Node
	}
	return strings.TrimSuffix(fmt.Sprintf("out of contact, with %d reports spooled: %s", link.Spooled, link.Problem), ": ")
}

// drawChart draws what was left of a resource as bars from zero, so that small changes look small.
func drawChart(text *strings.Builder, chart history.Chart, r finding.Resource) {
	const rows, grains = 4, 8 // each row is drawn in eighths
	bars := []rune(" ▁▂▃▄▅▆▇█")
	top, seen := 0.0, 0
	for _, x := range chart.Points {
		if !math.IsNaN(float64(x)) {
			top, seen = max(top, float64(x)), seen+1
		}
	}
	if seen < 2 || top == 0 {
		return
	}
	fmt.Fprintf(text, "\n%10s %s left, over the last %s\n", "", table.Printable(r.Title()), forecast.Span(time.Duration(len(chart.Points))*chart.Step))
	axis := [rows]string{0: "0", rows - 1: history.Amount(r.Kind)(top)}
	for row := rows - 1; row >= 0; row-- {
		fmt.Fprintf(text, "%9s │", axis[row])
		for _, x := range chart.Points {
			height := 0
			if !math.IsNaN(float64(x)) {
				height = max(int(math.Round(float64(x)/top*rows*grains)), 1)
			}
			text.WriteRune(bars[min(max(height-row*grains, 0), grains)])
		}
		text.WriteByte('\n')
	}
}
