package slurm

import (
	"context"
	"strings"
	"testing"

	"github.com/nodecast/nodecast/aggregator/internal/placement"
	"github.com/nodecast/nodecast/aggregator/internal/scheduler"
)

// follow gives the commands that follow from sinfo's lines, whose columns end in "|".
func follow(t *testing.T, sinfo string, budget int, verdicts ...scheduler.Verdict) string {
	var commands []string
	c := Default()
	c.Run = func(_ context.Context, program string, args ...string) (string, error) {
		if program == "scontrol" {
			commands = append(commands, strings.Join(args[1:], " "))
		}
		return strings.ReplaceAll(sinfo, "|", separator), nil
	}
	s, err := c.Survey(t.Context())
	if err == nil {
		err = s.Follow(scheduler.Answer{Budget: budget, Nodes: verdicts}).Apply(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(commands, "; ")
}

func TestWeights(t *testing.T) {
	for _, c := range []struct {
		why, weight, fields string
		band                placement.Band
		want                string
	}{
		{"typical adds nothing", "10", "(null)|(null)", placement.Typical, ""},
		{"a band adds", "10", "(null)|(null)", placement.High, "Weight=12 Extra=nodecast:10+2"},
		{"only once", "12", "nodecast:10+2|(null)", placement.High, ""},
		{"another band adds to the site's", "12", "nodecast:10+2|(null)", placement.Elevated, "Weight=11 Extra=nodecast:10+1"},
		{"after a reconfiguration", "10", "nodecast:10+2|(null)", placement.High, "Weight=12 Extra=nodecast:10+2"},
		{"undone", "12", "nodecast:10+2|(null)", placement.Low, "Weight=10 Extra="},
		{"the site's new weight stays", "70", "nodecast:10+2|(null)", placement.Typical, "Extra="},
		{"Extra is the site's", "10", "x|(null)", placement.High, "Weight=12 Comment=nodecast:10+2"},
		{"Extra is free again", "12", "(null)|nodecast:10+2", placement.High, ""},
		{"both are the site's", "10", "x|y", placement.High, ""},
		{"no overflow", "4294967279", "(null)|(null)", placement.Avoid, "Weight=4294967280 Extra=nodecast:4294967279+1"},
	} {
		got := follow(t, "a|a|p|"+c.weight+"|idle|"+c.fields+"|none|\n", 1, scheduler.Verdict{Band: c.band})
		if got = strings.TrimPrefix(got, "NodeName=a "); got != c.want {
			t.Errorf("%s: %q", c.why, got)
		}
	}
}

func TestDrains(t *testing.T) {
	line := func(name, partition, state, reason string) string {
		return name + "|" + name + "|" + partition + "|1|" + state + "|(null)|(null)|" + reason + "|\n"
	}
	idle := func(name string) string { return line(name, "p", "idle", "none") }
	due := func(rank int) scheduler.Verdict {
		return scheduler.Verdict{Migrate: true, Rank: rank, Reason: "\"x\"\ny"}
	}
	const drain = " State=DRAIN Reason=nodecast: 'x' y"
	for _, c := range []struct {
		why, a string
		first  scheduler.Verdict
		budget int
		want   string
	}{
		{"both fit the budget", idle("a"), due(2), 2, "NodeName=b,a" + drain},
		{"the riskier fits", idle("a"), due(2), 1, "NodeName=b" + drain},
		{"ours keeps its place", line("a", "p", "mixed+drain", "nodecast: z"), due(2), 1, ""},
		{"ours is lifted", line("a", "p", "down+drain", "nodecast: z"), scheduler.Verdict{}, 1, "NodeName=a State=UNDRAIN; NodeName=b" + drain},
		{"another's is not lifted", line("a", "p", "idle+drain", "bad\nfan"), scheduler.Verdict{}, 1, "NodeName=b" + drain},
		{"nor taken over", line("a", "p", "idle+drain", "fan"), due(2), 2, "NodeName=b" + drain},
		{"the last of a partition", idle("a") + line("a", "gpu", "idle", "none"), due(2), 2, "NodeName=b" + drain},
	} {
		if got := follow(t, c.a+idle("b")+idle("c"), c.budget, c.first, due(1), scheduler.Verdict{}); got != c.want {
			t.Errorf("%s: %q", c.why, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(strings.ReplaceAll("a|a|p|1|idle|(null)|(null)|none|\nb|b|", "|", separator))
	f.Fuzz(func(t *testing.T, out string) {
		nodes, _ := parse(out)
		for _, n := range nodes {
			if n.base() > n.weight {
				t.Errorf("%+v has a base above its weight", n)
			}
		}
	})
}
