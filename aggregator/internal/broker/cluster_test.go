//go:build e2e

package broker_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/broker/brokertest"
	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// cluster is three real nats-server processes on the shipped configuration.
type cluster struct {
	state, out string
	plan       broker.ClusterPlan
	folders    []string
	servers    []*harness.Process
}

func startCluster(t *testing.T, state string, leaves ...string) *cluster {
	c := &cluster{state: state, out: t.TempDir(), plan: broker.ClusterPlan{Leaves: leaves}}
	for range 3 {
		c.plan.Servers, c.plan.Routes = append(c.plan.Servers, harness.FreeAddr(t)), append(c.plan.Routes, harness.FreeAddr(t))
		c.plan.Hubs = append(c.plan.Hubs, harness.FreeAddr(t))
	}
	c.configure(t)
	for _, folder := range c.folders {
		c.servers = append(c.servers, harness.StartNATS(t, folder))
	}
	for _, server := range c.servers {
		eventually(t, "a server's start", func() bool { return strings.Contains(server.Output(), "Server is ready") })
	}
	return c
}

func (c *cluster) configure(t *testing.T) {
	var err error
	c.folders, err = broker.WriteCluster(c.state, c.out, c.plan)
	ok(t, err)
}

// replica is the options of an aggregator that has nothing but the secrets.
func (c *cluster) replica(t *testing.T) broker.Options {
	return broker.Options{State: t.TempDir(), NATS: strings.Join(c.plan.Servers, ","), SecretsFile: filepath.Join(c.state, secrets.File)}
}

func TestCluster(t *testing.T) {
	runSuite(t, brokertest.Open(t, startCluster(t, t.TempDir()).replica(t)))
}

func TestClusterBehindLeaves(t *testing.T) {
	c := startCluster(t, t.TempDir(), harness.FreeAddr(t), harness.FreeAddr(t))
	for _, leaf := range c.servers[3:] {
		eventually(t, "a leaf's links", func() bool { return strings.Count(leaf.Output(), "Leafnode connection created") >= 3 })
	}
	o := c.replica(t)
	o.Advertise = c.plan.Leaves
	runSuite(t, brokertest.Open(t, o))
}

func TestClusterTakesAnEmbeddedInstall(t *testing.T) {
	roundTrip(t, func(from *broker.Broker, file []byte) *broker.Broker {
		c := startCluster(t, from.State())
		o := c.replica(t)
		ok(t, restore(t, o, file, false))
		b := brokertest.Open(t, o)
		fails(t, restore(t, c.replica(t), file, true), "an aggregator is using this cluster")
		if _, err := store.Inspect(strings.NewReader(string(backup(t, b.State())))); err != nil {
			t.Fatal(err)
		}
		return b
	})
}

func TestClusterRefusesAnotherFleet(t *testing.T) {
	o := startCluster(t, t.TempDir()).replica(t)
	o.SecretsFile = ""
	_, err := broker.Open(t.Context(), o)
	fails(t, err, "has no secrets")
	o.SecretsFile = filepath.Join(brokertest.Start(t).State(), secrets.File)
	_, err = broker.Open(t.Context(), o)
	fails(t, err, "nodecast cluster-config")
}

func TestClusterOutlivesEachServerAndTheLeader(t *testing.T) {
	c := startCluster(t, t.TempDir())
	first := brokertest.Open(t, c.replica(t))
	eventually(t, "a leader", first.Leading)
	second := brokertest.Open(t, c.replica(t))
	n := brokertest.Join(t, second, "a")
	send(t, n, parcel(t, 1), wire.Stored)
	for i, folder := range c.folders {
		_ = c.servers[i].Stop(syscall.SIGKILL) // it says that it was killed
		ok(t, numbers(first, "n").Change(t.Context(), "k", func(n *int) error { *n++; return nil }))
		if got, _, err := numbers(second, "n").Get(t.Context(), "k"); err != nil || *got != i+1 {
			t.Fatalf("without server %d the count is %v, %v", i+1, got, err)
		}
		if first.Leading() && second.Leading() {
			t.Fatal("two leaders")
		}
		c.servers[i] = harness.StartNATS(t, folder)
		eventually(t, "the server's return", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			stream, err := jetStream(t, first).Stream(ctx, "NODECAST_RECORDS")
			if err != nil {
				return false
			}
			peers := stream.CachedInfo().Cluster.Replicas
			return len(peers) == 2 && peers[0].Current && peers[1].Current && peers[0].Lag+peers[1].Lag == 0
		})
	}
	ok(t, errors.Join(first.Close(), second.Close()))
	third := brokertest.Open(t, c.replica(t))
	eventually(t, "a new leader", third.Leading)
	expectStored(t, third, 0, "a#1")
}

func TestClusterRotatesItsCA(t *testing.T) {
	c := startCluster(t, t.TempDir())
	b := brokertest.Open(t, broker.Options{State: c.state, NATS: strings.Join(c.plan.Servers, ",")})
	n := brokertest.Join(t, b, "a")
	rotateCA(t, b)
	eventually(t, "the state folder's update", func() bool {
		s, err := secrets.Load(c.state)
		return err == nil && s.CA.Retiring != nil
	})
	c.configure(t)
	for i, server := range c.servers {
		fails(t, b.RetireCA(t.Context()), "must first be running with a certificate from the new CA")
		ok(t, server.Signal(syscall.SIGHUP))
		eventually(t, "the reload", func() bool { return strings.Contains(server.Output(), "Reloaded server configuration") })
		brokertest.Join(t, b, "during "+c.plan.Servers[i])
		if n.Conn.IsClosed() {
			t.Log("the reload closed a node's connection")
			redial(t, n, b)
		}
		send(t, n, parcel(t, 1), wire.Stored)
	}
	ok(t, b.RetireCA(t.Context()))
	redial(t, n, b)
}
