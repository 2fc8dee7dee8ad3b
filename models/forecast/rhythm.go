package forecast

import "math"

// levelTimes are the spans over which memory is averaged.
var levelTimes = [...]float64{10 * minute, hour, 6 * hour, 2 * day}

// The levels that have a use of their own.
const hourLevel, shiftLevel, usualLevel = 1, 2, 3

// How much of a row goes into its slot of each cycle.
const (
	hourRate = 0.03 // remembers a day or two
	dayRate  = 0.15 // a week
	weekRate = 0.05 // a few weeks, at twelve rows a slot
)

// The clues to the coming change in memory. Each is a difference, in shares of RAM, and zero means "none".
const (
	sharedClues = len(levelTimes) + 2 + seasonClues
	seasonClues = 4
)

type clues struct {
	_      struct{} `cbor:",toarray"`
	Shared [sharedClues]float32
	Ahead  [len(Horizons)][seasonClues]float32
}

// rhythm learns where memory tends to return to, and its hourly, daily and weekly cycles.
type rhythm struct {
	Plain  [len(levelTimes)]float64
	Levels [len(levelTimes)]float64 // Plain, unless memory is falling
	Age    float64                  // seconds behind Levels
	Hourly [hour / step]float32
	Daily  [day / step]float32
	Smooth [day / hour]float32 // the day again, for what keeps time only roughly
	Weekly [7 * day / hour]float32
}

// slot is the position of a Unix time in a cycle of n slots of a width.
func slot(unix, width float64, n int) int { return (int(math.Floor(unix/width))%n + n) % n }

// follow takes a sample. Levels sink with the trend, so that a leak does not leave
// them behind, and spring back if the trend comes to nothing.
func (r *rhythm) follow(memory, dt, rate, ceiling float64) {
	r.Age += dt
	for i, span := range levelTimes {
		pull := dt / min(r.Age, span+dt)
		r.Plain[i] += (memory - r.Plain[i]) * pull
		level := min(r.Levels[i]-rate*dt, ceiling)
		if r.Levels[i] = r.Plain[i]; rate > 0 {
			r.Levels[i] = level + (memory-level)*pull
		}
	}
}

func (r *rhythm) cycles(unix float64) [seasonClues]*float32 {
	return [...]*float32{
		&r.Hourly[slot(unix, step, len(r.Hourly))], &r.Daily[slot(unix, step, len(r.Daily))],
		&r.Smooth[slot(unix, hour, len(r.Smooth))], &r.Weekly[slot(unix, hour, len(r.Weekly))],
	}
}

// learn takes a row into the cycles.
func (r *rhythm) learn(memory, unix float64) {
	c := r.cycles(unix)
	near, far := float32(memory-r.Levels[hourLevel]), float32(memory-r.Levels[usualLevel])
	*c[0] += hourRate * (near - *c[0])
	*c[1] += dayRate * (float32(memory-r.Levels[shiftLevel]) - *c[1])
	*c[2] += dayRate * step / hour * (far - *c[2])
	*c[3] += weekRate * (far - *c[3])
}

// clues reads the present. Before holds the last two rows' memory.
func (r *rhythm) clues(memory, unix float64, before [2]float32) (c clues) {
	for i, level := range r.Levels {
		c.Shared[i] = float32(level - memory)
	}
	rest := c.Shared[len(r.Levels):]
	rest[0], rest[1] = before[0]-float32(memory), before[1]-float32(memory)
	for i, cycle := range r.cycles(unix) {
		rest[2+i] = *cycle
	}
	for h, ahead := range Horizons {
		for i, cycle := range r.cycles(unix + ahead.Seconds()) {
			c.Ahead[h][i] = *cycle
		}
	}
	return c
}
