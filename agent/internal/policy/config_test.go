package policy

import (
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/common/config"
)

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`units = ["web[.service"]`:         "rejuvenation.units",
		`units = ["a.service, b.service"]`: "one name",
		`units = ["docker-1.scope"]`:       "only services",
		`before = ["kubectl drain"]`:       "rejuvenation.before",
		`daily_budget = 0`:                 "daily_budget",
		`timeout = "0s"`:                   "timeout",
		`windows = ["Sat 25:00-26:00"]`:    "not a window",
		`windows = ["02:00-02:00"]`:        "not a window",
		`windows = ["weekend"]`:            "not a window",
		`windows = [""]`:                   "not a window",
		`timezone = "Mars/Olympus"`:        "Mars/Olympus",
	} {
		c := DefaultConfig()
		err := config.Parse("test", []byte(text), &c)
		if err == nil {
			err = c.Validate()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestWindows(t *testing.T) {
	for _, c := range []struct {
		window, at string
		want       bool
	}{
		{"Mon-Fri 22:00-01:00", "2026-03-07T00:30:00Z", true}, // Friday's runs into Saturday
		{"Mon-Fri 22:00-01:00", "2026-03-07T22:30:00Z", false},
		{"Mon-Fri 22:00-01:00", "2026-03-02T00:30:00Z", false},
		{"saturday, SUN 2:00 – 6:00", "2026-03-08T02:00:00Z", true},
		{"Sat,Sun 02:00-06:00", "2026-03-08T06:00:00Z", false},
		{"Fri..Mon", "2026-03-08T23:59:00Z", true},
		{"20:00-24:00", "2026-03-04T23:59:00Z", true},
	} {
		at, err := time.Parse(time.RFC3339, c.at)
		if got := parse(t, "windows = ['"+c.window+"']").inWindow(at); err != nil || got != c.want {
			t.Errorf("%s at %s: %v, %v", c.window, c.at, got, err)
		}
	}
}

func TestWindowsFollowDaylightSaving(t *testing.T) {
	c := parse(t, "windows = ['04:00-05:00']\ntimezone = 'Europe/Berlin'")
	winter, summer := time.Date(2026, 3, 28, 3, 30, 0, 0, time.UTC), time.Date(2026, 3, 29, 2, 30, 0, 0, time.UTC)
	if !c.inWindow(winter) || !c.inWindow(summer) || c.inWindow(winter.Add(day)) {
		t.Error("the window does not follow the clock on the wall")
	}
}

func TestUnitNamesKeepTheirEscapes(t *testing.T) {
	if !parse(t, `units = ['vm@a\x2db']`).optedIn(`vm@a\x2db.service`) {
		t.Error("no match")
	}
}

func FuzzWindow(f *testing.F) {
	f.Add("Mon-Fri,Sun 22:00-01:00")
	f.Fuzz(func(t *testing.T, text string) {
		var w Window
		if w.UnmarshalText([]byte(text)) != nil {
			return
		}
		for at := noon; !w.contains(at); at = at.Add(time.Minute) {
			if at.Sub(noon) > week {
				t.Fatalf("%q never opens", text)
			}
		}
	})
}
