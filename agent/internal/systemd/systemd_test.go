package systemd

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestOnlyBlockingShutdownLocksInhibit(t *testing.T) {
	harmless := []inhibitor{{What: "shutdown", Mode: "delay"}, {What: "sleep:idle", Mode: "block"}}
	if err := blocking(harmless); err != nil {
		t.Error(err)
	}
	for _, mode := range []string{"block", "block-weak"} {
		err := blocking(append(harmless, inhibitor{What: "sleep:shutdown", Who: "backup", Mode: mode}))
		if err == nil || !strings.Contains(err.Error(), "backup") {
			t.Errorf("%s: %v", mode, err)
		}
	}
}

func TestNoShellReadsArgumentsOrEnvironment(t *testing.T) {
	const text = "$(echo x); `echo y` $HOME"
	err := runAsChild(t.Context(), []string{"/bin/sh", "-c", `[ "$1" = "$UNIT" ] && printf %s "$1"; exit 3`, "sh", text}, []string{"UNIT=" + text})
	if err == nil || !strings.Contains(err.Error(), text) || !strings.Contains(err.Error(), "status 3") {
		t.Errorf("got %v", err)
	}
}

func TestAMissingProgramIsAFailure(t *testing.T) {
	if runAsChild(t.Context(), []string{filepath.Join(t.TempDir(), "missing")}, nil) == nil {
		t.Error("it passed")
	}
}

func TestOutputIsBounded(t *testing.T) {
	err := runAsChild(t.Context(), []string{"/bin/sh", "-c", "seq 50000; exit 1"}, nil)
	if err == nil || len(err.Error()) > 400 || !strings.Contains(err.Error(), "50000") {
		t.Errorf("got %.500v", err)
	}
}

func TestATimeoutEndsTheProgramsChildren(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	result, late := make(chan error), errors.New("timed out")
	go func() { result <- runAsChild(ctx, []string{"/bin/sh", "-c", `sleep 3600 >"$0" & wait`, fifo}, nil) }()
	child, err := os.Open(fifo) // returns once the child is running
	if err != nil {
		t.Fatal(err)
	}
	cancel(late)
	if err := <-result; !errors.Is(err, late) {
		t.Errorf("got %v", err)
	}
	_, err = io.ReadAll(child) // returns once the child has ended
	if err := errors.Join(err, child.Close()); err != nil {
		t.Error(err)
	}
}
