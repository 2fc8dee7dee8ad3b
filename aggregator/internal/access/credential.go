package access

import (
	"cmp"
	"crypto/hmac"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/common/wire"
)

// Credential binds a node's name to its public key. It is signed rather than
// looked up, so that restoring an old backup locks out no node that has joined
// or renewed since.
type Credential struct {
	Node string `cbor:"0,keyasint"`
	Key  string `cbor:"1,keyasint"`
	// Serial is the time of joining in milliseconds, and rises with each enrolment of the name.
	Serial   int64       `cbor:"2,keyasint"`
	Renewals uint32      `cbor:"3,keyasint"`
	Issued   wire.Millis `cbor:"4,keyasint"`
}

// compare orders two credentials of one node by age.
func (c *Credential) compare(other *Credential) int {
	return cmp.Or(cmp.Compare(c.Serial, other.Serial), cmp.Compare(c.Renewals, other.Renewals))
}

func (r *Registry) signature(body string) string {
	return base64.RawURLEncoding.EncodeToString(r.signer.Sign(secrets.RoleCredential, []byte(body)))
}

func (r *Registry) sign(c *Credential) (string, error) {
	data, err := wire.Encode(c)
	body := base64.RawURLEncoding.EncodeToString(data)
	return body + "." + r.signature(body), err
}

func (r *Registry) verify(signed string) (*Credential, error) {
	body, signature, _ := strings.Cut(signed, ".")
	if !hmac.Equal([]byte(signature), []byte(r.signature(body))) {
		return nil, errors.New("the credential is not of this fleet")
	}
	data, err := base64.RawURLEncoding.DecodeString(body)
	if err != nil {
		return nil, err
	}
	c := new(Credential)
	return c, wire.Decode(data, c)
}
