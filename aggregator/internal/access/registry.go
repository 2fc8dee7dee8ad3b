// Package access decides who may connect: it keeps join tokens and enrolments,
// issues and renews nodes' credentials, and answers NATS's auth callout.
package access

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// RenewAfter is the age at which a node's key is replaced, which ends the use
// of any copy of it. A credential does not expire, so no outage is too long.
const RenewAfter = 7 * 24 * time.Hour

const valid = "valid"

// Enrolment is the newest credential that a node has used.
type Enrolment struct {
	Credential
	Token   string `cbor:"5,keyasint"` // the ID of the one it joined with
	Revoked bool   `cbor:"6,keyasint"`
}

// State is "valid" or "revoked".
func (e *Enrolment) State() string {
	if e.Revoked {
		return "revoked"
	}
	return valid
}

var enrolmentFormat = durable.Format[Enrolment]{Name: "enrolment", Version: 1}

// Registry is the fleet's tokens and enrolments.
type Registry struct {
	signer     *secrets.Secrets
	tokens     *store.Table[Token]
	enrolments *store.Table[Enrolment]
}

// NewRegistry returns the registry in a store.
func NewRegistry(s *store.Store, signer *secrets.Secrets) *Registry {
	return &Registry{signer: signer, tokens: store.NewTable(s, tokenFormat), enrolments: store.NewTable(s, enrolmentFormat)}
}

func explainMissing(node string, err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("no node named %q has joined; `nodecast credentials` lists those that have", node)
	}
	return err
}

// Enrol gives a name to the holder of a key, and returns its credential. Asking
// again with the same key is harmless. It reports whether a node was replaced.
func (r *Registry) Enrol(ctx context.Context, now time.Time, request *wire.JoinRequest, key string) (signed string, replaced bool, err error) {
	token, err := r.CheckToken(ctx, now, request.Secret)
	if err != nil {
		return "", false, err
	}
	node := request.Node
	if err := wire.CheckName(node); err != nil {
		return "", false, err
	}
	if token.Replaces != "" && token.Replaces != node {
		return "", false, fmt.Errorf("this token only enrols the node %q; pass that as --name", token.Replaces)
	}
	var issued Credential
	err = r.enrolments.Change(ctx, node, func(e *Enrolment) error {
		if e.Key == key && !e.Revoked {
			issued = e.Credential
			return nil
		}
		if replaced = e.Serial != 0; replaced && token.Serial != e.Serial {
			return fmt.Errorf("the name %q is already enrolled; choose another --name, or if this host replaces that one, get a token from `nodecast token --replace NAME`", node)
		}
		issued = Credential{Node: node, Key: key, Serial: max(now.UnixMilli(), e.Serial+1), Issued: wire.At(now)}
		*e = Enrolment{Credential: issued, Token: TokenID(request.Secret)}
		return nil
	})
	if err != nil {
		return "", false, err
	}
	signed, err = r.sign(&issued)
	return signed, replaced, err
}

// Admit checks a credential that was shown with proof of a key, and returns its
// node. The first use of a renewed credential ends the one before it.
func (r *Registry) Admit(ctx context.Context, signed, key string) (string, error) {
	c, err := r.verify(signed)
	if err != nil {
		return "", err
	}
	if c.Key != key {
		return "", fmt.Errorf("the credential of %q is for another key", c.Node)
	}
	return c.Node, r.use(ctx, c)
}

func (r *Registry) use(ctx context.Context, c *Credential) error {
	current := errors.New("nothing to write")
	err := r.enrolments.Change(ctx, c.Node, func(e *Enrolment) error {
		switch order := c.compare(&e.Credential); {
		case e.Revoked && c.Serial <= e.Serial:
			return fmt.Errorf("the credential of %q is revoked", c.Node)
		case order < 0 || order == 0 && c.Key != e.Key:
			return fmt.Errorf("the credential of %q has been replaced by a newer one", c.Node)
		case order == 0:
			return current
		}
		e.Credential, e.Revoked = *c, false
		return nil
	})
	if errors.Is(err, current) {
		return nil
	}
	return err
}

// Renew returns a credential for the node's next key if one is due, else "".
// The old one holds until the new one is used, so the answer can safely be lost.
func (r *Registry) Renew(ctx context.Context, now time.Time, node string, request *wire.RefreshRequest) (string, error) {
	c, err := r.verify(request.Credential)
	switch {
	case err != nil:
		return "", err
	case c.Node != node:
		return "", errors.New("the credential is another node's")
	case now.Sub(c.Issued.Time()) < RenewAfter:
		return "", nil
	case !nkeys.IsValidPublicUserKey(request.NextKey):
		return "", errors.New("the next key is not a NATS user's public key")
	}
	if err := r.use(ctx, c); err != nil {
		return "", err
	}
	c.Key, c.Renewals, c.Issued = request.NextKey, c.Renewals+1, wire.At(now)
	return r.sign(c)
}

// Revoke ends a node's credential. Its name stays taken.
func (r *Registry) Revoke(ctx context.Context, node string) error {
	return r.enrolments.Change(ctx, node, func(e *Enrolment) error {
		if e.Serial == 0 {
			return explainMissing(node, store.ErrNotFound)
		}
		e.Revoked = true
		return nil
	})
}

// Enrolments lists the nodes that have joined, by name.
func (r *Registry) Enrolments(ctx context.Context) ([]store.Entry[Enrolment], error) {
	return r.enrolments.List(ctx)
}
