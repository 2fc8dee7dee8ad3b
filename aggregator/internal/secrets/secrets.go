// Package secrets owns a fleet's keys: its CA, the keys with which aggregators
// use NATS and sign credentials, the HTTP tokens and the gossip keyring.
//
// They are kept in JetStream, so that all aggregators agree, and copied to each
// state folder, so that an aggregator and local commands can connect.
package secrets

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"

	"github.com/nats-io/nkeys"

	"github.com/nodecast/nodecast/common/durable"
)

// The files in a state folder.
const (
	File           = "secrets"
	AdminTokenFile = "admin.token"
	ReadTokenFile  = "read.token"
	CAFile         = "ca.pem"
)

// Format is how secrets are stored.
var Format = durable.Format[Secrets]{Name: "secrets", Version: 1}

// Secrets are one fleet's.
type Secrets struct {
	Seed                  []byte // each Role's key is derived from it
	AdminToken, ReadToken string
	CA                    Authority
	// OperatorRoots are CA certificates of the operator's own, in DER, trusted beside CA.
	OperatorRoots [][]byte
	Gossip        Keyring
}

const keySize = 32

func randomKey() []byte {
	key := make([]byte, keySize)
	rand.Read(key)
	return key
}

// New makes the secrets of a new fleet.
func New() (*Secrets, error) {
	s := &Secrets{Seed: randomKey(), Gossip: Keyring{Current: randomKey()}}
	s.RotateTokens()
	return s, s.CA.Rotate()
}

// RotateTokens replaces the HTTP tokens.
func (s *Secrets) RotateTokens() { s.AdminToken, s.ReadToken = rand.Text(), rand.Text() }

// Load reads the secrets in a state folder. If there are none it returns fs.ErrNotExist.
func Load(state string) (*Secrets, error) { return Format.Load(filepath.Join(state, File)) }

// Save brings the files in a state folder up to date, for the owner alone. It
// writes nothing that is already right, so a full disk does not stop a restart.
func (s *Secrets) Save(state string) error {
	sealed, err := Format.Encode(s)
	if err != nil {
		return err
	}
	for name, data := range map[string][]byte{
		File: sealed, AdminTokenFile: []byte(s.AdminToken + "\n"), ReadTokenFile: []byte(s.ReadToken + "\n"), CAFile: PEM(s.Roots()),
	} {
		path := filepath.Join(state, name)
		if old, missing := os.ReadFile(path); missing != nil || !bytes.Equal(old, data) {
			err = errors.Join(err, durable.WriteFile(path, data, 0o600))
		}
	}
	return err
}

// SameFleet reports whether two sets of secrets are versions of one.
func (s *Secrets) SameFleet(other *Secrets) bool { return hmac.Equal(s.Seed, other.Seed) }

// Roots returns the CA certificates to trust, in DER, oldest first.
func (s *Secrets) Roots() [][]byte { return append(s.CA.roots(), s.OperatorRoots...) }

// Role is a use of the seed.
type Role string

// The roles. The first three are an aggregator's NATS users, one for each account.
const (
	RoleStore      Role = "store"      // uses JetStream, and answers the auth callout
	RoleGate       Role = "gate"       // hears and answers nodes
	RoleSystem     Role = "system"     // closes nodes' connections
	RoleIssuer     Role = "issuer"     // signs the auth callout's answers
	RoleLeaf       Role = "leaf"       // gives the password of leaf servers
	RoleCredential Role = "credential" // signs nodes' credentials
)

// Sign returns the HMAC-SHA256 of data under a role's key.
func (s *Secrets) Sign(role Role, data []byte) []byte {
	mac := hmac.New(sha256.New, s.Seed)
	mac.Write([]byte(role + "\x00"))
	mac.Write(data)
	return mac.Sum(nil)
}

// Key returns a role's NATS key.
func (s *Secrets) Key(role Role) (nkeys.KeyPair, error) {
	kind := nkeys.PrefixByteUser
	if role == RoleIssuer {
		kind = nkeys.PrefixByteAccount
	}
	return nkeys.FromRawSeed(kind, s.Sign(role, nil))
}

// PublicKey returns the public half of Key.
func (s *Secrets) PublicKey(role Role) (string, error) {
	key, err := s.Key(role)
	if err != nil {
		return "", err
	}
	return key.PublicKey()
}
