package table

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// DateOrder says how to read a date such as 01/02/2024.
type DateOrder uint8

// The orders.
const (
	AnyOrder DateOrder = iota // work it out from the file, or refuse
	DayFirst
	MonthFirst
)

var (
	errTime      = errors.New("is not a time; write it as 2024-01-31T15:04:05Z")
	errDateOrder = errors.New("could have the day or the month first; pass --dates dmy or --dates mdy")

	numericDate = pattern(`^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{2})\b`)
	clockPart   = pattern(`(?i)(?:T|,? +(?:at )?)(\d{1,2}):(\d{2})(?::(\d{2})([.,]\d+)?)? ?([ap]\.?m\b\.?)? ?(z|(?:utc|gmt)?[-+]\d{1,2}(?::?\d{2})?(?: [a-z]{3,4})?|[a-z]{3,4})?( \d{4})?$`)
	weekday     = pattern(`(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +`)
	ordinal     = pattern(`(?i)(\d)(st|nd|rd|th)\b`)
	zoneOffset  = pattern(`([-+])(\d{1,2}?):?(\d{2})?( |$)`)
)

var dateLayouts = []string{
	"2006 1 2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2 Jan 06", "2006 Jan 2", "20060102",
}

// ParseTime reads a time in any spelling that a table's cell may have.
func ParseTime(s string, opt Options) (time.Time, error) {
	if opt.Zone == nil {
		opt.Zone = time.UTC
	}
	t, _, err := parseTime(strings.TrimSpace(s), opt.Zone, opt.Dates)
	if err != nil {
		return time.Time{}, fmt.Errorf("%.60q %w", s, err)
	}
	return t, nil
}

// parseTime also returns the order of day and month that it went by, if it needed one.
func parseTime(s string, zone *time.Location, order DateOrder) (time.Time, DateOrder, error) {
	if t, err := time.Parse(time.RFC3339, s); err == nil {
		return t.UTC(), AnyOrder, nil
	}
	if t, err := time.Parse("20060102T150405Z0700", s); err == nil {
		return t.UTC(), AnyOrder, nil
	}
	if x, err := strconv.ParseFloat(strings.Replace(s, ",", ".", 1), 64); err == nil {
		t, err := numericTime(s, x, zone)
		return t, AnyOrder, err
	}
	s = strings.Join(strings.Fields(s), " ")
	var clock time.Duration
	var abbreviation string
	if m := clockPart().FindStringSubmatch(s); m != nil {
		var ok bool
		if clock, ok = parseClock(m[1], m[2], m[3], m[4], m[5]); !ok {
			return time.Time{}, AnyOrder, errTime
		}
		s, abbreviation = strings.TrimSuffix(s, m[0])+m[7], strings.ToUpper(m[6])
	}
	day, order, err := parseDate(s, order)
	if err != nil {
		return time.Time{}, AnyOrder, err
	}
	t, err := inZone(day.Add(clock), zone, abbreviation)
	return t, order, err
}

// numericTime tells the kinds of number apart by size. Each covers at least 1973 to 2099.
func numericTime(s string, x float64, zone *time.Location) (time.Time, error) {
	for _, layout := range []string{"20060102", "20060102150405"} {
		if wall, err := time.Parse(layout, s); err == nil && wall.Year() >= 1970 && wall.Year() < 2100 {
			return inZone(wall, zone, "")
		}
	}
	if x > 25_569 && x < 73_051 { // a spreadsheet's day number; 25,569 is 1 January 1970
		return inZone(time.Unix(int64(math.Round((x-25_569)*86400)), 0).UTC(), zone, "")
	}
	for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
		if seconds := x / perSecond; seconds >= 1e8 && seconds < 5e9 {
			return time.UnixMicro(int64(math.Round(seconds * 1e6))).UTC(), nil
		}
	}
	return time.Time{}, errTime
}

// digits reads what a pattern has already matched as digits, or as nothing.
func digits(s string) int {
	n, _ := strconv.Atoi(s) // nothing reads as zero
	return n
}

func parseClock(hour, minute, second, fraction, half string) (time.Duration, bool) {
	h, m, s := digits(hour), digits(minute), digits(second)
	if half != "" {
		if h > 12 {
			return 0, false
		}
		if h %= 12; strings.EqualFold(half[:1], "p") {
			h += 12
		}
	}
	clock := time.Duration(h*3600+m*60+s) * time.Second
	if fraction != "" {
		clock += time.Duration(digits((fraction[1:] + "000000000")[:9]))
	}
	return clock, m < 60 && s <= 60 && clock <= 24*time.Hour
}

func parseDate(s string, order DateOrder) (time.Time, DateOrder, error) {
	s = weekday().ReplaceAllString(s, "")
	if m := numericDate().FindStringSubmatch(s); m != nil && m[0] == s {
		return parseNumericDate(m[1], m[3], m[4], m[2], order)
	}
	words := strings.FieldsFunc(ordinal().ReplaceAllString(s, "$1"), func(c rune) bool { return strings.ContainsRune("-/., ", c) })
	s = strings.Replace(strings.Join(words, " "), "Sept ", "Sep ", 1)
	for _, layout := range dateLayouts {
		if day, err := time.Parse(layout, s); err == nil {
			return day, AnyOrder, nil
		}
	}
	return time.Time{}, AnyOrder, errTime
}

func parseNumericDate(first, second, year, separator string, order DateOrder) (time.Time, DateOrder, error) {
	switch a, b := digits(first), digits(second); {
	case order != AnyOrder || a == b:
	case b > 12:
		order = MonthFirst
	case a > 12 || separator == ".": // no country puts the month first between dots
		order = DayFirst
	default:
		return time.Time{}, AnyOrder, errDateOrder
	}
	layout, reading := "2 1 ", "day"
	if order == MonthFirst {
		layout, reading = "1 2 ", "month"
	}
	day, err := time.Parse(layout+"2006"[4-len(year):], first+" "+second+" "+year)
	if err != nil {
		return time.Time{}, AnyOrder, fmt.Errorf("is not a date when read %s first, as this file's dates are", reading)
	}
	return day, order, nil
}

// inZone places a wall-clock reading, given as if in UTC, by its own offset or
// abbreviation, or else in zone.
func inZone(wall time.Time, zone *time.Location, abbreviation string) (time.Time, error) {
	if m := zoneOffset().FindStringSubmatch(abbreviation); m != nil {
		offset := time.Duration(digits(m[2])*60+digits(m[3])) * time.Minute
		if m[1] == "-" {
			offset = -offset
		}
		return wall.Add(-offset), nil
	}
	if abbreviation == "Z" || abbreviation == "UTC" || abbreviation == "GMT" {
		return wall, nil
	}
	// Near a change of the clocks two offsets are in play, and both or neither may fit.
	var found time.Time
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		name, offset := wall.Add(near).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := t.In(zone).Zone(); actual != offset || abbreviation != "" && abbreviation != name {
			continue
		}
		if !found.IsZero() && !found.Equal(t) {
			return time.Time{}, fmt.Errorf("comes twice in %s, when the clocks go back; add its offset", zone)
		}
		found = t
	}
	switch {
	case !found.IsZero():
		return found, nil
	case abbreviation != "":
		return time.Time{}, fmt.Errorf("is in %s, which is not a name of the zone %s on that day; pass --timezone, such as Europe/Berlin", abbreviation, zone)
	}
	return time.Time{}, fmt.Errorf("does not exist in %s, where the clocks go forward then", zone)
}
