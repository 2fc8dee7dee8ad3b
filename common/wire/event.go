package wire

// EventKind says what happened. Readers ignore kinds they do not know.
type EventKind string

// The kinds of event.
const (
	// EventBoot opens a boot that follows an orderly shutdown, or a stopped agent.
	EventBoot EventKind = "boot"
	// EventFirstBoot opens a boot with nothing known of the one before, as on a reinstalled host.
	EventFirstBoot EventKind = "first_boot"
	// EventUncleanBoot opens a boot after one that ended with the agent running
	// and no shutdown begun. Since is the last time that boot was known alive.
	EventUncleanBoot EventKind = "unclean_boot"
	// EventStop says that the agent is stopping, or the host shutting down, on purpose.
	EventStop EventKind = "stop"
	// EventOOM is a kill by the host-wide OOM killer; one within a cgroup's own limit is not sent.
	EventOOM EventKind = "oom"
	// EventAction is a step of rejuvenation, described by Action.
	EventAction EventKind = "action"
)

// Event is something that happened on a node. Events travel in reports, and so
// share their spooling and their counting once.
type Event struct {
	Kind   EventKind `cbor:"0,keyasint"`
	Time   Millis    `cbor:"1,keyasint"`
	Since  Millis    `cbor:"2,keyasint,omitempty"`
	Detail string    `cbor:"3,keyasint,omitempty"` // evidence, for people
	Action *Action   `cbor:"4,keyasint,omitempty"`
}
