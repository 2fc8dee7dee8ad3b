package dataset

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func hour(h float64) time.Time { return start.Add(time.Duration(h * float64(time.Hour))) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func rowOf(f *Frame, id NodeID) Row {
	row := f.schema.NewRows(1)[0]
	f.Fill(id, &row)
	return row
}

func feature(f *Frame, id NodeID, name string, m Measure) float32 {
	i := slices.IndexFunc(f.schema.Features(), func(x Feature) bool { return x.Name == name && x.Measure == m })
	return rowOf(f, id).Features[i]
}

func TestCellsKeepOrderAndPrecision(t *testing.T) {
	for c := Missing + 1; c < math.MaxInt16; c++ {
		if Pack(c.Value()) != c || c.Value() >= (c+1).Value() {
			t.Fatalf("cell %d holds %v, and the next %v", c, c.Value(), (c + 1).Value())
		}
	}
	for x := float32(2e-6); x < 1e13; x *= 1.37 {
		if got := Pack(x).Value(); math.Abs(float64(got/x-1)) > 1e-3 {
			t.Errorf("%v reads back as %v", x, got)
		}
	}
	for n := range 1025 {
		if got := Pack(float32(n)).Value(); got != float32(n) {
			t.Errorf("%d reads back as %v", n, got)
		}
	}
	if Pack(1e-30) != 1 || Pack(float32(math.Inf(-1))) != -math.MaxInt16 || Pack(Missing.Value()) != Missing {
		t.Error("a tiny reading must stay above zero, a huge one saturate, and NaN be missing")
	}
}

func TestStepFollowsFromHorizonAndCadence(t *testing.T) {
	for _, c := range []struct {
		horizon, cadence, step time.Duration
		sparse                 bool
	}{
		{day, time.Minute, time.Hour, false},
		{day, 62 * time.Minute, time.Hour, false},
		{day, day, day, false},
		{7 * day, time.Hour, 6 * time.Hour, false},
		{7 * day, 300 * day, day, true},
		{7 * day, 0, day, true},
		{2 * time.Hour, 15 * time.Second, 5 * time.Minute, false},
	} {
		if l := layoutFor(c.horizon, c.cadence); l.Step != c.step || l.Sparse != c.sparse || l.Check() != nil {
			t.Errorf("%+v gives %+v", c, l)
		}
	}
	l := LiveLayout()
	if end := l.End(l.StepOf(hour(3))); !end.Equal(hour(3)) || l.StepOf(hour(3).Add(time.Millisecond)) != l.StepOf(hour(4)) {
		t.Error("a step must include its end and not its start")
	}
}

// randomFleet has gaps in its samples, and more nodes than a panel takes.
func randomFleet(layout Layout, keep Keep, nodes, steps int, density float64) *State {
	s, rng := NewState(layout, keep), rand.New(rand.NewPCG(1, 2))
	must(s.Signal("x"))
	span := time.Duration(steps) * layout.Step
	for i := range nodes {
		s.AddNode(fmt.Sprint("n", i), time.Time{})
	}
	for i := range nodes {
		id := NodeID(i)
		if err := s.SetLabels(id, time.Time{}, map[string]string{"rack": fmt.Sprint(i / 40)}); err != nil {
			panic(err)
		}
		if i%20 == 0 {
			s.SetFailures(id, []Failure{{Start: start.Add(time.Duration(rng.Int64N(int64(span))))}})
		}
		for step := 1; step <= steps; step++ {
			if rng.Float64() < density {
				s.Put(id, start.Add(time.Duration(step)*layout.Step), []float32{float32(rng.IntN(100) + i/40)})
			}
		}
	}
	return s
}

func rowsHeld(s *State) (rows int) {
	for _, n := range s.all() {
		rows += len(n.series.steps)
	}
	return rows
}

// If thinning changed any row, a model could tell failing nodes by what was kept of them.
func TestThinningChangesNoRow(t *testing.T) {
	const nodes, steps = 4 * hourlyPanel, 120
	for _, layout := range []Layout{LiveLayout(), {Step: time.Hour, Horizon: day, Sparse: true}} {
		fleet := func(keep Keep) *State { return randomFleet(layout, keep, nodes, steps, 0.4) }
		all, examples, window, now := fleet(KeepAll), fleet(KeepExamples), fleet(KeepWindow), hour(steps)
		want := must(all.Examples(t.Context(), now))
		if got := must(examples.Examples(t.Context(), now)); len(want.Rows) < hourlyPanel || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v: %d examples differ from the %d of a state that keeps all", layout, len(got.Rows), len(want.Rows))
		}
		whole, thin := all.At(now, want.Schema), window.At(now, want.Schema)
		for id := range NodeID(500) {
			if !reflect.DeepEqual(rowOf(thin, id), rowOf(whole, id)) {
				t.Fatalf("%+v: node %d differs with only its window kept", layout, id)
			}
		}
		if !layout.Sparse && (rowsHeld(examples) > rowsHeld(all)/2 || rowsHeld(window) > rowsHeld(all)/3) {
			t.Errorf("of %d rows, %d are kept for examples and %d for windows", rowsHeld(all), rowsHeld(examples), rowsHeld(window))
		}
	}
}

