//go:build e2e

// Package guest installs the debs in a virtual machine with real systemd, where
// services may leak, be restarted and be killed, and the host may reboot.
package guest

import (
	"bufio"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// patience allows for software emulation on a busy machine.
const patience = 10 * time.Minute

// image builds the guest's disk, kernel and initrd, once for each version of image.sh.
func image(t *testing.T) string {
	script, err := os.ReadFile("image.sh")
	harness.Must(t, err)
	cache, err := os.UserCacheDir()
	harness.Must(t, err)
	dir := filepath.Join(cache, "nodecast", fmt.Sprintf("guest-%.6x", sha256.Sum256(script)))
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	harness.Need(t, "mmdebstrap")
	building := fmt.Sprint(dir, ".", os.Getpid())
	harness.Must(t, os.MkdirAll(building, 0o755))
	harness.Run(t, "./image.sh", building)
	harness.Must(t, os.Rename(building, dir))
	return dir
}

// guest is a running machine, with a root shell on its second serial port.
type guest struct {
	t     *testing.T
	input io.Writer
	lines chan string
}

// boot starts a new machine that has the files of a folder in /job.
func boot(t *testing.T, job string, memoryMiB int) *guest {
	base, dir := image(t), t.TempDir()
	root, archive, console := filepath.Join(dir, "root.qcow2"), filepath.Join(dir, "job.tar"), filepath.Join(dir, "console")
	harness.Run(t, harness.Need(t, "qemu-img"), "create", "-q", "-f", "qcow2", "-F", "raw", "-b", filepath.Join(base, "root.img"), root)
	harness.Run(t, "tar", "-C", job, "-cf", archive, ".")
	qemu := exec.Command(harness.Need(t, "qemu-system-x86_64"), "-accel", "tcg", "-m", fmt.Sprint(memoryMiB),
		"-nodefaults", "-display", "none", "-nic", "none", "-device", "virtio-rng-pci",
		"-kernel", filepath.Join(base, "vmlinuz"), "-initrd", filepath.Join(base, "initrd"),
		"-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off no_timer_check transparent_hugepage=never "+
			"systemd.default_timeout_start_sec=600",
		"-drive", "if=virtio,cache=unsafe,file="+root, "-drive", "if=virtio,format=raw,readonly=on,file="+archive,
		"-serial", "file:"+console, "-serial", "stdio")
	qemu.Stderr, qemu.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	input, err := qemu.StdinPipe()
	harness.Must(t, err)
	output, err := qemu.StdoutPipe()
	harness.Must(t, err)
	harness.Must(t, qemu.Start())
	g := &guest{t, input, make(chan string, 16)}
	go func() {
		defer close(g.lines)
		lines := bufio.NewScanner(output)
		for lines.Buffer(nil, 1<<24); lines.Scan(); {
			g.lines <- lines.Text()
		}
	}()
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := os.ReadFile(console) // all this only explains a failure
			log, _ := g.try("journalctl --no-pager -o short-monotonic -n 80 -u 'nodecast*' -u leak; nodecast-agent status")
			t.Logf("console:\n%s\njournal:\n%s", text[max(0, len(text)-2000):], log)
		}
		_ = qemu.Process.Kill() // it may have ended
		_ = qemu.Wait()
	})
	g.awaitBoot()
	g.run("mkdir /job; tar -C /job -xf /dev/vdb")
	return g
}

// await reads up to a line that begins with a word, and returns the rest of it.
func (g *guest) await(word string) (string, error) {
	timeout := time.After(patience)
	for {
		select {
		case line, open := <-g.lines:
			if rest, ok := strings.CutPrefix(line, word); ok {
				return rest, nil
			} else if !open || line == "ready" {
				return "", fmt.Errorf("the guest stopped or rebooted before it said %q", word)
			}
		case <-timeout:
			return "", fmt.Errorf("the guest did not say %q within %s", word, patience)
		}
	}
}

func (g *guest) awaitBoot() {
	g.t.Helper()
	_, err := g.await("ready")
	harness.Must(g.t, err)
}

// try runs a script with sh -e, and returns all that it printed.
func (g *guest) try(script string) (string, error) {
	if _, err := fmt.Fprintln(g.input, base64.StdEncoding.EncodeToString([]byte(script))); err != nil {
		return "", err
	}
	answer, err := g.await("done ")
	if err != nil {
		return "", fmt.Errorf("%s: %w", script, err)
	}
	status, encoded, _ := strings.Cut(answer, " ")
	out, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil && status != "0" {
		err = fmt.Errorf("%s: status %s\n%s", script, status, out)
	}
	return string(out), err
}

func (g *guest) run(script string) string {
	g.t.Helper()
	out, err := g.try(script)
	harness.Must(g.t, err)
	return out
}

// expect runs a script whose output must hold each of some texts.
func (g *guest) expect(script string, wants ...string) {
	g.t.Helper()
	out := g.run(script)
	g.t.Logf("$ %s\n%s", script, out)
	for _, want := range wants {
		if !strings.Contains(out, want) {
			g.t.Fatalf("that lacks %q", want)
		}
	}
}

// until waits in the guest for a condition, with a minute to spare for the answer.
func (g *guest) until(condition string) {
	g.t.Helper()
	g.run(fmt.Sprintf(`end=$(($(date +%%s) + %.0f)); until %s; do [ "$(date +%%s)" -lt $end ]; sleep 2; done`, (patience - time.Minute).Seconds(), condition))
}
