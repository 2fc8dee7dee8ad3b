package culprit

import (
	"math"
	"testing"
	"time"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/probe"
)

const gib = 1 << 30

// usage gives memory in GiB at a time from 0 to 1.
type usage func(x float64) float64

func leak(size, from, to float64) usage {
	return func(x float64) float64 { return size * min(max((x-from)/(to-from), 0), 1) }
}

func step(size, at float64) usage { return leak(size, at, at+1e-9) }

func sawtooth(x float64) float64 { return 1 + math.Mod(x*97, 1) }

// record plays ten hours, after ten quiet ones. "slab" and "nobody" are not units.
func record(users map[string]usage) (l Ledger, onset time.Duration) {
	const minutes = 600
	for i := range 2*minutes + 1 {
		s := &probe.Sample{Uptime: time.Duration(i) * time.Minute, Scanned: true, Memory: probe.Memory{Total: 64 * gib, Available: 64 * gib}}
		for name, use := range users {
			held := use(float64(i-minutes)/minutes) * gib
			s.Memory.Available -= held
			if name == "slab" {
				s.Memory.Slab = held
			} else if name != "nobody" && held > 0 {
				s.Groups = append(s.Groups, probe.Group{Kind: finding.Unit, Name: name, Path: "/" + name, Held: held})
			}
		}
		l.Record(s)
	}
	return l, minutes * time.Minute
}

func TestName(t *testing.T) {
	large := func(float64) float64 { return 30 }
	for name, c := range map[string]struct {
		users map[string]usage
		want  string
	}{
		"beside a larger one":          {map[string]usage{"leak": leak(4, 0, 1), "db": large}, "leak"},
		"beside a garbage collector":   {map[string]usage{"leak": leak(8, 0, 1), "jvm": sawtooth}, "leak"},
		"a larger one starts early":    {map[string]usage{"leak": leak(4, 0, 1), "db": step(20, 0.3)}, "leak"},
		"a larger one starts late":     {map[string]usage{"leak": leak(4, 0, 1), "db": step(20, 0.8)}, "leak"},
		"a larger one just started":    {map[string]usage{"leak": leak(4, 0, 1), "db": step(20, 0.9999)}, ""},
		"a leak of minutes":            {map[string]usage{"leak": leak(4, 0.995, 1), "db": large}, "leak"},
		"the onset was set early":      {map[string]usage{"leak": leak(4, 0.95, 1), "db": large}, "leak"},
		"nothing is left to lose":      {map[string]usage{"leak": leak(4, 0, 0.45), "db": large}, "leak"},
		"the kernel":                   {map[string]usage{"slab": leak(4, 0, 1), "db": large}, "kernel slab"},
		"a balloon":                    {map[string]usage{"nobody": leak(16, 0, 1), "db": large, "web": leak(1, 0, 1)}, ""},
		"three at once":                {map[string]usage{"a": leak(2, 0, 1), "b": leak(2, 0, 1), "c": leak(2, 0, 1)}, ""},
		"a cache that has filled":      {map[string]usage{"cache": leak(6, 0, 0.4), "nobody": leak(4, 0, 1)}, ""},
		"a start during a driver leak": {map[string]usage{"db": step(20, 0.6), "nobody": leak(4, 0, 1)}, ""},
		"no loss":                      {map[string]usage{"db": large}, ""},
	} {
		l, onset := record(c.users)
		if got := l.Name(onset); got.String() != c.want {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}

func TestShare(t *testing.T) {
	l, onset := record(map[string]usage{"leak": leak(3, 0, 1), "nobody": leak(1, 0, 1)})
	got := l.Name(onset)
	if math.Abs(got.Share-0.75) > 0.01 || math.Abs(got.Growth/gib-3) > 0.01 || got.Holds != 3*gib || got.Cgroup != "/leak" {
		t.Errorf("got %+v", got)
	}
}

func TestTheLedgerStaysSmall(t *testing.T) {
	l, _ := record(map[string]usage{"db": step(1, -1), "job": func(x float64) float64 { return 1 - step(1, 0.5)(x) }})
	if len(l.At) != maxEntries || len(l.Accounts) != 1 || len(l.Accounts["/db"].Held) != maxEntries {
		t.Errorf("%d entries, accounts %v", len(l.At), l.Accounts)
	}
}
