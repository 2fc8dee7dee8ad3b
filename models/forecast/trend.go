package forecast

import (
	"time"

	"github.com/nodecast/nodecast/common/hint"
)

// A fall is believed only so far ahead as it has itself lasted, so that one set
// of rules serves a leak of minutes and a leak of weeks.
const (
	criticalReach = 1.0 / 3   // of its age: a straight fall has then used three quarters
	criticalLead  = 6 * hour  // at most: time for a permit, a drain and a quiet moment
	criticalLoss  = 1.25      // times what is left: dips alone never make a young fall critical
	warningReach  = 0.75      // of its age: a warm-up may take half of what is free
	proofTime     = 12 * hour // a fall this old is no job, warm-up or working day, and reaches further with age
	driftTime     = 22 * hour // between the first and last buckets of a day, so that a daily cycle is no drift
	agingHorizon  = year      // a slower loss will meet a reboot first

	brink     = 0.15        // of the limit: below this, only a firm habit excuses a fall
	exhausted = 0.02        // of the limit: the kernel kills before MemAvailable reaches zero
	burstTime = hour        // a shorter fall that ends by itself is taken for a job
	spikeTime = 10 * minute // a shorter fall may be the start of any of the host's usual dips
	habitTime = 8 * day     // long enough for a weekly job
	habitRoom = 1.1         // a habit may go this much further than it did before

	minSamples = 3
)

// room is what one sample says of a resource.
type room struct {
	left, limit float64
	reserve     float64 // the part of left that cannot be used
	spare       float64 // the part of left that is free swap
	spareIdle   bool    // swap has taken none of the loss
}

// givenBack reports whether more of the loss from top to low has returned than
// the envelope's noise can explain.
func (r room) givenBack(top, low float64) bool { return r.left > low+min((top-low)/3, brink*r.limit) }

// outlook is a fall and what it means.
type outlook struct {
	State   hint.State
	Fall    fall
	Rest    float64 // seconds to exhaustion
	Stopped bool    // nothing more is being lost, so Rest is void
}

// trend turns the samples of one resource into outlooks.
type trend struct {
	Now       float64
	Samples   int // up to minSamples
	Ladder    ladder
	Last      hint.State
	Held      outlook // the present alarm, if any
	Confirmed float64 // when a fall last bore it out
	Remedied  bool    // if it ends, a remedy ended it
	Burst     fall    // the deepest recent short fall that raised an alarm and then ended by itself
	Bursts    int     // how many of those there have been
}

func (t *trend) observe(dt float64, r room) outlook {
	t.Now += dt
	if held := t.Held; held.State.Alarm() && r.givenBack(held.Fall.Top, held.Fall.Level) {
		if t.Remedied {
			t.forget()
		}
		t.endAlarm()
	}
	t.Ladder.add(t.Now, dt, r)
	if t.Samples = min(t.Samples+1, minSamples); t.Samples < minSamples {
		return outlook{}
	}
	o := t.hold(t.worst(r), r)
	t.Last = o.State
	return o
}

// endAlarm drops the alarm. If it was short and no remedy ended it, it was a job, and may come again.
func (t *trend) endAlarm() {
	if f := t.Held.Fall; t.Held.State.Alarm() && !t.Remedied && t.Now-f.Onset < burstTime {
		if t.Now-t.Burst.Onset > habitTime {
			t.Bursts = 0
		}
		if t.Bursts++; t.Bursts == 1 || f.Level < t.Burst.Level {
			t.Burst = f
		}
		t.Burst.Onset = f.Onset
	}
	t.Held, t.Remedied = outlook{}, false
}

func (t *trend) forget() { *t = trend{Now: t.Now, Samples: t.Samples} }

// worst is the most urgent outlook at any time scale, and among equals the best attested.
func (t *trend) worst(r room) outlook {
	worst := outlook{State: hint.OK}
	for k := range t.Ladder {
		rung := &t.Ladder[k]
		if f := &rung.Fall; f.Steps >= minSteps && !f.ripple(r) && !t.habitual(f, r) {
			if o := t.judge(f, r); o.State > worst.State || o.State == worst.State && f.Steps > worst.Fall.Steps {
				worst = o
			}
		}
		if f := &rung.Drift; f.exists() && worst.State < hint.Aging {
			if rest := f.timeToLose(f.Level - r.reserve); rest > day && rest < agingHorizon && t.Ladder.breaksNewGround(k) {
				worst = outlook{State: hint.Aging, Fall: *f, Rest: rest}
			}
		}
	}
	if worst.State >= hint.Aging {
		t.traceBack(&worst.Fall)
	}
	// A loss too sudden to be a fall still matters if it leaves nothing.
	if floor := exhausted * r.limit; !worst.State.Alarm() && r.left <= floor && t.Ladder.recentHigh() <= floor {
		if b, ok := t.Ladder.lastAbove(brink * r.limit); ok && !t.Held.State.Alarm() {
			return outlook{State: hint.Warning, Fall: fall{Onset: b.At, Top: float64(b.High), Level: r.left}, Stopped: true}
		}
	}
	return worst
}

