// Package finding describes what the agent has concluded about its host, for
// the code that reports it and the code that acts on it.
package finding

import (
	"fmt"
	"time"

	"github.com/nodecast/nodecast/common/hint"
)

// Kind is a sort of thing that a host can run out of.
type Kind string

// The kinds of resource.
const (
	Memory      Kind = "memory"       // bytes, swap included
	FileHandles Kind = "file_handles" // a count
	PIDs        Kind = "pids"         // a count
	Space       Kind = "space"        // bytes on one mount
	Inodes      Kind = "inodes"       // a count on one mount
	UnitMemory  Kind = "unit"         // bytes below one unit's own memory limit
)

// InBytes reports whether the resource is measured in bytes, not counted.
func (k Kind) InBytes() bool { return k == Memory || k == Space || k == UnitMemory }

// Resource is one thing that a host can run out of.
type Resource struct {
	Kind Kind
	Name string // the mount or unit; empty for a host-wide resource
}

// String is the resource's name in reports, such as "memory" or "space:/var".
func (r Resource) String() string {
	if r.Name == "" {
		return string(r.Kind)
	}
	return string(r.Kind) + ":" + r.Name
}

// Title is the resource's name in a sentence.
func (r Resource) Title() string {
	switch r.Kind {
	case FileHandles:
		return "file handles"
	case PIDs:
		return "PIDs"
	case Space, Inodes:
		return fmt.Sprintf("%s on %s", r.Kind, r.Name)
	case UnitMemory:
		return "memory below the limit of " + r.Name
	default:
		return string(r.Kind)
	}
}

// CulpritKind says what sort of thing took the resource.
type CulpritKind string

// The kinds of culprit.
const (
	None      CulpritKind = "" // nothing explains the loss
	Unit      CulpritKind = "unit"
	Container CulpritKind = "container"
	Slab      CulpritKind = "slab"
)

// Enough is the share of a loss that a culprit must pass, to be named and to be
// restarted: more than all else together, so at most one can.
const Enough = 0.5

// Culprit is what took most of a lost resource.
type Culprit struct {
	Kind CulpritKind
	// Name is a unit of the system's manager, such as "web.service", or a
	// container's runtime and short ID, such as "docker:3f2a9c1b7d10".
	Name   string
	Cgroup string  // its path below the cgroup root
	Growth float64 // what it gained since the onset, in the resource's unit
	Share  float64 // the part of the loss that this explains, from 0 to 1
	Holds  float64 // what it holds now
}

// String names the culprit in reports; it is empty where there is none.
func (c Culprit) String() string {
	switch c.Kind {
	case Container:
		return fmt.Sprintf("container %s", c.Name)
	case Slab:
		return "kernel slab"
	default:
		return c.Name
	}
}

// Finding is the outlook for one resource. Amounts are in the resource's unit.
type Finding struct {
	Resource   Resource
	State      hint.State
	Exhaustion time.Time // zero if none is foreseen
	Onset      time.Time // when the loss began; zero if there is none
	Left       float64   // what remains now
	Capacity   float64
	Loss       float64 // what has gone since the onset
	Culprit    Culprit
	Reason     string // a sentence for people; may be empty where nothing is being lost
}

// Workload is how busy the host is expected to be at some time. Only the order
// of levels means anything.
type Workload struct {
	Time  time.Time
	Level float64
}

// Look is all that the agent concluded from one sample.
type Look struct {
	Time   time.Time
	Boot   string        // the kernel's boot ID; empty if unreadable
	Uptime time.Duration // by CLOCK_BOOTTIME, so clock steps do not move it
	// ObserveOnly says why nothing may be done to this host: the agent is in a
	// container, or reads a /proc that is not its own. It is empty on a real host.
	ObserveOnly string
	// Findings has an entry for each watched resource, the most urgent first.
	Findings []Finding
	// Workload is the forecast for the coming day, in order of time; it is
	// empty until the host's daily rhythm is known.
	Workload []Workload
}

// Worst is the most urgent finding, or an unknown one if there is none.
func (l *Look) Worst() Finding {
	if len(l.Findings) == 0 {
		return Finding{Resource: Resource{Kind: Memory}}
	}
	return l.Findings[0]
}

// Find gives the finding for a resource. Its state is unknown if the resource is not watched.
func (l *Look) Find(r Resource) Finding {
	for _, f := range l.Findings {
		if f.Resource == r {
			return f
		}
	}
	return Finding{Resource: r}
}
