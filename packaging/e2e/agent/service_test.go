//go:build e2e

package agent_test

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/agent/hosttest"
	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const (
	fast  = "sample_interval = \"200ms\"\nreport_interval = \"1s\"\n"
	limit = 2 * time.Minute
)

func shows(want string, get func() (string, error)) func() error {
	return func() error {
		out, err := get()
		if err == nil && !strings.Contains(out, want) {
			err = fmt.Errorf("no %q in:\n%s", want, out)
		}
		return err
	}
}

func TestServiceUnderSystemdsProtocol(t *testing.T) {
	dir, metrics := t.TempDir(), harness.FreeAddr(t)
	systemd, err := net.ListenPacket("unixgram", filepath.Join(dir, "notify"))
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, systemd.Close()) })
	hear := func(want string) {
		t.Helper()
		harness.Must(t, systemd.SetDeadline(time.Now().Add(limit)))
		for buf := make([]byte, 256); ; {
			n, _, err := systemd.ReadFrom(buf)
			harness.Must(t, err)
			if strings.HasPrefix(string(buf[:n]), want) {
				return
			}
		}
	}
	program, state, config := harness.Binary(t, "nodecast-agent"), filepath.Join(dir, "state"), filepath.Join(dir, "agent.toml")
	harness.WriteFile(t, config, fast)
	env := append(hosttest.New(t).Env(), "NOTIFY_SOCKET="+systemd.LocalAddr().String(), "WATCHDOG_USEC=3000000")
	agent := harness.Start(t, env, program, "run", "--state", state, "--config", config)
	hear("READY=1")
	hear("WATCHDOG=1")
	if _, err := harness.Try(program, "run", "--state", state, "--config", config); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second agent on one folder: %v", err)
	}

	reload := func(text string) {
		harness.WriteFile(t, config, text)
		harness.Must(t, agent.Signal(syscall.SIGHUP))
		hear("RELOADING=1")
		hear("READY=1")
	}
	scrape := func() (string, error) { return harness.Get("http://" + metrics + "/metrics") }
	status := func() (string, error) { return harness.Try(program, "status", "--state", state) }
	reload(fast + fmt.Sprintf("[metrics]\nlisten = %q\n", metrics))
	harness.Must(t, shows("nodecast_agent_problems 0", scrape)())
	reload("sample_intervl = \"1s\"\n")
	harness.Must(t, shows("nodecast_agent_problems 1", scrape)())
	harness.Must(t, shows(`did you mean "sample_interval"`, status)())

	harness.Must(t, agent.Stop(syscall.SIGTERM))
	hear("STOPPING=1")
	harness.Must(t, shows("not running", status)())
}

func TestALeakAndACrashReachTheAggregator(t *testing.T) {
	aggregator, host := harness.Serve(t), hosttest.New(t)
	program, state := harness.Binary(t, "nodecast-agent"), aggregator.Join(t, "web-1")
	config := harness.WriteFile(t, filepath.Join(t.TempDir(), "agent.toml"), fast)
	start := func() *harness.Process {
		return harness.Start(t, host.Env(), program, "run", "--state", state, "--config", config)
	}
	ask := func(command string) func() (string, error) {
		return func() (string, error) { return aggregator.Run(t, command, "--format", "csv"), nil }
	}
	host.Units["db.service"] = 3 * hosttest.GiB
	agent := start()
	harness.Eventually(t, 30*time.Second, shows("web-1", ask("rank")))
	harness.Must(t, shows("connected as web-1", func() (string, error) { return harness.Try(program, "check", "--state", state, "--config", config) })())

	const leak, lasts = 3900 * hosttest.MiB, 100 * time.Second
	began, last := time.Now(), time.Now()
	harness.Eventually(t, lasts, shows("Culprit    web.service", func() (string, error) {
		host.Units["web.service"] = int64(leak * time.Since(began).Seconds() / lasts.Seconds())
		host.Advance(time.Since(last))
		last = time.Now()
		return harness.Try(program, "status", "--state", state)
	}))

	_ = agent.Stop(syscall.SIGKILL) // a power cut
	host.Reboot()
	start()
	harness.Eventually(t, limit, shows("web-1", ask("failures")))
}
