package service

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/common/cli"
	"github.com/nodecast/nodecast/common/hint"
	"github.com/nodecast/nodecast/common/signal"
)

// A scrape takes a millisecond; these only shed callers that misbehave.
const (
	scrapeWait    = 10 * time.Second
	scrapesAtOnce = 4
)

// metricsServer is the Prometheus endpoint. A nil one is off.
type metricsServer struct {
	server   *http.Server
	listener net.Listener
	log      zerolog.Logger
}

func serveMetrics(addr string, status func() *Status, log zerolog.Logger) (*metricsServer, error) {
	if addr == "" {
		return nil, nil
	}
	registry := prometheus.NewRegistry()
	if err := registry.Register(collector(status)); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("metrics.listen: %w", err)
	}
	mux := http.NewServeMux()
	// A compressor would take a megabyte, to save a few kilobytes.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: scrapesAtOnce}))
	m := &metricsServer{&http.Server{Handler: mux, ReadTimeout: scrapeWait, WriteTimeout: scrapeWait}, listener, log}
	go func() {
		if err := m.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			log.Error().Err(err).Msg("metrics are no longer served")
		}
	}()
	log.Info().Msgf("serving http://%s/metrics", listener.Addr())
	return m, nil
}

func (m *metricsServer) close() {
	if m == nil {
		return
	}
	// The server may not have taken the listener yet.
	for _, err := range []error{m.server.Close(), m.listener.Close()} {
		if err != nil && !errors.Is(err, net.ErrClosed) {
			m.log.Warn().Err(err).Msg("closing the metrics endpoint")
		}
	}
}

// collector gives what the agent concludes. What it measures, node_exporter has, but for syscalls.
type collector func() *Status

// Describe says nothing, as the series vary with the host.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (status collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, pairs ...string) {
		labels := prometheus.Labels{}
		for i := 0; i < len(pairs); i += 2 {
			labels[pairs[i]] = strings.ToValidUTF8(pairs[i+1], "?")
		}
		desc := prometheus.NewDesc("nodecast_agent_"+name, help, nil, labels)
		metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		out <- metric
	}
	st := status()
	gauge("build_info", "The agent's version.", 1, "version", cli.Version())
	gauge("last_sample_timestamp_seconds", "When the host was last sampled.", float64(st.Look.Time.Unix()))
	gauge("problems", "Faults of the agent itself, which `nodecast-agent status` lists.", float64(len(st.Problems)))
	gauge("joined", "Whether the node has joined an aggregator.", oneIf(st.Link.Joined))
	gauge("connected", "Whether the node is connected to NATS.", oneIf(st.Link.Connected))
	gauge("spooled_reports", "Reports not yet acknowledged.", float64(st.Link.Spooled))
	gauge("gossip_degraded", "Whether gossip is on but does not get through.", oneIf(st.Gossip.Mend != ""))
	gauge("gossip_bytes", "Gossip's traffic since the agent started.", float64(st.Gossip.Bytes))
	for state := range hint.Critical + 1 {
		gauge("state", "1 for the state of the resource that is worst off.", oneIf(state == st.Look.Worst().State), "state", state.String())
	}
	if rate, ok := st.Signals.Get(signal.Syscalls); ok {
		gauge("syscalls_per_second", "The host's syscalls, in the last window counted.", rate)
	}
	for _, f := range st.Look.Findings {
		resource := f.Resource.String()
		gauge("resource_state", "0 unknown, 1 ok, 2 aging, 3 warning, 4 critical.", float64(f.State), "resource", resource)
		if f.Capacity > 0 {
			gauge("resource_left_ratio", "The share of the resource that remains.", f.Left/f.Capacity, "resource", resource)
		}
		if !f.Exhaustion.IsZero() {
			gauge("exhaustion_timestamp_seconds", "When the resource is expected to run out.", float64(f.Exhaustion.Unix()), "resource", resource)
		}
		if f.Culprit.Kind != finding.None {
			gauge("culprit_share_ratio", "The share of the loss that the culprit explains.", f.Culprit.Share, "resource", resource, "culprit", f.Culprit.String())
		}
	}
	for _, f := range st.Forecasts {
		const name, help = "memory_available_forecast_bytes", "Available memory expected at a horizon, with its interval."
		horizon := fmt.Sprintf("%.0fm", f.Ahead.Minutes())
		gauge(name, help, f.Available, "horizon", horizon, "bound", "expected")
		gauge(name, help, f.Low, "horizon", horizon, "bound", "low")
		gauge(name, help, f.High, "horizon", horizon, "bound", "high")
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
