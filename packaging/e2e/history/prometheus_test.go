//go:build e2e

// Package history tests moving history in from Prometheus, into a live aggregator and out again.
package history

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/nodecast/nodecast/common/table"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// selfSigned writes a certificate for 127.0.0.1 that serves as its own CA, for both server and client.
func selfSigned(t *testing.T, dir string) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	harness.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	harness.Must(t, err)
	write := func(name, kind string, der []byte) string {
		return harness.WriteFile(t, filepath.Join(dir, name), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return write("cert.pem", "CERTIFICATE", cert), write("key.pem", "PRIVATE KEY", private)
}

// madeUpPast is eight hours of four hosts: h1 crashes in the third, and h2 gets a new kernel in the fifth.
func madeUpPast(start time.Time) string {
	var text strings.Builder
	for _, metric := range []string{"up", "node_boot_time_seconds", "node_memory_MemAvailable_bytes", "node_memory_MemTotal_bytes", "node_context_switches_total", "node_uname_info"} {
		for host := range 4 {
			boot, kernel := start.Add(-24*time.Hour), "6.1"
			for minute := range 480 {
				now, up, labels := start.Add(time.Duration(minute)*time.Minute), 1.0, ""
				switch {
				case host == 1 && minute > 155 && minute < 200:
					up, boot = 0, now
				case host == 2 && minute == 275:
					boot, kernel = now.Add(-20*time.Second), "6.2"
				}
				if metric == "node_uname_info" {
					labels = fmt.Sprintf(`,release=%q,nodename="h%d"`, kernel, host)
				}
				value := map[string]float64{"up": up, "node_boot_time_seconds": float64(boot.Unix()), "node_memory_MemAvailable_bytes": 4e9,
					"node_memory_MemTotal_bytes": 8e9, "node_context_switches_total": 500 * now.Sub(boot).Seconds(), "node_uname_info": 1}[metric]
				if up == 1 || metric == "up" {
					fmt.Fprintf(&text, "%s{instance=\"i%d:9100\",job=\"past\",rack=\"r%d\"%s} %f %d\n", metric, host, host/2, labels, value, now.Unix())
				}
			}
		}
	}
	return text.String() + "# EOF\n"
}

// rowsOf reads a recorded fleet's table, each row as its cells by column.
func rowsOf(t *testing.T, dir, name string) (rows []map[string]string) {
	t.Helper()
	path, err := table.Find(dir, name)
	harness.Must(t, err)
	r, err := table.Open(path, table.Options{}, "node")
	harness.Must(t, err)
	defer r.Close()
	for r.Next() {
		row := map[string]string{}
		for i, column := range r.Columns() {
			row[column] = r.Text(i)
		}
		rows = append(rows, row)
	}
	harness.Must(t, r.Err())
	return rows
}

func near(cell string, want float64) bool {
	var x float64
	_, err := fmt.Sscan(cell, &x)
	return err == nil && math.Abs(x-want) <= want/100
}

func TestImportFromRealPrometheus(t *testing.T) {
	dir, exporter, address := t.TempDir(), harness.FreeAddr(t), harness.FreeAddr(t)
	start := time.Now().Add(-12 * time.Hour).Truncate(time.Hour).UTC()
	harness.Run(t, harness.Need(t, "promtool"), "tsdb", "create-blocks-from", "openmetrics", harness.WriteFile(t, dir+"/past", madeUpPast(start)), dir+"/data")
	cert, key := selfSigned(t, dir)
	hash, err := bcrypt.GenerateFromPassword([]byte("open sesame"), bcrypt.MinCost)
	harness.Must(t, err)
	harness.Start(t, nil, harness.Need(t, "prometheus-node-exporter"), "--web.listen-address", exporter, "--no-collector.systemd")
	harness.Start(t, nil, harness.Need(t, "prometheus"), "--web.listen-address", address, "--storage.tsdb.path", dir+"/data",
		"--query.max-samples", "30000", "--config.file", harness.WriteFile(t, dir+"/prometheus.yml",
			"scrape_configs: [{job_name: real, scrape_interval: 2s, static_configs: [{targets: ['"+exporter+"']}]}]"),
		"--web.config.file", harness.WriteFile(t, dir+"/web.yml", fmt.Sprintf("basic_auth_users: {ops: '%s'}\n"+
			"tls_server_config: {cert_file: %s, key_file: %s, client_ca_file: %[2]s, client_auth_type: RequireAndVerifyClientCert}", hash, cert, key)))
	// A second server, without the guards, has a limit so low that every query must be cut up.
	strict := harness.FreeAddr(t)
	harness.Run(t, "promtool", "tsdb", "create-blocks-from", "openmetrics", dir+"/past", dir+"/strict")
	harness.Start(t, nil, "prometheus", "--web.listen-address", strict, "--storage.tsdb.path", dir+"/strict",
		"--query.max-samples", "40", "--config.file", harness.WriteFile(t, dir+"/none.yml", ""))

	nodecast, password := harness.Binary(t, "nodecast"), harness.WriteFile(t, dir+"/password", "open sesame\n")
	fetch := func(flags ...string) (fleet string, err error) {
		fleet = t.TempDir()
		_, err = harness.Try(nodecast, append([]string{"import", "prometheus", "https://" + address, fleet,
			"--ca", cert, "--cert", cert, "--key", key, "--user", "ops", "--password-file", password}, flags...)...)
		return fleet, err
	}

	var real string
	harness.Eventually(t, 2*time.Minute, func() (err error) {
		if real, err = fetch("--selector", `job="real"`, "--step", "4s", "--from", time.Now().Add(-time.Minute).Format(time.RFC3339)); err != nil {
			return err
		}
		rows := rowsOf(t, real, "samples")
		for _, signal := range strings.Fields("mem_available mem_total swap_used uptime slab context_switches page_ins forks cpu iowait load1 tcp_retransmits file_handles_used") {
			if rows[len(rows)-1][signal] == "" {
				return fmt.Errorf("no %s in %v", signal, rows[len(rows)-1])
			}
		}
		return nil
	})
	if node := rowsOf(t, real, "nodes")[0]; node["kernel"] != strings.TrimSpace(harness.Run(t, "uname", "-r")) || node["node"] != strings.TrimSpace(harness.Run(t, "uname", "-n")) {
		t.Errorf("this host came out as %v", node)
	}

	past, err := fetch("--selector", `job="past"`)
	harness.Must(t, err)
	failures, events, samples := rowsOf(t, past, "failures"), rowsOf(t, past, "events"), rowsOf(t, past, "samples")
	if len(failures) != 1 || failures[0]["node"] != "h1" || failures[0]["cause"] != "inferred_reboot" || failures[0]["start"] != start.Add(160*time.Minute).Format(time.RFC3339) {
		t.Errorf("failures: %v", failures)
	}
	if len(events) != 1 || events[0]["node"] != "h2" || events[0]["kind"] != "maintenance" {
		t.Errorf("events: %v", events)
	}
	if nodes := rowsOf(t, past, "nodes"); len(nodes) != 5 || nodes[3]["kernel"] != "6.2" || nodes[3]["rack"] != "r1" {
		t.Errorf("nodes: %v", nodes)
	}
	if s := samples[20]; !near(s["context_switches"], 500) || !near(s["mem_available"], 4e9) {
		t.Errorf("a sample: %v", s)
	}
	harness.Run(t, nodecast, "rank", past)
	harness.Run(t, harness.Binary(t, "nodecast-agent"), "replay", past, "--node", "h1")

	paged := t.TempDir()
	harness.Run(t, nodecast, "import", "prometheus", "http://"+strict, paged, "--from", start.Add(-time.Hour).Format(time.RFC3339))
	for _, name := range []string{"samples", "nodes", "failures", "events"} {
		if fmt.Sprint(rowsOf(t, paged, name)) != fmt.Sprint(rowsOf(t, past, name)) {
			t.Errorf("%s differs when the server's limit forces paging", name)
		}
	}
	if _, err := fetch("--password-file", cert); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("with a wrong password: %v", err)
	}
}