// traceBack moves a fall's onset to that of an older one at a like pace: a rung sees only its last few buckets.
func (t *trend) traceBack(f *fall) {
	for k := range t.Ladder {
		if older := &t.Ladder[k].Fall; older.Steps >= minSteps && older.Onset < f.Onset && older.Top > f.Top && older.Pace > f.Pace/3 {
			f.Onset, f.Top = older.Onset, older.Top
		}
	}
}

// ripple reports whether a fall is too small and brief to matter, even on a host that runs full.
func (f *fall) ripple(r room) bool { return f.lost() < exhausted*r.limit && f.age() < burstTime }

// habitual reports whether the host is known to lose as much, in about as long, and get it back.
func (t *trend) habitual(f *fall, r room) bool {
	lost, age := f.lost(), f.age()
	known := age < burstTime && t.Bursts > 0 && t.Now-t.Burst.Onset < habitTime
	if f.Level < brink*r.limit {
		// Once may have been a person's restart, and a burst that left nothing was no job.
		return known && t.Bursts > 1 && f.Level >= t.Burst.Level-exhausted*r.limit && t.Burst.Level > 2*exhausted*r.limit
	}
	if known && lost <= habitRoom*t.Burst.lost() {
		return true
	}
	for k := range t.Ladder {
		rung := &t.Ladder[k]
		if span := float64(rung.newest().Span); span >= age/2 && span <= 4*age && lost <= habitRoom*rung.Swing ||
			age < spikeTime && lost <= habitRoom*rung.Dip {
			return true
		}
	}
	return false
}

func (t *trend) judge(f *fall, r room) outlook {
	age, headroom := f.age(), f.Level-r.reserve
	ram := headroom - r.spare
	// Locked pages, the kernel's own, and units barred from swap never go there.
	if r.spareIdle && ram < 2*r.reserve {
		headroom = ram
	}
	// The end comes in a dip, and a dip of each time scale can be expected within part of it.
	o := outlook{State: hint.OK, Fall: *f, Rest: f.timeToLose(headroom)}
	ramRest, safe := f.timeToLose(ram), o.Rest
	for k := range t.Ladder {
		dip, span := t.Ladder[k].Dip, float64(t.Ladder[k].newest().Span)
		if span > age/4 {
			dip -= min(t.Ladder[k].Swing, f.lost()) // the fall may be that dip itself
		}
		toDip := f.timeToLose(headroom - dip)
		o.Rest, ramRest = min(o.Rest, toDip+span/4), min(ramRest, f.timeToLose(ram-dip)+span/4)
		if span <= age/2 {
			safe = min(safe, toDip)
		}
	}
	switch {
	case safe <= min(criticalReach*age, criticalLead) && f.lost() > criticalLoss*headroom:
		o.State = hint.Critical
	// However fast, a fall as short as a job may take half of what is free.
	case min(ramRest, safe) <= min(age*max(warningReach, age/proofTime), day) && (age >= burstTime || f.lost() > ram):
		o.State = hint.Warning
	case age >= proofTime && o.Rest <= day && t.Last == hint.Aging: // what was aging is not ok for having come closer
		o.State = hint.Warning
	case age >= proofTime && o.Rest > day && o.Rest < agingHorizon:
		o.State = hint.Aging
	}
	return o
}

// hold keeps an alarm steady through pauses in the loss, and for as long as it leaves the host at the brink.
func (t *trend) hold(o outlook, r room) outlook {
	held := &t.Held
	if !held.State.Alarm() && !o.State.Alarm() {
		return o
	}
	if held.State.Alarm() && o.State.Alarm() && held.Fall.Top > o.Fall.Top {
		o.Fall.Onset, o.Fall.Top = min(held.Fall.Onset, o.Fall.Onset), held.Fall.Top
	}
	since := t.Now - t.Confirmed
	fresh := !held.Stopped && since < (t.Confirmed-held.Fall.Onset)/4
	switch {
	case o.State >= held.State || o.State.Alarm() && !fresh:
		*held, t.Confirmed = o, t.Now
	case fresh && o.State >= hint.Aging:
		o.State = held.State
	case fresh:
		o = *held
		o.Rest = max(o.Rest-since, 0)
	case t.Ladder.recentHigh() < brink*r.limit:
		if t.Ladder.recentHigh() > 2*exhausted*r.limit {
			held.State = hint.Warning
		}
		held.Fall.Level, held.Stopped = min(held.Fall.Level, t.Ladder.recentHigh()), true
		o = *held
	default:
		t.endAlarm()
	}
	return o
}

// hint puts an outlook in the caller's terms.
func (t *trend) hint(now time.Time, o outlook, r room) Hint {
	h := Hint{State: o.State, Time: now, Left: r.left, Limit: r.limit}
	if o.State < hint.Aging {
		return h
	}
	h.Onset, h.Lost = now.Add(duration(o.Fall.Onset-t.Now)), o.Fall.lost()
	if !o.Stopped {
		h.Exhaustion, h.Rate = now.Add(duration(o.Rest)), o.Fall.Rate
	}
	return h
}
