//go:build e2e

// Package schedulers runs the built programs, with the shipped files, against
// real Kubernetes, Slurm and Prometheus, in a network namespace of its own.
package schedulers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/agent/hosttest"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const (
	isolated = "NODECAST_TEST_ISOLATED"
	// remote is not a loopback address, so the aggregator treats its callers as other machines.
	remote   = "192.0.2.1"
	server   = "https://" + remote + ":7470"
	patience = 5 * time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(isolated) != "" {
		os.Exit(m.Run())
	}
	unshare, err := exec.LookPath("unshare")
	if err == nil {
		args := []string{"unshare", "--net"}
		if os.Geteuid() != 0 {
			args = append(args, "--map-root-user")
		}
		args = append(args, "sh", "-c", `ip link set lo up && ip address add `+remote+`/32 dev lo && exec "$@"`, "sh")
		err = syscall.Exec(unshare, append(args, os.Args...), append(os.Environ(), isolated+"=1", "NO_PROXY=*", "no_proxy=*"))
	}
	fmt.Fprintln(os.Stderr, "entering a network namespace:", err)
	os.Exit(1)
}

// fleet is an aggregator and four agents, n1.example.com to n4.example.com, of which n2 is past the cut.
type fleet struct {
	harness.Aggregator
	dir string
}

const aggregatorConfig = `
[http]
client_ca_file = %q
[ranking]
top_share = 0.25
[migration]
enter_after = "0s"
leave_after = "0s"
`

func startFleet(t *testing.T) *fleet {
	f := &fleet{dir: t.TempDir()}
	f.State = f.path("state")
	harness.Run(t, harness.Need(t, "openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1",
		"-subj", "/CN=kube-scheduler", "-keyout", f.path("scheduler.key"), "-out", f.path("scheduler.pem"))
	config := harness.WriteFile(t, f.path("nodecast.toml"), fmt.Sprintf(aggregatorConfig, f.path("scheduler.pem")))
	f.Process = harness.Start(t, nil, harness.Binary(t, "nodecast"), "serve", "--state", f.State, "--listen", remote+":7470", "--nats-listen", "127.0.0.1:0", "--config", config)
	f.await(t, "rank,node", "rank")
	for i := range 4 {
		name := fmt.Sprintf("n%d.example.com", i+1)
		f.startAgent(t, name, hosttest.New(t), "")
		f.await(t, name, "rank")
	}
	for days := range 4 {
		at := time.Now().Add(-time.Duration(days*24+2) * time.Hour)
		f.Run(t, "failures", "add", "n2.example.com", "--start", at.Format(time.RFC3339), "--end", at.Add(time.Minute).Format(time.RFC3339))
	}
	f.await(t, "n2.example.com", "migrations")
	return f
}

func (f *fleet) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fleet) startAgent(t *testing.T, name string, host *hosttest.Host, config string) {
	harness.Start(t, host.Env(), harness.Binary(t, "nodecast-agent"), "run", "--state", f.Join(t, name), "--config", harness.WriteFile(t, f.path(name+".toml"), config))
}

// await runs a command until it prints something.
func (f *fleet) await(t *testing.T, want string, args ...string) {
	t.Helper()
	awaitOutput(t, want, harness.Binary(t, "nodecast"), append(args, "--state", f.State, "--format", "csv")...)
}

func awaitOutput(t *testing.T, want, program string, args ...string) {
	t.Helper()
	harness.Eventually(t, patience, func() error {
		out, err := harness.Try(program, args...)
		if err == nil && !strings.Contains(out, want) {
			err = fmt.Errorf("%v printed no %q:\n%s", args, want, out)
		}
		if err != nil {
			time.Sleep(time.Second) // these programs are costly to start
		}
		return err
	})
}

// reconcile is the arguments of a reconciler on another machine, with only the read token.
func (f *fleet) reconcile(scheduler string, flags ...string) []string {
	return slices.Concat([]string{scheduler, "reconcile", "--server", server, "--ca", f.path("state/ca.pem"), "--token-file", f.path("state/read.token"), "--format", "csv"}, flags)
}

func shipped(name string) string { return filepath.Join(harness.Root(), "packaging", name) }

// adapt reads a shipped file, and fills in what a site would: pairs of old and new text.
func adapt(t *testing.T, name string, pairs ...string) string {
	text, err := os.ReadFile(shipped(name))
	harness.Must(t, err)
	return strings.NewReplacer(append(pairs, "nodecast.example.com", remote)...).Replace(string(text))
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got = strings.Join(strings.Fields(got), " "); got != want {
		t.Fatalf("%s:\n got %s\nwant %s", what, got, want)
	}
}
