package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/nodecast/nodecast/agent/internal/config"
	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/agent/internal/gossip"
	"github.com/nodecast/nodecast/agent/internal/history"
	"github.com/nodecast/nodecast/agent/internal/probe"
	"github.com/nodecast/nodecast/agent/internal/uplink"
	"github.com/nodecast/nodecast/common/durable"
	"github.com/nodecast/nodecast/common/signal"
	"github.com/nodecast/nodecast/models/forecast"
)

// statusWait is how long either end of the status socket waits for the other.
const statusWait = 10 * time.Second

// Status is the agent's present view of its host.
type Status struct {
	Running   bool // else it comes from the saved history and one fresh sample
	Look      finding.Look
	Chart     history.Chart // of the resource that is worst off
	Forecasts []forecast.Forecast
	Signals   signal.Values
	Link      uplink.Status
	Gossip    gossip.Status
	Acting    string
	Problems  []string
}

var statusFormat = durable.Format[Status]{Name: "status", Version: 1}

func newStatus(look finding.Look, h *history.History) *Status {
	return &Status{Look: look, Chart: h.Chart(look.Worst().Resource), Forecasts: h.Forecasts()}
}

// claim opens a state folder and locks it against a second service.
func claim(state string) (*os.File, error) {
	err := os.MkdirAll(state, 0o700)
	var dir *os.File
	if err == nil {
		dir, err = os.Open(state)
	}
	if err == nil {
		if err = unix.Access(state, unix.W_OK); err == nil {
			err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		}
		if err != nil {
			err = errors.Join(err, dir.Close())
		}
	}
	switch {
	case errors.Is(err, unix.EWOULDBLOCK):
		return nil, fmt.Errorf("an agent is already running on %s; `nodecast-agent status` shows it", state)
	case err != nil:
		return nil, fmt.Errorf("state folder %s: %w; run as root, or give another with --state", state, err)
	}
	return dir, nil
}

// socketPath goes through the open folder, as a socket's own path may be no longer than 107 bytes.
func socketPath(dir *os.File) string { return fmt.Sprintf("/proc/self/fd/%d/status.sock", dir.Fd()) }

func listenStatus(dir *os.File) (net.Listener, error) {
	if err := os.Remove(socketPath(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("removing the old status socket in %s: %w", dir.Name(), err)
	}
	socket, err := net.Listen("unix", socketPath(dir))
	if err != nil {
		return nil, fmt.Errorf("making the status socket in %s: %w", dir.Name(), err)
	}
	return socket, nil
}

// serveStatus sends the status to each caller, and reads nothing from any.
func serveStatus(ctx context.Context, socket net.Listener, status func() *Status, log zerolog.Logger) {
	closed := make(chan error, 1)
	context.AfterFunc(ctx, func() { closed <- socket.Close() })
	for ctx.Err() == nil {
		conn, err := socket.Accept()
		if err != nil {
			select { // out of file handles, perhaps
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
			continue
		}
		data, err := statusFormat.Encode(status())
		if err = errors.Join(err, conn.SetDeadline(time.Now().Add(statusWait))); err == nil {
			_, err = conn.Write(data)
		}
		if err := errors.Join(err, conn.Close()); err != nil {
			log.Warn().Err(err).Msg("a status request was not answered")
		}
	}
	if err := <-closed; err != nil {
		log.Warn().Err(err).Msg("closing the status socket")
	}
}

var errNotRunning = errors.New("the service is not running")

// askService gets the status of the service that runs on a state folder.
func askService(state string) (*Status, error) {
	dir, err := os.Open(state)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNotRunning
	} else if err != nil {
		return nil, err
	}
	defer dir.Close() //nolint:errcheck // only read
	conn, err := net.DialTimeout("unix", socketPath(dir), statusWait)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED) {
		return nil, errNotRunning
	} else if err != nil {
		return nil, fmt.Errorf("the status socket in %s: %w", state, err)
	}
	defer conn.Close() //nolint:errcheck // only read
	if err := conn.SetDeadline(time.Now().Add(statusWait)); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(conn)
	if err != nil {
		return nil, fmt.Errorf("the service does not answer: %w", err)
	}
	return statusFormat.Decode(data)
}

// ReadStatus asks the service. If none is running, it judges one fresh sample by the saved history, and changes nothing.
func ReadStatus(ctx context.Context, opt Options) (*Status, error) {
	st, err := askService(opt.State)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w; try sudo, or give the agent's folder with --state", err)
	} else if !errors.Is(err, errNotRunning) {
		return st, err
	}
	cfg, cfgErr := config.Load(opt.Config)
	h, historyErr := history.Load(opt.State)
	p := probe.New(probeOptions(cfg, opt.Roots, nil))
	defer p.Close()
	sample := p.Sample(ctx, true)
	st = newStatus(h.Observe(sample), h)
	st.Signals, st.Look.ObserveOnly = sample.Signals, opt.Roots.ObserveOnly()
	var folderErr error
	if _, err := os.Stat(opt.State); errors.Is(err, fs.ErrNotExist) {
		folderErr = fmt.Errorf("there is no state folder %s; name the agent's with --state", opt.State)
	}
	for _, err := range []error{cfgErr, historyErr, folderErr} {
		if err != nil {
			st.Problems = append(st.Problems, err.Error())
		}
	}
	return st, nil
}
