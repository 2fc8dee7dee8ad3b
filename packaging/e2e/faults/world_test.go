//go:build e2e

package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const fleetLimit, rackLimit = 4, 2

const aggregatorConfig = `
[failures]
silent_after = "5s"
[storage]
checkpoint_every = "5s"
[permits]
retry = "200ms"
breaker = 1000
fleet = {count = 4, percent = 100}
groups.rack = {count = 2, percent = 100}
`

// member is a process that faults befall.
type member struct {
	cable
	name    string
	start   func() *harness.Process
	process *harness.Process
}

func (m *member) launch(name string, start func() *harness.Process) {
	m.name, m.start, m.process = name, start, start()
}

type fault string

const kill, pause, partition fault = "kill", "pause", "partition"

func anyFault(r *rand.Rand) fault { return []fault{kill, pause, partition}[r.IntN(3)] }

// suffer brings a fault on the member for as long as during runs.
func (m *member) suffer(t testing.TB, f fault, during func()) {
	signal := func(s syscall.Signal) {
		if err := m.process.Signal(s); err != nil {
			t.Errorf("%s had ended by itself: %v", m.name, err)
		}
	}
	switch f {
	case kill:
		signal(syscall.Signal(0))
		_ = m.process.Stop(syscall.SIGKILL) // it reports the signal
		during()
		m.process = m.start()
	case pause:
		signal(syscall.SIGSTOP)
		during()
		signal(syscall.SIGCONT)
	case partition:
		m.cut.Store(true)
		during()
		m.cut.Store(false)
	}
}

type server struct {
	member
	client, route, monitor string
}

type aggregator struct {
	member
	state, url string
}

// world is a NATS cluster and its aggregators, with every link through a proxy.
type world struct {
	t           *testing.T
	dir         string
	nowhere     string // an address that hangs up, advertised so that nobody finds a way round the proxies
	servers     []*server
	aggregators []*aggregator
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, dir: t.TempDir(), nowhere: listen(t, func(net.Conn) {})}
	var clients, routes []string
	for range 3 {
		s := &server{client: harness.FreeAddr(t), route: harness.FreeAddr(t), monitor: harness.FreeAddr(t)}
		w.servers, clients, routes = append(w.servers, s), append(clients, s.client), append(routes, s.route)
	}
	folders := strings.Fields(harness.Run(t, harness.Binary(t, "nodecast"), "cluster-config", filepath.Join(w.dir, "cluster"),
		"--state", filepath.Join(w.dir, "origin"), "--servers", strings.Join(clients, ","), "--routes", strings.Join(routes, ",")))
	for i, s := range w.servers {
		w.reroute(s, filepath.Join(folders[i], "server.conf"))
		s.launch(filepath.Base(folders[i]), func() *harness.Process { return harness.StartNATS(t, folders[i]) })
	}
	w.awaitServers()
	w.addAggregator()
	w.addAggregator()
	return w
}

// reroute points a shipped configuration's routes at proxies, and adds a port for health checks.
func (w *world) reroute(s *server, path string) {
	shipped, err := os.ReadFile(path)
	harness.Must(w.t, err)
	config := regexp.MustCompile(`(?m)^  advertise: .*`).ReplaceAllString(string(shipped), fmt.Sprintf("  advertise: %q", w.nowhere))
	for _, peer := range w.servers {
		config = strings.Replace(config, "nats-route://"+peer.route, "nats-route://"+proxy(w.t, &s.cable, &peer.cable, peer.route), 1)
	}
	harness.WriteFile(w.t, path, config+fmt.Sprintf("http: %q\n", s.monitor))
}

// waysIn returns the addresses at which the owner of a cable reaches the servers.
func (w *world) waysIn(from *cable) (addresses []string) {
	for _, s := range w.servers {
		addresses = append(addresses, proxy(w.t, from, &s.cable, s.client))
	}
	return addresses
}

// awaitServers waits until every server holds every stream as it is now.
func (w *world) awaitServers() {
	type stream struct {
		Name    string
		Cluster struct {
			Leader   string
			Replicas []struct{ Current bool }
		}
	}
	type jsz struct {
		Accounts []struct {
			Streams []stream `json:"stream_detail"`
		} `json:"account_details"`
	}
	harness.Eventually(w.t, patience, func() error {
		for _, s := range w.servers {
			state, err := harness.GetJSON[jsz]("http://" + s.monitor + "/jsz?streams=true")
			if err == nil {
				_, err = harness.Get("http://" + s.monitor + "/healthz")
			}
			if err != nil {
				return err
			}
			for _, account := range state.Accounts {
				for _, stream := range account.Streams {
					c := stream.Cluster
					if c.Leader == "" || c.Leader == s.name && (len(c.Replicas) != 2 || !c.Replicas[0].Current || !c.Replicas[1].Current) {
						return fmt.Errorf("%s sees %+v", s.name, stream)
					}
				}
			}
		}
		return nil
	})
}

// addAggregator starts one that has nothing but the secrets.
func (w *world) addAggregator() *aggregator {
	t, name, address := w.t, fmt.Sprint("aggregator-", len(w.aggregators)+1), harness.FreeAddr(w.t)
	a := &aggregator{state: filepath.Join(w.dir, name), url: "http://" + address}
	args := []string{
		"serve", "--state", a.state, "--listen", address, "--nats", strings.Join(w.waysIn(&a.cable), ","), "--advertise", w.nowhere,
		"--nats-secrets", filepath.Join(w.dir, "origin", "secrets"), "--config", harness.WriteFile(t, a.state+".toml", aggregatorConfig),
	}
	a.launch(name, func() *harness.Process { return harness.Start(t, nil, harness.Binary(t, "nodecast"), args...) })
	w.aggregators = append(w.aggregators, a)
	w.awaitAggregators()
	return a
}

func (w *world) awaitAggregators() {
	for _, a := range w.aggregators {
		harness.Eventually(w.t, patience, func() error {
			_, err := harness.Get(a.url + "/healthz")
			if err == nil {
				_, err = harness.Get(a.url + "/api/v1/permits")
			}
			return err
		})
	}
}

// leader finds the aggregator whose log last began a term.
func (w *world) leader() (leader *aggregator) {
	terms := regexp.MustCompile(`INF leading term=(\d+)`)
	harness.Eventually(w.t, patience, func() error {
		latest := ""
		for _, a := range w.aggregators {
			for _, term := range terms.FindAllStringSubmatch(a.process.Output(), -1) {
				if term[1] > latest {
					latest, leader = term[1], a
				}
			}
		}
		if leader == nil {
			return errors.New("no aggregator leads")
		}
		return nil
	})
	return leader
}

// token returns a join token that leads through a cable.
func (w *world) token(from *cable) *wire.Token {
	token, err := wire.ParseToken(harness.Run(w.t, harness.Binary(w.t, "nodecast"), "token", "--state", w.aggregators[0].state))
	harness.Must(w.t, err)
	token.Servers = w.waysIn(from)
	return token
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}
