package systemd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	manager "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// hookUnitVariable is set by the shipped unit to the name of a transient
// service. The operator's programs then run as that service, free of the
// agent's sandbox and of its protection from the OOM killer.
const hookUnitVariable = "NODECAST_HOOK_UNIT"

// grace is how long a program has to end once told to.
const grace = 5 * time.Second

// Run runs one of the operator's programs, with more environment variables,
// until it ends or ctx does. No shell reads the arguments.
func (Host) Run(ctx context.Context, argv, env []string) error {
	if unit := os.Getenv(hookUnitVariable); unit != "" {
		return runAsUnit(ctx, unit, argv, env)
	}
	return runAsChild(ctx, argv, env)
}

func runAsChild(ctx context.Context, argv, env []string) error {
	// The kernel sends Pdeathsig when the starting thread ends, so that thread must stay.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var output tail
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "NOTIFY_SOCKET=") || strings.HasPrefix(v, "WATCHDOG_")
	}), env...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, grace
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	switch last := bytes.TrimSpace(output); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay): // it passed, and left a daemon holding its output
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s: %w", argv[0], context.Cause(ctx))
	case len(last) > 0:
		return fmt.Errorf("%s: %w: %q", argv[0], err, last)
	}
	return fmt.Errorf("%s: %w", argv[0], err)
}

// tail keeps the end of a program's output, which is where it says what went wrong.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 200 // bytes: what an audit entry has room for
	*t = append(*t, p...)
	*t = slices.Delete(*t, 0, max(0, len(*t)-keep))
	return len(p), nil
}

func runAsUnit(ctx context.Context, unit string, argv, env []string) error {
	// The connection outlives ctx by enough to stop the unit.
	linger, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(2*grace, disconnect) })()
	conn, err := connect(linger)
	if err != nil {
		return err
	}
	defer conn.Close()
	// An agent that was killed may have left one running.
	if err := stop(linger, conn, unit); err != nil {
		return err
	}
	literal := slices.Clone(argv)
	for i, arg := range literal[1:] {
		literal[i+1] = strings.ReplaceAll(arg, "$", "$$")
	}
	properties := []manager.Property{
		manager.PropDescription("nodecast runs " + argv[0]),
		manager.PropType("oneshot"),
		manager.PropExecStart(literal, false),
		{Name: "Environment", Value: dbus.MakeVariant(env)},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
		{Name: "TimeoutStopUSec", Value: dbus.MakeVariant(uint64(grace.Microseconds()))},
		{Name: "User", Value: dbus.MakeVariant("root")}, // which sets HOME, where kubectl and the like look
	}
	if deadline, ok := ctx.Deadline(); ok {
		limit := time.Until(deadline) + grace // for when the agent is not there to stop it
		properties = append(properties, manager.Property{Name: "TimeoutStartUSec", Value: dbus.MakeVariant(uint64(limit.Microseconds()))})
	}
	result := make(chan string, 1)
	if _, err := conn.StartTransientUnitContext(ctx, unit, "fail", properties, result); err != nil {
		return errors.Join(fmt.Errorf("starting %s as %s: %w", argv[0], unit, err), stop(linger, conn, unit))
	}
	if err := await(ctx, result); err != nil {
		return errors.Join(fmt.Errorf("%s: %w; see journalctl -u %s", argv[0], err, unit), stop(linger, conn, unit))
	}
	return nil
}

func stop(ctx context.Context, conn *manager.Conn, unit string) error {
	result := make(chan string, 1)
	_, err := conn.StopUnitContext(ctx, unit, "replace", result)
	if refusal, ok := errors.AsType[dbus.Error](err); ok && refusal.Name == "org.freedesktop.systemd1.NoSuchUnit" {
		return nil
	}
	if err == nil {
		err = await(ctx, result)
	}
	if err != nil {
		return fmt.Errorf("stopping %s: %w", unit, err)
	}
	return nil
}
