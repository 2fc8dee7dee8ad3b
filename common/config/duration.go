package config

import (
	"fmt"
	"time"
)

// Duration is a span written as "90s", "15m" or "24h". It is a struct so that
// a bare number, which would mean nanoseconds, is refused.
type Duration struct{ time.Duration }

// UnmarshalText reads a span that is not negative.
func (d *Duration) UnmarshalText(text []byte) error {
	span, err := time.ParseDuration(string(text))
	if err != nil || span < 0 {
		return fmt.Errorf(`%q is not a span of time such as "90s", "15m" or "24h"`, text)
	}
	d.Duration = span
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }
