package policy

import (
	"cmp"
	"fmt"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

// Evidence is a new look at a host on which an attempt has begun.
type Evidence struct {
	Look *finding.Look
	// Holds is the memory that the attempt's culprit holds now, if HoldsKnown.
	Holds      float64
	HoldsKnown bool
}

// Confirm says why a begun attempt should be called off; it is empty if the
// remedy should be applied. A drain frees memory and may clear the alarm, so
// where the culprit can be measured, that it still holds the loss is enough.
func Confirm(c *Config, a *Attempt, e Evidence, blocked string) string {
	f := e.Look.Find(a.Resource)
	urgent := c.CriticalOverridesWindow && max(f.State, a.Finding.State) == hint.Critical
	switch why := cmp.Or(blocked, c.forbids(a.Step, e.Look)); {
	case why != "":
		return why
	case e.Look.Boot != a.At.Boot:
		return "the host has rebooted since"
	case !urgent && !c.inWindow(e.Look.Time):
		return "the maintenance window has closed"
	case f.Capacity <= 0:
		return fmt.Sprintf("%s can no longer be measured", a.Resource)
	case e.HoldsKnown && a.released(e.Holds):
		return fmt.Sprintf("%s has given the memory back", a.Finding.Culprit)
	case e.HoldsKnown:
		return ""
	case f.State < hint.Aging || a.recovered(f):
		return fmt.Sprintf("%s is no longer running out", a.Resource)
	case a.Remedy == wire.RemedyRestart && f.Culprit.Name != a.Unit:
		return a.Unit + " no longer explains the loss"
	}
	return ""
}

// Judge says whether an applied remedy helped. It goes by measured amounts,
// since states lag. The outcome is empty while the evidence cannot tell.
func Judge(a *Attempt, e Evidence) (wire.Outcome, string) {
	f := e.Look.Find(a.Resource)
	switch {
	case e.HoldsKnown && a.released(e.Holds):
		return wire.OutcomeHelped, fmt.Sprintf("%s holds %s, down from %s", a.Finding.Culprit, a.amount(e.Holds), a.amount(a.Finding.Culprit.Holds))
	case e.HoldsKnown && a.Remedy == wire.RemedyRestart:
		return wire.OutcomeNoHelp, fmt.Sprintf("%s still holds %s", a.Unit, a.amount(e.Holds))
	case f.Capacity <= 0:
		return "", fmt.Sprintf("%s could not be measured afterwards", a.Resource)
	}
	change := fmt.Sprintf("%s of %s is left, against %s before", a.amount(f.Left), a.Resource, a.amount(a.Finding.Left))
	// A command may stop a leak and free nothing.
	if a.recovered(f) || a.Remedy == wire.RemedyCommand && f.State == hint.OK {
		return wire.OutcomeHelped, change
	}
	return wire.OutcomeNoHelp, change
}

// released reports whether the culprit has given up half of what it gained.
func (a *Attempt) released(holds float64) bool {
	culprit := a.Finding.Culprit
	return holds < culprit.Holds-culprit.Growth/2
}

// recovered reports whether a later finding has regained half of what the remedy should free.
func (a *Attempt) recovered(now finding.Finding) bool {
	const noise = 0.01 // of capacity
	expected := a.Finding.Loss
	if a.Remedy == wire.RemedyRestart {
		expected *= a.Finding.Culprit.Share
	}
	return now.Capacity > 0 && now.Left-a.Finding.Left >= max(expected/2, noise*now.Capacity)
}

func (a *Attempt) amount(x float64) string {
	if a.Resource.Kind.InBytes() {
		return fmt.Sprintf("%.0f MiB", x/(1<<20))
	}
	return fmt.Sprintf("%.0f", x)
}
