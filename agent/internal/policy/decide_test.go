package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/common/config"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/wire"
)

const gib = 1 << 30

var (
	noon    = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC) // a Wednesday
	memory  = finding.Resource{Kind: finding.Memory}
	restart = Step{memory, wire.RemedyRestart, "web.service"}
	command = Step{Resource: memory, Remedy: wire.RemedyCommand}
	reboot  = Step{Resource: memory, Remedy: wire.RemedyReboot}
)

func parse(t testing.TB, text string) *Config {
	t.Helper()
	c := DefaultConfig()
	c.Timezone = Zone{time.UTC}
	if err := config.Parse("test", []byte(text), &c); err != nil {
		t.Fatal(err)
	}
	if err := c.Validate(); err != nil {
		t.Fatal(err)
	}
	return &c
}

// scene is a host that has been up ten days, on which web.service has leaked to the last safe moment.
type scene struct {
	Situation
	f *finding.Finding
}

func newScene() *scene {
	look := &finding.Look{Time: noon, Boot: "b", Uptime: 10 * day, Findings: []finding.Finding{{
		Resource: memory, State: hint.Critical, Exhaustion: noon.Add(20 * time.Minute), Onset: noon.Add(-5 * time.Minute),
		Left: gib, Capacity: 16 * gib, Loss: 10 * gib, Reason: "it leaks",
		Culprit: finding.Culprit{Kind: finding.Unit, Name: "web.service", Share: 0.9, Growth: 9 * gib, Holds: 10 * gib},
	}}}
	return &scene{Situation{Look: look, Intended: restart, Announced: time.Hour}, &look.Findings[0]}
}

func (s *scene) did(step Step, outcome wire.Outcome, ago time.Duration) {
	a := Attempt{Step: step, At: Stamp{s.Look.Time.Add(-ago), s.Look.Boot, s.Look.Uptime - ago}, Finding: *s.f, Outcome: outcome}
	a.Acted = outcome == wire.OutcomeHelped || a.Failed()
	c := DefaultConfig()
	s.History = s.History.Add(a, &c, s.Look)
}

func (s *scene) due(state hint.State, left time.Duration) {
	s.f.State, s.f.Exhaustion = state, s.Look.Time.Add(left)
}

// quietAt makes one of the coming hours the quietest.
func (s *scene) quietAt(hours int) {
	for h := range 24 {
		distance := float64(max(h-hours, hours-h))
		s.Look.Workload = append(s.Look.Workload, finding.Workload{Time: noon.Add(time.Duration(h) * time.Hour), Level: distance})
	}
}

