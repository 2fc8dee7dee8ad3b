package forest_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/models/eval"
	"github.com/nodecast/nodecast/models/forest"
	"github.com/nodecast/nodecast/models/tree"
)

func small() forest.Options {
	o := forest.Defaults()
	o.Trees = 16
	return o
}

func vote(m *forest.Model, x tree.Table) []float32 {
	out := make([]float32, x.Rows)
	m.Vote(x, out)
	return out
}

func stored(t testing.TB, m *forest.Model) []byte {
	t.Helper()
	data, err := m.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestRanksRowsItDidNotSee(t *testing.T) {
	d := labelled(12_000)
	m := fit(t, forest.Data{Table: d.Slice(0, 8000), Failed: d.Failed[:8000]}, small())
	if auc := eval.NewCurve(vote(m, d.Slice(8000, d.Rows)), d.Failed[8000:], nil).AUC(); auc < 0.8 {
		t.Errorf("AUC %.3f", auc)
	}
}

func TestFindsBadRacksAmongThousands(t *testing.T) {
	const racks, rows = 5000, 60_000
	random := rand.New(rand.NewPCG(1, 1))
	d := forest.Data{Table: tree.Table{Rows: rows}}
	for row := range int32(rows) {
		rack, risk := row%racks, 0.01
		if rack%500 == 7 {
			risk = 0.7
		}
		d.Labels = append(d.Labels, rack, row) // the second is a host name, and tells nothing
		d.Failed = append(d.Failed, random.Float64() < risk)
	}
	m := fit(t, d, small())
	x := tree.Table{Rows: racks + 2}
	bad := make([]bool, x.Rows)
	for rack := range int32(racks) {
		x.Labels, bad[rack] = append(x.Labels, rack, tree.Unseen), rack%500 == 7
	}
	x.Labels = append(x.Labels, tree.Unseen, tree.Unseen, tree.Missing, tree.Missing)
	votes := vote(m, x)
	if ap := eval.NewCurve(votes, bad, nil).AveragePrecision(); ap < 0.9 || slices.Max(votes[racks:]) > 0.02 {
		t.Errorf("average precision %.2f; unseen and missing racks get %v", ap, votes[racks:])
	}
}

func TestLearnsMissingValuesAndWeights(t *testing.T) {
	nan := float32(math.NaN())
	kinds := tree.Table{Rows: 4, Numbers: []float32{1, 1, nan, 2}, Labels: []int32{0, tree.Missing, 0, 0}}
	want := []float32{0.1, 0.5, 0.8, 0.3}
	d := forest.Data{Table: tree.Table{Rows: 800}}
	for row := range d.Rows { // half of each kind's rows fail, and only the weights tell the kinds apart
		kind, failed := row/2%4, row%2 == 0
		d.Numbers, d.Labels, d.Failed = append(d.Numbers, kinds.Numbers[kind]), append(d.Labels, kinds.Labels[kind]), append(d.Failed, failed)
		d.Weight = append(d.Weight, []float32{want[kind], 1 - want[kind]}[row%2])
	}
	for kind, got := range vote(fit(t, d, small()), kinds) {
		if math.Abs(float64(got-want[kind])) > 0.03 {
			t.Errorf("kind %d: %v, want %v", kind, got, want[kind])
		}
	}
}

func TestAttributionsAddUpAndNameTheCauses(t *testing.T) {
	d := labelled(5000)
	m := fit(t, d, small())
	parts := make([]float64, 24)
	for row, want := range vote(m, d.Slice(0, 100)) {
		sum := m.Attribute(d.Table, row, parts)
		for _, part := range parts {
			sum += part
		}
		if math.Abs(sum-float64(want)) > 1e-5 {
			t.Fatalf("row %d: the parts add up to %v, the vote is %v", row, sum, want)
		}
	}
	if gain := m.Gain(); slices.Max(gain[:12]) < 2*slices.Max(gain[12:]) {
		t.Errorf("the labels that mean nothing gained too much: %v", gain)
	}
}

func TestSeedAloneDecidesTheModel(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	d, o := labelled(3000), small()
	one := stored(t, fit(t, d, o))
	runtime.GOMAXPROCS(4)
	if !bytes.Equal(one, stored(t, fit(t, d, o))) {
		t.Error("more cores gave another forest")
	}
	if o.Seed++; bytes.Equal(one, stored(t, fit(t, d, o))) {
		t.Error("another seed gave the same forest")
	}
}

func TestRestoresOrRefuses(t *testing.T) {
	d := labelled(1000)
	m := fit(t, d, small())
	data := stored(t, m)
	var restored forest.Model
	if err := restored.UnmarshalBinary(data); err != nil || !slices.Equal(vote(m, d.Table), vote(&restored, d.Table)) {
		t.Errorf("the restored forest differs: %v", err)
	}
	data[len(data)/2]++
	if err := restored.UnmarshalBinary(data); !errors.Is(err, durable.ErrDamaged) {
		t.Errorf("damage gave %v", err)
	}
}

func TestNothingToLearnGivesAConstant(t *testing.T) {
	healthy := labelled(50)
	clear(healthy.Failed)
	for _, d := range []forest.Data{healthy, {Table: tree.Table{Rows: 1}, Failed: []bool{true}}} {
		if votes := vote(fit(t, d, small()), d.Table); slices.Min(votes) != slices.Max(votes) {
			t.Errorf("votes %v", votes)
		}
	}
}

func TestBadInputIsNamed(t *testing.T) {
	for want, spoil := range map[string]func(*forest.Data, *forest.Options){
		"0 rows":           func(d *forest.Data, _ *forest.Options) { *d = forest.Data{} },
		"3 outcomes":       func(d *forest.Data, _ *forest.Options) { d.Failed = d.Failed[:3] },
		"row 1, label 2":   func(d *forest.Data, _ *forest.Options) { d.Labels[26] = tree.MaxCode },
		"row 0: weight -1": func(d *forest.Data, _ *forest.Options) { d.Weight = slices.Repeat([]float32{-1}, d.Rows) },
		"65 leaves":        func(_ *forest.Data, o *forest.Options) { o.Leaves = 65 },
	} {
		d, o := labelled(20), small()
		spoil(&d, &o)
		if _, err := forest.Fit(t.Context(), d, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestProgressAndCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := small()
	o.Progress = func(int, int) { cancel() }
	if _, err := forest.Fit(ctx, labelled(500), o); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// FuzzRestore seals what it is given, so that damage gets past the checksum.
func FuzzRestore(f *testing.F) {
	format := durable.Format[tree.Ensemble]{Name: "forest", Version: 1}
	o := small()
	o.Trees, o.Leaves = 2, 4
	payload, err := format.Unseal(stored(f, fit(f, labelled(500), o)))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		var m forest.Model
		if err := m.UnmarshalBinary(format.Seal(payload)); err != nil {
			if !errors.Is(err, durable.ErrDamaged) {
				t.Errorf("%v is not reported as damage", err)
			}
			return
		}
		x := tree.Table{Rows: 1, Numbers: make([]float32, m.Shape().Numbers), Labels: make([]int32, m.Shape().Labels)}
		vote(&m, x)
		m.Attribute(x, 0, m.Gain())
	})
}
