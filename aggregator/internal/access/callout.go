package access

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/common/wire"
	natsconf "github.com/nodecast/nodecast/packaging/nats"
)

// A connection must be admitted anew after one to two of these, in case it was
// on a server that could not be reached when its credential was revoked.
const nodeSession, joinSession = 12 * time.Hour, 5 * time.Minute

// Callout answers NATS servers that ask whether to let a client in.
type Callout struct {
	Registry *Registry
	// Barred reports whether a node is shut out for the moment, for flooding.
	Barred func(wire.Sender) bool
}

// Answer returns the signed answer to a server's request. If the client is
// turned away, the error says why, and holds no secret; the answer says only no.
func (c Callout) Answer(ctx context.Context, now time.Time, signedRequest []byte) ([]byte, error) {
	request, err := jwt.DecodeAuthorizationRequestClaims(string(signedRequest))
	if err != nil {
		return nil, err
	}
	issuer, err := c.Registry.signer.Key(secrets.RoleIssuer)
	if err != nil {
		return nil, err
	}
	response := jwt.NewAuthorizationResponseClaims(request.UserNkey)
	response.Audience = request.Server.ID
	user, refusal := c.admit(ctx, now, request)
	if refusal != nil {
		refusal = fmt.Errorf("client at %s: %w", request.ClientInformation.Host, refusal)
		response.Error = "not admitted"
	} else if response.Jwt, err = user.Encode(issuer); err != nil {
		return nil, err
	}
	answer, err := response.Encode(issuer)
	return []byte(answer), errors.Join(refusal, err)
}

func (c Callout) admit(ctx context.Context, now time.Time, request *jwt.AuthorizationRequestClaims) (*jwt.UserClaims, error) {
	client := request.ConnectOptions
	if !holdsKey(client, request.ClientInformation.Nonce) {
		return nil, errors.New("it has no credential")
	}
	sender, session := wire.Applicant(client.Nkey), joinSession
	publish := []string{sender.Asks(wire.VerbJoin)}
	if client.Username == wire.JoinUser {
		if _, err := c.Registry.CheckToken(ctx, now, client.Password); err != nil {
			return nil, err
		}
	} else {
		node, err := c.Registry.Admit(ctx, client.Password, client.Nkey)
		if err != nil {
			return nil, err
		}
		sender, session = wire.SenderOf(node), nodeSession
		publish = []string{sender.Reports(), sender.Asks(wire.AnyVerb)}
	}
	if c.Barred(sender) {
		return nil, fmt.Errorf("%s is shut out for flooding", sender)
	}
	user := jwt.NewUserClaims(request.UserNkey)
	user.Name, user.Audience = string(sender), natsconf.NodeAccount
	user.Expires = now.Add(session + rand.N(session)).Unix()
	user.Pub.Allow, user.Sub.Allow = publish, []string{sender.Inbox() + ".>"}
	return user, nil
}

// holdsKey checks the client's signature of the server's nonce, which the
// server itself does only for users in its configuration.
func holdsKey(client jwt.ConnectOptions, nonce string) bool {
	key, badKey := nkeys.FromPublicKey(client.Nkey)
	signature, badSignature := base64.RawURLEncoding.DecodeString(client.SignedNonce)
	return nonce != "" && badKey == nil && badSignature == nil && key.Verify([]byte(nonce), signature) == nil
}
