//go:build e2e

package gossip_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const silentAfter = 10 * time.Second

var peerCount = regexp.MustCompile(`(\d+) of (\d+) peers answer in rack`)

func (n *node) await(t *testing.T, check func(status string) error) {
	t.Helper()
	harness.Eventually(t, patience, func() error {
		status, err := harness.Try(harness.Binary(t, "nodecast-agent"), "status", "--state", n.state, "--config", n.config)
		if err != nil {
			return err
		}
		return check(status)
	})
}

func whole(status string) error {
	if m := peerCount.FindStringSubmatch(status); m == nil || m[1] != m[2] || m[1] == "1" || m[1] == "2" {
		return fmt.Errorf("peers are missing:\n%s", status)
	}
	return contains(status, "connected")
}

func degraded(status string) error { return contains(status, "degraded") }

// awaitFailures waits until `nodecast failures` lists just these, each as NODE:CAUSE.
func awaitFailures(t *testing.T, a *harness.Aggregator, want string, flags ...string) {
	t.Helper()
	harness.Eventually(t, patience, func() error {
		out := a.Run(t, append([]string{"failures", "list", "--format", "csv"}, flags...)...)
		rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
		harness.Must(t, err)
		var got []string
		for _, row := range rows[min(1, len(rows)):] {
			got = append(got, row[slices.Index(rows[0], "node")]+":"+row[slices.Index(rows[0], "cause")])
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			time.Sleep(time.Second)
			return fmt.Errorf("want failures %q, got:\n%s", want, out)
		}
		return nil
	})
}

func TestOnlyDeathIsAFailure(t *testing.T) {
	ip(t, "link set lo up", "link add hub type bridge", "addr add "+hub+"/24 dev hub", "link set hub up")
	config := harness.WriteFile(t, filepath.Join(t.TempDir(), "nodecast.toml"), fmt.Sprintf("[failures]\nsilent_after = %q\n", silentAfter))
	a := harness.Serve(t, "--nats-listen", hub+":"+natsPort, "--advertise", hub+":"+natsPort, "--config", config)
	names, nodes := strings.Fields("a0 a1 a2 a3 a4 b0 b1 b2 b3 c0 c1 c2"), map[string]*node{}
	for i, name := range names {
		nodes[name] = newNode(t, a, name, 10+i)
	}
	rackC := []*node{nodes["c0"], nodes["c1"], nodes["c2"]}
	for _, n := range nodes {
		n.start(t)
	}
	settle := func() {
		for _, n := range nodes {
			n.await(t, whole)
		}
	}
	settle()

	t.Log("the key is rotated, and the aggregator is away for longer than a node may be silent")
	a.Run(t, "rotate", "gossip")
	harness.Must(t, a.Stop(syscall.SIGTERM))
	time.Sleep(silentAfter)
	a.Restart(t)
	harness.Must(t, nodes["a4"].agent.Stop(syscall.SIGTERM))
	nodes["a4"].start(t) // it has both keys, whichever its peers have
	settle()
	awaitFailures(t, a, "", "--removed")

	t.Log("a whole rack is lost, and proves to have been partitioned")
	for _, n := range rackC {
		n.drop(t, "input", "ip saddr != "+rackC[0].addr+"-"+rackC[2].addr)
		n.drop(t, "output", "ip daddr != "+rackC[0].addr+"-"+rackC[2].addr)
	}
	const lost = "c0:rack_lost c1:rack_lost c2:rack_lost"
	awaitFailures(t, a, lost)
	for _, n := range rackC {
		n.mend(t)
	}

	t.Log("b0's gossip port is firewalled")
	nodes["b0"].drop(t, "input", "meta l4proto { tcp, udp } th dport 7472")
	nodes["b0"].await(t, degraded)
	report, _ := harness.Try(harness.Binary(t, "nodecast-agent"), "check", "--state", nodes["b0"].state, "--config", nodes["b0"].config) // other checks may fail on this host
	harness.Must(t, degraded(report))
	harness.Eventually(t, patience, func() error {
		page, err := harness.Get(a.URL + "/api/v1/nodes/b0")
		return errors.Join(err, contains(page, "no_gossip"))
	})
	awaitFailures(t, a, "")
	time.Sleep(silentAfter) // for the peers that have just met again to probe one another

	t.Log("b0 and a1 lose NATS, b1 stops and is unplugged, a2's agent is killed, and a0 dies")
	nodes["b0"].drop(t, "output", "tcp dport "+natsPort)
	nodes["a1"].drop(t, "output", "tcp dport "+natsPort)
	harness.Must(t, nodes["b1"].agent.Stop(syscall.SIGTERM))
	nodes["b1"].unplug(t)
	harness.Must(t, nodes["a2"].agent.Kill())
	nodes["a0"].unplug(t)
	harness.Must(t, nodes["a0"].agent.Kill())
	awaitFailures(t, a, "a0:silence")
	time.Sleep(silentAfter) // for any false record to appear
	awaitFailures(t, a, "a0:silence "+lost, "--removed")
}
