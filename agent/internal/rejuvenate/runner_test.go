package rejuvenate

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/agent/internal/journal"
	"github.com/nodecast/nodecast/agent/internal/systemd"
	"github.com/nodecast/nodecast/agent/internal/uplink"
	"github.com/nodecast/nodecast/common/wire"
)

var errBroken = errors.New("broken")

func TestAFreshInstallOnlySaysWhatItWouldDo(t *testing.T) {
	inWorld(t, hooks, func(_ *testing.T, w *world) {
		w.joined = true
		w.pass(time.Hour)
		w.expect("event observed")
		w.expectStatus("would restart web.service")
	})
}

func TestAHostThatNeverJoinedActsAlone(t *testing.T) {
	inWorld(t, all, func(_ *testing.T, w *world) {
		w.pass(time.Hour)
		w.expect("event started", "/drain", "restart web.service", "/undrain", "event helped")
	})
}

func TestAJoinedNodeWaitsForItsPermit(t *testing.T) {
	inWorld(t, all, func(_ *testing.T, w *world) {
		w.joined = true
		w.answer(wire.PermitReply{Reason: "rack 7 is at its limit", Retry: 5000})
		w.pass(time.Minute)
		w.expectStatus("rack 7")
		w.answer(wire.PermitReply{Granted: true, Lease: 30_000})
		w.pass(time.Hour)
		w.expect("ask", "event started", "/drain", "ask", "restart web.service", "/undrain", "event helped", "done helped")
		if n := w.count("keep"); n < 6 {
			w.t.Errorf("a lease of 30 s was renewed %d times in a minute's work", n)
		}
	})
}

func TestItEscalatesThenStopsUntilResumed(t *testing.T) {
	inWorld(t, "units = ['web']\ncommand = ['/mend']\nreboot = true", func(t *testing.T, w *world) {
		w.cures = nil
		w.pass(5 * time.Minute)
		w.boot()
		w.pass(26 * time.Hour)
		w.expect("event started", "restart web.service", "event no_help", "event started", "/mend", "event no_help",
			"event started", "reboot", "booted", "event no_help", "event gave_up")
		w.expectStatus("a person must look")
		must(t, (&journal.Control{Resumed: time.Now()}).Save(w.state))
		if w.pass(tick); w.count("restart") != 2 {
			t.Error("resume did not try again")
		}
	})
}

func TestAFailedOrHungDrainVetoesAndIsUndone(t *testing.T) {
	for _, err := range []error{errBroken, errHang} {
		inWorld(t, all, func(_ *testing.T, w *world) {
			w.when("/drain", fails(err))
			w.pass(25 * time.Minute)
			w.expect("event started", "/drain", "/undrain", "event vetoed")
		})
	}
}

func TestChangesDuringTheDrainCancel(t *testing.T) {
	for name, change := range map[string]func(*world){
		"the host recovers":    func(w *world) { w.cure("/drain") },
		"the host is paused":   func(w *world) { must(w.t, (&journal.Control{Paused: true}).Save(w.state)) },
		"the fleet is paused":  func(w *world) { w.answer(wire.PermitReply{Reason: "paused", Hold: "paused"}) },
		"contact is lost":      func(w *world) { w.when("contact?", fails(uplink.ErrNoContact)) },
		"shutdown is blocked":  func(w *world) { w.when("inhibited?", fails(errBroken)) },
		"reboots are disabled": func(w *world) { c := *w.runner.config.Load(); c.Reboot = false; w.runner.Reload(c) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, hooks+"reboot = true", func(t *testing.T, w *world) {
				w.joined = true
				w.when("/drain", func() error { time.Sleep(time.Second); change(w); return nil })
				w.pass(4 * time.Minute)
				if w.count("reboot") != 0 || w.count("/undrain") != 1 || w.count("event cancelled") != 1 {
					t.Errorf("got %q", w.happened)
				}
			})
		})
	}
}

func TestNothingIsDrainedWhileSystemdSaysNoOrNothing(t *testing.T) {
	for question, config := range map[string]string{"running?": all, "inhibited?": hooks + "reboot = true"} {
		inWorld(t, config, func(_ *testing.T, w *world) {
			w.when(question, fails(errBroken))
			w.pass(time.Hour)
			w.expect()
			w.expectStatus("broken")
		})
	}
}

func TestARemedyThatSystemdNeverGotIsNoGroundForALargerOne(t *testing.T) {
	for remedy, config := range map[string]string{"restart web.service": all, "/mend": "command = ['/mend']\nreboot = true"} {
		inWorld(t, config, func(t *testing.T, w *world) {
			w.cures = nil
			w.when(remedy, fails(systemd.ErrNoAnswer))
			w.pass(7 * time.Minute)
			if w.count("reboot") != 0 || w.count(remedy) != 2 || w.count("event cancelled") != 2 {
				t.Errorf("got %q", w.happened)
			}
		})
	}
}

