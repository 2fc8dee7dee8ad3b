// Package systemd is the only code that changes the host: it restarts units
// and reboots over D-Bus, and runs the operator's programs. It connects for
// each call, so it outlives a restart of the bus and costs nothing in between.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	manager "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// ErrNotRunning marks a unit that someone else has stopped, or is stopping or starting.
var ErrNotRunning = errors.New("not running")

// ErrNoAnswer marks a call that ended before systemd was told to do anything.
var ErrNoAnswer = errors.New("no answer from systemd")

// Host is this machine.
type Host struct{}

// Restart restarts a running service and waits until it runs again. It never
// starts a stopped one, or replaces a job that someone else has queued.
func (Host) Restart(ctx context.Context, unit string) error {
	conn, err := connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := running(ctx, conn, unit); err != nil {
		return err
	}
	result := make(chan string, 1)
	if _, err := conn.TryRestartUnitContext(ctx, unit, "fail", result); err != nil {
		return fmt.Errorf("restarting %s: %w", unit, err)
	}
	if err := await(ctx, result); err != nil {
		return fmt.Errorf("restarting %s: %w", unit, err)
	}
	return nil
}

// Running returns nil if a unit is active, and ErrNotRunning if it is known not to be.
func (Host) Running(ctx context.Context, unit string) error {
	conn, err := connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return running(ctx, conn, unit)
}

func running(ctx context.Context, conn *manager.Conn, unit string) error {
	p, err := conn.GetUnitPropertyContext(ctx, unit, "ActiveState")
	if err != nil {
		return fmt.Errorf("%w about %s: %w", ErrNoAnswer, unit, err)
	}
	if state := p.Value.Value(); state != "active" && state != "reloading" {
		return fmt.Errorf("%s is %w (%v)", unit, ErrNotRunning, state)
	}
	return nil
}

func connect(ctx context.Context) (*manager.Conn, error) {
	conn, err := manager.NewWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: connecting: %w", ErrNoAnswer, err)
	}
	return conn, nil
}

func await(ctx context.Context, job <-chan string) error {
	select {
	case result := <-job:
		if result != "done" {
			return fmt.Errorf("systemd's job ended as %q", result)
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Reboot asks logind for an orderly reboot, which waits for delay locks.
func (Host) Reboot(ctx context.Context) error {
	const interactive = false
	return login.call(ctx, "org.freedesktop.login1.Manager.Reboot", nil, interactive)
}

// Inhibited returns an error if a program blocks shutdown, or if that cannot
// be known. Whether logind holds root to such locks depends on its version.
func (Host) Inhibited(ctx context.Context) error {
	var locks []inhibitor
	if err := login.call(ctx, "org.freedesktop.login1.Manager.ListInhibitors", &locks); err != nil {
		return fmt.Errorf("listing shutdown inhibitors: %w", err)
	}
	return blocking(locks)
}

type inhibitor struct {
	What, Who, Why, Mode string
	UID, PID             uint32
}

func blocking(locks []inhibitor) error {
	for _, l := range locks {
		if l.Mode != "delay" && slices.Contains(strings.Split(l.What, ":"), "shutdown") {
			return fmt.Errorf("shutdown is inhibited by %q (PID %d): %q", l.Who, l.PID, l.Why)
		}
	}
	return nil
}

// FailedUnits counts the units in the failed state.
func FailedUnits(ctx context.Context) (int, error) {
	var n uint32
	err := system.call(ctx, "org.freedesktop.DBus.Properties.Get", &n, "org.freedesktop.systemd1.Manager", "NFailedUnits")
	return int(n), err
}

// service is a program on the system bus, for the calls that go-systemd lacks or whose errors it drops.
type service struct {
	name string
	path dbus.ObjectPath
}

var (
	system = service{"org.freedesktop.systemd1", "/org/freedesktop/systemd1"}
	login  = service{"org.freedesktop.login1", "/org/freedesktop/login1"}
)

// call stores a method's result in out, unless that is nil.
func (s service) call(ctx context.Context, method string, out any, args ...any) error {
	conn, err := dbus.ConnectSystemBus(dbus.WithContext(ctx))
	if err != nil {
		return fmt.Errorf("connecting to D-Bus: %w", err)
	}
	defer func() { _ = conn.Close() }() // the call has its answer
	call := conn.Object(s.name, s.path).CallWithContext(ctx, method, 0, args...)
	if out == nil {
		return call.Err
	}
	return call.Store(out)
}
