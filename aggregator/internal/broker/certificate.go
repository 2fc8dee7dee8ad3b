package broker

import (
	"crypto/tls"
	"fmt"
	"sync"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/secrets"
)

// certificateFunc is the type of tls.Config's GetCertificate.
type certificateFunc = func(*tls.ClientHelloInfo) (*tls.Certificate, error)

// renewing keeps a certificate until it is some age or the secrets change. If
// the next cannot be had, as while its files are being replaced, it keeps the last.
func (l *Link) renewing(every time.Duration, issue func(*secrets.Secrets) (*tls.Certificate, error)) certificateFunc {
	var (
		mu     sync.Mutex
		cert   *tls.Certificate
		from   *secrets.Secrets
		issued time.Time
	)
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if s := l.Secrets(); s != from || time.Since(issued) > every {
			next, err := issue(s)
			switch {
			case err == nil:
				cert = next
			case cert == nil:
				return nil, err
			default:
				l.log.Error().Err(err).Msg("keeping the last certificate")
			}
			from, issued = s, time.Now()
		}
		return cert, nil
	}
}

// HTTPCertificate returns a tls.Config's GetCertificate for the API at these
// hosts. The certificate is from the fleet's CA, and renews itself.
func (b *Broker) HTTPCertificate(hosts []string) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return b.renewing(30*24*time.Hour, func(s *secrets.Secrets) (*tls.Certificate, error) { return s.CA.HTTPCertificate(time.Now(), hosts) })
}

// natsCertificate is the embedded server's: the operator's, read again each minute, or else the fleet's own.
func (b *Broker) natsCertificate(o *Options) certificateFunc {
	return b.renewing(time.Minute, func(s *secrets.Secrets) (*tls.Certificate, error) {
		if o.CertFile == "" {
			return s.CA.NATSCertificate()
		}
		cert, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("reading the certificate %s and its key %s: %w", o.CertFile, o.KeyFile, err)
		}
		// A joining host has only the pin of the CA, so the server must show it.
		cert.Certificate = append(cert.Certificate, s.OperatorRoots...)
		return &cert, nil
	})
}
