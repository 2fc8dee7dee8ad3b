// Package metrics describes the aggregator and its fleet to Prometheus, in a
// number of series that does not grow with the fleet.
package metrics

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nodecast/nodecast/aggregator/internal/fleet"
	"github.com/nodecast/nodecast/aggregator/internal/gate"
	"github.com/nodecast/nodecast/aggregator/internal/live"
	"github.com/nodecast/nodecast/aggregator/internal/migration"
	"github.com/nodecast/nodecast/aggregator/internal/permit"
	"github.com/nodecast/nodecast/common/cli"
)

const (
	// storeWait is well within Prometheus's 10 s, so that a scrape still says what is wrong when NATS hangs.
	storeWait = 3 * time.Second
	// scrapesAtOnce only sheds callers that misbehave.
	scrapesAtOnce = 16
)

// Sources are what a scrape reads.
type Sources struct {
	Snapshot   func() *fleet.Snapshot
	Vitals     func() fleet.Vitals
	Gate       func() gate.Stats
	Models     func() (live.Models, error)
	Permits    func(context.Context) (permit.Status, error)
	Migrations func(context.Context) (migration.Status, error)
}

// Handler serves the sources, the process's own metrics, and those of more collectors.
func Handler(sources Sources, more ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(append(more, sources, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: scrapesAtOnce})
}

// Describe says nothing, as the series vary with the fleet.
func (Sources) Describe(chan<- *prometheus.Desc) {}

// Collect reads every source once.
func (s Sources) Collect(metrics chan<- prometheus.Metric) {
	out := scrape(metrics)
	out.gauge("build_info", "The aggregator's version.", 1, "version", cli.Version())
	out.fleet(s.Snapshot(), time.Now())
	out.vitals(s.Vitals())
	out.gate(s.Gate())
	if models, err := s.Models(); err == nil { // the ranking's own metrics say that it is starting
		out.training(models)
	}

	ctx, cancel := context.WithTimeout(context.Background(), storeWait)
	defer cancel()
	permits, permitsErr := s.Permits(ctx)
	if permitsErr == nil {
		out.permits(permits)
	}
	migrations, migrationsErr := s.Migrations(ctx)
	if migrationsErr == nil {
		out.migrations(migrations)
	}
	out.flag("store_up", "Whether JetStream answered. If not, the permit and migration metrics are absent.", permitsErr == nil && migrationsErr == nil)
}

// scrape receives series. Labels are given as name, value, name, value.
type scrape chan<- prometheus.Metric

func (out scrape) add(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, strings.ToValidUTF8(labels[i+1], "?"))
	}
	desc := prometheus.NewDesc("nodecast_"+name, help, names, nil)
	metric, err := prometheus.NewConstMetric(desc, kind, value, values...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	out <- metric
}

func (out scrape) gauge(name, help string, value float64, labels ...string) {
	out.add(prometheus.GaugeValue, name, help, value, labels)
}

func (out scrape) count(name, help string, n int, labels ...string) {
	out.gauge(name, help, float64(n), labels...)
}

func (out scrape) flag(name, help string, on bool, labels ...string) {
	n := 0
	if on {
		n = 1
	}
	out.count(name, help, n, labels...)
}

// moment leaves a zero time out.
func (out scrape) moment(name, help string, t time.Time, labels ...string) {
	if !t.IsZero() {
		out.gauge(name+"_timestamp_seconds", help, float64(t.Unix()), labels...)
	}
}

func (out scrape) counter(name, help string, n uint64, labels ...string) {
	out.add(prometheus.CounterValue, name+"_total", help, float64(n), labels)
}

// counters gives one series for each value of a label.
func (out scrape) counters(name, help, label string, counts map[string]uint64) {
	for value, n := range counts {
		out.counter(name, help, n, label, value)
	}
}
