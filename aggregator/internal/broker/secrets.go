package broker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"github.com/nodecast/nodecast/aggregator/internal/embedded"
	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	natsconf "github.com/nodecast/nodecast/packaging/nats"
)

// serverKeys returns the public keys that a server's configuration names.
func serverKeys(s *secrets.Secrets) (keys natsconf.Keys, err error) {
	for role, key := range map[secrets.Role]*string{
		secrets.RoleStore: &keys.Store, secrets.RoleGate: &keys.Gate, secrets.RoleSystem: &keys.System, secrets.RoleIssuer: &keys.Issuer,
	} {
		if *key, err = s.PublicKey(role); err != nil {
			break
		}
	}
	return keys, err
}

// findSecrets reads the secrets with which to connect, or makes those of a new fleet.
func findSecrets(o *Options) (*secrets.Secrets, error) {
	s, err := secrets.Load(o.State)
	_, noData := os.Stat(embedded.DataDir(o.State))
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case err == nil:
	case missing && o.SecretsFile != "":
		s, err = secrets.Format.Load(o.SecretsFile)
	case missing && o.NATS != "":
		err = fmt.Errorf("%s has no secrets with which to use the cluster; copy the file %q there from the state folder that `nodecast cluster-config` was run on", o.State, secrets.File)
	case missing && noData != nil:
		if s, err = secrets.New(); err == nil {
			err = s.Save(o.State)
		}
	case noData == nil && o.NATS == "":
		// The store has a copy. Any keys will do for fetching it from our own server.
		o.Log.Warn().Err(err).Msg("recovering the secrets from the store")
		s, err = recoverSecrets(*o)
	}
	if err == nil && o.CAFile != "" {
		s.OperatorRoots, err = secrets.ReadRoots(o.CAFile)
	}
	return s, err
}

// recoverSecrets reads the secrets from the embedded store, when their file is lost or damaged.
func recoverSecrets(o Options) (*secrets.Secrets, error) {
	temporary, err := secrets.New()
	if err != nil {
		return nil, err
	}
	o.Listen, o.CertFile = privateListen, ""
	b := &Broker{Link: newLink(temporary, o.Log)}
	defer b.closeStore()
	if err := b.openStore(&o); err != nil {
		return nil, err
	}
	s, _, err := store.NewTable(b.Store, secrets.Format).Get(context.Background(), secretsKey)
	if err != nil {
		return nil, fmt.Errorf("%s is lost or damaged, and so is the store's copy; restore a backup: %w", filepath.Join(o.State, secrets.File), err)
	}
	return s, nil
}

// adoptSecrets takes the store's secrets, or gives it ours, and updates the state folder.
func (b *Broker) adoptSecrets(ctx context.Context, o *Options) error {
	ours := b.Secrets()
	stored, _, err := store.NewTable(b.Store, secrets.Format).Get(ctx, secretsKey)
	switch {
	case err == nil && !stored.SameFleet(ours):
		return fmt.Errorf("%s is of another fleet than the data in NATS", filepath.Join(o.State, secrets.File))
	case err == nil && (o.CAFile == "" && b.Clustered() || reflect.DeepEqual(stored.OperatorRoots, operatorRoots(o, ours))):
		b.secrets.Store(stored)
	case err == nil || errors.Is(err, store.ErrNotFound):
		err = b.ChangeSecrets(ctx, func(s *secrets.Secrets) error {
			s.OperatorRoots = operatorRoots(o, ours)
			return nil
		})
	}
	if err != nil {
		return err
	}
	return b.saveState()
}

// saveState leaves what local commands need in the state folder, writing only what has changed.
func (b *Broker) saveState() error {
	err := b.Secrets().Save(b.state)
	if old, missing := endpointFormat.Load(endpointPath(b.state)); missing != nil || !reflect.DeepEqual(*old, b.endpoint) {
		err = errors.Join(err, endpointFormat.Save(endpointPath(b.state), &b.endpoint))
	}
	return err
}

// operatorRoots are those that the options name. An aggregator on a cluster that names none keeps what it has.
func operatorRoots(o *Options, ours *secrets.Secrets) [][]byte {
	if o.CAFile == "" && o.NATS == "" {
		return nil
	}
	return ours.OperatorRoots
}

func (b *Broker) followSecrets(ctx context.Context) error {
	return store.NewTable(b.Store, secrets.Format).Watch(ctx, func(e store.Entry[secrets.Secrets]) {
		if e.Value == nil {
			return
		}
		b.secrets.Store(e.Value)
		if err := e.Value.Save(b.state); err != nil {
			b.log.Error().Err(err).Msg("cannot copy the new secrets to the state folder")
		}
	}, nil)
}