func TestStepsMayComeInAnyOrderAndWidth(t *testing.T) {
	s := NewState(LiveLayout(), KeepWindow)
	id := s.AddNode("a", start)
	must(s.Signal("x"))
	s.Put(id, hour(5), []float32{1})
	s.Put(id, hour(2), []float32{7})
	must(s.Signal("y"))
	s.Put(id, hour(4.5), []float32{5, 50})
	if got := s.Get(id, hour(5), nil); !slices.Equal(got, []float32{5, 50}) {
		t.Errorf("the step was not replaced: %v", got)
	}
	window := rowOf(s.At(hour(6), s.Schema(hour(6))), id).Window
	want := []Cell{Missing, Missing, Pack(7), Missing, Pack(7), Missing, Pack(7), Missing, Pack(5), Pack(50), Pack(5), Pack(50)}
	if got := window[len(window)-len(want):]; !slices.Equal(got, want) {
		t.Errorf("the window ends %v, not %v", got, want)
	}
}

func TestOutcomes(t *testing.T) {
	failure := func(from, to float64) []Failure { return []Failure{{Start: hour(from), End: hour(to)}} }
	event := func(kind EventKind, from float64) []Event { return []Event{{Start: hour(from), Kind: kind}} }
	for name, c := range map[string]struct {
		failures []Failure
		events   []Event
		grade    int
		counts   bool
	}{
		"healthy":                 {counts: true},
		"fails within the gap":    {failures: failure(5.9, 6), counts: true},
		"fails as the gap ends":   {failures: failure(6, 7), grade: 1, counts: true},
		"fails as horizon closes": {failures: failure(30, 31), counts: true},
		"long outage":             {failures: failure(10, 20), grade: 2, counts: true},
		"repair not yet known":    {failures: failure(10, 200), grade: 1, counts: true},
		"crash loop":              {failures: slices.Concat(failure(7, 8), failure(9, 10), failure(11, 12), failure(13, 14)), grade: 3, counts: true},
		"down at the cut":         {failures: failure(-1, 1)},
		"repair time unknown":     {failures: []Failure{{Start: hour(-1)}}, counts: true},
		"rescued":                 {events: event(Rejuvenation, 3)},
		"rescued before the cut":  {events: event(Rejuvenation, -3), counts: true},
		"rescued in vain":         {events: event(Rejuvenation, 3), failures: failure(8, 9), grade: 1, counts: true},
		"drained later":           {events: event(Drain, 40), counts: true},
		"retired":                 {events: event(Retirement, -50)},
	} {
		s := NewState(LiveLayout(), KeepAll)
		id := s.AddNode("a", time.Time{})
		s.SetFailures(id, c.failures)
		s.SetEvents(id, c.events)
		if grade, counts := s.all()[id].outcome(start.Unix(), hour(30).Unix(), hour(100).Unix()); grade != c.grade || counts != c.counts {
			t.Errorf("%s: grade %d, counts %v", name, grade, counts)
		}
		if s.Outcomes([]NodeID{id}, start, hour(29))[0].Judged {
			t.Errorf("%s: judged before the horizon closed", name)
		}
	}
}

