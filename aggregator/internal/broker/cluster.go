package broker

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/durable"
	natsconf "github.com/nodecast/nodecast/packaging/nats"
)

// From a server's client port to those for routes and leaves, as from NATS's 4222 to its 6222 and 7422.
const routeOffset, hubOffset = 2000, 3200

// ClusterPlan describes the NATS servers to write configurations for.
type ClusterPlan struct {
	Servers []string // where clients reach each
	Routes  []string // where its peers reach each; by default at its port plus 2000
	Leaves  []string // where nodes reach each leaf server, if there are any
	Hubs    []string // where leaves reach each server; by default at its port plus 3200
	// InstallDir is where each server's files will be on its machine, and
	// StoreDir its data. By default they stay where they are written.
	InstallDir, StoreDir string
}

func (p *ClusterPlan) settle() (err error) {
	if p.Servers, err = Addresses(p.Servers, clusterPort); err != nil {
		return err
	}
	if len(p.Servers) < clusterReplicas {
		return fmt.Errorf("a cluster needs at least %d servers, and --servers names %d", clusterReplicas, len(p.Servers))
	}
	if p.Leaves, err = Addresses(p.Leaves, clusterPort); err != nil {
		return err
	}
	if p.Routes, err = p.perServer("--routes", p.Routes, routeOffset); err != nil {
		return err
	}
	if len(p.Leaves) > 0 {
		if p.Hubs, err = p.perServer("--hubs", p.Hubs, hubOffset); err != nil {
			return err
		}
	}
	all := slices.Sorted(slices.Values(slices.Concat(p.Servers, p.Routes, p.Leaves, p.Hubs)))
	for i := range len(all) - 1 {
		if all[i] == all[i+1] {
			return fmt.Errorf("%s would be used twice", all[i])
		}
	}
	return nil
}

// perServer returns one more address for each server: as given, or at an offset from its port.
func (p *ClusterPlan) perServer(flag string, given []string, offset int) ([]string, error) {
	if len(given) == 0 {
		for _, server := range p.Servers {
			host, port := splitAddress(server)
			given = append(given, net.JoinHostPort(host, strconv.Itoa(port+offset)))
		}
	}
	_, port := splitAddress(":" + clusterPort)
	addresses, err := Addresses(given, strconv.Itoa(port+offset))
	if err == nil && len(addresses) != len(p.Servers) {
		err = fmt.Errorf("%s names %d addresses for %d servers", flag, len(addresses), len(p.Servers))
	}
	return addresses, err
}

// splitAddress takes apart one that Addresses returned.
func splitAddress(address string) (host string, port int) {
	host, digits, _ := net.SplitHostPort(address)
	port, _ = strconv.Atoi(digits)
	return host, port
}

// listenFor is where to listen in order to be reached at an address.
func listenFor(address string) string {
	host, port := splitAddress(address)
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return address
	}
	return "0.0.0.0:" + strconv.Itoa(port)
}

// WriteCluster writes a folder for each server under out, with its
// configuration and certificate, and returns the folders. It uses the secrets
// in a state folder, making those of a new fleet if it has none.
func WriteCluster(state, out string, plan ClusterPlan) (folders []string, err error) {
	if err := plan.settle(); err != nil {
		return nil, err
	}
	s, err := secrets.Load(state)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(state, 0o700); err == nil {
			if s, err = findSecrets(&Options{State: state}); err == nil {
				err = giveBack(state)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	if out, err = filepath.Abs(out); err != nil {
		return nil, err
	}
	for i := range len(plan.Servers) + len(plan.Leaves) {
		server, addresses := plan.server(i, hex.EncodeToString(s.Sign(secrets.RoleLeaf, nil)))
		folder := filepath.Join(out, server.Name)
		if err := plan.writeServer(folder, server, addresses, s); err != nil {
			return nil, err
		}
		folders = append(folders, folder)
	}
	return folders, nil
}

// server describes one of the servers, or past them one of the leaves, and lists its addresses.
func (p *ClusterPlan) server(i int, leafPassword string) (natsconf.Server, []string) {
	if leaf := i - len(p.Servers); leaf >= 0 {
		return natsconf.Server{
			Name: "leaf-" + strconv.Itoa(leaf+1), Listen: listenFor(p.Leaves[leaf]), Leaves: &natsconf.Leaves{Hubs: p.Hubs, Password: leafPassword},
		}, []string{p.Leaves[leaf]}
	}
	server, addresses := natsconf.Server{Name: "nats-" + strconv.Itoa(i+1), Listen: listenFor(p.Servers[i])}, []string{p.Servers[i], p.Routes[i]}
	server.Cluster = &natsconf.Cluster{Listen: listenFor(p.Routes[i]), Advertise: p.Routes[i], Routes: slices.Delete(slices.Clone(p.Routes), i, i+1)}
	if len(p.Leaves) > 0 {
		server.Leaves, addresses = &natsconf.Leaves{Listen: listenFor(p.Hubs[i]), Password: leafPassword}, append(addresses, p.Hubs[i])
	}
	return server, addresses
}

func (p *ClusterPlan) writeServer(folder string, server natsconf.Server, addresses []string, s *secrets.Secrets) error {
	var hosts []string
	for _, address := range addresses {
		host, _ := splitAddress(address)
		hosts = append(hosts, host)
	}
	cert, err := s.CA.NATSCertificate(slices.Compact(hosts)...)
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	if err != nil {
		return err
	}
	if server.Keys, err = serverKeys(s); err != nil {
		return err
	}
	home := cmp.Or(p.InstallDir, folder)
	server.Store = cmp.Or(p.StoreDir, home)
	server.TLS = &natsconf.TLS{CertFile: filepath.Join(home, "server.pem"), KeyFile: filepath.Join(home, "server.key"), CAFile: filepath.Join(home, "ca.pem")}
	config, err := server.Config()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	write := func(name string, data []byte) error {
		return durable.WriteFile(filepath.Join(folder, name), data, 0o600)
	}
	return errors.Join(
		write("server.conf", []byte(config)), write("ca.pem", secrets.PEM(s.Roots())), write("server.pem", secrets.PEM(cert.Certificate)),
		write("server.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

// RetireCA ends the trust in the CA that the last rotation replaced. It first
// checks that every server would still be trusted, since otherwise it would cut off the fleet.
func (l *Link) RetireCA(ctx context.Context) error {
	return l.ChangeSecrets(ctx, func(s *secrets.Secrets) error {
		if s.CA.Retiring == nil {
			return errors.New("no rotation of the CA is under way; `nodecast rotate ca` starts one")
		}
		s.CA.Retiring = nil
		key, err := s.Key(secrets.RoleSystem)
		if err != nil {
			return err
		}
		for _, server := range slices.Concat(l.endpoint.Servers, l.endpoint.Advertised) {
			conn, err := bus.Dial([]string{server}, func() bus.Trust { return l.trust(s) }, bus.Identity{Key: key})
			conn.Close()
			// An address that is only advertised, such as a leaf's, need not be reachable from here.
			if errors.Is(err, bus.ErrUntrusted) || err != nil && slices.Contains(l.endpoint.Servers, server) {
				return fmt.Errorf("each server must first be running with a certificate from the new CA: %w", err)
			}
		}
		return nil
	})
}
