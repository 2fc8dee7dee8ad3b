//go:build e2e

package faults

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"golang.org/x/sync/errgroup"

	"github.com/nodecast/nodecast/common/bus"
	"github.com/nodecast/nodecast/common/wire"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

var connections = flag.Int64("connections", 10_000, "the nodes of BenchmarkReconnect")

// stayConnected dials and backs off as an agent does. It counts as online from the receipt of a report.
func stayConnected(ctx context.Context, name string, access *wire.Access, key nkeys.KeyPair, online *atomic.Int64) {
	sender, backoff, report := wire.SenderOf(name), bus.NodeBackoff(), wire.Report{Epoch: 1, Boot: name}
	deliver := func(conn *nats.Conn) bool {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		report.Seq, report.Time = report.Seq+1, wire.At(time.Now())
		data, err := wire.EncodeReport(&report)
		if err != nil {
			return false
		}
		answer, err := conn.RequestWithContext(ctx, sender.Reports(), wire.NewParcel(report.Time).Add(data))
		return err == nil && wire.Receipt(answer.Data) == wire.Stored &&
			bus.Ask(ctx, conn, sender.Asks(wire.VerbRefresh), &wire.RefreshRequest{Credential: access.Credential}, nil) == nil
	}
	for wait := 5 * backoff.Next(); bus.Sleep(ctx, wait); wait = backoff.Next() {
		session, end := context.WithCancel(ctx)
		conn, err := bus.DialNode(access, sender, key, nats.ClosedHandler(func(*nats.Conn) { end() }))
		if err == nil && deliver(conn) {
			backoff.Reset()
			online.Add(1)
			<-session.Done()
			online.Add(-1)
		}
		end()
		conn.Close()
	}
}

// usage reads a process's CPU time and resident memory.
func usage(b *testing.B, pid int) (cpu time.Duration, residentKiB int) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	harness.Must(b, err)
	fields := strings.Fields(string(stat))
	var user, system, pages int
	_, err = fmt.Sscan(strings.Join([]string{fields[13], fields[14], fields[23]}, " "), &user, &system, &pages)
	harness.Must(b, err)
	return time.Duration(user+system) * 10 * time.Millisecond, pages * os.Getpagesize() >> 10
}

// BenchmarkReconnect kills a server that has 10,000 enrolled nodes, each on its
// own TLS connection, and times from its start until all have reported again.
// The clients share the machine with it.
func BenchmarkReconnect(b *testing.B) {
	nodes := *connections
	aggregator := harness.Serve(b)
	token, err := wire.ParseToken(aggregator.Run(b, "token"))
	harness.Must(b, err)
	_, idle := usage(b, aggregator.Pid)
	var online atomic.Int64
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	var joining errgroup.Group
	joining.SetLimit(32)
	for i := range nodes {
		joining.Go(func() error {
			key, err := nkeys.CreateUser()
			if err != nil {
				return err
			}
			name := fmt.Sprint("node-", i)
			access, err := bus.Join(b.Context(), token, name, key)
			if err == nil {
				running.Go(func() { stayConnected(b.Context(), name, access, key, &online) })
			}
			return err
		})
	}
	harness.Must(b, joining.Wait())
	await := func(want int64) {
		harness.Eventually(b, 10*time.Minute, func() error {
			if n := online.Load(); n != want {
				return fmt.Errorf("%d nodes are online", n)
			}
			return nil
		})
	}
	await(nodes)
	for b.Loop() {
		b.StopTimer()
		_ = aggregator.Stop(syscall.SIGKILL) // it reports the signal
		await(0)
		b.StartTimer()
		aggregator.Restart(b)
		await(nodes)
	}
	cpu, resident := usage(b, aggregator.Pid)
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/restart")
	b.ReportMetric(cpu.Seconds(), "server-CPU-s")
	b.ReportMetric(float64(resident-idle)/float64(nodes), "KiB/connection")
}
