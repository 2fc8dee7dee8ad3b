package dataset

import (
	"errors"
	"fmt"
	"time"
)

const (
	day = 24 * time.Hour

	// Gap parts features from labels, as in the paper: a warning needs time to be acted on.
	Gap = 6 * time.Hour
	// LiveHorizon is how far the live ranking looks ahead.
	LiveHorizon = day
	// Steps is the length of the window that the temporal model reads.
	Steps = 24

	// sparseMemory is how many readings from before the window count where
	// samples are rare events. Dense samples need one, to carry into the window.
	sparseMemory = 16
	// hourlyPanel is how many healthy nodes a cut keeps at hourly steps: with 32
	// signals, 5 MB a day. Longer steps afford more, up to largestPanel.
	hourlyPanel, largestPanel = 3000, 24000
	// leastHorizon and mostHorizon bound what a user may ask for.
	leastHorizon, mostHorizon = time.Hour, 366 * day
)

// Layout says how time is cut up.
type Layout struct {
	Step    time.Duration // samples within one step are averaged
	Horizon time.Duration // a cut asks who fails in [cut+Gap, cut+Gap+Horizon)
	Sparse  bool          // most nodes have no sample in most steps
	Origin  time.Time     // some step ends here; zero means midnight UTC
}

// LiveLayout is the layout of the live ranking: 24 hourly steps, 24 hours ahead.
func LiveLayout() Layout { return Layout{Step: time.Hour, Horizon: LiveHorizon} }

// layoutFor suits a horizon and the usual time between a node's samples, zero
// if no node has two. The window is about as long as the horizon, unless samples
// come too seldom to fill its steps.
func layoutFor(horizon, cadence time.Duration) Layout {
	l := Layout{Step: time.Minute, Horizon: horizon, Sparse: cadence == 0 || cadence > 2*day}
	for _, step := range []time.Duration{5 * time.Minute, 15 * time.Minute, time.Hour, 2 * time.Hour, 6 * time.Hour, 12 * time.Hour, day} {
		// A tenth of slack, so that hourly samples with jitter stay hourly.
		if step <= horizon/Steps || l.Sparse || l.Step < cadence*9/10 {
			l.Step = step
		}
	}
	return l
}

// CheckHorizon refuses a horizon that no layout can serve.
func CheckHorizon(horizon time.Duration) error {
	if horizon < leastHorizon || horizon > mostHorizon {
		return fmt.Errorf("a horizon of %v is not between an hour and a year", horizon)
	}
	return nil
}

// Check refuses a layout that this package would not make.
func (l Layout) Check() error {
	if l.Step < time.Minute || day%l.Step != 0 || l.Step%time.Second != 0 {
		return errors.Join(fmt.Errorf("a step of %v does not divide a day into minutes or more", l.Step), CheckHorizon(l.Horizon))
	}
	return CheckHorizon(l.Horizon)
}

// StepOf numbers the step that holds t. A step includes its end and not its
// start, so that a sample stamped exactly at a cut is seen by that cut.
func (l Layout) StepOf(t time.Time) int32 { return l.grid().stepOf(seconds(t)) }

// End is when a step ends.
func (l Layout) End(step int32) time.Time { return time.Unix(l.grid().end(step), 0).UTC() }

// grid is a layout in seconds and steps, for inner loops.
type grid struct {
	origin, step, horizon int64
	cutSteps              int32 // training cuts lie at the ends of steps that are multiples of this
	memory                int   // readings before the window that count
	panel                 int   // healthy nodes kept for each cut
}

const (
	gapSeconds = int64(Gap / time.Second)
	daySeconds = int64(day / time.Second)
)

func (l Layout) grid() grid {
	g := grid{
		step: int64(l.Step / time.Second), horizon: int64(l.Horizon / time.Second), memory: 1,
		cutSteps: int32(max(1, min(l.Horizon, day)/l.Step)),
		panel:    min(hourlyPanel*max(1, int(l.Step/time.Hour)), largestPanel),
	}
	if !l.Origin.IsZero() {
		g.origin = l.Origin.Unix() - floorDiv(l.Origin.Unix(), daySeconds)*daySeconds
	}
	if l.Sparse {
		g.memory = sparseMemory
	}
	return g
}

func (g grid) stepOf(t int64) int32 { return int32(-floorDiv(g.origin-t, g.step)) }

func (g grid) end(step int32) int64 { return g.origin + int64(step)*g.step }

// cutFrom is the first training cut at or after a step.
func (g grid) cutFrom(step int32) int32 { return -floorDiv(-step, g.cutSteps) * g.cutSteps }

func floorDiv[T int32 | int64](a, b T) T {
	q := a / b
	if a%b < 0 {
		q--
	}
	return q
}

// seconds rounds up, which keeps "at or before a whole second" true or false.
func seconds(t time.Time) int64 {
	if t.Nanosecond() > 0 {
		return t.Unix() + 1
	}
	return t.Unix()
}
