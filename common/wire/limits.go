package wire

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// The limits of what a node may send. Sizes are in bytes.
const (
	MaxMessage   = 128 << 10 // a parcel, request or reply
	MaxReport    = 64 << 10  // an encoded report; a usual one is under 400
	MaxParcel    = 256       // reports in a parcel
	MaxName      = 253       // the name of a node, signal or label; the longest DNS name fits
	MaxValue     = 256       // a label's value, or another short text
	MaxText      = 1024      // a reason or a piece of evidence
	MaxExtra     = 256       // signals that are not built in
	MaxLabels    = 64
	MaxEvents    = 32
	MaxForecasts = 16
	MaxSightings = 128 // in each of a witness's lists
)

func finite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }

func (f Forecast) finite() bool { return finite(f.Value) && finite(f.Low) && finite(f.High) }

func named(name string) bool { return name != "" && len(name) <= MaxName && utf8.ValidString(name) }

// limiter holds a report to the limits. It cuts off what is past them, and
// remembers the first thing it cut.
type limiter struct{ breach error }

func (l *limiter) breached(format string, args ...any) {
	if l.breach == nil {
		l.breach = fmt.Errorf(format, args...)
	}
}

func (l *limiter) text(what string, s *string, limit int) {
	if len(*s) > limit || !utf8.ValidString(*s) {
		l.breached("%s is not text of at most %d bytes", what, limit)
		*s = strings.ToValidUTF8((*s)[:min(len(*s), limit)], "")
	}
}

// limit returns the first n valid items of a list, leaving the list itself alone.
func limit[T any](l *limiter, what string, list []T, n int, valid func(T) bool) []T {
	invalid := func(item T) bool { return !valid(item) }
	if i := slices.IndexFunc(list, invalid); i >= 0 {
		l.breached("%s: item %d has a bad name or a number that is not finite", what, i+1)
		list = slices.DeleteFunc(slices.Clone(list), invalid)
	}
	if len(list) > n {
		l.breached("%d %s; the limit is %d", len(list), what, n)
		return list[:n]
	}
	return list
}

func (l *limiter) report(r *Report) {
	l.text("the boot ID", &r.Boot, MaxValue)
	r.Extra = limit(l, "extra signals", r.Extra, MaxExtra, func(x Reading) bool { return named(x.Name) && finite(x.Value) })
	l.text("the hint's resource", &r.Hint.Resource, MaxText)
	l.text("the culprit", &r.Hint.Culprit, MaxText)
	l.text("the hint's reason", &r.Hint.Reason, MaxText)
	r.Hint.Forecast = limit(l, "forecasts", r.Hint.Forecast, MaxForecasts, Forecast.finite)
	if p := r.Profile; p != nil {
		l.text("the agent's version", &p.Agent, MaxValue)
		p.Labels = limit(l, "labels", p.Labels, MaxLabels, func(x Label) bool { return named(x.Name) })
		for i := range p.Labels {
			l.text("a label's value", &p.Labels[i].Value, MaxValue)
		}
	}
	r.Events = limit(l, "events", r.Events, MaxEvents, func(e Event) bool { return named(string(e.Kind)) })
	for i := range r.Events {
		l.event(&r.Events[i])
	}
	if w := r.Witness; w != nil {
		l.text("the gossip pool", &w.Pool, MaxText)
		for _, list := range []*[]Sighting{&w.Dead, &w.CutOff, &w.Left} {
			*list = limit(l, "sightings", *list, MaxSightings, func(s Sighting) bool { return named(s.Node) })
		}
	}
}

func (l *limiter) event(e *Event) {
	l.text("an event's detail", &e.Detail, MaxText)
	if a := e.Action; a != nil {
		l.text("an action's ID", &a.ID, MaxValue)
		l.text("an action's remedy", (*string)(&a.Remedy), MaxValue)
		l.text("an action's unit", &a.Unit, MaxValue)
		l.text("an action's outcome", (*string)(&a.Outcome), MaxValue)
		l.text("an action's reason", &a.Reason, MaxText)
		l.text("an action's permit", &a.Permit, MaxValue)
	}
}

// Trim cuts off whatever in the report is past a limit, so that the rest can
// be sent. The error, if any, describes the first thing cut.
func (r *Report) Trim() error {
	var l limiter
	l.report(r)
	return l.breach
}

func (r *Report) checkIdentity() error {
	switch {
	case r.Version != ReportVersion:
		return fmt.Errorf("report version %d, but this release reads version %d", r.Version, ReportVersion)
	case r.Seq == 0:
		return errors.New("the report has no sequence number")
	}
	return nil
}

// CheckLabel says why a label cannot be sent as it is, if it cannot.
func CheckLabel(name, value string) error {
	if !named(name) {
		return fmt.Errorf("a label's name must be text of 1 to %d bytes", MaxName)
	}
	var l limiter
	l.text("the value of label "+name, &value, MaxValue)
	return l.breach
}