func TestDecide(t *testing.T) {
	const web = "units = ['web']\n"
	const all = web + "command = ['/bin/mend']\nreboot = true\n"
	none := func(*scene) {}
	for _, c := range []struct {
		name, config string
		arrange      func(*scene)
		verdict      Verdict
		step         Step
		reason       string
	}{
		{"a fresh install observes", "", none, Observe, restart, "would restart web.service"},
		{"and says so once", "", func(s *scene) { s.did(restart, wire.OutcomeObserved, time.Hour) }, Alert, restart, "would restart"},
		{"the smallest remedy comes first", all, none, Act, restart, "it leaks"},
		{"a pattern opts in", "units = ['w*.service']", none, Act, restart, ""},
		{"another unit's opt-in does not", "units = ['resolver']", none, Observe, restart, "not in rejuvenation.units"},
		{"any culprit's restart comes before a reboot", web + "\nreboot = true", func(s *scene) { s.f.Culprit.Share = 0.55 }, Act, restart, ""},
		{"a unit must explain the loss", web, func(s *scene) { s.f.Culprit.Share = 0.4 }, Observe, reboot, "reboot is off"},
		{"the agent never restarts itself", "units = ['*']", func(s *scene) { s.f.Culprit.Name = "nodecast-agent.service" }, Observe, reboot, ""},
		{"nor a login session", "units = ['*']", func(s *scene) { s.f.Culprit.Name = "session-4.scope" }, Observe, reboot, ""},
		{"a balloon only alerts", web + "reboot = true", func(s *scene) { s.f.Culprit = finding.Culprit{} }, Alert, Step{}, "only alerting"},
		{"a kernel leak needs a reboot", web + "reboot = true", func(s *scene) { s.f.Culprit = finding.Culprit{Kind: finding.Slab} }, Act, reboot, ""},
		{"a full disk is never rebooted", "reboot = true", func(s *scene) {
			s.f.Resource, s.f.Culprit = finding.Resource{Kind: finding.Space, Name: "/"}, finding.Culprit{}
		}, Alert, Step{}, "only alerting"},
		{"a container restarts nothing", web + "reboot = true", func(s *scene) { s.Look.ObserveOnly = "this is a container" }, Observe, restart, "container"},
		{"but runs the command", all, func(s *scene) { s.Look.ObserveOnly = "this is a container" }, Act, command, ""},

		{"unknown never acts", all, func(s *scene) { s.f.State = hint.Unknown }, Idle, Step{}, ""},
		{"nor does an unknown boot", all, func(s *scene) { s.Look.Boot = "" }, Wait, restart, "boot ID"},
		{"an old failure does not act on a host that has recovered", all, func(s *scene) {
			s.did(restart, wire.OutcomeNoHelp, time.Minute)
			s.f.State = hint.OK
		}, Idle, Step{}, ""},
		{"nor does an alarm that lags", all, func(s *scene) {
			s.did(restart, wire.OutcomeHelped, time.Hour)
			s.f.Onset, s.f.Left, s.f.Culprit = noon.Add(-day), 10*gib, finding.Culprit{}
		}, Wait, command, "dates from before"},
		{"a pause holds", all, func(s *scene) { s.Blocked = "paused" }, Wait, restart, "paused"},
		{"minimum uptime", all, func(s *scene) { s.Look.Uptime = time.Minute }, Wait, restart, "up for less"},
		{"cool-down", all, func(s *scene) { s.did(restart, wire.OutcomeHelped, time.Minute) }, Wait, restart, "cooling"},
		{"cool-down ends", all, func(s *scene) { s.did(restart, wire.OutcomeHelped, time.Hour) }, Act, restart, ""},
		{"a clock step does not end it", all, func(s *scene) {
			s.did(restart, wire.OutcomeHelped, time.Minute)
			s.Look.Time = noon.Add(400 * day)
		}, Wait, restart, "cooling"},
		{"the budget outlives a reboot", all, func(s *scene) {
			for h := range 4 {
				s.did(restart, wire.OutcomeHelped, time.Duration(9-h)*time.Hour)
			}
			s.Look.Boot, s.Look.Uptime = "next", time.Hour
		}, Wait, restart, "budget"},
		{"no second reboot in a day", "reboot = true", func(s *scene) {
			s.did(reboot, wire.OutcomeHelped, 2*time.Hour)
			s.Look.Boot, s.Look.Uptime = "next", time.Hour
		}, Wait, reboot, "last reboot"},

		{"no help escalates at once", all, func(s *scene) { s.did(restart, wire.OutcomeNoHelp, 0) }, Act, command, ""},
		{"and then reboots", all, func(s *scene) {
			s.did(restart, wire.OutcomeNoHelp, time.Minute)
			s.did(command, wire.OutcomeFailed, 0)
		}, Act, reboot, ""},
		{"and then gives up", web, func(s *scene) { s.did(restart, wire.OutcomeNoHelp, 9*day) }, GiveUp, restart, "a person must look"},
		{"once", web, func(s *scene) {
			s.did(restart, wire.OutcomeNoHelp, 9*day)
			s.did(restart, wire.OutcomeGaveUp, 9*day)
		}, Alert, restart, "a person must look"},
		{"a veto does not escalate", all, func(s *scene) { s.did(restart, wire.OutcomeVetoed, time.Hour) }, Act, restart, ""},
		{"nor does a cancellation", all, func(s *scene) { s.did(restart, wire.OutcomeCancelled, 6*time.Minute) }, Act, restart, ""},
		{"a larger remedy that helped starts the ladder again", all, func(s *scene) {
			s.did(restart, wire.OutcomeNoHelp, 2*time.Hour)
			s.did(command, wire.OutcomeHelped, time.Hour)
		}, Act, restart, ""},

		{"a warning is announced first", web, func(s *scene) { s.due(hint.Warning, 9*time.Hour); s.Announced = time.Minute }, Wait, restart, "notice"},
		{"and then acts", web, func(s *scene) { s.due(hint.Warning, 9*time.Hour) }, Act, restart, ""},
		{"at the quietest time", web, func(s *scene) { s.due(hint.Warning, 20*time.Hour); s.quietAt(10) }, Wait, restart, "T22:00:00Z"},
		{"that is safely before exhaustion", web, func(s *scene) { s.due(hint.Warning, 10*time.Hour); s.quietAt(10) }, Wait, restart, "T19:00:00Z"},
		{"and inside a window", web + "windows = ['15:00-17:00']", func(s *scene) { s.due(hint.Warning, 20*time.Hour); s.quietAt(10) }, Wait, restart, "T16:00:00Z"},
		{"a slightly quieter time is not waited for", web, func(s *scene) { s.due(hint.Warning, 20*time.Hour); s.quietAt(1) }, Act, restart, ""},
		{"a window that comes too late", web + "windows = ['Sun']", func(s *scene) { s.due(hint.Warning, 20*time.Hour) }, Wait, restart, "no maintenance window"},
		{"critical keeps to the window", web + "windows = ['Sun']", none, Wait, restart, "critical_overrides_window"},
		{"unless it may override", web + "windows = ['Sun']\ncritical_overrides_window = true", none, Act, restart, ""},
		{"aging waits", web, func(s *scene) { s.due(hint.Aging, 3*day) }, Idle, Step{}, ""},
		{"while another window will do", web + "windows = ['11:00-13:00']", func(s *scene) { s.due(hint.Aging, 3*day) }, Idle, Step{}, ""},
		{"but takes the last one", web + "windows = ['Wed 11:00-13:00']", func(s *scene) { s.due(hint.Aging, 3*day) }, Act, restart, ""},
		{"a finding with no remedy does not hide one that has", web, func(s *scene) {
			s.Look.Findings = append([]finding.Finding{{Resource: finding.Resource{Kind: finding.Inodes}, State: hint.Critical}}, *s.f)
		}, Act, restart, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene()
			c.arrange(s)
			d := Decide(parse(t, c.config), s.Situation)
			if d.Verdict != c.verdict || d.Step != c.step || !strings.Contains(d.Reason, c.reason) {
				t.Errorf("got verdict %d, %q, %q; want %d, %q, %q", d.Verdict, d.Step, d.Reason, c.verdict, c.step, c.reason)
			}
		})
	}
}