func TestACutSeesTheGroupsOfItsDay(t *testing.T) {
	s := NewState(LiveLayout(), KeepAll)
	label := func(id NodeID, since time.Time, rack int) {
		if err := s.SetLabels(id, since, map[string]string{"rack": fmt.Sprint(rack), "half": fmt.Sprint(id % 2), "serial": fmt.Sprint(id)}); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 200 {
		id := s.AddNode(fmt.Sprint(i), time.Time{})
		if label(id, time.Time{}, i/20); i < 12 {
			s.SetFailures(id, []Failure{{Start: hour(float64(i))}})
		}
	}
	const mover = 199
	label(mover, hour(48), 0)
	schema := s.Schema(hour(24))
	if len(schema.Labels) != 2 {
		t.Errorf("a serial number is no group: %v", schema.Labels)
	}
	before, after := s.Past(hour(47), schema), s.Past(hour(48), schema)
	if was, is := feature(before, mover, AllGroups, GroupsMonth), feature(after, mover, AllGroups, GroupsMonth); was > -0.5 || is < 1.5 {
		t.Errorf("moving into the bad rack takes the log rate from %v to %v", was, is)
	}
	if parts := after.GroupFactors(mover, GroupsMonth); math.Abs(parts[0]) > 0.01 {
		t.Errorf("an idle label is blamed for %v", parts[0])
	}
	if size := feature(after, mover, "rack", GroupSize); size != log32(21) {
		t.Errorf("the rack has %v members", math.Exp(float64(size)))
	}
	if label(mover, hour(1), 77); rowOf(before, mover).Labels[1] != -1 {
		t.Error("a value newer than the frame must count as unknown")
	}
}

func TestANodeIsComparedWithItsPeers(t *testing.T) {
	s := NewState(LiveLayout(), KeepWindow)
	must(s.Signal("temperature"))
	must(s.Signal("hint"))
	for i := range 100 {
		id, values := s.AddNode(fmt.Sprint(i), time.Time{}), []float32{30, 1}
		if err := s.SetLabels(id, time.Time{}, map[string]string{"room": fmt.Sprint(i / 50)}); err != nil {
			t.Fatal(err)
		}
		if i == 0 || i >= 50 {
			values = []float32{60, 2}
		}
		s.Put(id, hour(1), values)
	}
	f := s.At(hour(1), s.Schema(hour(1)))
	if odd, usual := feature(f, 0, "temperature", FromPeers), feature(f, 99, "temperature", FromPeers); odd < 1.5 || usual > 0.1 {
		t.Errorf("a hot node stands %v from a cool room, and %v from a hot one", odd, usual)
	}
	if few, most := feature(f, 1, "room", GroupAging), feature(f, 99, "room", GroupAging); few > 0.1 || most < 0.9 {
		t.Errorf("the rooms' shares of aging members are %v and %v", few, most)
	}
}

func TestExamplesStandForTheFleet(t *testing.T) {
	const nodes, steps = 5000, 24 * 20
	s := randomFleet(LiveLayout(), KeepAll, nodes, steps, 0)
	ex := must(s.Examples(t.Context(), hour(steps)))
	if got := Failures(ex.Rows); got != float64(ex.Failures) || got < 0.9*nodes/20 {
		t.Errorf("rows stand for %v of %d failures", got, ex.Failures)
	}
	total := func(rows []Row) (sum float64) {
		for _, row := range rows {
			sum += float64(row.Weight)
		}
		return sum
	}
	days := hour(steps).Sub(ex.Since.Add(Gap)).Hours() / 24
	balanced := Balance(ex.Rows)
	for _, rows := range [][]Row{ex.Rows, balanced} {
		if got := total(rows) / (nodes * days); math.Abs(got-1) > 0.02 {
			t.Errorf("%d rows stand for %v of the node-days", len(rows), got)
		}
	}
	if ratio := float64(len(balanced))/Failures(balanced) - 1; math.Abs(ratio-healthyPerFailed) > 0.1 {
		t.Errorf("%v healthy rows for each failed one", ratio)
	}
}

func TestSplitLetsNothingLeak(t *testing.T) {
	weekly := Layout{Step: day, Horizon: 7 * day}
	rows := func(days int) []Row {
		return must(randomFleet(weekly, KeepAll, 1000, days, 0).Examples(t.Context(), hour(24*float64(days)))).Rows
	}
	kept, held := Split(rows(100), weekly, 0.25)
	if apart := held[0].Cut.Sub(kept[len(kept)-1].Cut); apart != weekly.Horizon {
		t.Errorf("the parts are %v apart", apart)
	}
	kept, held = Split(rows(12), weekly, 0.25)
	nodes := map[NodeID]bool{}
	for _, row := range kept {
		nodes[row.Node] = true
	}
	if Failures(held) == 0 || !held[0].Cut.Equal(kept[0].Cut) || slices.ContainsFunc(held, func(r Row) bool { return nodes[r.Node] }) {
		t.Error("a short history must be split by node")
	}
}

func TestAFleetMayGrowWhileItIsRead(t *testing.T) {
	s := randomFleet(LiveLayout(), KeepWindow, 100, 30, 1)
	schema := s.Schema(hour(30))
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := range 200 {
			id := s.AddNode(fmt.Sprint("new", i), hour(30))
			s.Put(id/2, hour(31), make([]float32, must(s.Signal(fmt.Sprint(i%9)))+1))
			s.SetFailures(id, []Failure{{Start: hour(30)}})
			if err := s.SetLabels(id, start, map[string]string{fmt.Sprint(i % 7): "x", "rack": fmt.Sprint(i)}); err != nil {
				t.Error(err)
			}
		}
	})
	for range 20 {
		f := s.At(hour(31), schema)
		for id := range s.Len() {
			if row := rowOf(f, NodeID(id)); slices.ContainsFunc(row.Features, func(x float32) bool { return x-x != 0 }) {
				t.Fatalf("node %d has the features %v", id, row.Features)
			}
		}
	}
	writer.Wait()
}

