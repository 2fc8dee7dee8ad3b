package service

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/agent/hosttest"
	"github.com/nodecast/nodecast/agent/internal/history"
	"github.com/nodecast/nodecast/agent/internal/probe"
)

func verdicts(t *testing.T, opt Options) map[string]Result {
	all := map[string]Result{}
	for _, r := range Check(t.Context(), opt) {
		if all[r.Name] = r; r.Verdict != Passed && r.Mend == "" {
			t.Errorf("no advice: %+v", r)
		}
	}
	return all
}

func TestRunWithStatusAndCheckBesideIt(t *testing.T) {
	t.Parallel()
	host, reload := hosttest.New(t), make(chan os.Signal)
	host.Write("agent.toml", "sample_interval = \"200ms\"\n")
	opt := Options{
		State:  filepath.Join(t.TempDir(), strings.Repeat("long", 40)), // too long for a socket's path
		Config: host.Dir + "/agent.toml", Roots: probe.RootsUnder(host.Dir), Log: zerolog.Nop(), Reload: reload,
	}
	until := func(what string, holds func(*Status) bool) (st *Status) {
		t.Helper()
		var err error
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			if st, err = ReadStatus(t.Context(), opt); err == nil && holds(st) {
				return st
			}
		}
		t.Fatalf("never %s: %+v, %v", what, st, err)
		return nil
	}
	until("judged without a service", func(st *Status) bool { return !st.Running && st.Look.Worst().Capacity == 8*gib })

	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- Run(ctx, opt) }()
	until("running", func(st *Status) bool { return st.Running })
	if err := Run(ctx, opt); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second agent: %v", err)
	}
	for name, r := range verdicts(t, opt) {
		if r.Verdict == Failed || name == "service" && r.Verdict != Passed {
			t.Errorf("got %+v", r)
		}
	}

	host.Write("agent.toml", "sample_interval = \"5m\"\nreport_interval = \"5m\"\nlables = 1\n")
	reload <- syscall.SIGHUP
	refused := until("refused", func(st *Status) bool { return strings.Contains(strings.Join(st.Problems, ""), `did you mean "labels"`) })
	until("sampled by the old config", func(st *Status) bool { return st.Look.Uptime > refused.Look.Uptime })
	if got := verdicts(t, opt); got["config"].Verdict != Failed || got["service"].Verdict != Failed {
		t.Errorf("got %+v and %+v", got["config"], got["service"])
	}
	host.Write("agent.toml", "")
	reload <- syscall.SIGHUP
	until("reloaded", func(st *Status) bool { return len(st.Problems) == 0 })

	stop()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	if life, err := history.LastLife(opt.State); err != nil || !life.Stopped {
		t.Errorf("the mark is %+v, %v", life, err)
	}
	until("judged by the saved history", func(st *Status) bool { return !st.Running && len(st.Forecasts) > 0 && len(st.Problems) == 0 })
}

func TestTheHostIsWatchedThoughTheStatusSocketCannotBeMade(t *testing.T) {
	t.Parallel()
	host := hosttest.New(t)
	host.Write("agent.toml", "")
	host.Write("state/status.sock/obstacle", "")
	opt := Options{State: host.Dir + "/state", Config: host.Dir + "/agent.toml", Roots: probe.RootsUnder(host.Dir), Log: zerolog.Nop()}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- Run(ctx, opt) }()
	until := func(what string, holds func() bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
			if len(done) > 0 || time.Now().After(deadline) {
				stop()
				t.Fatalf("never %s: %v", what, <-done)
			}
		}
	}
	until("sampled", func() bool { life, err := history.LastLife(opt.State); return err == nil && life != nil })
	host.Remove("state/status.sock/obstacle")
	until("answered", func() bool { _, err := askService(opt.State); return err == nil })
	stop()
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestCheckTellsMissingFromFailed(t *testing.T) {
	t.Parallel()
	host := hosttest.New(t)
	host.Write("agent.toml", "[signals]\ntextfile = \""+host.Dir+"/absent\"\n")
	host.Remove("proc/meminfo")
	opt := Options{State: host.Dir + "/new/state", Config: host.Dir + "/agent.toml", Roots: probe.RootsUnder(host.Dir)}
	got := verdicts(t, opt)
	for name, want := range map[string]Verdict{
		"config": Passed, "state folder": Passed, "load and pids": Passed, "memory": Failed, "textfile": Failed,
		"service": Missing, "connection": Missing, "rejuvenation": Missing, "syscalls": Missing, "edac": Missing,
	} {
		if got[name].Verdict != want {
			t.Errorf("%s: got %+v, want %s", name, got[name], want)
		}
	}
	if _, err := os.Stat(opt.State); err == nil {
		t.Error("check made the state folder")
	}
}
