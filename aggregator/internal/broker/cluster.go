package broker

import (
	"cmp"
	"context"
	"crypto/x509"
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

// routeOffset is from a server's client port to its route port, as from NATS's 4222 to its 6222.
const routeOffset = 2000

// ClusterPlan describes the NATS servers to write configurations for.
type ClusterPlan struct {
	Servers []string // where clients reach each
	Routes  []string // where its peers reach each; by default at its port plus 2000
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
	if len(p.Routes) == 0 {
		for _, server := range p.Servers {
			host, port := splitAddress(server)
			p.Routes = append(p.Routes, net.JoinHostPort(host, strconv.Itoa(port+routeOffset)))
		}
	}
	if p.Routes, err = Addresses(p.Routes, "6222"); err != nil {
		return err
	}
	if len(p.Routes) != len(p.Servers) {
		return fmt.Errorf("--routes names %d addresses for %d servers", len(p.Routes), len(p.Servers))
	}
	if all := slices.Sorted(slices.Values(slices.Concat(p.Servers, p.Routes))); len(slices.Compact(all)) < 2*len(p.Servers) {
		return errors.New("each server and each route needs an address of its own")
	}
	return nil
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
	for i := range plan.Servers {
		folder := filepath.Join(out, "nats-"+strconv.Itoa(i+1))
		if err := plan.writeServer(i, folder, s); err != nil {
			return nil, err
		}
		folders = append(folders, folder)
	}
	return folders, nil
}

func (p *ClusterPlan) writeServer(i int, folder string, s *secrets.Secrets) error {
	host, _ := splitAddress(p.Servers[i])
	routeHost, _ := splitAddress(p.Routes[i])
	cert, err := s.CA.NATSCertificate(slices.Compact([]string{host, routeHost})...)
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	if err != nil {
		return err
	}
	keys, err := serverKeys(s)
	if err != nil {
		return err
	}
	home := cmp.Or(p.InstallDir, folder)
	place := &natsconf.Cluster{
		Listen: listenFor(p.Routes[i]), Advertise: p.Routes[i], Routes: slices.Delete(slices.Clone(p.Routes), i, i+1),
		CertFile: filepath.Join(home, "server.pem"), KeyFile: filepath.Join(home, "server.key"), CAFile: filepath.Join(home, "ca.pem"),
	}
	config, err := natsconf.Server{Name: filepath.Base(folder), Listen: listenFor(p.Servers[i]), Store: cmp.Or(p.StoreDir, home), Keys: keys, Cluster: place}.Config()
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
		for _, server := range l.endpoint.Servers {
			conn, err := bus.Dial([]string{server}, func() bus.Trust { return l.trust(s) }, bus.Identity{Key: key})
			if err != nil {
				return fmt.Errorf("each server must first be running with a certificate from the new CA: %w", err)
			}
			conn.Close()
		}
		return nil
	})
}
