package main

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/history"
	"github.com/nodecast/nodecast/agent/internal/service"
	"github.com/nodecast/nodecast/agent/internal/uplink"
	"github.com/nodecast/nodecast/common/hint"
)

func TestStatusShowsTheOutlookAndKeepsTextAsText(t *testing.T) {
	now := time.Now()
	var out strings.Builder
	err := printStatus(&out, &service.Status{
		Running: true, Link: uplink.Status{Joined: true, Spooled: 7},
		Chart: history.Chart{Step: time.Hour, Points: []float32{32, 28, float32(math.NaN()), 4}},
		Look: finding.Look{Time: now, Findings: []finding.Finding{{
			Resource: finding.Resource{Kind: finding.Memory}, State: hint.Warning, Exhaustion: now.Add(3 * time.Hour), Left: 4, Capacity: 64,
			Culprit: finding.Culprit{Kind: finding.Unit, Name: "web\x1b[2J.service"}, Reason: "a leak",
		}}},
	})
	if err != nil || strings.Contains(out.String(), "\x1b") {
		t.Fatalf("%v in %q", err, &out)
	}
	for _, want := range []string{
		"State      warning", "Time left  3 h", "Culprit    web", "Why        a leak", "out of contact, with 7 reports spooled\n",
		"over the last 4 h", "32 B │█▄  \n", "   0 │██ ▄\n",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}