func TestSignalMeasuresByHand(t *testing.T) {
	s := NewState(LiveLayout(), KeepAll)
	id := s.AddNode("a", start)
	must(s.Signal("x"))
	for h, x := range map[float64]float32{-50: 99, -40: -4, 24: 4, 29: 2, 30: 3} {
		s.Put(id, hour(h), []float32{x})
	}
	f := s.At(hour(30), &Schema{Signals: []Signal{{Name: "x", Center: float32(Pack(1.5)), Spread: octave, Unit: 2, Peers: -1}}})
	oldest, last := float32(math.Exp2(-23.0/6)), float32(math.Exp2(-1.0/6))
	for m, want := range map[Measure]float32{
		Level: 1, Change: standardLimit, RiseRecent: magnitude((8.0/64 + 1) / 2), RiseWindow: magnitude((8.0/2 + 1) / 2),
		Rises: magnitude(0.5 + 1), Total: magnitude((4*oldest + 4.0/2 + 2*last + 3) / 2),
	} {
		if got := feature(f, id, "x", m); math.Abs(float64(got-want)) > 1e-5 {
			t.Errorf("measure %d is %v, not %v", m, got, want)
		}
	}
}

func TestReadingsAreWordedForPeople(t *testing.T) {
	for _, c := range []struct {
		name  string
		value float64
		want  string
	}{
		{"uptime", 3 * 86400, "3 days"}, {"disk_latency", 0.003551, "3.55 ms"}, {"mem_available", 3 << 30, "3.0 GiB"},
		{"cpu", 12.345, "12.3 %"}, {"smart_187", 1234567, "1,230,000"}, {"hint", 3, "warning"},
	} {
		if got := wordReading(c.name, c.value); got != c.want {
			t.Errorf("%s of %v is worded %q", c.name, c.value, got)
		}
	}
}
