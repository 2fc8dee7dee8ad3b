// Package service is the running agent. It samples the host, has the history
// judge each sample, reports, and hands findings to the code that acts. It also
// answers `status` and `check`.
package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/agent/internal/config"
	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/gossip"
	"github.com/nodecast/nodecast/agent/internal/probe"
	"github.com/nodecast/nodecast/agent/internal/rejuvenate"
	"github.com/nodecast/nodecast/agent/internal/uplink"
	"github.com/nodecast/nodecast/common/bus"
)

const (
	// flushWait is how long a stopping agent waits for its last reports to be
	// acknowledged. They are spooled either way.
	flushWait = 3 * time.Second
	// settleAfter is when start-up is over: connected, and the first reports sent.
	settleAfter = 10 * time.Second
	// socketRetry is how soon the status socket appears once a full disk has room for it.
	socketRetry = 2 * time.Second
)

// Options say where the agent's files are.
type Options struct {
	State  string
	Config string // empty for the default file, if there is one
	Roots  probe.Roots
	Log    zerolog.Logger
	Reload <-chan os.Signal
	// Settled, if set, is called once start-up is over.
	Settled func()
}

// service wires the parts together. Its fields belong to the goroutine of Run.
type service struct {
	Options
	cfg         config.Config
	monitor     *monitor
	uplink      *uplink.Uplink
	gossip      *gossip.Gossip
	rejuvenator *rejuvenate.Runner
	metrics     *metricsServer
	stopCounter func()
}

// Run is the agent, until ctx ends.
func Run(ctx context.Context, opt Options) (err error) {
	s := &service{Options: opt, stopCounter: func() {}}
	if s.cfg, err = config.Load(opt.Config); err != nil {
		return err
	}
	dir, err := claim(opt.State)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	if s.uplink, err = uplink.Open(opt.State, opt.Log); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.uplink.Close()) }()

	out := newOutbox(opt.State, s.uplink.Send, opt.Log)
	s.monitor = newMonitor(opt.State, opt.Roots, probe.SystemClock, out, opt.Log)
	s.gossip = gossip.New(s.uplink, opt.Log)
	s.monitor.testify = s.gossip.Testify
	s.rejuvenator = rejuvenate.New(s.cfg.Rejuvenation, rejuvenate.Deps{
		State: opt.State, Uplink: s.uplink, Log: opt.Log, Emit: s.monitor.emit,
		Look:  func(ctx context.Context) (finding.Look, error) { return s.monitor.sample(ctx, true), ctx.Err() },
		Holds: func(c finding.Culprit) (float64, error) { return probe.Holds(ctx, opt.Roots, c) },
	})
	if s.metrics, err = serveMetrics(s.cfg.Metrics.Listen, s.status, opt.Log); err != nil {
		return err
	}
	defer func() { s.metrics.close() }()
	socket, err := listenStatus(dir)
	if err != nil {
		s.Log.Error().Err(err).Msg("`nodecast-agent status` cannot reach the service for now; still watching the host")
	}

	// The uplink and the outbox outlive ctx, to carry the last report.
	linkCtx, stopLink := context.WithCancel(context.WithoutCancel(ctx))
	var link, parts sync.WaitGroup
	link.Go(func() { s.uplink.Run(linkCtx) })
	link.Go(func() { out.run(linkCtx) })
	s.configure(ctx)
	s.Log.Info().Str("state", opt.State).Bool("joined", s.uplink.Status().Joined).Msg("watching this host")
	s.tick(ctx)
	parts.Go(func() { s.rejuvenator.Run(ctx) })
	parts.Go(func() { s.gossip.Run(ctx) })
	parts.Go(func() {
		for socket == nil && bus.Sleep(ctx, socketRetry) {
			socket, _ = listenStatus(dir) // the fault has been logged
		}
		if socket != nil {
			serveStatus(ctx, socket, s.status, opt.Log)
		}
	})
	s.notify(daemon.SdNotifyReady)

	s.loop(ctx)

	s.notify(daemon.SdNotifyStopping)
	s.stopCounter()
	s.monitor.markStopped()
	parts.Wait()
	s.monitor.stop()
	flushCtx, cancel := context.WithTimeout(linkCtx, flushWait)
	defer cancel()
	if err := s.uplink.Flush(flushCtx); err != nil && s.uplink.Status().Joined {
		s.Log.Info().Err(err).Msg("the last reports stay in the spool")
	}
	stopLink()
	link.Wait()
	s.Log.Info().Msg("stopped")
	return nil
}

// loop samples, and pets the watchdog. Sharing a goroutine, the second stops if the first hangs.
func (s *service) loop(ctx context.Context) {
	samples := time.NewTicker(s.cfg.SampleInterval.Duration)
	defer samples.Stop()
	var watchdog <-chan time.Time
	if limit, err := daemon.SdWatchdogEnabled(false); err != nil {
		s.Log.Warn().Err(err).Msg("systemd's watchdog settings cannot be read")
	} else if limit > 0 {
		watchdog = time.Tick(limit / 3)
	}
	settled := time.After(settleAfter)
	for {
		select {
		case <-ctx.Done():
			return
		case <-samples.C:
			s.tick(ctx)
		case <-watchdog:
			s.notify(daemon.SdNotifyWatchdog)
		case <-settled:
			if s.Settled != nil {
				s.Settled()
			}
		case <-s.uplink.Joins():
			s.monitor.introduce()
		case <-s.Reload:
			s.notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
			before := s.cfg.SampleInterval
			s.monitor.setProblem(s.reload(ctx))
			if s.cfg.SampleInterval != before {
				samples.Reset(s.cfg.SampleInterval.Duration)
			}
			s.notify(daemon.SdNotifyReady)
		}
	}
}

func (s *service) tick(ctx context.Context) {
	s.rejuvenator.Observe(s.monitor.sample(ctx, false))
}

// reload applies the config file whole, or not at all. It returns what a person should know.
func (s *service) reload(ctx context.Context) (problem string) {
	cfg, err := config.Load(s.Config)
	if err == nil && cfg.Metrics != s.cfg.Metrics {
		s.metrics.close() // the new address may overlap the old
		if s.metrics, err = serveMetrics(cfg.Metrics.Listen, s.status, s.Log); err != nil {
			var again error
			s.metrics, again = serveMetrics(s.cfg.Metrics.Listen, s.status, s.Log)
			err = errors.Join(err, again)
		}
	}
	if err != nil {
		s.Log.Error().Err(err).Msg("keeping the old configuration")
		return fmt.Sprintf("the last reload failed, so the old configuration holds: %v", err)
	}
	s.cfg = cfg
	s.configure(ctx)
	s.rejuvenator.Reload(cfg.Rejuvenation)
	s.Log.Info().Msg("configuration reloaded")
	return ""
}

func (s *service) configure(ctx context.Context) {
	s.stopCounter()
	var counter *probe.SyscallCounter
	if s.cfg.Signals.Syscalls {
		counter = probe.NewSyscallCounter(s.Roots)
		counting, stop := context.WithCancel(ctx)
		s.stopCounter = stop
		go counter.Run(counting)
	}
	s.monitor.configure(s.cfg, counter)
	s.gossip.Configure(s.cfg)
}

func (s *service) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		s.Log.Warn().Err(err).Msg("systemd cannot be notified")
	}
}

// status is safe from any goroutine.
func (s *service) status() *Status {
	st := s.monitor.status()
	st.Running, st.Link, st.Acting = true, s.uplink.Status(), s.rejuvenator.Status()
	st.Gossip = s.gossip.Status()
	return st
}
