package forecast

import (
	"math"
	"sort"

	"github.com/nodecast/nodecast/common/signal"
)

const (
	step        = 5 * minute // between rows, unless samples are sparser
	historyRows = 3 * day / step
	maxSwap     = 1e6     // times RAM: beyond any host, and far inside a float32
	typicalTime = 7 * day // over which a workload signal's typical level is averaged
)

// workloads are the signals that count as workload. No measure of memory may be
// among them: it would explain a leak away.
var workloads = [...]signal.ID{
	signal.ContextSwitches, signal.CPU, signal.Load1,
	signal.Syscalls, signal.Forks, signal.NetIn, signal.NetOut,
	signal.PageIns, signal.DiskRead, signal.DiskWrite,
}

// paperWork divides workloads into the paper's three measures, each followed by
// the signals that stand in for it on a host that lacks it.
var paperWork = [...][2]int{{0, 3}, {3, 7}, {7, 10}}

// sample is the memory of one valid sample, in bytes.
type sample struct{ Available, Total, Swap, SwapTotal float64 }

// readSample takes what v lacks, but for the memory available, from the sample before.
func readSample(v *signal.Values, before sample) (s sample, ok bool) {
	get := func(id signal.ID, otherwise float64) float64 {
		if x, ok := v.Get(id); ok {
			return x
		}
		return otherwise
	}
	s = sample{Available: get(signal.MemAvailable, -1), Total: get(signal.MemTotal, before.Total), Swap: get(signal.SwapUsed, before.Swap)}
	s.SwapTotal = get(signal.SwapTotal, max(before.SwapTotal, s.Swap))
	return s, s.possible()
}

func (s sample) possible() bool {
	return s.Total > 0 && s.Total < maxAmount && s.Available >= 0 && s.Available <= s.Total &&
		s.Swap >= 0 && s.Swap <= s.SwapTotal && s.SwapTotal < maxAmount && s.Swap < maxSwap*s.Total
}

// moment is what the paper's networks know of the host at one time. Memory and swap are
// shares of RAM.
type moment struct {
	_            struct{} `cbor:",toarray"`
	At           float64
	Memory, Swap float32
	Running      float32                 // days since boot
	Work         [len(paperWork)]float32 // accumulated since boot, in days of typical load
	Load         [len(workloads)]float32 // means since the last moment; -1 if missing
}

// recorder condenses samples into moments.
type recorder struct {
	Typical, Watched [len(workloads)]float64 // each signal's mean, and the seconds behind it
	Sum, Seconds     [len(workloads)]float64 // since the last moment
	Work             [len(paperWork)]float64
	Running          float64
}

func (r *recorder) add(v *signal.Values, dt float64) {
	r.Running += dt
	if uptime, ok := v.Get(signal.Uptime); ok && uptime > 0 && uptime < 100*year {
		r.Running = uptime
	}
	for i, id := range workloads {
		if x, ok := v.Get(id); ok && x >= 0 && x < maxAmount {
			r.Sum[i] += x * dt
			r.Seconds[i] += dt
		}
	}
}

func (r *recorder) reboot() { r.Work, r.Running = [len(paperWork)]float64{}, 0 }

// moment closes the present step. Busy is its mean load, about 1, if any workload is known.
func (r *recorder) moment(at float64, s sample) (m moment, busy float64, known bool) {
	m = moment{At: at, Memory: float32(s.Available / s.Total), Swap: float32(s.Swap / s.Total), Running: float32(r.Running / day)}
	signals := 0.0
	for w, span := range paperWork {
		counted := false
		for i := span[0]; i < span[1]; i++ {
			if m.Load[i] = -1; r.Seconds[i] == 0 {
				continue
			}
			mean := r.Sum[i] / r.Seconds[i]
			m.Load[i] = float32(mean)
			r.Watched[i] = min(r.Watched[i], typicalTime) + r.Seconds[i]
			r.Typical[i] += (mean - r.Typical[i]) * r.Seconds[i] / r.Watched[i]
			if r.Typical[i] <= 0 {
				continue
			}
			relative := mean / r.Typical[i]
			busy += math.Log((1 + relative) / 2) // so that no one bursty signal decides
			signals++
			if !counted {
				r.Work[w] += relative * r.Seconds[i] / day
				counted = true
			}
		}
		m.Work[w] = float32(r.Work[w])
	}
	clear(r.Sum[:])
	clear(r.Seconds[:])
	return m, math.Exp(busy / max(signals, 1)), signals > 0
}

// row is a moment with what the forecasts saw at it and, in time, what followed.
type row struct {
	_       struct{} `cbor:",toarray"`
	Moment  moment
	Clues   clues
	Outcome [len(Horizons)]float32 // the change in memory, apart from the trend
	Known   [len(Horizons)]bool
}

type history = ring[row]

// firstSince is the number of the first row at or after a time.
func firstSince(h *history, at float64) int {
	return h.first() + sort.Search(len(h.Items), func(i int) bool { return h.at(h.first()+i).Moment.At >= at })
}
