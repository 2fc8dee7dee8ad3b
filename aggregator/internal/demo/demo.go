package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/models/sim"
)

const (
	historyDays = 24             // enough failures for MING to stand its trial, and ending while several nodes are in trouble
	futureDays  = 30             // after which the simulated nodes stay healthy
	chartedSpan = 26 * time.Hour // reported more densely, since the dashboard draws it
	stopGrace   = 10 * time.Second
)

// Demo is one run. All its state is in a temporary folder, and its agent only observes.
type Demo struct {
	Aggregator, Agent string // paths of the programs
	Listen            string
	Nodes             int
	Out, Log          io.Writer

	dir      string
	services *errgroup.Group
}

// Run shows the ranking, then keeps the fleet reporting until ctx ends.
func (d *Demo) Run(ctx context.Context) (err error) {
	if d.dir, err = os.MkdirTemp("", "nodecast-demo-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.dir)) }()
	var running context.Context
	d.services, running = errgroup.WithContext(ctx)
	d.services.Go(func() error { return d.show(running) })
	if err := d.services.Wait(); ctx.Err() == nil {
		return err
	}
	d.say("Stopped.")
	return nil
}

func (d *Demo) say(format string, args ...any) {
	_, _ = fmt.Fprintf(d.Log, format+"\n", args...) // there is nowhere left to report it
}

func (d *Demo) show(ctx context.Context) error {
	state := filepath.Join(d.dir, "aggregator")
	d.say("Starting the aggregator and this host's agent.")
	url, err := d.startAggregator(ctx, state)
	if err != nil {
		return err
	}
	if err := d.startAgent(ctx, state); err != nil {
		return err
	}

	d.say("Sending %d days of history from %d simulated nodes over NATS.", historyDays, d.Nodes)
	publisher, err := broker.NewPublisher(ctx, state, 2)
	if err != nil {
		return err
	}
	defer publisher.Close()
	start := time.Now().Add(-historyDays * 24 * time.Hour).Truncate(time.Second)
	fleet := newFleet(sim.New(sim.Config{Nodes: d.Nodes, Start: start, Days: historyDays + futureDays, Seed: 1}), publisher)
	for t, every := start, time.Hour; time.Since(t) > time.Minute; t = t.Add(every) {
		if time.Since(t) < chartedSpan {
			every = 2 * sampleEvery
		}
		if err := fleet.report(ctx, t, every); err != nil {
			return err
		}
	}
	if err := errors.Join(fleet.report(ctx, time.Now(), time.Minute), publisher.Flush(ctx)); err != nil {
		return err
	}

	d.say("Training.\n")
	for _, args := range [][]string{{"models", "train"}, {"rank", "--limit", "15"}} {
		if err := d.command(ctx, d.Out, d.Aggregator, append(args, "--state", state)...); err != nil {
			return err
		}
	}
	d.say("\nThe sim-* nodes are simulated; %s is this machine.\n\n  Dashboard:  %s\n  Commands:   export NODECAST_STATE=%s; %s groups\n\nCtrl-C stops everything.",
		thisHost, url, state, d.Aggregator)
	for ticks := time.Tick(time.Minute); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case now := <-ticks:
			if err := fleet.report(ctx, now, time.Minute); err != nil {
				return err
			}
		}
	}
}

func (d *Demo) startAggregator(ctx context.Context, state string) (url string, err error) {
	d.service(ctx, d.Aggregator, "serve", "--state", state, "--listen", d.Listen, "--nats-listen", "127.0.0.1:0", "--config", os.DevNull)
	for {
		if endpoint, err := client.Local(state); err == nil {
			return endpoint.URL, nil
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

const thisHost = "this-host"

func (d *Demo) startAgent(ctx context.Context, aggregatorState string) error {
	var token strings.Builder
	if err := d.command(ctx, &token, d.Aggregator, "token", "--state", aggregatorState); err != nil {
		return err
	}
	state := filepath.Join(d.dir, "agent")
	join := child(ctx, d.Agent, "join", "-", "--state", state, "--name", thisHost)
	join.Stdin = strings.NewReader(token.String())
	if out, err := join.CombinedOutput(); err != nil {
		return fmt.Errorf("enrolling this host: %w\n%s", err, out)
	}
	// An installed agent's configuration may allow it to act, so this one reads none.
	d.service(ctx, d.Agent, "run", "--state", state, "--config", os.DevNull)
	return nil
}

// child is a program that stops with ctx or with the demo, and not by the terminal's Ctrl-C.
func child(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, stopGrace
	return cmd
}

// command runs a program to its end. Its progress goes through a pipe, since
// outside the terminal's process group it may not write there itself.
func (d *Demo) command(ctx context.Context, out io.Writer, program string, args ...string) error {
	cmd := child(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = io.MultiWriter(out), io.MultiWriter(d.Log)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s %s: %w", filepath.Base(program), args[0], err)
	}
	return nil
}

// service runs a program until ctx ends. If it ends sooner, so does the demo, with its log.
func (d *Demo) service(ctx context.Context, program string, args ...string) {
	d.services.Go(func() error {
		out, err := child(ctx, program, args...).CombinedOutput()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return errors.Join(fmt.Errorf("%s %s ended early:\n%s", filepath.Base(program), args[0], bytes.TrimSpace(out)), err)
	})
}
