package service

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/agent/internal/config"
	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/history"
	"github.com/nodecast/nodecast/agent/internal/probe"
	"github.com/nodecast/nodecast/agent/internal/systemd"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/common/wire"
)

const (
	// saveEvery is the most history that a crash loses.
	saveEvery = 15 * time.Minute
	// profileEvery lets an aggregator that has lost a node's labels learn them again.
	profileEvery = time.Hour
	// remindEvery keeps a failing source from filling the log.
	remindEvery = 24 * time.Hour
)

// monitor turns samples into findings and reports. Its methods are safe from
// any goroutine, and none waits for the disk or the network while it holds the lock.
type monitor struct {
	roots       probe.Roots
	clock       func() (time.Time, time.Duration)
	out         *outbox
	log         zerolog.Logger
	observeOnly string
	testify     func(hint.State, *signal.Values) *wire.Witness // nil without gossip

	mu       sync.Mutex
	cfg      config.Config
	probe    *probe.Probe
	history  *history.History
	life     *history.Life // the mark on disk, or on its way there
	stopping bool
	last     *probe.Sample
	look     finding.Look
	means    means
	labels   []wire.Label             // as last reported
	toldAt   map[string]time.Duration // when each failing source was last logged
	problem  string
	// When each is next due, by uptime.
	nextReport, nextProfile, nextSave time.Duration
}

func newMonitor(dir string, roots probe.Roots, clock func() (time.Time, time.Duration), out *outbox, log zerolog.Logger) *monitor {
	m := &monitor{roots: roots, clock: clock, out: out, log: log, observeOnly: roots.ObserveOnly(), toldAt: map[string]time.Duration{}}
	var err error
	if m.history, err = history.Load(dir); err != nil {
		log.Error().Err(err).Msg("the history cannot be read; learning this host afresh")
	}
	if m.life, err = history.LastLife(dir); err != nil {
		log.Error().Err(err).Msg("how the last run ended is unknown")
	}
	if !roots.Redirected() {
		now, uptime := clock()
		m.life.Corroborate(probe.BootID(roots), now.Add(-uptime))
	}
	if m.observeOnly != "" {
		log.Info().Msg("only observing: " + m.observeOnly)
	}
	return m
}

func probeOptions(cfg config.Config, roots probe.Roots, counter *probe.SyscallCounter) probe.Options {
	opt := probe.Options{
		Roots: roots, Clock: probe.SystemClock, Patience: probe.Patience, Syscalls: counter,
		Textfile: cfg.Signals.Textfile, Mounts: cfg.Signals.Mounts, IgnoreMounts: cfg.Signals.IgnoreMounts,
	}
	if !roots.Redirected() {
		opt.FailedUnits = systemd.FailedUnits
	}
	return opt
}

// configure must be called before the first sample.
func (m *monitor) configure(cfg config.Config, counter *probe.SyscallCounter) {
	m.mu.Lock()
	defer m.mu.Unlock()
	opt := probeOptions(cfg, m.roots, counter)
	opt.Clock = m.clock
	if m.probe == nil {
		opt.LogFrom = m.life.LogFrom(probe.BootID(m.roots))
		m.probe = probe.New(opt)
	} else {
		m.probe.Reconfigure(opt)
	}
	if cfg.ReportInterval != m.cfg.ReportInterval || !slices.Equal(probe.Labels(m.roots, cfg.Labels), m.labels) {
		m.nextReport, m.nextProfile = 0, 0
	}
	m.cfg = cfg
}

// sample looks at the host, and reports if that is due or anything has changed.
func (m *monitor) sample(ctx context.Context, thorough bool) finding.Look {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.look
	// While memory is running out, the culprit is worth a scan of the cgroups each time.
	s := m.probe.Sample(ctx, thorough || before.Find(finding.Resource{Kind: finding.Memory}).State.Alarm())
	m.look = m.history.Observe(s)
	m.look.ObserveOnly = m.observeOnly
	m.logFaults(s.Uptime)

	var p parcel
	if m.last == nil || s.Boot != m.last.Boot {
		if event, ok := m.life.BootEvent(s.Boot, s.Time.Add(-s.Uptime)); ok {
			p.events = append(p.events, event)
			if event.Kind == wire.EventUncleanBoot {
				m.log.Warn().Msg(event.Detail)
			}
		}
		m.nextReport, m.nextProfile, m.nextSave = 0, 0, s.Uptime+saveEvery
		p.life = m.mark(s, false)
	}
	if s.OOM != "" {
		m.log.Warn().Str("kernel", s.OOM).Msg("the host ran out of memory")
		p.events, p.life = append(p.events, wire.Event{Kind: wire.EventOOM, Time: wire.At(s.Time), Detail: s.OOM}), m.mark(s, false)
	}
	m.means.add(s, m.last)
	m.last = s
	changed := m.noteChange(before.Worst(), m.look.Worst())
	// Half an interval's grace keeps a tick that is a little early from putting the report off.
	if changed || len(p.events) > 0 || s.Uptime+m.cfg.SampleInterval.Duration/2 >= m.nextReport {
		if s.Uptime >= m.nextSave {
			p.history, m.nextSave = m.encodeHistory(), s.Uptime+saveEvery
		}
		m.post(p)
	}
	return m.look
}

