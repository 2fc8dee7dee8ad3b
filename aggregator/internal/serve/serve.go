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

	"github.com/nodecast/nodecast/aggregator/internal/api"
	"github.com/nodecast/nodecast/aggregator/internal/broker"
	"github.com/nodecast/nodecast/aggregator/internal/client"
	"github.com/nodecast/nodecast/aggregator/internal/live"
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
	broker  *broker.Broker
	front   *front
	live    *live.Service
}

// Run serves until ctx ends.
func Run(ctx context.Context, o Options) (err error) {
	a := &aggregator{Options: o}
	if a.started, err = o.Config(); err != nil {
		return err
	}
	n := a.started.NATS
	a.broker, err = broker.Open(ctx, broker.Options{State: o.State, Listen: n.Listen, Advertise: n.Advertise, NATS: n.URL,
		SecretsFile: n.SecretsFile, CertFile: n.CertFile, KeyFile: n.KeyFile, CAFile: n.CAFile,
		ReportBytes: a.started.Storage.ReportBytes(), Log: o.Log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.broker.Close()) }()
	if a.front, err = listen(ctx, a.started.HTTP, a.broker, o.Log); err != nil {
		return err
	}
	defer func() {
		_ = a.front.listener.Close() // serving has closed it, if it began
		if gone := client.Withdraw(o.State); !errors.Is(gone, fs.ErrNotExist) {
			err = errors.Join(err, gone)
		}
	}()
	group, running := errgroup.WithContext(ctx)
	parts, err := a.assemble(running)
	if err != nil {
		return err
	}
	a.publishEndpoint()
	for _, part := range parts {
		group.Go(func() error { return part(running) })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// assemble makes the parts and registers their endpoints. It returns what must run.
func (a *aggregator) assemble(_ context.Context) ([]func(context.Context) error, error) {
	cfg, server := a.started, a.front.Server
	a.live = live.New(a.broker, cfg.Config, a.Log)
	api.Live(server, a.live)
	api.Placement(server, a.live.Snapshot)
	return []func(context.Context) error{
		a.live.Run, a.supervise,
		func(ctx context.Context) error { return server.Serve(ctx, a.front.listener) },
	}, nil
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
	a.live.Reload(cfg.Config)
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
			a.Log.Info().Str("url", a.front.listener.URL).Strs("nats", a.broker.Advertised()).Int("nodes", a.live.Snapshot().Len()).Msg("serving")
			a.notify(daemon.SdNotifyReady)
		case <-tick.C:
			a.publishEndpoint()
			if s := a.live.Snapshot(); ready != nil {
				a.notify(fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d\nSTATUS=Reading the stored state", hungAfter.Microseconds()))
			} else if time.Since(a.live.Beat()) < hungAfter {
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
