package ming

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/models/dataset"
	"github.com/nodecast/nodecast/models/eval"
	"github.com/nodecast/nodecast/models/sim"
)

const (
	day                  = 24 * time.Hour
	trainDays, totalDays = 16, 30
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func onDay(d int) time.Time { return start.Add(time.Duration(d) * day) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var simulated = sync.OnceValue(func() *sim.Fleet { return sim.New(sim.Config{Nodes: 240, Start: start, Days: totalDays, Seed: 1}) })

// load feeds a state with what is known of the simulated fleet until a time.
// The hint is left out, so that a leak has to be learnt.
func load(until time.Time, failures []sim.Failure) *dataset.State {
	fleet, s := simulated(), dataset.NewState(dataset.LiveLayout(), dataset.KeepAll)
	signals := []signal.ID{signal.MemAvailable, signal.SwapUsed, signal.CPU, signal.DiskLatency, signal.DiskErrors}
	for _, id := range signals {
		must(s.Signal(id.String()))
	}
	values := make([]float32, len(signals))
	for i := range fleet.Nodes {
		n, labels := &fleet.Nodes[i], map[string]string{}
		id := s.AddNode(n.Name, time.Time{})
		for j, name := range sim.LabelNames {
			labels[name] = n.Labels[j]
		}
		must(0, s.SetLabels(id, time.Time{}, labels))
		var own []dataset.Failure
		for _, f := range failures {
			if f.End.After(until) {
				f.End = time.Time{}
			}
			if f.Node == i && !f.Start.After(until) {
				own = append(own, dataset.Failure{Start: f.Start, End: f.End, Cause: string(f.Cause)})
			}
		}
		s.SetFailures(id, own)
		for t := start.Add(time.Hour); !t.After(until); t = t.Add(time.Hour) {
			if sample, up := n.Sample(t); up {
				for j, id := range signals {
					x, _ := sample.Get(id)
					values[j] = float32(x)
				}
				s.Put(id, t, values)
			}
		}
	}
	return s
}

var (
	wholeState = sync.OnceValue(func() *dataset.State { return load(onDay(totalDays), simulated().Failures) })
	trained    = sync.OnceValue(func() *Model {
		return must(Retrain(context.Background(), wholeState(), onDay(trainDays), nil, Options{Kind: MING})).Model
	})
)

func pastRanker(m *Model, s *dataset.State, t time.Time) *Ranker {
	return &Ranker{model: m, state: s, frame: s.Past(t, m.Schema), now: t}
}

// later shows each node's score and fate on the days after training.
func later(t *testing.T, m *Model, s *dataset.State, failures []sim.Failure, visit func(r *Ranker, id dataset.NodeID, score Score, cause sim.Cause)) {
	for d := trainDays; d < totalDays-1; d++ {
		r, causes := pastRanker(m, s, onDay(d)), map[int]sim.Cause{}
		for _, f := range failures {
			if ahead := f.Start.Sub(onDay(d)) - dataset.Gap; ahead >= 0 && ahead < day {
				causes[f.Node] = f.Cause
			}
		}
		for id, score := range must(r.Score(t.Context(), nil)) {
			visit(r, dataset.NodeID(id), score, causes[id])
		}
	}
}

func auc(t *testing.T, m *Model, s *dataset.State, failures []sim.Failure, of ...sim.Cause) float64 {
	var scores []float32
	var failed []bool
	later(t, m, s, failures, func(_ *Ranker, _ dataset.NodeID, score Score, cause sim.Cause) {
		if cause == "" || slices.Contains(of, cause) {
			scores, failed = append(scores, score.Score), append(failed, cause != "")
		}
	})
	return eval.NewCurve(scores, failed, nil).AUC()
}

// Chance is 0.5, and no model reaches 1: some leaks begin after the cut that should foretell them.
func TestPlantedCausesAreFound(t *testing.T) {
	for _, c := range []struct {
		causes []sim.Cause
		least  float64
	}{{[]sim.Cause{sim.Leak}, 0.8}, {[]sim.Cause{sim.Disk}, 0.85}, {[]sim.Cause{sim.Rack, sim.Build}, 0.7}} {
		if got := auc(t, trained(), wholeState(), simulated().Failures, c.causes...); !(got >= c.least) {
			t.Errorf("%v: AUC %.3f, below %v", c.causes, got, c.least)
		}
	}
	if base := trained().Base; base.Temporal() != 128 || base.Spatial() != 128 {
		t.Errorf("the vectors are %d and %d long", base.Temporal(), base.Spatial())
	}
}

func TestShuffledLabelsScoreAtChance(t *testing.T) {
	failures, rng := slices.Clone(simulated().Failures), rand.New(rand.NewPCG(1, 1))
	for i := range failures {
		failures[i].Node = rng.IntN(len(simulated().Nodes))
	}
	s := load(onDay(totalDays), failures)
	m := must(Retrain(t.Context(), s, onDay(trainDays), nil, Options{Kind: MING})).Model
	if got := auc(t, m, s, failures, sim.Leak, sim.Disk, sim.Rack, sim.Build, sim.Sudden); !(math.Abs(got-0.5) < 0.1) {
		t.Errorf("AUC %.3f", got)
	}
	if m.Faulty(1000, 0) != 0 || !strings.Contains(m.CutNote(), "No cut pays") || m.Faulty(1000, 0.02) != 20 {
		t.Errorf("%d faulty: %s", m.Faulty(1000, 0), m.CutNote())
	}
}

func TestRisksAddUpToTheFailures(t *testing.T) {
	var expected, failed [2]float64 // among low risks, and high
	later(t, trained(), wholeState(), simulated().Failures, func(_ *Ranker, _ dataset.NodeID, score Score, cause sim.Cause) {
		band := min(1, int(score.Risk/0.1))
		if expected[band] += float64(score.Risk); cause != "" {
			failed[band]++
		}
	})
	for band := range failed {
		if ratio := expected[band] / failed[band]; !(ratio > 0.6 && ratio < 1.6) {
			t.Errorf("band %d: %.1f failures expected, and %v came", band, expected[band], failed[band])
		}
	}
}

func TestExplanationsNameTheCause(t *testing.T) {
	telling := map[sim.Cause][]string{sim.Leak: {"mem_available", "swap_used"}, sim.Disk: {"disk_errors", "disk_latency"}}
	var right, all float64
	var constants []float64
	later(t, trained(), wholeState(), simulated().Failures, func(r *Ranker, id dataset.NodeID, score Score, cause sim.Cause) {
		if telling[cause] == nil || score.Risk < 0.1 {
			return
		}
		if all++; slices.Contains(telling[cause], r.Explain(id)[0].Name) {
			right++
		}
		constant := float64(score.Score)
		for other, effects := range r.newExplainer().each([]dataset.NodeID{id ^ 1, id}) {
			if other == id {
				constant -= floats.Sum(effects)
			}
		}
		constants = append(constants, constant)
	})
	if all < 10 || right/all < 0.8 {
		t.Errorf("%v of %v first reasons are right", right, all)
	}
	if spread := slices.Max(constants) - slices.Min(constants); spread > 1e-3 {
		t.Errorf("effects miss the scores by amounts that differ by %v", spread)
	}
	influences := pastRanker(trained(), wholeState(), onDay(trainDays)).Influences(t.Context())
	place := func(name string) int {
		return slices.IndexFunc(influences, func(i Influence) bool { return i.Name == name })
	}
	if place("rack") < 0 || place("rack") > place("update_domain") {
		t.Errorf("the influences are %v", influences)
	}
}

func TestWhatMovesEveryScoreAlikeIsNoReason(t *testing.T) {
	for name, at := range map[string]time.Time{"reporting": onDay(trainDays), "all silent": onDay(totalDays).Add(day / 2)} {
		r := pastRanker(trained(), wholeState(), at)
		ids, raised, lowered := wholeState().Present(at), map[string]int{}, map[string]int{}
		for _, reasons := range r.ExplainAll(ids) {
			for _, reason := range reasons {
				if reason.Effect > 0.1 {
					raised[reason.Name]++
				} else if reason.Effect < -0.1 {
					lowered[reason.Name]++
				}
			}
		}
		for _, moved := range []map[string]int{raised, lowered} {
			for source, n := range moved {
				if 3*n > 2*len(ids) {
					t.Errorf("%s: %s sets %d of %d nodes apart from a typical one, all the same way", name, source, n, len(ids))
				}
			}
		}
	}
}

func TestLaterDataAndCoresChangeNoCut(t *testing.T) {
	// The last cut is within a step, whose later samples it must not see.
	plan := Plan{From: onDay(3), Every: 9*day + 30*time.Minute, Options: Options{Seed: 7}}
	plan.To = plan.From.Add(plan.Every)
	run := func(s *dataset.State) (cuts []Cut) {
		must(0, Backtest(t.Context(), s, plan, func(c *Cut) error {
			cuts = append(cuts, Cut{Nodes: c.Nodes, Scores: c.Scores, Why: c.Why, Faulty: c.Faulty})
			return nil
		}))
		return cuts
	}
	whole := run(wholeState())
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	if len(whole) != 2 || !strings.Contains(whole[1].Why, "MING's lift") || !reflect.DeepEqual(whole, run(load(plan.To, simulated().Failures))) {
		t.Errorf("the %d cuts differ, or MING was never tried", len(whole))
	}
}

func TestAModelInServiceYieldsOnlyToABetterOne(t *testing.T) {
	if d := must(Retrain(t.Context(), wholeState(), onDay(trainDays+1), trained(), Options{})); d.Changed || d.Model != trained() {
		t.Errorf("replaced on a day's failures: %s", d.Why)
	}
	backwards := new(*trained())
	backwards.Trees, backwards.Hazard.Weights = nil, slices.Clone(backwards.Hazard.Weights)
	for j := range backwards.Hazard.Weights {
		backwards.Hazard.Weights[j] *= -1
	}
	if d := must(Retrain(t.Context(), wholeState(), onDay(trainDays+5), backwards, Options{})); !d.Changed || !strings.Contains(d.Why, "replaces") {
		t.Errorf("a bad model stays: %s", d.Why)
	}
}

func TestDayOneRanksByHintsFaultsAndHistory(t *testing.T) {
	s, now := dataset.NewState(dataset.LiveLayout(), dataset.KeepWindow), start.Add(90*time.Minute)
	must(s.Signal(signal.Hint.String()))
	must(s.Signal(signal.DiskErrors.String()))
	for i := range 50 {
		s.Put(s.AddNode(fmt.Sprint("ok", i), start), now, []float32{float32(hint.OK), 0})
	}
	s.Put(s.AddNode("unknown", start), now, []float32{float32(hint.Unknown), 0})
	s.Put(s.AddNode("errors", start), now, []float32{float32(hint.OK), 2})
	s.SetFailures(s.AddNode("failed", start), []dataset.Failure{{Start: start, End: start.Add(time.Minute)}})
	for _, state := range []hint.State{hint.Aging, hint.Warning, hint.Critical} {
		s.Put(s.AddNode(state.String(), start), now, []float32{float32(state), 0})
	}
	r := NewRanker(nil, s, now)
	ids, scores, err := r.Ranking(t.Context())
	var top []string
	for _, id := range ids[:5] {
		top = append(top, s.Name(id))
	}
	if slices.Sort(top[2:]); err != nil || !slices.Equal(top, []string{"critical", "warning", "aging", "errors", "failed"}) {
		t.Errorf("the top is %v, with error %v", top, err)
	}
	if usual := scores[20].Risk; scores[0].Risk < 0.3 || usual < 5e-4 || usual > 2e-3 || !strings.Contains(r.Model().Describe(), "no failures") {
		t.Errorf("risks of %v and %v from: %s", scores[0].Risk, usual, r.Model().Describe())
	}
	if reason := r.Explain(ids[0])[0]; reason.Name != "hint" || reason.Value != "critical" {
		t.Errorf("the first reason is %+v", reason)
	}
}

func TestAHandfulOfFailuresTeachesASignal(t *testing.T) {
	s := dataset.NewState(dataset.LiveLayout(), dataset.KeepAll)
	must(s.Signal("fan_speed"))
	const failures, suspect = 6, 6
	for i := range 300 {
		id, slows := s.AddNode(fmt.Sprint(i), start), onDay(i+1)
		if i < failures {
			s.SetFailures(id, []dataset.Failure{{Start: slows.Add(12 * time.Hour), End: slows.Add(13 * time.Hour)}})
		}
		for d := range failures + 2 {
			speed := float32(3000 + i*37%400)
			if onDay(d).Equal(slows) {
				speed = 1000
			}
			s.Put(id, onDay(d), []float32{speed})
		}
	}
	now := onDay(failures + 1)
	m := must(Retrain(t.Context(), s, now, nil, Options{})).Model
	if ids, _, _ := NewRanker(m, s, now).Ranking(t.Context()); ids[0] != suspect || m.Info.Kind != ColdStart || m.Info.Failures != failures {
		t.Errorf("node %d is first by: %s", ids[0], m.Describe())
	}
}

func TestOddFleetsStillRank(t *testing.T) {
	for name, c := range map[string]struct {
		nodes, failing, failures int
		apart                    time.Duration
	}{
		"one node that fails daily":  {1, 1, 60, day},
		"every node fails every day": {3, 3, 180, 8 * time.Hour},
		"a crash loop":               {30, 1, 200, time.Minute},
		"a few crash loops":          {30, 3, 200, 10 * time.Minute},
		"a power cut":                {60, 60, 60, 0},
	} {
		s, failures := dataset.NewState(dataset.LiveLayout(), dataset.KeepAll), make([][]dataset.Failure, c.nodes)
		for i := range c.failures {
			failures[i%c.failing] = append(failures[i%c.failing], dataset.Failure{Start: onDay(2).Add(time.Duration(i) * c.apart)})
		}
		must(s.Signal("x"))
		for i := range c.nodes {
			id := s.AddNode(fmt.Sprint(i), start)
			s.Put(id, start, []float32{1})
			s.SetFailures(id, failures[i])
		}
		now := onDay(4).Add(time.Duration(c.failures) * c.apart)
		d, err := Retrain(t.Context(), s, now, nil, Options{})
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		for _, score := range must(NewRanker(must(Decode(must(d.Model.Encode()))), s, now).Score(t.Context(), nil)) {
			if score.Score-score.Score != 0 || !(score.Risk >= 0 && score.Risk <= 1) {
				t.Errorf("%s: %+v, after: %s", name, score, d.Why)
			}
		}
	}
}

func TestModelFiles(t *testing.T) {
	data := must(trained().Encode())
	score := func(m *Model) []Score { return must(pastRanker(m, wholeState(), onDay(20)).Score(t.Context(), nil)) }
	if m := must(Decode(data)); !slices.Equal(score(m), score(trained())) || m.Describe() != trained().Describe() || !strings.Contains(m.Describe(), "simulated") {
		t.Errorf("the model changed on the way: %s", m.Describe())
	}
	flipped, misfit := slices.Clone(data), new(*trained())
	flipped[len(data)/2]++
	misfit.Ranker = misfit.Trees.Booster
	for name, damaged := range map[string][]byte{"cut short": data[:len(data)-1], "flipped": flipped, "misfit": must(misfit.Encode())} {
		if _, err := Decode(damaged); !errors.Is(err, durable.ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// FuzzDecode seals its input, so that changes get past the checksum to the decoder.
func FuzzDecode(f *testing.F) {
	// A model without an LSTM, whose weights would be nearly all of the input.
	s := dataset.NewState(dataset.LiveLayout(), dataset.KeepAll)
	for i := range 60 {
		id := s.AddNode(fmt.Sprint(i), start)
		must(0, s.SetLabels(id, start, map[string]string{"rack": fmt.Sprint(i / 10)}))
		s.SetFailures(id, []dataset.Failure{{Start: start.Add(time.Duration(i*i) * 5 * time.Minute)}})
	}
	for _, m := range []*Model{NewRanker(nil, load(onDay(1), nil), onDay(1)).Model(), must(Retrain(f.Context(), s, onDay(14), nil, Options{Kind: MING})).Model} {
		f.Add(must(modelFormat().Unseal(must(m.Encode()))))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		if m, err := Decode(modelFormat().Seal(payload)); err == nil {
			r := NewRanker(m, s, onDay(1))
			if scores := must(r.Score(t.Context(), []dataset.NodeID{0, 1})); len(scores) != len(r.ExplainAll([]dataset.NodeID{0, 1})) {
				t.Errorf("%d scores from: %s", len(scores), m.Describe())
			}
		}
	})
}
