//go:build e2e

package schedulers

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodecast/nodecast/agent/hosttest"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

func TestAlertRules(t *testing.T) {
	harness.Run(t, harness.Need(t, "promtool"), "test", "rules", shipped("prometheus/alerts_test.yml"))
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(adapt(t, "prometheus/alerts.yml"), -1) {
		if !strings.Contains(adapt(t, "prometheus/alerts_test.yml"), "alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

// leak runs an agent on a host that is running out of memory.
func (f *fleet) leak(t *testing.T, metrics string) {
	host := hosttest.New(t)
	f.startAgent(t, "leaky", host, fmt.Sprintf("sample_interval = \"1s\"\n[metrics]\nlisten = %q\n", metrics))
	var leaking sync.WaitGroup
	t.Cleanup(leaking.Wait)
	leaking.Go(func() {
		for ticks := time.Tick(time.Second); t.Context().Err() == nil; <-ticks {
			host.Units["web.service"] += (host.Total - host.Other - host.Slab - host.Units["web.service"]) / 50
			host.Advance(time.Second)
		}
	})
}

func TestEveryQueryFindsData(t *testing.T) {
	f, agent, prometheus := startFleet(t), harness.FreeAddr(t), harness.FreeAddr(t)
	f.leak(t, agent)
	config := harness.WriteFile(t, f.path("prometheus.yml"), "global: {scrape_interval: 2s}\n"+adapt(t, "prometheus/prometheus.yml",
		"/etc/prometheus/nodecast", f.State, "web-17.example.com:7473", agent, "alerts.yml", shipped("prometheus/alerts.yml")))
	harness.Start(t, nil, harness.Need(t, "prometheus"), "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", prometheus)

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Must(t, json.Unmarshal([]byte(adapt(t, "grafana/nodecast.json", "$job", "nodecast", "$__rate_interval", "1m")), &dashboard))
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	// The alerts must name series that exist, though most are not firing. No node stays in warning for long here.
	selectors := regexp.MustCompile(`nodecast_\w+(\{.*?\})?`).FindAllString(adapt(t, "prometheus/alerts.yml", `alarm{state="warning"}`, "alarm"), -1)
	queries = append(queries, selectors...)
	curl := []string{"--silent", "--fail", "--cacert", f.path("state/ca.pem"), "--cert", f.path("scheduler.pem"), "--key", f.path("scheduler.key")}
	for _, query := range append(queries, "nodecast_build_info", `count(up == 1) == 2`) {
		harness.Eventually(t, patience, func() error {
			type answer struct {
				Data struct{ Result []json.RawMessage }
			}
			found, err := harness.GetJSON[answer]("http://" + prometheus + "/api/v1/query?query=" + url.QueryEscape(query))
			if err == nil && (len(found.Data.Result) == 0 || strings.Contains(string(found.Data.Result[0]), "NaN")) {
				harness.Run(t, harness.Need(t, "curl"), append(curl, "--data", `{"NodeNames":["n1"]}`, server+"/kubernetes/prioritize")...)
				time.Sleep(time.Second)
				err = fmt.Errorf("%s finds nothing", query)
			}
			return err
		})
	}
	for _, target := range []string{server, "http://" + agent} {
		text := harness.WriteFile(t, f.path("metrics"), harness.Run(t, "curl", append(curl, target+"/metrics")...))
		harness.Run(t, "sh", "-c", `promtool check metrics <"$1"`, "sh", text)
	}
}
