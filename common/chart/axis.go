package chart

import (
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// Unit is how an axis writes its values.
type Unit uint8

// The units.
const (
	Number  Unit = iota
	Percent      // 1 is 100%
	Bytes
	Time // seconds since 1970, written in UTC
)

// Axis describes one direction of a chart.
type Axis struct {
	Label    string
	Unit     Unit
	Log      bool    // values of 0 or less are left out
	Zero     bool    // reach 0 even if the data does not
	Min, Max float64 // if they are equal, the axis fits the data
}

// scale places an axis's values between two coordinates.
type scale struct {
	Axis
	from, to float64
}

type tick struct {
	At   float64
	Text string
}

func (a Axis) shows(v float64) bool { return v-v == 0 && (!a.Log || v > 0) }

// fit gives the axis a range that holds the values, unless it has one.
func (a Axis) fit(values [][]float64) Axis {
	if a.Min < a.Max {
		return a
	}
	a.Min, a.Max = math.Inf(1), math.Inf(-1)
	for _, list := range values {
		for _, v := range list {
			if a.shows(v) {
				a.Min, a.Max = min(a.Min, v), max(a.Max, v)
			}
		}
	}
	if a.Min > a.Max {
		a.Min, a.Max = 1, 1
	}
	if a.Zero && !a.Log {
		a.Min, a.Max = min(a.Min, 0), max(a.Max, 0)
	}
	switch {
	case a.Min < a.Max:
	case a.Unit == Time:
		a.Min, a.Max = a.Min-day, a.Max+day
	case a.Min == 0:
		a.Max = 1
	default:
		a.Min, a.Max = a.Min-math.Abs(a.Min)/2, a.Max+math.Abs(a.Max)/2
	}
	return a
}

// at is a value's coordinate, to a tenth. Values out of range lie on the edge.
func (s scale) at(v float64) float64 {
	low, high := s.Min, s.Max
	if s.Log {
		v, low, high = math.Log(v), math.Log(low), math.Log(high)
	}
	return math.Round(10*(s.from+(s.to-s.from)*min(max((v-low)/(high-low), 0), 1))) / 10
}

const minute, hour, day = 60, 3600, 86400

// step is a round distance between ticks, no less than least.
func (a Axis) step(least float64) float64 {
	unit := 1.0
	switch a.Unit {
	case Bytes:
		return math.Exp2(math.Ceil(math.Log2(max(least, 1))))
	case Time:
		for _, step := range []float64{minute, 5 * minute, 15 * minute, hour, 3 * hour, 6 * hour, 12 * hour, day, 2 * day, 7 * day, 14 * day} {
			if step >= least {
				return step
			}
		}
		unit = 28 * day
	}
	power := unit * math.Pow(10, math.Floor(math.Log10(least/unit)))
	for _, times := range []float64{1, 2, 5} {
		if times*power >= least {
			return times * power
		}
	}
	return 10 * power
}

// rounded widens a linear axis to the ticks on either side.
func (a Axis) rounded(most int) Axis {
	if !a.Log {
		step := a.step((a.Max - a.Min) / float64(most))
		a.Min, a.Max = step*math.Floor(a.Min/step), step*math.Ceil(a.Max/step)
	}
	return a
}

// ticks marks round values, about most of them or fewer.
func (s scale) ticks(most int) (ticks []tick) {
	add := func(v, step float64) {
		if slack := step * 1e-6; v >= s.Min-slack && v <= s.Max+slack {
			ticks = append(ticks, tick{s.at(v), s.text(v, step)})
		}
	}
	if s.Log {
		multiples := []float64{1, 2, 5}
		if 3*math.Log10(s.Max/s.Min) > float64(most) {
			multiples = multiples[:1]
		}
		for power := math.Floor(math.Log10(s.Min)); power <= math.Ceil(math.Log10(s.Max)); power++ {
			for _, times := range multiples {
				add(times*math.Pow(10, power), math.Pow(10, power))
			}
		}
		return ticks
	}
	step := s.step((s.Max - s.Min) / float64(most))
	for i := range most + 2 {
		add((math.Floor(s.Min/step)+float64(i))*step, step)
	}
	return ticks
}

func (a Axis) text(v, step float64) string {
	const digits = 6 // hides the error of multiplying a step
	switch a.Unit {
	case Percent:
		return strconv.FormatFloat(100*v, 'g', digits, 64) + "%"
	case Bytes:
		if v < 0 {
			return "-" + a.text(-v, step)
		}
		return humanize.IBytesN(uint64(v), 3)
	case Time:
		layout := "2006-01-02"
		if step < day {
			layout = "Jan 2 15:04"
		}
		return time.Unix(int64(v), 0).UTC().Format(layout)
	}
	return strconv.FormatFloat(v, 'g', digits, 64)
}
