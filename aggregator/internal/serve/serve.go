// Package serve puts the aggregator together: its configuration, the broker,
// the live ranking, the API, and the service manager's protocol.
package serve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/client"
)

// hungAfter without a new snapshot, the watchdog is no longer fed. One is due every two seconds.
const hungAfter = time.Minute

// Options are what Run needs of its caller.
type Options struct {
	State string
	// Config is called at the start, and again for each signal on Reload.
	Config func() (Config, error)
	Reload <-chan os.Signal
	Log    zerolog.Logger
}

// aggregator is the running parts.
type aggregator struct {
	Options
	started Config
	Parts
	front *front
}

// Run serves until ctx ends.
func Run(ctx context.Context, o Options) (err error) {
	a := &aggregator{Options: o}
	if a.started, err = o.Config(); err != nil {
		return err
	}
	n := a.started.NATS
	b, err := broker.Open(ctx, broker.Options{State: o.State, Listen: n.Listen, Advertise: n.Advertise, NATS: n.URL,
		SecretsFile: n.SecretsFile, CertFile: n.CertFile, KeyFile: n.KeyFile, CAFile: n.CAFile,
		ReportBytes: a.started.Storage.ReportBytes(), Log: o.Log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	if a.Parts, err = assemble(ctx, b, a.started, o.Log); err != nil {
		return err
	}
	if a.front, err = listen(ctx, a.started.HTTP, a.broker, o.Log); err != nil {
		return err
	}
	defer func() {
		_ = a.front.listener.Close() // serving has closed it, if it began
		if gone := client.Withdraw(o.State); !errors.Is(gone, fs.ErrNotExist) {
			err = errors.Join(err, gone)
		}
	}()
	a.Routes(a.front.Server)
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return a.front.Serve(running, a.front.listener) })
	for _, loop := range append(a.loops(), a.supervise) {
		group.Go(func() error { return loop(running) })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// reload applies the configuration as it is now, or keeps the old one.
func (a *aggregator) reload() {
	cfg, err := a.Config()
	if err == nil {
		err = a.front.loadCertificate()
	}
	if err != nil {
		a.Log.Error().Err(err).Msg("keeping the old configuration")
		return
	}
	a.Parts.reload(cfg)
	if !reflect.DeepEqual(cfg.HTTP, a.started.HTTP) || !reflect.DeepEqual(cfg.NATS, a.started.NATS) {
		a.Log.Warn().Msg("the changes to [http] and [nats] wait for a restart")
	}
	a.Log.Info().Msg("reloaded the configuration")
}

// publishEndpoint does not end the service if it fails, as on a full disk: only local commands need it.
func (a *aggregator) publishEndpoint() {
	if err := a.front.publish(); err != nil {
		a.Log.Error().Err(err).Msg("commands on this machine will need --server and --token-file")
	}
}

// supervise talks to the service manager, and reloads when asked.
func (a *aggregator) supervise(ctx context.Context) error {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	ready := a.live.Ready()
	for {
		select {
		case <-ctx.Done():
			a.notify(daemon.SdNotifyStopping)
			return nil
		case <-a.Reload:
			a.reload()
		case <-ready:
			ready = nil
			a.publishEndpoint()
			a.Log.Info().Str("url", a.front.listener.URL).Strs("nats", a.broker.Advertised()).Int("nodes", a.live.Snapshot().Len()).Msg("serving")
			a.notify(daemon.SdNotifyReady)
		case <-tick.C:
			if s := a.live.Snapshot(); ready != nil {
				a.notify(fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d\nSTATUS=Reading the stored state", hungAfter.Microseconds()))
			} else if a.publishEndpoint(); time.Since(a.live.Beat()) < hungAfter {
				a.notify(fmt.Sprintf("%s\nSTATUS=Ranking %d nodes by the %s model", daemon.SdNotifyWatchdog, s.Len(), s.Model.Kind))
			}
		}
	}
}

func (a *aggregator) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		a.Log.Debug().Err(err).Msg("cannot notify systemd")
	}
}
