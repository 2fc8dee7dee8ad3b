package broker

import (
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

	"github.com/nodecast/nodecast/aggregator/internal/secrets"
	"github.com/nodecast/nodecast/aggregator/internal/store"
	natsconf "github.com/nodecast/nodecast/packaging/nats"
)

// diskReserve is the free space below which only records are written: enough
// for a few of JetStream's blocks, which it must copy in order to shrink them.
const diskReserve = 64 << 20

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

// startEmbedded runs a NATS server with its streams under the state folder.
func startEmbedded(o *Options, s *secrets.Secrets, certificate certificateFunc) (*server.Server, error) {
	listen, err := net.ResolveTCPAddr("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("the address for NATS to listen on: %w", err)
	}
	keys, err := serverKeys(s)
	if err != nil {
		return nil, err
	}
	config, err := natsconf.Server{Name: "nodecast", Listen: listen.String(), Store: o.State, Keys: keys}.Config()
	if err != nil {
		return nil, err
	}
	opt := &server.Options{NoSigs: true}
	if err := opt.ProcessConfigString(config); err != nil {
		return nil, fmt.Errorf("configuring NATS: %w", err)
	}
	if listen.Port == 0 {
		opt.Port = server.RANDOM_PORT
	}
	opt.TLSConfig, opt.TLSTimeout = &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: certificate, SessionTicketsDisabled: true}, 10
	// By default JetStream refuses a stream whose limit exceeds the free space. See roomIn.
	opt.JetStreamMaxStore = math.MaxInt64 / 4
	embedded, err := server.NewServer(opt)
	if err != nil {
		return nil, fmt.Errorf("configuring NATS: %w", err)
	}
	log := &serverLog{log: sampled(o.Log), fatal: make(chan error, 1)}
	embedded.SetLogger(log, false, false)
	embedded.Start()
	for !embedded.ReadyForConnections(50 * time.Millisecond) {
		select {
		case err := <-log.fatal:
			embedded.Shutdown()
			return nil, fmt.Errorf("starting NATS on %s with its data in %s: %w", o.Listen, filepath.Join(o.State, server.JetStreamStoreDir), err)
		default:
		}
	}
	return embedded, nil
}

// roomIn checks that a folder's disk has more than the reserve left.
func roomIn(dir string) func() error {
	return func() error {
		var disk syscall.Statfs_t
		if err := syscall.Statfs(dir, &disk); err != nil {
			return fmt.Errorf("measuring the free space in %s: %w", dir, err)
		}
		if free := disk.Bavail * uint64(disk.Bsize); disk.Blocks > 0 && free < diskReserve {
			return fmt.Errorf("%w: %s has %s free, and the last %s are kept for records; free some space",
				store.ErrFull, dir, humanize.IBytes(free), humanize.IBytes(diskReserve))
		}
		return nil
	}
}

// sampled keeps a whole fleet's worth of one complaint from flooding the log.
func sampled(log zerolog.Logger) zerolog.Logger {
	return log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute})
}

// serverLog passes on the embedded server's warnings and errors. Its traces,
// which would show what clients send, are never turned on.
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
