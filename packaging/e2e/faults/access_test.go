//go:build e2e

package faults

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

func TestEnrolmentFromTheCommandLine(t *testing.T) {
	aggregator, program := harness.Serve(t), harness.Binary(t, "nodecast-agent")
	join := func(token, state, want string) {
		t.Helper()
		cmd := exec.Command(program, "join", "--state", state, "--name", "web 1.example")
		cmd.Stdin = strings.NewReader(token)
		out, err := cmd.CombinedOutput()
		if !strings.Contains(string(out), want) || (err == nil) != strings.Contains(want, "oined as") {
			t.Fatalf("join said %q, %v; want %q", out, err, want)
		}
	}
	first, second, token := t.TempDir(), t.TempDir(), aggregator.Run(t, "token")
	join(token[:len(token)-9], first, "cut short or mistyped")
	join(aggregator.Run(t, "token", "--ttl", "1ms"), first, "expired at")
	join(token, first, "Joined as")
	join(token, first, "already joined as")
	join(token, second, "already enrolled")
	running := harness.Start(t, nil, program, "run", "--state", first)
	logs(t, running, "connected to the fleet")

	aggregator.Run(t, "credentials", "revoke", "web 1.example")
	logs(t, running, "out of contact")
	if list := aggregator.Run(t, "credentials", "--format", "csv"); !strings.Contains(list, "web 1.example,revoked,") {
		t.Errorf("listed %s", list)
	}
	aggregator.Run(t, "token", "revoke", token)
	join(token, second, "was revoked")
	join(aggregator.Run(t, "token", "--replace", "web 1.example"), second, "Joined as")
	logs(t, harness.Start(t, nil, program, "run", "--state", second), "connected to the fleet")
	if list := aggregator.Run(t, "token", "list", "--format", "csv"); strings.Count(list, ",revoked,") != 1 || strings.Count(list, ",expired,") != 1 {
		t.Errorf("listed %s", list)
	}
	aggregator.Run(t, "rotate", "tokens")
	harness.Eventually(t, patience, func() error {
		_, err := harness.Try(harness.Binary(t, "nodecast"), "pause", "--state", aggregator.State)
		return err
	})
}
