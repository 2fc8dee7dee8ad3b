//go:build e2e

// Package agent_test runs the built agent: its service, its commands and its footprint.
package agent_test

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const (
	scrapeEvery = 15 * time.Second
	warmUp      = time.Minute
	measured    = 5 * time.Minute
	// rackSize gives each agent peers to gossip with.
	rackSize = 8
)

// BenchmarkFootprint runs agents with the default configuration on this host,
// joined to a real aggregator, beside node_exporter with its default collectors.
// CPU is user and system time. Memory is the highest VmRSS seen each second
// after the warm-up; the peak is VmHWM, which includes start-up. Bytes are all
// that an agent sends to NATS, with TLS and keep-alives. It runs once, whatever b.N.
func BenchmarkFootprint(b *testing.B) {
	var sent atomic.Int64
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(b, err)
	b.Cleanup(func() { harness.Must(b, proxy.Close()) })
	aggregator := harness.Serve(b, "--advertise", proxy.Addr().String())
	go relay(proxy, aggregator.NATS, &sent)

	var agent *harness.Process
	metrics := harness.FreeAddr(b) // of a peer, so that serving them does not weigh on the agent that is measured
	for i := range rackSize {
		settings := "[labels]\nrack = \"r1\"\n"
		if i == 0 {
			settings += fmt.Sprintf("[metrics]\nlisten = %q\n", metrics)
		}
		config := harness.WriteFile(b, filepath.Join(b.TempDir(), "agent.toml"), settings)
		agent = harness.Start(b, nil, harness.Binary(b, "nodecast-agent"), "run", "--state", aggregator.Join(b, fmt.Sprint("node-", i)), "--config", config)
	}
	addr := harness.FreeAddr(b)
	exporter := harness.Start(b, nil, harness.Need(b, "prometheus-node-exporter"), "--web.listen-address", addr)

	var agentRSS, exporterRSS uint64
	watch := func(d time.Duration) {
		agentRSS, exporterRSS = 0, 0
		tick := time.Tick(time.Second)
		for t := time.Second; t <= d; t += time.Second {
			if <-tick; t%scrapeEvery == 0 {
				_, err := harness.Get("http://" + addr + "/metrics")
				harness.Must(b, err)
			}
			agentRSS, exporterRSS = max(agentRSS, memory(b, agent).VmRSS), max(exporterRSS, memory(b, exporter).VmRSS)
		}
	}
	watch(warmUp)
	agentCPU, exporterCPU, before := cpu(b, agent), cpu(b, exporter), sent.Load()
	gossiped := gossipBytes(b, metrics)
	watch(measured)
	if gossiped = gossipBytes(b, metrics) - gossiped; gossiped == 0 {
		b.Fatal("the agents did not gossip")
	}
	agentCPU, exporterCPU = cpu(b, agent)-agentCPU, cpu(b, exporter)-exporterCPU
	if sent.Load() == before {
		b.Fatal("the agents reported nothing")
	}

	const mib = 1 << 20
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*agentCPU.Seconds()/measured.Seconds(), "agent-cpu-ms/s")
	b.ReportMetric(1000*exporterCPU.Seconds()/measured.Seconds(), "exporter-cpu-ms/s")
	b.ReportMetric(float64(agentRSS)/mib, "agent-MiB")
	b.ReportMetric(float64(memory(b, agent).VmHWM)/mib, "agent-peak-MiB")
	b.ReportMetric(float64(exporterRSS)/mib, "exporter-MiB")
	b.ReportMetric(float64(sent.Load()-before)/rackSize/measured.Minutes(), "sent-B/min")
	b.ReportMetric(gossiped/measured.Minutes(), "gossip-B/min")
}

// gossipBytes is an agent's own count, without IP headers.
func gossipBytes(t testing.TB, addr string) (bytes float64) {
	page, err := harness.Get("http://" + addr + "/metrics")
	harness.Must(t, err)
	_, value, _ := strings.Cut(page, "\nnodecast_agent_gossip_bytes ")
	_, err = fmt.Sscan(value, &bytes)
	harness.Must(t, err)
	return bytes
}

func memory(t testing.TB, p *harness.Process) procfs.ProcStatus {
	proc, err := procfs.NewProc(p.Pid)
	harness.Must(t, err)
	status, err := proc.NewStatus()
	harness.Must(t, err)
	return status
}

// cpu reads a process's CPU clock, as clock_getcpuclockid(3) names it. /proc counts only in hundredths of a second.
func cpu(t testing.TB, p *harness.Process) time.Duration {
	const scheduled = 2
	var ts unix.Timespec
	harness.Must(t, unix.ClockGettime(int32(^p.Pid<<3|scheduled), &ts))
	return time.Duration(ts.Nano())
}

// relay passes connections on, and counts the bytes that callers send.
func relay(from net.Listener, to string, sent *atomic.Int64) {
	pipe := func(dst io.Writer, src, other net.Conn) {
		_, _ = io.Copy(dst, src) // it ends when either side hangs up
		_ = other.Close()
	}
	for {
		caller, err := from.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", to)
		if err != nil {
			_ = caller.Close() // the agent will try again
			continue
		}
		go pipe(io.MultiWriter(server, tally{sent}), caller, server)
		go pipe(caller, server, caller)
	}
}

type tally struct{ bytes *atomic.Int64 }

func (t tally) Write(p []byte) (int, error) {
	t.bytes.Add(int64(len(p)))
	return len(p), nil
}
