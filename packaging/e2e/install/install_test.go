//go:build e2e

// Package install tests the programs as a newcomer gets them, outside the checkout.
package install

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const module = "github.com/nodecast/nodecast"

func TestTarball(t *testing.T) {
	const version = "v1.2.3"
	dist, prefix := t.TempDir(), t.TempDir()
	harness.Run(t, "env", "ARCHES="+runtime.GOARCH, "FORMATS=tar.gz", "VERSION="+version, "DIST="+dist,
		filepath.Join(harness.Root(), "packaging", "build.sh"))
	t.Chdir(dist)
	harness.Run(t, "sha256sum", "--check", "SHA256SUMS")
	for _, name := range []string{"nodecast", "nodecast-agent"} {
		harness.Run(t, "tar", "-xzf", name+"_1.2.3_linux_"+runtime.GOARCH+".tar.gz", "-C", prefix, "--strip-components=1")
	}
	checkPrograms(t, filepath.Join(prefix, "bin"), version)
}

// TestGoInstall installs the last commit, which git serves from the checkout in place of the module's home.
func TestGoInstall(t *testing.T) {
	commit := strings.TrimSpace(harness.Run(t, "git", "-C", harness.Root(), "rev-parse", "HEAD"))
	bin := t.TempDir()
	t.Chdir(t.TempDir())
	t.Setenv("GOBIN", bin)
	t.Setenv("GOPRIVATE", module)
	t.Setenv("GIT_ALLOW_PROTOCOL", "file")
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "url.file://"+harness.Root()+".insteadOf")
	t.Setenv("GIT_CONFIG_VALUE_0", "https://"+module)
	version := strings.TrimSpace(harness.Run(t, "go", "list", "-m", "-f", "{{.Version}}", module+"@"+commit))
	harness.Run(t, "go", "install", module+"/aggregator/cmd/nodecast@"+version, module+"/agent/cmd/nodecast-agent@"+version)
	checkPrograms(t, bin, version)
}

// checkPrograms has the programs in bin give their version, rank a fleet, and replay a leak.
func checkPrograms(t *testing.T, bin, version string) {
	t.Helper()
	t.Chdir(t.TempDir())
	aggregator, agent := filepath.Join(bin, "nodecast"), filepath.Join(bin, "nodecast-agent")
	for _, program := range []string{aggregator, agent} {
		if got, want := harness.Run(t, program, "version"), filepath.Base(program)+" "+version+"\n"; got != want {
			t.Errorf("version prints %q, want %q", got, want)
		}
	}

	harness.Run(t, aggregator, "simulate", "fleet", "--nodes", "20", "--days", "5")
	ranking := harness.Run(t, aggregator, "rank", "fleet", "--format", "csv")
	if !strings.HasPrefix(ranking, "rank,node,score,risk,faulty") || strings.Count(ranking, "\n") != 21 {
		t.Errorf("want a ranking of 20 nodes, got:\n%s", ranking)
	}

	var trace strings.Builder
	trace.WriteString("time,mem_available,mem_total\n")
	const minutes, total int64 = 240, 8 << 30
	for m := range minutes {
		fmt.Fprintf(&trace, "%s,%d,%d\n", time.Date(2026, 1, 1, 0, int(m), 0, 0, time.UTC).Format(time.RFC3339), total/minutes*(minutes-m), total)
	}
	hints := harness.Run(t, agent, "replay", harness.WriteFile(t, "leak.csv", trace.String()), "--format", "csv")
	if !strings.Contains(hints, ",critical,") {
		t.Errorf("a leak that takes all memory never became critical:\n%s", hints)
	}
}
