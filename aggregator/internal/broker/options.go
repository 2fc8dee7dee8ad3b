package broker

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"
)

// The defaults of Options.
const (
	DefaultListen = "127.0.0.1:7471"
	// Reports are kept until a checkpoint has them, with hours to spare for an aggregator that is down.
	DefaultReportAge = 24 * time.Hour
	// At 500,000 nodes this is about twenty minutes of reports.
	DefaultReportBytes = 4 << 30

	clusterPort = "4222" // NATS's own default
)

// Options say where NATS is and how reports are kept. Only State is required.
type Options struct {
	State  string // the state folder
	Listen string // of the embedded server
	// Advertise are the addresses that nodes are told to use. A missing port is
	// the server's. The default is the server's own address, or those of NATS.
	Advertise []string
	// NATS holds the URLs of a cluster's servers, with commas between, to use in place of the embedded server.
	NATS string
	// SecretsFile is a copy of another aggregator's secrets, for a state folder that has none yet.
	SecretsFile string
	// CertFile and KeyFile are the operator's own certificate for the embedded
	// server. CAFile is the CA that signed it, or the cluster's certificates.
	CertFile, KeyFile, CAFile string
	ReportAge                 time.Duration
	ReportBytes               int64
	Log                       zerolog.Logger
}

func (o *Options) settle() error {
	o.Listen = cmp.Or(o.Listen, DefaultListen)
	o.ReportAge, o.ReportBytes = cmp.Or(o.ReportAge, DefaultReportAge), cmp.Or(o.ReportBytes, DefaultReportBytes)
	switch {
	case o.State == "":
		return errors.New("no state folder was given")
	case (o.CertFile == "") != (o.KeyFile == "") || o.CertFile != "" && o.CAFile == "":
		return errors.New("a certificate for NATS needs its key and its CA: set all three files")
	}
	return nil
}

// Addresses reads hosts, host:port pairs or NATS URLs, which may have commas
// between them, and returns them as host:port.
func Addresses(list []string, defaultPort string) ([]string, error) {
	var addresses []string
	for text := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(list, " "), ",", " ")) {
		if strings.Contains(text, "@") {
			return nil, errors.New("a NATS address must not hold a user or password; nodecast connects with the keys in its secrets")
		}
		bare := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSuffix(text, "/"), "nats://"), "tls://")
		if net.ParseIP(bare) != nil {
			bare = net.JoinHostPort(bare, defaultPort)
		}
		u, err := url.Parse("//" + bare)
		if err != nil || u.Hostname() == "" || u.Host != bare {
			return nil, fmt.Errorf("%q is not a NATS address; write it as HOST or HOST:PORT", text)
		}
		port := cmp.Or(u.Port(), defaultPort)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || net.ParseIP(u.Hostname()).IsUnspecified() {
			return nil, fmt.Errorf("%q is not an address that can be connected to", text)
		}
		addresses = append(addresses, net.JoinHostPort(u.Hostname(), port))
	}
	return addresses, nil
}

// clusterEndpoint and embeddedEndpoint say where the servers are, for this machine and for nodes.
func (o *Options) clusterEndpoint() (e endpoint, err error) {
	e.Clustered = true
	if e.Servers, err = Addresses([]string{o.NATS}, clusterPort); err != nil {
		return e, err
	}
	if len(e.Servers) == 0 {
		return e, errors.New("--nats names no server")
	}
	if e.Advertised, err = Addresses(o.Advertise, clusterPort); len(e.Advertised) == 0 {
		e.Advertised = e.Servers
	}
	return e, err
}

func (o *Options) embeddedEndpoint(listening *net.TCPAddr) (e endpoint, err error) {
	port := strconv.Itoa(listening.Port)
	local, public := listening.IP.String(), listening.IP.String()
	if listening.IP.IsUnspecified() {
		local = "127.0.0.1"
		if public, err = os.Hostname(); err != nil {
			return e, err
		}
	}
	e.Servers = []string{net.JoinHostPort(local, port)}
	if e.Advertised, err = Addresses(o.Advertise, port); len(e.Advertised) == 0 {
		e.Advertised = []string{net.JoinHostPort(public, port)}
	}
	return e, err
}
