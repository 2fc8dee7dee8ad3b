package probe

import (
	"time"

	"github.com/nodecast/nodecast/common/signal"
)

// counter turns a running total into a rate. A total that goes backwards,
// however little, gives no rate for that interval: reboots are told by boot ID.
type counter struct {
	total float64
	at    time.Duration
	known bool
}

func (c *counter) rate(total float64, at time.Duration) (float64, bool) {
	last := *c
	*c = counter{total, at, true}
	if !last.known || total < last.total || at <= last.at {
		return 0, false
	}
	return (total - last.total) / (at - last.at).Seconds(), true
}

// set gives the sample the rate as a signal, if there is one.
func (c *counter) set(s *Sample, id signal.ID, total float64) {
	if rate, ok := c.rate(total, s.Uptime); ok {
		s.Signals.Set(id, rate)
	}
}

// totals are one device's counters.
type totals [4]float64

// deviceRates sums rates over devices, so that one that comes, goes or is
// reset makes no spike.
type deviceRates struct {
	last, next map[string]totals
	at         time.Duration
}

func (d *deviceRates) add(name string, t totals) {
	if d.next == nil {
		d.next = map[string]totals{}
	}
	d.next[name] = t
}

// sum gives the rates of the devices that were added both now and last time.
func (d *deviceRates) sum(at time.Duration) (rates totals, ok bool) {
	seconds := (at - d.at).Seconds()
	for name, now := range d.next {
		before, valid := d.last[name]
		for i := range now {
			valid = valid && now[i] >= before[i]
		}
		if !valid || seconds <= 0 {
			continue
		}
		ok = true
		for i := range now {
			rates[i] += (now[i] - before[i]) / seconds
		}
	}
	clear(d.last)
	d.last, d.next, d.at = d.next, d.last, at
	return rates, ok
}