func TestConfirm(t *testing.T) {
	for _, c := range []struct {
		name, want string
		arrange    func(*scene, *Evidence)
	}{
		{"nothing has changed", "", func(*scene, *Evidence) {}},
		{"the host recovered", "no longer running out", func(s *scene, _ *Evidence) { s.f.Left = 12 * gib }},
		{"the state is unknown", "no longer running out", func(s *scene, _ *Evidence) { s.f.State = hint.Unknown }},
		{"memory is unreadable", "no longer be measured", func(s *scene, _ *Evidence) { s.Look.Findings = nil }},
		{"another unit is to blame", "no longer explains", func(s *scene, _ *Evidence) { s.f.Culprit.Name = "db.service" }},
		{"someone else restarted it", "given the memory back", func(_ *scene, e *Evidence) { e.Holds, e.HoldsKnown = gib, true }},
		{"the drain hid the leak", "", func(s *scene, e *Evidence) {
			s.f.State, s.f.Left, e.Holds, e.HoldsKnown = hint.OK, 12*gib, 10*gib, true
		}},
		{"the window closed", "window has closed", func(s *scene, _ *Evidence) { s.Look.Time = noon.Add(time.Hour) }},
		{"the host rebooted", "rebooted", func(s *scene, _ *Evidence) { s.Look.Boot = "next" }},
	} {
		s := newScene()
		a, e := &Attempt{Step: restart, At: StampOf(s.Look), Finding: *s.f}, Evidence{Look: s.Look}
		c.arrange(s, &e)
		got := Confirm(parse(t, "units = ['web']\nwindows = ['11:00-13:00']"), a, e, "")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestJudgeGoesByAmountsNotByState(t *testing.T) {
	s := newScene()
	a := &Attempt{Step: reboot, Finding: *s.f}
	expect := func(want wire.Outcome) {
		t.Helper()
		if got, why := Judge(a, Evidence{Look: s.Look}); got != want {
			t.Errorf("got %q (%s), want %q", got, why, want)
		}
	}
	s.f.State = hint.OK
	expect(wire.OutcomeNoHelp)
	s.f.State, s.f.Left = hint.Critical, 9*gib
	expect(wire.OutcomeHelped)
	s.Look.Findings = nil
	expect("")
}

func TestFailuresHealOnlyWhenTheResourceIsWell(t *testing.T) {
	s := newScene()
	s.did(restart, wire.OutcomeNoHelp, 2*day)
	if s.History.Heal(s.Look) {
		t.Error("healed while critical")
	}
	if s.f.State = hint.OK; !s.History.Heal(s.Look) || s.History[0].Failed() {
		t.Error("not healed")
	}
}

func TestOffline(t *testing.T) {
	on, long := parse(t, "offline_restarts = true"), Isolation{Node: "n", For: day, Heard: true}
	if why := Offline(on, restart, long); why != "" {
		t.Errorf("an opted-in restart was refused: %s", why)
	}
	for name, why := range map[string]string{
		"by default":        Offline(parse(t, ""), restart, long),
		"a reboot":          Offline(on, reboot, long),
		"the command":       Offline(on, command, long),
		"while paused":      Offline(on, restart, Isolation{For: day, Heard: true, Hold: "paused"}),
		"with no word ever": Offline(on, restart, Isolation{For: day}),
		"during a failover": Offline(on, restart, Isolation{For: time.Minute, Heard: true}),
	} {
		if why == "" {
			t.Errorf("%s: acted out of contact", name)
		}
	}
	starts := map[time.Duration]int{}
	for n := range 40 {
		i := Isolation{Node: fmt.Sprintf("rack7-%02d", n), Heard: true}
		for Offline(on, restart, i) != "" {
			i.For += time.Minute
		}
		if starts[i.For]++; starts[i.For] > 6 || i.For > 33*time.Minute {
			t.Fatalf("%d of 40 nodes restart in minute %s", starts[i.For], i.For)
		}
	}
}
