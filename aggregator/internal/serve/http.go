package serve

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/api"
	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/secrets"
)

// localName is the name under which this machine's commands verify the API. It is
// in no DNS, and always gets a certificate from the fleet's CA, so that they
// need not know the operator's.
const localName = "local.nodecast.invalid"

// front is the HTTP server, with what the commands on this machine need to call it.
type front struct {
	*api.Server
	listener  api.Listener
	config    HTTPConfig
	broker    *broker.Broker
	own       atomic.Pointer[tls.Certificate] // the operator's, if any
	published *secrets.Secrets
}

func listen(ctx context.Context, cfg HTTPConfig, b *broker.Broker, log zerolog.Logger) (f *front, err error) {
	f = &front{config: cfg, broker: b}
	if err := f.loadCertificate(); err != nil {
		return nil, err
	}
	fleets := b.HTTPCertificate(hostsOf(cfg, b.Advertised()))
	opt := api.Options{
		AdminToken: func() string { return b.Secrets().AdminToken },
		ReadToken:  func() string { return b.Secrets().ReadToken },
		Certificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if own := f.own.Load(); own != nil && hello.ServerName != localName {
				return own, nil
			}
			return fleets(hello)
		},
		Log: log,
	}
	if cfg.ClientCAFile != "" {
		pem, err := os.ReadFile(cfg.ClientCAFile)
		if err != nil {
			return nil, fmt.Errorf("http.client_ca_file: %w", err)
		}
		if opt.ClientCAs = x509.NewCertPool(); !opt.ClientCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("http.client_ca_file: %s holds no PEM certificate", cfg.ClientCAFile)
		}
	}
	f.Server = api.New(opt)
	f.listener, err = f.Listen(ctx, cfg.Listen)
	return f, err
}

// loadCertificate reads the operator's certificate, at the start and after it is renewed.
func (f *front) loadCertificate() error {
	if f.config.CertFile == "" {
		return nil
	}
	certificate, err := tls.LoadX509KeyPair(f.config.CertFile, f.config.KeyFile)
	if err != nil {
		return fmt.Errorf("http.cert_file and http.key_file: %w", err)
	}
	f.own.Store(&certificate)
	return nil
}

// hostsOf lists the names by which callers are likely to know this machine.
func hostsOf(cfg HTTPConfig, advertised []string) []string {
	hosts := append([]string{localName, "localhost", "127.0.0.1", "::1"}, cfg.Hosts...)
	for _, addr := range append(slices.Clip(advertised), cfg.Listen) {
		if host := (&url.URL{Host: addr}).Hostname(); host != "" && !net.ParseIP(host).IsUnspecified() {
			hosts = append(hosts, host)
		}
	}
	if name, err := os.Hostname(); err == nil && name != "" {
		hosts = append(hosts, name)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// publish leaves the address and the secrets in the state folder, whenever they have changed.
func (f *front) publish() error {
	s := f.broker.Secrets()
	if s == f.published {
		return nil
	}
	e := client.Endpoint{URL: f.listener.URL, AdminToken: s.AdminToken}
	if strings.HasPrefix(e.URL, "https") {
		e.CA, e.ServerName = secrets.PEM(s.Roots()), localName
	}
	f.published = s
	return e.Publish(f.broker.State())
}
