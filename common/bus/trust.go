package bus

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
)

// ServerName is in every NATS certificate that the fleet's own CA issues, so
// that such a certificate holds whatever address the server is reached by.
const ServerName = "nats.nodecast.internal"

// ErrUntrusted marks a server whose certificate was not accepted.
var ErrUntrusted = errors.New("the server's certificate is not trusted")

// Trust says which servers are the fleet's.
type Trust struct {
	Roots [][]byte // CA certificates, in DER
	Pin   []byte   // or, before joining, the Pin of a certificate in the server's chain
	// Servers are host:port. A certificate must name one of these hosts, or ServerName.
	Servers []string
}

// Pin identifies a certificate by its public key.
func Pin(cert *x509.Certificate) []byte {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return sum[:]
}

// TLS checks each server against the trust that holds at the time of connecting.
func TLS(current func() Trust) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		// The standard check can take neither a pin nor a choice of names.
		// VerifyConnection replaces it.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if err := current().verify(state.PeerCertificates); err != nil {
				return fmt.Errorf("%w: %w", ErrUntrusted, err)
			}
			return nil
		},
	}
}

func (t Trust) verify(chain []*x509.Certificate) error {
	opt := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for _, der := range t.Roots {
		root, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		opt.Roots.AddCert(root)
	}
	for _, cert := range chain {
		opt.Intermediates.AddCert(cert)
		if bytes.Equal(Pin(cert), t.Pin) {
			opt.Roots.AddCert(cert)
		}
	}
	// crypto/tls refuses an empty chain before it calls VerifyConnection.
	if _, err := chain[0].Verify(opt); err != nil {
		return err
	}
	err := chain[0].VerifyHostname(ServerName)
	for _, server := range t.Servers {
		if host, _, bad := net.SplitHostPort(server); err != nil && bad == nil {
			err = chain[0].VerifyHostname(host)
		}
	}
	return err
}
