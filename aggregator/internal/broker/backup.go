package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/aggregator/internal/store"
)

// privateListen is where the embedded server listens when no node is meant to find it.
const privateListen = "127.0.0.1:0"

// Backup writes all that the aggregator of a state folder keeps, secrets
// included. The aggregator may be running or stopped.
func Backup(ctx context.Context, state string, w io.Writer) (contents store.Contents, err error) {
	e, err := endpointFormat.Load(endpointPath(state))
	if errors.Is(err, fs.ErrNotExist) {
		return contents, fmt.Errorf("no aggregator has run on %s; --state names another folder", state)
	}
	if err != nil || !e.Clustered {
		stopped, err := open(&Options{State: state, Listen: privateListen}, func(*Options) (*secrets.Secrets, error) { return secrets.Load(state) })
		if err == nil {
			contents, err = stopped.backup(ctx, w)
			return contents, errors.Join(err, stopped.Close(), giveBack(state))
		} else if !errors.Is(err, ErrInUse) {
			return contents, err
		}
	}
	link, err := Attach(ctx, state)
	if err != nil {
		return contents, err
	}
	defer link.Close()
	return link.backup(ctx, w)
}

func (l *Link) backup(ctx context.Context, w io.Writer) (store.Contents, error) {
	if _, err := l.Store.RestoredAt(ctx); err != nil {
		return store.Contents{}, err
	}
	s, _, err := store.NewTable(l.Store, secrets.Format).Get(ctx, secretsKey)
	if err != nil {
		return store.Contents{}, err
	}
	preface, err := secrets.Format.Encode(s)
	if err != nil {
		return store.Contents{}, err
	}
	return l.Store.Backup(ctx, w, preface)
}

// Restore puts a backup into the embedded store of a state folder, or into a
// cluster. It changes nothing unless the backup is whole, no aggregator is
// running, and either there is no data or replace is set.
func Restore(ctx context.Context, o Options, backup io.ReadSeeker, replace bool) (contents store.Contents, err error) {
	if contents, err = store.Inspect(backup); err != nil {
		return contents, err
	}
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return contents, fmt.Errorf("a backup is read twice, so it must be a file and not a pipe: %w", err)
	}
	o.Listen = privateListen
	b, err := open(&o, func(o *Options) (*secrets.Secrets, error) {
		s, err := secretsToRestore(o.State, contents.Preface, replace)
		if err == nil && o.CAFile != "" {
			s.OperatorRoots, err = secrets.ReadRoots(o.CAFile)
		}
		return s, err
	})
	if errors.Is(err, ErrInUse) {
		return contents, fmt.Errorf("%w; stop it first", err)
	} else if err != nil {
		return contents, err
	}
	err = b.restore(ctx, backup, replace)
	return contents, errors.Join(err, b.Close(), giveBack(o.State))
}

// secretsToRestore prefers the state folder's secrets if they are a later
// version of the backup's, since nodes no longer trust a CA that was rotated away.
func secretsToRestore(state string, sealed []byte, replace bool) (*secrets.Secrets, error) {
	saved, err := secrets.Format.Decode(sealed)
	if err != nil {
		return nil, err
	}
	switch local, _ := secrets.Load(state); { // secrets that cannot be read are replaced
	case local == nil:
	case local.SameFleet(saved) && len(local.CA.Chain) >= len(saved.CA.Chain):
		return local, nil
	case !local.SameFleet(saved) && !replace:
		return nil, fmt.Errorf("%s belongs to another fleet; --replace discards it", state)
	}
	return saved, nil
}

func (b *Broker) restore(ctx context.Context, backup io.Reader, replace bool) error {
	if err := b.Store.Prepare(ctx); err != nil {
		return err
	}
	empty, err := b.Store.Empty(ctx)
	if err != nil {
		return err
	}
	if _, err := b.Store.RestoredAt(ctx); !empty && !replace && !errors.Is(err, store.ErrHalfRestored) {
		return errors.New("there is data here already; --replace discards it")
	}
	if err := b.checkAlone(); err != nil {
		return err
	}
	return b.Store.Restore(ctx, backup, func() error {
		_, err := store.NewTable(b.Store, secrets.Format).Put(ctx, secretsKey, b.Secrets())
		return errors.Join(err, b.saveState())
	})
}

// checkAlone listens for the pulse of any aggregator on the cluster.
func (b *Broker) checkAlone() error {
	if !b.Clustered() {
		return nil
	}
	pulses, err := b.store.SubscribeSync(pulseSubject)
	if err != nil {
		return err
	}
	if _, err = pulses.NextMsg(3 * time.Second); errors.Is(err, nats.ErrTimeout) {
		return pulses.Unsubscribe()
	}
	return errors.Join(errors.New("an aggregator is using this cluster; stop them all first"), err)
}

// giveBack hands what root has written in a state folder to the folder's owner, who runs the aggregator.
func giveBack(state string) error {
	info, err := os.Stat(state)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	root, err := os.OpenRoot(state)
	if err != nil {
		return err
	}
	return errors.Join(fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = root.Lchown(path, int(owner.Uid), int(owner.Gid))
		}
		if errors.Is(err, fs.ErrNotExist) { // JetStream deletes in the background
			return nil
		}
		return err
	}), root.Close())
}
