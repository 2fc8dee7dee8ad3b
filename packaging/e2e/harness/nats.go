package harness

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var buildNATS = sync.OnceValue(func() error {
	build := exec.Command("go", "build", "-o", "bin/nats-server", "github.com/nats-io/nats-server/v2")
	build.Dir = Root()
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building nats-server: %w\n%s", err, out)
	}
	return nil
})

// StartNATS runs a real nats-server, of the version in go.mod, on a folder that `nodecast cluster-config` wrote.
func StartNATS(t testing.TB, folder string) *Process {
	t.Helper()
	Must(t, buildNATS())
	return Start(t, nil, filepath.Join(Root(), "bin", "nats-server"), "-c", filepath.Join(folder, "server.conf"))
}
