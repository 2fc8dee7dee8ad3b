// Package hint names the states that an agent can be in, for the forecaster
// that decides them and the messages that carry them.
package hint

import (
	"fmt"
	"slices"
)

// State is a host's outlook. Later states are more urgent. The numbers are
// sent and stored, so they never change.
type State uint8

// The states.
const (
	Unknown  State = iota // too little valid data
	OK                    // nothing to do
	Aging                 // a sustained loss that workload does not explain; exhaustion is over a day off
	Warning               // exhaustion is expected within a day
	Critical              // the last safe moment to rejuvenate
)

var names = []string{"unknown", "ok", "aging", "warning", "critical"}

// Alarm reports whether a person should be told.
func (s State) Alarm() bool { return s == Warning || s == Critical }

func (s State) String() string {
	if s > Critical {
		return names[Unknown]
	}
	return names[s]
}

// MarshalText gives the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's name.
func (s *State) UnmarshalText(text []byte) error {
	i := slices.Index(names, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not one of the states %v", text, names)
	}
	*s = State(i)
	return nil
}
