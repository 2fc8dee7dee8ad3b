package history

import (
	"math"
	"slices"
	"time"
)

// A chart starts at a second a point and coarsens until it spans about a day.
const (
	chartPoints = 64
	chartFinest = time.Second
	chartSpan   = 18 * time.Hour
)

// chartGap is the longest pause in readings that is drawn over.
const chartGap = 5 * time.Minute

// Chart is how much of a resource was left, at even steps up to now.
type Chart struct {
	Start  time.Time // by the steady clock
	Step   time.Duration
	Points []float32 // the last reading in each step; NaN for none
}

func (c *Chart) add(now time.Time, left float64) {
	if len(c.Points) == 0 || now.Sub(c.Start) > 2*chartSpan {
		*c = Chart{Start: now, Step: chartFinest}
	}
	for now.Sub(c.Start) >= chartPoints*c.Step {
		if chartPoints*c.Step < chartSpan {
			c.coarsen()
		} else {
			c.Start, c.Points = c.Start.Add(c.Step), slices.Delete(c.Points, 0, min(1, len(c.Points)))
		}
	}
	i := int(now.Sub(c.Start) / c.Step)
	between := float32(left)
	if time.Duration(i-len(c.Points))*c.Step > chartGap {
		between = float32(math.NaN())
	}
	for len(c.Points) <= i {
		c.Points = append(c.Points, between)
	}
	c.Points[i] = float32(left)
}

func (c *Chart) coarsen() {
	for i, x := range c.Points {
		if i%2 == 0 || !math.IsNaN(float64(x)) {
			c.Points[i/2] = x
		}
	}
	c.Step, c.Points = 2*c.Step, c.Points[:(len(c.Points)+1)/2]
}
