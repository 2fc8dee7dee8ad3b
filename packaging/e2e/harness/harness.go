// Package harness runs the built programs, and outside ones, for end-to-end tests.
package harness

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Root is the top of the source tree.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

var build = sync.OnceValue(func() error {
	if out, err := exec.Command("make", "-C", Root(), "build").CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, out)
	}
	return nil
})

// Binary builds the programs once, and returns the path of "nodecast" or "nodecast-agent".
func Binary(t testing.TB, name string) string {
	t.Helper()
	Must(t, build())
	return filepath.Join(Root(), "bin", name)
}

// Need finds an outside program. The test fails without it: a skipped test would pass for a run one.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatalf("this test needs %s on PATH; packaging/e2e/install.sh installs it", program)
	}
	return path
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Try runs a program to its end and returns its stdout. The error includes its stderr.
func Try(program string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), strings.Join(args, " "), err, &stderr)
	}
	return stdout.String(), nil
}

// Run is Try for a program that must succeed.
func Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	out, err := Try(program, args...)
	Must(t, err)
	return out
}

// WriteFile writes a file and the folders above it, and returns its path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// FreeAddr is a loopback address that was free a moment ago.
func FreeAddr(t testing.TB) string {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	Must(t, ln.Close())
	return ln.Addr().String()
}

// Eventually polls until check returns nil, and ends the test with its last error after the limit.
func Eventually(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", limit, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// Process is a program running beside the test. It is killed when the test
// ends, and the end of its output is shown if the test failed.
type Process struct {
	*os.Process
	log  string
	done chan struct{}
	err  error
}

// Start runs a program with more environment variables.
func Start(t testing.TB, env []string, program string, args ...string) *Process {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	Must(t, err)
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	Must(t, cmd.Start())
	Must(t, log.Close())
	p := &Process{Process: cmd.Process, log: log.Name(), done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	t.Cleanup(func() {
		_ = p.Stop(syscall.SIGKILL) // how it ends no longer matters
		if out := p.Output(); t.Failed() {
			t.Logf("%s %s ended with:\n%s", filepath.Base(program), strings.Join(args, " "), out[max(0, len(out)-3000):])
		}
	})
	return p
}

// Output is all that the process has printed.
func (p *Process) Output() string {
	out, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(out)
}

// Stop signals the process and its children, waits for it, and returns how it ended.
func (p *Process) Stop(sig syscall.Signal) error {
	select {
	case <-p.done:
	default:
		_ = syscall.Kill(-p.Pid, sig) // it may just have ended
		<-p.done
	}
	return p.err
}