func TestARebootThatNeverComesEnds(t *testing.T) {
	inWorld(t, hooks+"reboot = true", func(_ *testing.T, w *world) {
		w.cures = nil
		w.pass(time.Hour)
		w.expect("event started", "/drain", "reboot", "/undrain", "event failed", "event gave_up")
	})
}

func TestARebootIsFinishedInTheNextBoot(t *testing.T) {
	inWorld(t, hooks+"reboot = true", func(_ *testing.T, w *world) {
		w.joined = true
		w.pass(time.Minute)
		w.boot()
		w.pass(time.Hour)
		w.expect("ask", "event started", "/drain", "ask", "reboot", "booted", "/undrain", "event helped", "done helped")
	})
}

func TestANodeThatFailsItsHealthCheckKeepsCounting(t *testing.T) {
	inWorld(t, web, func(t *testing.T, w *world) {
		w.joined = true
		w.when("/undrain", fails(errBroken))
		w.pass(time.Hour)
		if w.count("/undrain") < 2 || w.count("done failed down") != 1 {
			t.Errorf("got %q", w.happened)
		}
	})
}

func TestAServiceThatDiesAfterItsRestartDidNotHelp(t *testing.T) {
	inWorld(t, web, func(_ *testing.T, w *world) {
		w.when("restart web.service", func() error { w.when("running?", fails(errBroken)); return nil })
		w.pass(time.Hour)
		w.expect("event started", "/drain", "restart web.service", "/undrain", "event failed")
	})
}

func TestOutOfContact(t *testing.T) {
	for _, c := range []struct {
		name, config, hold string
		restarts           int
	}{
		{"it only warns", all, "", 0},
		{"it may be allowed one restart, and no more", all + "offline_restarts = true", "", 1},
		{"a pause outlives contact and the agent", all + "offline_restarts = true", "paused", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, c.config, func(t *testing.T, w *world) {
				w.joined, w.cures = true, nil
				w.answer(wire.PermitReply{Reason: "full", Hold: c.hold, Retry: 5000})
				w.pass(time.Minute)
				w.halt()
				w.when("contact?", fails(uplink.ErrNoContact))
				w.pass(2 * time.Hour)
				if w.count("restart") != c.restarts || w.count("/mend")+w.count("reboot") != 0 {
					t.Errorf("got %q", w.happened)
				}
				w.expectStatus("out of contact")
			})
		})
	}
}

func TestAnIdleNodeLearnsOfThePauseBeforeItNeedsTo(t *testing.T) {
	inWorld(t, web+"offline_restarts = true", func(t *testing.T, w *world) {
		w.joined, w.happened = true, []string{"/mend"}
		w.answer(wire.PermitReply{Hold: "paused"})
		w.pass(time.Minute)
		if j, err := journal.Load(w.state); err != nil || j.Hold != "paused" {
			t.Errorf("got %+v, %v", j, err)
		}
	})
}

func TestAPermitWhoseReplyWasLostIsGivenBack(t *testing.T) {
	inWorld(t, web, func(_ *testing.T, w *world) {
		w.joined, w.cures = true, []string{"ask"}
		w.when("ask", fails(uplink.ErrNoContact))
		w.pass(time.Minute)
		w.expect("ask", "done")
	})
}

func TestDamageBlocksUntilAPersonLooks(t *testing.T) {
	inWorld(t, web, func(t *testing.T, w *world) {
		if journal.Reset(w.state, time.Now()) == nil {
			t.Error("a sound journal was reset, and its budget with it")
		}
		must(t, os.WriteFile(filepath.Join(w.state, "journal"), nil, 0o600))
		w.pass(time.Hour)
		w.expectStatus("--reset-journal")
		must(t, journal.Reset(w.state, time.Now()))
		w.pass(time.Minute)
		w.expectStatus("cooling down")
		must(t, os.WriteFile(filepath.Join(w.state, "control"), []byte("x"), 0o600))
		w.pass(time.Hour)
		w.expectStatus("may be paused")
		w.expect()
		must(t, new(journal.Control).Save(w.state))
		if w.pass(tick); w.count("restart") != 1 {
			t.Error("it did not act once mended")
		}
	})
}

func TestNothingIsDoneThatCannotBeRecorded(t *testing.T) {
	inWorld(t, web, func(t *testing.T, w *world) {
		w.when("/drain", func() error { return os.RemoveAll(w.state) })
		w.pass(time.Hour)
		w.expect("event started", "/drain", "/undrain", "event cancelled")
		if status := w.runner.Status(); !strings.Contains(status, "blocked: writing") {
			t.Errorf("the status is %q", status)
		}
	})
}

func TestEventsWaitForTheSpool(t *testing.T) {
	inWorld(t, web, func(t *testing.T, w *world) {
		w.when("event started", fails(errBroken))
		w.pass(5 * time.Minute)
		w.halt()
		w.when("event started", nil)
		w.happened = []string{"/mend"}
		w.pass(tick)
		w.expect("/mend", "event started", "event helped")
	})
}
