//go:build e2e

package guest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// job is a folder of files for a guest.
type job struct {
	t   *testing.T
	dir string
}

func newJob(t *testing.T) job { return job{t, t.TempDir()} }

func (j job) command(env []string, program string, args ...string) {
	j.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		j.t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// packages builds a release into a folder of its name.
func (j job) packages(version, programs, formats string) job {
	j.command([]string{"VERSION=" + version, "PROGRAMS=" + programs, "FORMATS=" + formats, "ARCHES=amd64", "DIST=" + filepath.Join(j.dir, version)},
		filepath.Join(harness.Root(), "packaging", "build.sh"))
	return j
}

// hogs adds leak.service, and innocent.service, which is larger and never grows.
// Real-time priority keeps the leak at its pace however busy the guest is.
func (j job) hogs(innocentMiB, leakKiB int) job {
	j.command([]string{"CGO_ENABLED=0", "GOARCH=amd64"}, "go", "build", "-o", j.dir, "./testdata/hog")
	for name, flags := range map[string]string{"innocent": fmt.Sprint("-hold ", innocentMiB), "leak": fmt.Sprint("-leak ", leakKiB)} {
		harness.WriteFile(j.t, filepath.Join(j.dir, name+".service"), "[Service]\nCPUSchedulingPolicy=fifo\nExecStart=/job/hog "+flags+"\n[Install]\nWantedBy=multi-user.target\n")
	}
	return j
}

// configure replaces the agent's settings, with time run fast, and reloads it.
func (g *guest) configure(rejuvenation ...string) {
	g.t.Helper()
	g.run(`cat >/etc/nodecast/agent.toml <<'END'
sample_interval = "2s"
report_interval = "10s"
[rejuvenation]
min_uptime = "0s"
notice = "2s"
settle = "5s"
` + strings.Join(rejuvenation, "\n") + "\nEND\nsystemctl reload nodecast-agent")
}

// logs waits until the agent logs a text in this boot.
func (g *guest) logs(text string) {
	g.t.Helper()
	g.until(fmt.Sprintf("journalctl -b -u nodecast-agent -o cat | grep -qF %q", text))
}

const (
	oomKills = "grep oom_kill /proc/vmstat"
	// invocation prints an ID that changes whenever the unit that follows is started.
	invocation = "systemctl show --value -p InvocationID "
)
