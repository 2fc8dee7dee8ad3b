package forecast

const (
	rungBuckets = 16      // enough to tell a steady fall from a few steps
	maxRungs    = 18      // reaches weeks when sampling every second
	widestSpan  = day / 2 // a rung of wider buckets already covers more than a week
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

// rung is the recent past at one time scale.
type rung struct {
	Buckets []bucket // oldest first
	Odd     bool     // the newest bucket still waits for its pair
	Fall    fall
}

// ladder is the past at every time scale. A bucket of rung k holds 2^k samples,
// so it suits any sampling interval, and a sample touches two rungs on average.
type ladder []rung

// add records a sample and returns how many rungs, from the finest, gained a bucket.
func (l *ladder) add(b bucket) int {
	for k := 0; ; k++ {
		if k == len(*l) {
			*l = append(*l, rung{Buckets: make([]bucket, 0, rungBuckets)})
		}
		r := &(*l)[k]
		if len(r.Buckets) == rungBuckets {
			r.Buckets = r.Buckets[:copy(r.Buckets, r.Buckets[1:])]
		}
		r.Buckets = append(r.Buckets, b)
		r.Odd = !r.Odd
		if r.Odd || k+1 == maxRungs || len(r.Buckets) < 2 {
			return k + 1
		}
		b = merge(r.Buckets[len(r.Buckets)-2], b)
		if k+1 == len(*l) && b.Span > 2*widestSpan {
			return k + 1
		}
	}
}
