//go:build e2e

// Package gossip_test runs agents in network namespaces, and breaks the network between them.
package gossip_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const (
	hub      = "10.99.0.1"
	natsPort = "7471"
	inside   = "NODECAST_TEST_NAMESPACE"
	patience = 90 * time.Second
)

// TestMain starts again in a network namespace of its own. No namespace has a
// name, so each goes with its last process.
func TestMain(m *testing.M) {
	if os.Getenv(inside) != "" {
		os.Exit(m.Run())
	}
	cmd := exec.Command(os.Args[0], os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "in a network namespace, which needs root:", err)
		os.Exit(1)
	}
}

func ip(t *testing.T, commands ...string) {
	for _, command := range commands {
		harness.Run(t, harness.Need(t, "ip"), strings.Fields(command)...)
	}
}

type node struct {
	name, addr, state, config string
	namespace                 string // a process that holds it
	agent                     *harness.Process
}

func newNode(t *testing.T, a *harness.Aggregator, name string, number int) *node {
	holder := harness.Start(t, nil, harness.Need(t, "unshare"), "--net", "sh", "-c", "echo ready; exec sleep 3600")
	harness.Eventually(t, patience, func() error { return contains(holder.Output(), "ready") })
	n := &node{name: name, addr: fmt.Sprint("10.99.0.", number), namespace: fmt.Sprint(holder.Pid), state: a.Join(t, name)}
	n.config = harness.WriteFile(t, filepath.Join(t.TempDir(), "agent.toml"),
		fmt.Sprintf("sample_interval = \"2s\"\nreport_interval = \"2s\"\n[signals]\nsyscalls = false\n[labels]\nrack = %q\n", name[:1]))
	ip(t, "link add n"+name+" type veth peer name eth0 netns "+n.namespace, "link set n"+name+" master hub up")
	n.run(t, "sh", "-ec", "ip link set lo up; ip addr add "+n.addr+"/24 dev eth0; ip link set eth0 up")
	return n
}

func (n *node) run(t *testing.T, command ...string) {
	harness.Run(t, "nsenter", append([]string{"--net", "--target", n.namespace}, command...)...)
}

func (n *node) start(t *testing.T) {
	n.agent = harness.Start(t, nil, "nsenter", "--net", "--target", n.namespace, harness.Binary(t, "nodecast-agent"), "run", "--state", n.state, "--config", n.config)
}

// drop discards the packets that match, as they come in or go out.
func (n *node) drop(t *testing.T, hook, match string) {
	n.run(t, harness.Need(t, "nft"), fmt.Sprintf("add table ip f; add chain ip f %[1]s { type filter hook %[1]s priority 0; }; add rule ip f %[1]s %s drop", hook, match))
}

func (n *node) mend(t *testing.T) { n.run(t, "nft", "flush ruleset") }

func (n *node) unplug(t *testing.T) { ip(t, "link set n"+n.name+" down") }

func contains(text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("no %q in:\n%s", part, text)
	}
	return nil
}
