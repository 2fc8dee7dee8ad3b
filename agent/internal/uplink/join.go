package uplink

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/wire"
)

// ErrAlreadyJoined says that Join had nothing to do.
var ErrAlreadyJoined = errors.New("this host has already joined")

// joinTimeout allows for a slow handshake and an election in the cluster.
const joinTimeout = 40 * time.Second

// The key of a join is saved before it is offered, so that a join whose answer
// was lost can be run again without finding its own name taken.
var joinKeyFormat = durable.Format[[]byte]{Name: "join-key", Version: 1}

// Join enrols this host under a name, in place of any membership it had. A
// running agent notices. If the host is already a working member of that fleet
// under that name, and the token cannot replace it, Join returns ErrAlreadyJoined.
func Join(ctx context.Context, state string, token *wire.Token, node string) error {
	if err := wire.CheckName(node); err != nil {
		return fmt.Errorf("%w; choose another with --name", err)
	}
	if err := os.MkdirAll(state, 0o700); err != nil {
		return fmt.Errorf("making the state folder (--state names another): %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	keyPath := filepath.Join(state, "join-key")
	seed, key, err := joinKey(keyPath)
	if err != nil {
		return err
	}
	granted, err := bus.Join(ctx, token, node, key)
	if err == nil {
		err = identityFormat.Save(identityPath(state), &identity{Node: node, Seed: seed, Access: *granted, JoinedAt: token.Servers})
		if err != nil {
			return err
		}
		return removeFile(keyPath)
	}
	_, answered := errors.AsType[wire.Refusal](err)
	if (answered || bus.Refused(err)) && isMember(ctx, state, token, node) {
		return errors.Join(ErrAlreadyJoined, removeFile(keyPath))
	}
	switch expires := token.Expires.Time(); {
	case answered:
		return err
	case bus.Refused(err) && time.Now().After(expires):
		return fmt.Errorf("the join token expired at %s; get another from `nodecast token`", expires.Format(time.RFC3339))
	}
	return explain(err, "the join token was revoked or has expired (get another from `nodecast token`)")
}

func joinKey(path string) ([]byte, nkeys.KeyPair, error) {
	seed, err := joinKeyFormat.Load(path)
	if err != nil {
		seed = new([]byte)
		if *seed, _, err = newKey(); err == nil {
			err = joinKeyFormat.Save(path, seed)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	key, err := nkeys.FromSeed(*seed)
	return *seed, key, err
}

// isMember reports whether the host's present credential works at the token's servers.
func isMember(ctx context.Context, state string, token *wire.Token, node string) bool {
	id, err := loadIdentity(state)
	if err != nil || id.Node != node {
		return false
	}
	id.Access.Servers, id.JoinedAt = slices.Clone(token.Servers), nil
	return id.check(ctx) == nil
}
