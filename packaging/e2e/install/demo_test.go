//go:build e2e

package install

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

func TestDemoRanksServesAndLeavesNothing(t *testing.T) {
	tmp, listen := t.TempDir(), harness.FreeAddr(t)
	demo := harness.Start(t, []string{"TMPDIR=" + tmp}, harness.Binary(t, "nodecast"), "demo", "--nodes", "20", "--listen", listen)
	harness.Eventually(t, 5*time.Minute, func() error {
		if !strings.Contains(demo.Output(), "Ctrl-C stops") {
			return errors.New("the demo is not ready")
		}
		return nil
	})
	if !regexp.MustCompile(`(?ms)^RANK +NODE .*^\d+ +sim-.*http://` + regexp.QuoteMeta(listen)).MatchString(demo.Output()) {
		t.Error("want a ranking, then the dashboard's address")
	}
	for path, want := range map[string]string{"/": "<html", "/api/v1/ranking": `"node":"sim-`} {
		if body, err := harness.Get("http://" + listen + path); err != nil || !strings.Contains(body, want) {
			t.Errorf("GET %s: want %s, got %.200q, %v", path, want, body, err)
		}
	}
	if running := processesNaming(t, tmp); len(running) != 2 {
		t.Errorf("want an aggregator and an agent, got %q", running)
	}

	harness.Must(t, demo.Stop(syscall.SIGINT))
	if running := processesNaming(t, tmp); len(running) > 0 {
		t.Errorf("still running: %q", running)
	}
	if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

// processesNaming returns the command lines that mention a folder.
func processesNaming(t *testing.T, folder string) (found []string) {
	t.Helper()
	paths, err := filepath.Glob("/proc/[0-9]*/cmdline")
	harness.Must(t, err)
	for _, path := range paths {
		if line, err := os.ReadFile(path); err == nil && strings.Contains(string(line), folder) {
			found = append(found, string(line))
		}
	}
	return found
}
