package ingest

import "github.com/nodecast/nodecast/common/wire"

// clock turns a node's times into the broker's. A report says what the node's
// clock showed as it was sent, so a wrong clock differs from a late report.
type clock struct {
	now  wire.Millis
	skew wire.Millis // how far the node's clock is ahead; zero within the tolerance
}

func clockOf(a Arrival) clock {
	c := clock{now: a.Received}
	tolerance := wire.Millis(clockTolerance.Milliseconds())
	if a.Sent != 0 && (a.Sent > a.Received+tolerance || a.Sent < a.Received-tolerance) {
		c.skew = a.Sent - a.Received
	}
	return c
}

// place gives a time by the broker's clock, never in the future. A time that
// cannot be right even so, as when the clock was set while the report waited
// in the spool, is not ok, and is taken as now.
func (c clock) place(t wire.Millis) (at wire.Millis, ok bool) {
	at = t - c.skew
	if t == 0 || at > c.now+wire.Millis(clockTolerance.Milliseconds()) || at < c.now-wire.Millis(MaxAge.Milliseconds()) {
		return c.now, false
	}
	return min(at, c.now), true
}
