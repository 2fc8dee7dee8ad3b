package rejuvenate

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/agent/internal/journal"
)

// live runs a joined node long enough to finish any action.
func (w *world) live() {
	w.joined = true
	for range 25 {
		w.pass(time.Minute)
		w.boot()
	}
}

// TestVictim is the process that TestKillAtEveryStep kills.
func TestVictim(t *testing.T) {
	state := os.Getenv("VICTIM_STATE")
	if state == "" {
		t.Skip("runs only as a child of TestKillAtEveryStep")
	}
	fatal, err := strconv.Atoi(os.Getenv("VICTIM_STEP"))
	must(t, err)
	inWorld(t, os.Getenv("VICTIM_CONFIG"), func(t *testing.T, w *world) {
		var steps atomic.Int32
		w.state = state
		w.at = func() {
			if steps.Add(1) == int32(fatal) {
				w.mu.Lock()
				must(t, os.WriteFile(filepath.Join(state, "happened"), []byte(strings.Join(w.happened, "\n")), 0o600))
				must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
				select {}
			}
		}
		w.live()
	})
}

// TestKillAtEveryStep kills a real process just before and just after each of
// its effects on the world, which is on both sides of each write to the journal.
func TestKillAtEveryStep(t *testing.T) {
	for remedy, config := range map[string]string{
		"restart": web, "/mend": hooks + "command = ['/mend']", "reboot": hooks + "reboot = true",
	} {
		t.Run(remedy, func(t *testing.T) {
			step := 1
			for ; killAt(t, step, remedy, config); step++ {
			}
			if step < 16 {
				t.Errorf("only %d steps were reached", step)
			}
		})
	}
}

// killAt reports whether the victim got as far as the step.
func killAt(t *testing.T, step int, remedy, config string) bool {
	state := t.TempDir()
	victim := exec.Command(os.Args[0], "-test.run=^TestVictim$")
	victim.Env = append(os.Environ(), "VICTIM_STATE="+state, "VICTIM_STEP="+strconv.Itoa(step), "VICTIM_CONFIG="+config, "TMPDIR="+state)
	out, err := victim.CombinedOutput()
	if err == nil {
		return false
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.Exited() {
		t.Fatalf("step %d: %v\n%s", step, err, out)
	}
	happened, err := os.ReadFile(filepath.Join(state, "happened"))
	must(t, err)
	inWorld(t, config, func(t *testing.T, w *world) {
		w.state, w.happened = state, strings.Split(string(happened), "\n")
		time.Sleep(5 * time.Minute) // past where the victim's clock stood
		w.boot()
		w.live()
		j, err := journal.Load(state)
		must(t, err)
		backwards := slices.Clone(w.happened)
		slices.Reverse(backwards)
		later := func(prefix string) int {
			return len(backwards) - slices.IndexFunc(backwards, func(s string) bool { return strings.HasPrefix(s, prefix) })
		}
		ended := w.count("event") - w.count("event started") - w.count("event gave_up")
		switch {
		case w.count(remedy) > 1:
			t.Errorf("step %d: the remedy was repeated: %q", step, w.happened)
		case w.count(remedy) == 0 && w.count("event gave_up") == 0:
			t.Errorf("step %d: the host was neither healed nor given up on: %q", step, w.happened)
		case w.count("/undrain") == 0 || later("/drain") > later("/undrain"):
			t.Errorf("step %d: the host stayed drained: %q", step, w.happened)
		case w.count("done") == 0 || later("ask") > later("done"):
			t.Errorf("step %d: the permit was kept: %q", step, w.happened)
		case ended == 0 || j.Action != nil || j.Ticket != nil || len(j.Outbox) > 0:
			t.Errorf("step %d: the action never ended: %q, %+v", step, w.happened, j)
		}
	})
	return true
}
