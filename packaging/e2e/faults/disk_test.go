//go:build e2e

package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

func logs(t *testing.T, p *harness.Process, text string) {
	t.Helper()
	harness.Eventually(t, patience, func() error {
		if !strings.Contains(p.Output(), text) {
			return fmt.Errorf("nothing logged has %q", text)
		}
		return nil
	})
}

// inOwnMounts runs the test again in a mount namespace of its own, and reports whether this is that run.
func inOwnMounts(t *testing.T) bool {
	const mark = "NODECAST_TEST_OWN_MOUNTS"
	if os.Getenv(mark) != "" {
		return true
	}
	again := exec.Command(harness.Need(t, "unshare"), "--map-root-user", "--mount", os.Args[0], "-test.run", "^"+t.Name()+"$")
	again.Env = append(again.Environ(), mark+"=1")
	if out, err := again.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func TestFullDisk(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	s := startSingle(t, 1)
	harness.Must(t, s.Stop(syscall.SIGTERM))
	saved := filepath.Join(t.TempDir(), "saved")
	harness.Run(t, "cp", "-a", s.State, saved)
	harness.Must(t, syscall.Mount("small", s.State, "tmpfs", 0, "size=80m,mode=700"))
	t.Cleanup(func() { harness.Must(t, syscall.Unmount(s.State, syscall.MNT_DETACH)) })
	harness.Run(t, "cp", "-a", saved+"/.", s.State)
	s.Restart(t)
	s.Run(t, "pause", "--reason", "before the disk filled")

	filler := filepath.Join(s.State, "filler")
	if err := os.WriteFile(filler, make([]byte, 80<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	logs(t, s.Process, "the disk is full")
	logs(t, s.agents[0].process, "out of contact")
	if _, err := harness.Try(harness.Binary(t, "nodecast"), "token", "--state", s.State); err == nil || !strings.Contains(err.Error(), "disk is full") {
		t.Errorf("making a token on a full disk: %v", err)
	}
	_ = s.Stop(syscall.SIGKILL) // it reports the signal
	s.Restart(t)
	if permits, err := harness.Get(s.URL + "/api/v1/permits"); err != nil || !strings.Contains(permits, "before the disk filled") {
		t.Errorf("after a restart on the full disk: %s, %v", permits, err)
	}
	harness.Must(t, os.Remove(filler))
	s.checkCounts(t)
}

// A write can fail although there is room, as under a quota. Here the limit on the size of files does it.
func TestWritesThatFailForAWhile(t *testing.T) {
	s := startSingle(t, 1)
	a := s.agents[0]
	logs(t, a.process, "connected to the fleet")
	limit := func(size uint64) {
		harness.Must(t, unix.Prlimit(s.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	limit(1)
	logs(t, a.process, "out of contact")
	limit(unix.RLIM_INFINITY)
	s.checkCounts(t)
}
