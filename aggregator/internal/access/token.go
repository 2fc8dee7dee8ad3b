package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/durable"
)

// tokenMemory is how long a token stays listed after it has expired.
const tokenMemory = 30 * 24 * time.Hour

// Token is the record of a join token. The secret itself is not kept.
type Token struct {
	Hash             []byte
	Created, Expires time.Time
	Revoked          bool
	// Replaces, if set, is the one name that the token enrols, in place of its enrolment of that Serial.
	Replaces string
	Serial   int64
}

var tokenFormat = durable.Format[Token]{Name: "token", Version: 1}

// State is "valid", "expired" or "revoked".
func (t *Token) State(now time.Time) string {
	switch {
	case t.Revoked:
		return "revoked"
	case !now.Before(t.Expires):
		return "expired"
	}
	return valid
}

// TokenID returns the public part of a token's secret.
func TokenID(secret string) string {
	id, _, _ := strings.Cut(secret, ".")
	return id
}

func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// NewToken records a join token and returns its secret. If replaces names an
// enrolled node, the token lets one host take that name over.
func (r *Registry) NewToken(ctx context.Context, now time.Time, life time.Duration, replaces string) (string, error) {
	secret := strings.ToLower(rand.Text()[:8]) + "." + rand.Text()
	token := &Token{Hash: hash(secret), Created: now, Expires: now.Add(life), Replaces: replaces}
	if replaces != "" {
		old, _, err := r.enrolments.Get(ctx, replaces)
		if err != nil {
			return "", explainMissing(replaces, err)
		}
		token.Serial = old.Serial
	}
	_, err := r.tokens.Swap(ctx, TokenID(secret), token, 0)
	return secret, err
}

// Tokens lists the join tokens by ID.
func (r *Registry) Tokens(ctx context.Context) ([]store.Entry[Token], error) {
	return r.tokens.List(ctx)
}

// RevokeToken stops a token from enrolling any more nodes.
func (r *Registry) RevokeToken(ctx context.Context, id string) error {
	return r.tokens.Change(ctx, id, func(t *Token) error {
		if t.Hash == nil {
			return fmt.Errorf("no join token has the ID %.8q; `nodecast token list` shows them", id)
		}
		t.Revoked = true
		return nil
	})
}

// ForgetTokens deletes the tokens that expired long ago.
func (r *Registry) ForgetTokens(ctx context.Context, now time.Time) error {
	tokens, err := r.tokens.List(ctx)
	for _, t := range tokens {
		if now.Sub(t.Value.Expires) > tokenMemory {
			err = errors.Join(err, r.tokens.Delete(ctx, t.Key))
		}
	}
	return err
}

// CheckToken returns the token that has a secret, if it can still be used.
func (r *Registry) CheckToken(ctx context.Context, now time.Time, secret string) (*Token, error) {
	unknown := errors.New("the join token is unknown")
	if TokenID(secret) == "" {
		return nil, unknown
	}
	token, _, err := r.tokens.Get(ctx, TokenID(secret))
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, unknown
	case err != nil:
		return nil, err
	case subtle.ConstantTimeCompare(token.Hash, hash(secret)) != 1:
		return nil, unknown
	case token.State(now) != valid:
		return nil, fmt.Errorf("join token %s is %s", TokenID(secret), token.State(now))
	}
	return token, nil
}
