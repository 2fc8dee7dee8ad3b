package wire

// Remedy is a way to rejuvenate a host.
type Remedy string

// The remedies, smallest first.
const (
	RemedyRestart Remedy = "restart"
	RemedyCommand Remedy = "command"
	RemedyReboot  Remedy = "reboot"
)

// Outcome is how far an action has come.
type Outcome string

// The outcomes.
const (
	OutcomeObserved  Outcome = "observed" // not done: the agent only observes
	OutcomeStarted   Outcome = "started"
	OutcomeHelped    Outcome = "helped"
	OutcomeNoHelp    Outcome = "no_help"
	OutcomeFailed    Outcome = "failed"
	OutcomeVetoed    Outcome = "vetoed"
	OutcomeCancelled Outcome = "cancelled"
	OutcomeGaveUp    Outcome = "gave_up" // no remedy is left: a person must look
)

// Action is one step in the audit trail. The steps of one action share its ID.
type Action struct {
	ID      string  `cbor:"0,keyasint"`
	Remedy  Remedy  `cbor:"1,keyasint"`
	Unit    string  `cbor:"2,keyasint,omitempty"`
	Outcome Outcome `cbor:"3,keyasint"`
	Reason  string  `cbor:"4,keyasint,omitempty"`
	Permit  string  `cbor:"5,keyasint,omitempty"`
}
