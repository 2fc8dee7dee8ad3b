package forecast

import "slices"

const (
	rungBuckets = 16  // enough to tell a steady fall from a few steps
	maxRungs    = 20  // reaches a week when sampling ten times a second
	widestSpan  = day // of a bucket: the top rung then covers one or two weeks
)

// bucket sums up consecutive samples of what is left of a resource.
type bucket struct {
	_               struct{} `cbor:",toarray"`
	At              float64  // when High was seen
	High, Low, Mean float32
	Span            float32 // seconds covered
}

func merge(a, b bucket) bucket {
	out := bucket{At: b.At, High: b.High, Low: min(a.Low, b.Low), Mean: (a.Mean + b.Mean) / 2, Span: a.Span + b.Span}
	if a.High > b.High {
		out.At, out.High = a.At, a.High
	}
	return out
}

// rung is the recent past at one time scale, and what was found in it.
type rung struct {
	Buckets     []bucket // oldest first; never empty
	Odd         bool     // the newest bucket still waits for its pair
	Fall, Drift fall
	Dip, Swing  float64 // what is usually taken and given back: at the deepest, and for a while
}

func (r *rung) newest() *bucket { return &r.Buckets[len(r.Buckets)-1] }

// ladder is the past at every time scale. A bucket of rung k holds 2^k samples,
// so it suits any sampling interval, and a sample refits two rungs on average.
type ladder []rung

// add records a sample taken at now, dt after the one before.
func (l *ladder) add(now, dt float64, r room) {
	left := float32(r.left)
	grown := l.push(bucket{At: now, High: left, Low: left, Mean: left, Span: float32(dt)})
	for k := range *l {
		rung, elapsed := &(*l)[k], dt
		if k < grown {
			rung.Fall, rung.Drift = findFall(rung.Buckets), findDrift(rung.Buckets)
			rung.Dip, rung.Swing = usualRebound(rung.Buckets, lowest), usualRebound(rung.Buckets, sustained)
			elapsed = now - rung.newest().At
		}
		rung.Fall.follow(r, elapsed)
		rung.Drift.follow(r, elapsed)
	}
}

// push returns how many rungs, from the finest, gained a bucket.
func (l *ladder) push(b bucket) int {
	for k := 0; ; k++ {
		if k == len(*l) {
			*l = append(*l, rung{Buckets: make([]bucket, 0, rungBuckets)})
		}
		r := &(*l)[k]
		if len(r.Buckets) == rungBuckets {
			r.Buckets = r.Buckets[:copy(r.Buckets, r.Buckets[1:])]
		}
		r.Buckets = append(r.Buckets, b)
		if r.Odd = !r.Odd; r.Odd || k+1 == maxRungs {
			return k + 1
		}
		b = merge(r.Buckets[len(r.Buckets)-2], b)
		if k+1 == len(*l) && b.Span > widestSpan {
			return k + 1
		}
	}
}

// recentHigh is the most that was left in the finest rung's few samples.
func (l ladder) recentHigh() (high float64) {
	for _, b := range l[0].Buckets {
		high = max(high, float64(b.High))
	}
	return high
}

// lastAbove is the latest bucket in which more than level was left.
func (l ladder) lastAbove(level float64) (bucket, bool) {
	for k := range l {
		for _, b := range slices.Backward(l[k].Buckets) {
			if float64(b.High) > level {
				return b, true
			}
		}
	}
	return bucket{}, false
}

// breaksNewGround reports whether rung k's drift has gone below all that came
// before it. If not, the resource is only returning from a quiet spell.
func (l ladder) breaksNewGround(k int) bool {
	var lately float32
	for _, b := range l[k].Buckets[len(l[k].Buckets)/2:] {
		lately += b.Mean / float32((len(l[k].Buckets)+1)/2)
	}
	for _, coarser := range l[k+1:] {
		for _, b := range coarser.Buckets {
			if b.At < l[k].Drift.Onset && b.Mean < lately {
				return false
			}
		}
	}
	return true
}
