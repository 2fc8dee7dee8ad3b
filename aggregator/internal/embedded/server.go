// Package embedded runs a NATS server inside the aggregator, and does for its
// disk what a cluster's other replicas would: it keeps space in reserve,
// recovers from a failed write, and saves what is whole in a damaged file.
package embedded

import (
	"context"
	"crypto/tls"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/aggregator/internal/store"
	"github.com/nodecast/nodecast/common/bus"
	natsconf "github.com/nodecast/nodecast/packaging/nats"
)

const (
	// restartRoom is the free space that a server needs in order to stay up: a few of JetStream's blocks.
	restartRoom    = 32 << 20
	healthInterval = 3 * time.Second
)

// Options configure a server.
type Options struct {
	Listen      string
	State       string // the folder that holds the server's own
	Keys        natsconf.Keys
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	Log         zerolog.Logger
}

// Server is a running server. Tend and Stop must not run at the same time.
type Server struct {
	Options
	// Addr is where it listens.
	Addr *net.TCPAddr
	// LostRecords is set if damage took some of the store's records.
	LostRecords bool

	nats *server.Server
}

// DataDir is where a server keeps its data within a state folder.
func DataDir(state string) string { return filepath.Join(state, server.JetStreamStoreDir) }

// Start runs a server on the shipped configuration.
func Start(o Options) (s *Server, err error) {
	s = &Server{Options: o}
	if s.Addr, err = net.ResolveTCPAddr("tcp", o.Listen); err != nil {
		return nil, fmt.Errorf("the address for NATS to listen on: %w", err)
	}
	if s.LostRecords, err = salvage(o.State, o.Log); err != nil {
		return nil, err
	}
	if err := s.start(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Server) start() error {
	config, err := natsconf.Server{Name: "nodecast", Listen: s.Addr.String(), Store: s.State, Keys: s.Keys}.Config()
	if err != nil {
		return err
	}
	// nats.go gives up on a connection whose first ping overtakes its login, as it does after two seconds of a busy one.
	opt := &server.Options{NoSigs: true, DisableShortFirstPing: true}
	if err := opt.ProcessConfigString(config); err != nil {
		return fmt.Errorf("configuring NATS: %w", err)
	}
	if s.Addr.Port == 0 {
		opt.Port = server.RANDOM_PORT
	}
	opt.TLSConfig, opt.TLSTimeout = &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: s.Certificate, SessionTicketsDisabled: true}, 10
	// By default JetStream refuses a stream whose limit exceeds the free space. See Room.
	opt.JetStreamMaxStore = math.MaxInt64 / 4
	next, err := server.NewServer(opt)
	if err != nil {
		return fmt.Errorf("configuring NATS: %w", err)
	}
	log := &serverLog{log: s.Log, fatal: make(chan error, 1)}
	next.SetLogger(log, false, false)
	s.nats = next
	for next.Start(); !next.ReadyForConnections(50 * time.Millisecond); {
		select {
		case err := <-log.fatal:
			s.Stop()
			return fmt.Errorf("starting NATS on %s with its data in %s: %w", s.Listen, DataDir(s.State), err)
		default:
		}
	}
	s.Addr = next.Addr().(*net.TCPAddr)
	return nil
}

// Stop shuts the server down.
func (s *Server) Stop() {
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}

// Tend restarts the server, once there is room, whenever a write has failed:
// JetStream would otherwise refuse every later one. It runs until ctx ends.
func (s *Server) Tend(ctx context.Context) {
	for bus.Sleep(ctx, healthInterval) {
		health := s.nats.Healthz(nil)
		if sound(health, s.nats.JetStreamEnabled()) {
			continue
		}
		err := Room(s.State, restartRoom)
		if err == nil {
			s.Log.Warn().Str("fault", health.Error).Msg("restarting NATS")
			s.Stop()
			err = s.start()
		}
		if err != nil {
			s.Log.Error().Err(err).Msg("NATS cannot store anything, and will be restarted as soon as it can")
		}
	}
}

// sound reports whether a server is to be left running.
func sound(health *server.HealthStatus, jetStream bool) bool {
	// The check gives the listeners a millisecond to answer, which a busy machine can miss.
	slow := strings.HasPrefix(health.Error, "failed to be ready for connections")
	return jetStream && (health.Error == "" || slow)
}

// Room returns store.ErrFull unless a folder's disk has some bytes free.
func Room(dir string, need uint64) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return fmt.Errorf("measuring the free space in %s: %w", dir, err)
	}
	if free := disk.Bavail * uint64(disk.Bsize); disk.Blocks > 0 && free < need {
		return fmt.Errorf("%w: %s has %s free, and needs %s; free some space", store.ErrFull, dir, humanize.IBytes(free), humanize.IBytes(need))
	}
	return nil
}

// serverLog passes on the server's warnings and errors. Its traces, which
// would show what clients send, are never turned on.
type serverLog struct {
	log   zerolog.Logger
	fatal chan error
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}

func (l *serverLog) Warnf(format string, v ...any) { l.print(zerolog.WarnLevel, format, v) }

func (l *serverLog) Errorf(format string, v ...any) { l.print(zerolog.ErrorLevel, format, v) }

func (l *serverLog) Fatalf(format string, v ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
		l.Errorf(format, v...)
	}
}

func (l *serverLog) print(level zerolog.Level, format string, v []any) {
	// The callout logs each refusal itself, with the reason.
	if text := fmt.Sprintf(format, v...); !strings.Contains(text, "not admitted") && !strings.Contains(text, "authentication error") {
		l.log.WithLevel(level).Msg("NATS: " + text)
	}
}