// mark gives the mark to leave on disk, which is nil while the boot is unknown.
func (m *monitor) mark(s *probe.Sample, stopped bool) *history.Life {
	if s.Boot == "" {
		return nil
	}
	m.life = &history.Life{Boot: s.Boot, Stopped: stopped || m.stopping, LogNext: s.LogNext}
	return m.life
}

func (m *monitor) encodeHistory() []byte {
	data, err := m.history.Encode()
	if err != nil {
		m.log.Error().Err(err).Msg("the history cannot be saved")
	}
	return data
}

// noteChange logs a change of outlook, and reports whether there was one.
func (m *monitor) noteChange(before, now finding.Finding) bool {
	if now.State == before.State && (!now.State.Alarm() || now.Resource == before.Resource && now.Culprit.String() == before.Culprit.String()) {
		return false
	}
	level := zerolog.InfoLevel
	if now.State.Alarm() {
		level = zerolog.WarnLevel
	}
	m.log.WithLevel(level).Stringer("state", now.State).Msg(now.Reason)
	return true
}

// logFaults tells of the sources that fail, but not of those that the host lacks.
func (m *monitor) logFaults(now time.Duration) {
	for _, source := range m.probe.Sources() {
		if source.Err == nil || source.Lacking() {
			continue
		}
		if at, told := m.toldAt[source.Name]; !told || now-at >= remindEvery {
			m.toldAt[source.Name] = now
			m.log.Warn().Err(source.Err).Str("source", source.Name).Msg("signals are missing; `nodecast-agent check` says more")
		}
	}
}

// post adds a report to a parcel, and hands it to the outbox.
func (m *monitor) post(p parcel) {
	s := m.last
	now, _ := m.clock()
	p.report = &wire.Report{Boot: s.Boot, Time: wire.At(now), Signals: m.means.take(s), Extra: slices.Clone(s.Extra), Hint: hintOf(m.look.Worst(), m.history.Forecasts())}
	setState(&p.report.Signals, p.report.Hint.State)
	if m.testify != nil {
		p.report.Witness = m.testify(p.report.Hint.State, &p.report.Signals)
	}
	if s.Uptime >= m.nextProfile {
		m.labels, m.nextProfile = probe.Labels(m.roots, m.cfg.Labels), s.Uptime+profileEvery
		p.report.Profile = &wire.Profile{Labels: slices.Clone(m.labels), Agent: cli.Version(), Interval: uint32(max(m.cfg.ReportInterval.Seconds(), 1))}
	}
	m.nextReport = s.Uptime + m.cfg.ReportInterval.Duration
	m.out.post(p)
}

// introduce reports at once, with the node's labels.
func (m *monitor) introduce() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.nextProfile = 0
	m.post(parcel{})
}

// await calls post under the lock, and waits until the outbox has dealt with the parcel that carries done.
func (m *monitor) await(post func(done chan error)) error {
	done := make(chan error, 1)
	m.mu.Lock()
	post(done)
	m.mu.Unlock()
	return <-done
}

// emit reports an event at once, and returns when it is spooled.
func (m *monitor) emit(event wire.Event) error {
	return m.await(func(done chan error) {
		if event.Action != nil && event.Action.Outcome == wire.OutcomeHelped {
			m.history.Rejuvenated()
		}
		m.post(parcel{events: []wire.Event{event}, done: done})
	})
}

// markStopped records that the agent is stopping on purpose. It comes first in
// a shutdown, which may be cut short, so that the next boot is not taken for a crash.
func (m *monitor) markStopped() {
	_ = m.await(func(done chan error) { // the outbox has logged any fault
		m.stopping = true
		m.out.post(parcel{life: m.mark(m.last, true), done: done})
	})
}

// stop sends the last report and saves the history.
func (m *monitor) stop() {
	_ = m.await(func(done chan error) { // the outbox has logged any fault
		now, _ := m.clock()
		m.post(parcel{events: []wire.Event{{Kind: wire.EventStop, Time: wire.At(now)}}, history: m.encodeHistory(), done: done})
		m.probe.Close()
	})
}

func (m *monitor) setProblem(problem string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.problem = problem
}

func (m *monitor) status() *Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	st := newStatus(m.look, m.history)
	if m.last != nil {
		st.Signals = m.last.Signals
	}
	st.Problems = slices.DeleteFunc([]string{m.problem, m.out.problem()}, func(p string) bool { return p == "" })
	return st
}
