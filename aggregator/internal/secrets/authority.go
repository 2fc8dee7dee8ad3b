package secrets

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/nodecast/nodecast/common/bus"
)

// httpLife is the life of an HTTP certificate; some browsers refuse a longer one.
const httpLife = 397 * 24 * time.Hour

// Authority is the fleet's own CA. It signs only servers' certificates.
type Authority struct {
	Root, Key []byte // in DER
	// Retiring is the previous root, trusted until the rotation is finished.
	Retiring []byte
	// Chain has each root signed by the one before it, newest first, and then
	// the first root. A node that slept through any number of rotations can
	// follow it from the root it knows.
	Chain [][]byte
}

func (a *Authority) roots() [][]byte {
	if a.Retiring != nil {
		return [][]byte{a.Retiring, a.Root}
	}
	return [][]byte{a.Root}
}

// timeless is a certificate that neither a wrong clock nor a forgotten renewal
// can make invalid. RFC 5280 gives that meaning to the end of 9999.
func timeless(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
}

func (a *Authority) sign(template *x509.Certificate, key *ecdsa.PublicKey) ([]byte, error) {
	root, err := x509.ParseCertificate(a.Root)
	if err != nil {
		return nil, err
	}
	signer, err := x509.ParseECPrivateKey(a.Key)
	if err != nil {
		return nil, err
	}
	return x509.CreateCertificate(rand.Reader, template, root, key, signer)
}

// Rotate makes a new root and forgets the old one's key.
func (a *Authority) Rotate() error {
	if a.Retiring != nil {
		return errors.New("the last rotation of the CA is not finished; run `nodecast rotate ca --finish` first")
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := timeless("nodecast CA " + rand.Text()[:8])
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	next := Authority{Retiring: a.Root}
	if next.Key, err = x509.MarshalECPrivateKey(key); err != nil {
		return err
	}
	if next.Root, err = x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key); err != nil {
		return err
	}
	link := next.Root
	if a.Root != nil {
		if link, err = a.sign(template, &key.PublicKey); err != nil {
			return err
		}
	}
	next.Chain = slices.Concat([][]byte{link}, a.Chain)
	*a = next
	return nil
}

func (a *Authority) issue(template *x509.Certificate, hosts []string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := a.sign(template, &key.PublicKey)
	if err != nil {
		return nil, fmt.Errorf("issuing a certificate for %v: %w", hosts, err)
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: slices.Concat([][]byte{der}, a.Chain), PrivateKey: key, Leaf: leaf}, err
}

// NATSCertificate issues a NATS server's certificate, which is also good for
// the routes between servers at these hosts.
func (a *Authority) NATSCertificate(hosts ...string) (*tls.Certificate, error) {
	template := timeless(bus.ServerName)
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	return a.issue(template, append([]string{bus.ServerName}, hosts...))
}

// HTTPCertificate issues a certificate for the API at these hosts.
func (a *Authority) HTTPCertificate(now time.Time, hosts []string) (*tls.Certificate, error) {
	start := now.Add(-24 * time.Hour)
	return a.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "nodecast"}, NotBefore: start, NotAfter: start.Add(httpLife),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, hosts)
}

// PEM writes certificates as text.
func PEM(certificates [][]byte) []byte {
	var text []byte
	for _, der := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}

// ReadRoots reads the certificates of a PEM file.
func ReadRoots(path string) ([][]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var roots [][]byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return nil, fmt.Errorf("%s: block %d (%s) is not a certificate: %w", path, len(roots)+1, block.Type, err)
		}
		roots = append(roots, block.Bytes)
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}
