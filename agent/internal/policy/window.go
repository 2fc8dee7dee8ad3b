package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Zone is a time zone by its IANA name. The zero value is the host's.
type Zone struct{ location *time.Location }

// UnmarshalText looks the zone up.
func (z *Zone) UnmarshalText(text []byte) (err error) {
	if z.location = nil; len(text) > 0 {
		z.location, err = time.LoadLocation(string(text))
	}
	return err
}

func (z Zone) clock(t time.Time) time.Time {
	if z.location == nil {
		return t.Local()
	}
	return t.In(z.location)
}

// Window is a weekly span of wall-clock time, written as "Mon-Fri 22:00-01:00",
// "02:00-04:00" or "Sat,Sun". The days are those on which it opens.
type Window struct {
	days        [7]bool       // by time.Weekday
	open, close time.Duration // since midnight; close may pass a day
}

// UnmarshalText reads a window.
func (w *Window) UnmarshalText(text []byte) error {
	clean := strings.ToLower(strings.NewReplacer("–", "-", "..", "-").Replace(string(text)))
	parts := regexp.MustCompile(`^([a-z, -]*?) *(?:(\d\d?):(\d\d) *- *(\d\d?):(\d\d))? *$`).FindStringSubmatch(clean)
	*w = Window{close: day}
	if parts == nil || strings.TrimSpace(clean) == "" || !w.readDays(parts[1]) || parts[2] != "" && !w.readHours(parts[2:]) {
		return fmt.Errorf(`%q is not a window such as "Sat,Sun 02:00-06:00", "Mon-Fri 22:00-01:00" or "03:00-04:00"`, text)
	}
	return nil
}

func (w *Window) readDays(list string) bool {
	if strings.TrimSpace(list) == "" {
		list = "sun-sat"
	}
	for span := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			return false
		}
		for d := first; d != last; d = (d + 1) % len(w.days) {
			w.days[d] = true
		}
		w.days[last] = true
	}
	return true
}

func weekday(name string) int {
	name = strings.TrimSpace(name)
	return slices.IndexFunc([]string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"},
		func(full string) bool { return len(name) >= len("sun") && strings.HasPrefix(full, name) })
}

func (w *Window) readHours(digits []string) bool {
	// The digits came from a regular expression, so they parse.
	w.open, _ = time.ParseDuration(digits[0] + "h" + digits[1] + "m")
	w.close, _ = time.ParseDuration(digits[2] + "h" + digits[3] + "m")
	valid := digits[1] < "60" && digits[3] < "60" && w.open < day && w.close <= day && w.open != w.close
	if w.close < w.open {
		w.close += day
	}
	return valid
}

// contains goes by the clock on the wall, so a window follows daylight saving.
func (w Window) contains(t time.Time) bool {
	hour, minute, _ := t.Clock()
	since := time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute
	today := int(t.Weekday())
	yesterday := (today + len(w.days) - 1) % len(w.days)
	return w.days[today] && w.open <= since && since < w.close || w.days[yesterday] && since+day < w.close
}

// inWindow reports whether the operator allows acting at a time.
func (c *Config) inWindow(t time.Time) bool {
	t = c.Timezone.clock(t)
	return len(c.Windows) == 0 || slices.ContainsFunc(c.Windows, func(w Window) bool { return w.contains(t) })
}
