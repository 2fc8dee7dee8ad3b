package fleet

// Flags is a set of a node's conditions.
type Flags uint16

// The conditions.
const (
	Silent       Flags = 1 << iota // its reports are overdue, for whatever reason
	Down                           // it has a failure that has not ended
	Maintenance                    // an operator has marked it
	Rejuvenating                   // its agent has begun a remedy
	Clone                          // two live hosts report under its name
	WrongClock                     // its clock disagrees with the broker's
	Simulated                      // it is not a real host
	Stopped                        // its agent said goodbye
	CutOff                         // it is silent, but its peers see it alive
	Retired                        // it has left the fleet, and is not ranked
	NoGossip                       // it reaches none of its peers, as behind a firewall

	// Unavailable are the conditions under which a node should get no new work.
	Unavailable = Silent | Down | Maintenance | Rejuvenating | Stopped
)

var flagNames = [...]string{"silent", "down", "maintenance", "rejuvenating", "clone", "wrong_clock", "simulated", "stopped", "cut_off", "retired", "no_gossip"}

// Has reports whether any of the conditions holds.
func (f Flags) Has(conditions Flags) bool { return f&conditions != 0 }

// With sets or clears conditions.
func (f Flags) With(conditions Flags, on bool) Flags {
	if on {
		return f | conditions
	}
	return f &^ conditions
}

// Names lists the conditions that hold; nil if none does.
func (f Flags) Names() []string {
	var names []string
	for i, name := range flagNames {
		if f.Has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}
