//go:build e2e

// Package permits runs 200 real agents, on made-up hosts, against one real aggregator.
package permits

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/agent/hosttest"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const (
	nodes, racks          = 200, 10
	fleetLimit, rackLimit = 12, 2
	sample                = 2 * time.Second
	patience              = 15 * time.Minute
)

// The rack's limit comes from its percent, and the fleet's from its count.
const aggregatorConfig = `
[permits]
retry = "1s"
fleet = {count = 12, percent = 10}
groups.rack = {count = 5, percent = 10}
`

// The hooks append to one file, whose order shows who was out of service together.
// The command asks the test to free the memory, and waits until it has.
const agentConfig = `
sample_interval = "2s"
[labels]
rack = %[1]q
[rejuvenation]
before = ["/bin/sh", "-c", "echo out %[1]s $NODECAST_NODE >>%[2]s"]
command = ["/bin/sh", "-c", "touch %[3]s; until [ -e %[3]s.done ]; do sleep 1; done"]
after = ["/bin/sh", "-c", "echo back %[1]s $NODECAST_NODE >>%[2]s"]
notice = "0s"
settle = "0s"
cooldown = "1s"
`

type host struct {
	*hosttest.Host
	asked  string // the file that the command makes
	healed bool
}

// tick leaks a fiftieth of what is left, down to a floor, until the command has run.
func (h *host) tick(elapsed time.Duration) error {
	const unit, floor = "web.service", 64 * hosttest.MiB
	if _, err := os.Stat(h.asked); err == nil && !h.healed {
		h.healed, h.Units[unit] = true, floor
		h.Advance(elapsed)
		return os.WriteFile(h.asked+".done", nil, 0o600)
	}
	if !h.healed {
		left := h.Total - h.Other - h.Slab - h.Units[unit]
		h.Units[unit] += min(left/50, left-floor)
	}
	h.Advance(elapsed)
	return nil
}

// tally is what the hooks have recorded.
type tally struct {
	out, back, mostInFleet, mostInRack int
}

func count(log string) (t tally, err error) {
	text, err := os.ReadFile(log)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	inRack := map[string]int{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); fields[0] == "out" {
			t.out++
			inRack[fields[1]]++
			t.mostInFleet, t.mostInRack = max(t.mostInFleet, t.out-t.back), max(t.mostInRack, inRack[fields[1]])
		} else {
			t.back++
			inRack[fields[1]]--
		}
	}
	return t, err
}

func TestTwoHundredLeakAtOnceAcrossARestart(t *testing.T) {
	dir := t.TempDir()
	log := filepath.Join(dir, "hooks")
	aggregator := harness.Serve(t, "--config", harness.WriteFile(t, filepath.Join(dir, "nodecast.toml"), aggregatorConfig))
	agent, token := harness.Binary(t, "nodecast-agent"), strings.TrimSpace(aggregator.Run(t, "token"))
	hosts := make([]*host, nodes)
	for i := range hosts {
		name := fmt.Sprintf("node%03d", i)
		state := filepath.Join(dir, name)
		hosts[i] = &host{Host: hosttest.New(t), asked: state + ".asked"}
		config := harness.WriteFile(t, state+".toml", fmt.Sprintf(agentConfig, fmt.Sprint("r", i%racks), log, hosts[i].asked))
		harness.Run(t, agent, "join", token, "--state", state, "--name", name)
		harness.Start(t, hosts[i].Env(), agent, "run", "--state", state, "--config", config)
	}

	var leaking sync.WaitGroup
	t.Cleanup(leaking.Wait)
	leaking.Go(func() {
		for last, ticks := time.Now(), time.Tick(sample); t.Context().Err() == nil; {
			now := <-ticks
			for _, h := range hosts {
				if err := h.tick(now.Sub(last)); err != nil {
					t.Error(err)
				}
			}
			last = now
		}
	})
	healed := func(want int) {
		harness.Eventually(t, patience, func() error {
			n := 0
			for _, h := range hosts {
				if _, err := os.Stat(h.asked + ".done"); err == nil {
					n++
				}
			}
			if n < want {
				return fmt.Errorf("%d of %d hosts are healed", n, want)
			}
			return nil
		})
	}

	healed(nodes / 3)
	_ = aggregator.Stop(syscall.SIGKILL) // it reports the signal
	aggregator.Restart(t)
	healed(nodes)
	harness.Eventually(t, patience, func() error {
		helped := strings.Count(aggregator.Run(t, "actions", "--limit", "10000", "--format", "csv"), ",helped,")
		if held := strings.Count(aggregator.Run(t, "permits", "--format", "csv"), "node"); helped != nodes || held != 1 {
			time.Sleep(sample)
			return fmt.Errorf("the audit trail has %d remedies that helped, and %d permits are held", helped, held-1)
		}
		return nil
	})
	got, err := count(log)
	harness.Must(t, err)
	t.Logf("%+v", got)
	if got.mostInFleet > fleetLimit || got.mostInRack > rackLimit || got.out != got.back {
		t.Errorf("want at most %d out of the fleet and %d of a rack, and all back", fleetLimit, rackLimit)
	}
	if got.mostInFleet <= rackLimit {
		t.Error("racks were never healed side by side")
	}
}
