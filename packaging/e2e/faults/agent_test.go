//go:build e2e

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/agent/hosttest"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const tick = 500 * time.Millisecond

// The hooks record when the node is out of service. The command mends its leak.
const agentConfig = `
sample_interval = "500ms"
report_interval = "500ms"
[labels]
rack = "agents"
[rejuvenation]
before = ["/bin/sh", "-c", "echo out agents $NODECAST_NODE >>%[1]s"]
command = ["/bin/sh", "-c", "touch %[2]s; sleep 2"]
after = ["/bin/sh", "-c", "echo back agents $NODECAST_NODE >>%[1]s"]
notice = "0s"
settle = "0s"
cooldown = "1s"
`

// agent is the real agent on a made-up host, which leaks until it is rejuvenated.
type agent struct {
	member
	state string
	mu    sync.Mutex
	host  *hosttest.Host
}

func startAgent(t *testing.T, name, serviceLog string, token func(*cable) *wire.Token) *agent {
	a, program := &agent{state: filepath.Join(t.TempDir(), "state"), host: hosttest.New(t)}, harness.Binary(t, "nodecast-agent")
	text, err := token(&a.cable).Text()
	harness.Must(t, err)
	harness.Run(t, program, "join", text, "--state", a.state, "--name", name)
	config := harness.WriteFile(t, a.state+".toml", fmt.Sprintf(agentConfig, serviceLog, a.state+".mended"))
	a.launch(name, func() *harness.Process {
		return harness.Start(t, a.host.Env(), program, "run", "--state", a.state, "--config", config)
	})
	var living sync.WaitGroup
	t.Cleanup(living.Wait)
	living.Go(func() {
		for last, ticks := time.Now(), time.Tick(tick); t.Context().Err() == nil; {
			now := <-ticks
			a.live(now.Sub(last))
			last = now
		}
	})
	return a
}

func (a *agent) live(elapsed time.Duration) {
	const unit, floor = "web.service", 64 * hosttest.MiB
	a.mu.Lock()
	defer a.mu.Unlock()
	h := a.host
	if _, err := os.Stat(a.state + ".mended"); err == nil {
		h.Units[unit] = floor
	} else {
		left := h.Total - h.Other - h.Slab - h.Units[unit]
		h.Units[unit] += min(left/100, left-floor)
	}
	h.Advance(elapsed)
}

// crash is a true failure: the host goes down under its agent.
func (a *agent) crash(t *testing.T) {
	a.suffer(t, kill, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.host.Reboot()
	})
}

// lastSpooled reads the newest report in the spool. An agent numbers its reports
// from 1 throughout a boot, so its Seq is how many ever reached the spool.
func (a *agent) lastSpooled() (r wire.Report, err error) {
	segments, err := filepath.Glob(filepath.Join(a.state, "spool", "0*"))
	if len(segments) == 0 {
		return r, errors.Join(errors.New(a.name+" has no spool"), err)
	}
	rest, err := os.ReadFile(segments[len(segments)-1])
	var last []byte
	for err == nil && len(rest) > 0 {
		last, rest, err = durable.NextRecord(rest)
	}
	return r, errors.Join(err, wire.DecodeReport(last, &r))
}

type node struct {
	Reports struct {
		Counted, Seq uint64
		Epoch        uint64 `json:",string"`
	}
}

// counted checks an aggregator's count of a node's reports.
func counted(url, name string, epoch, want uint64) error {
	n, err := harness.GetJSON[node](url + "/api/v1/nodes/" + name)
	if got := n.Reports; err == nil && (got.Counted != want || got.Seq != want || got.Epoch != epoch) {
		err = fmt.Errorf("%s sent %d reports in epoch %d, and %s has %+v", name, want, epoch, url, got)
	}
	return err
}

// finish lets the agent empty its spool, stops it, and returns its last report.
func (a *agent) finish(t *testing.T, url string) wire.Report {
	t.Helper()
	var backlog wire.Report
	harness.Eventually(t, patience, func() (err error) {
		backlog, err = a.lastSpooled()
		return err
	})
	harness.Eventually(t, patience, func() error {
		n, err := harness.GetJSON[node](url + "/api/v1/nodes/" + a.name)
		if err == nil && n.Reports.Seq <= backlog.Seq {
			err = fmt.Errorf("%s has not caught up: %+v of %d", a.name, n.Reports, backlog.Seq)
		}
		return err
	})
	harness.Must(t, a.process.Stop(syscall.SIGTERM))
	last, err := a.lastSpooled()
	harness.Must(t, err)
	return last
}
