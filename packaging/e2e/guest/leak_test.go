//go:build e2e

package guest

import (
	"strings"
	"testing"
)

// leakingGuest has about 170 MiB to spare, which leak.service takes in three minutes.
func leakingGuest(t *testing.T, rejuvenation ...string) *guest {
	g := boot(t, newJob(t).packages("v1.0.0", "nodecast-agent", "deb").hogs(220, 1024).dir, 512)
	g.run("systemctl link /job/*.service; systemctl start innocent; dpkg -i /job/v1.0.0/*.deb")
	g.configure(rejuvenation...)
	g.run("systemctl start leak")
	return g
}

func TestALeakIsRestartedBeforeAnyOOMKill(t *testing.T) {
	g := leakingGuest(t, `units = ["*"]`)
	leak, innocent := g.run(invocation+"leak"), g.run(invocation+"innocent")
	g.until("journalctl -u nodecast-agent -o cat | grep -qF 'restart leak.service: ' || ! grep -qx 'oom_kill 0' /proc/vmstat")
	g.expect("journalctl -u nodecast-agent -o short-monotonic; "+oomKills, "restart leak.service: helped", "oom_kill 0")
	if g.run(invocation+"leak") == leak || g.run("systemctl is-active leak innocent; "+invocation+"innocent") != "active\nactive\n"+innocent {
		t.Error("leak.service should have been restarted, and innocent.service left alone")
	}
}

func TestTheSameLeakEndsInAnOOMKillUnderObserveOnly(t *testing.T) {
	g := leakingGuest(t)
	agent := g.run(invocation + "nodecast-agent")
	g.until("! grep -qx 'oom_kill 0' /proc/vmstat")
	g.expect("journalctl -u nodecast-agent -o short-monotonic; dmesg | grep 'Out of memory'", "would restart leak.service", "Out of memory: Killed")
	if starts := g.run("journalctl -u leak -o cat"); strings.Count(starts, "Started") != 1 {
		t.Errorf("leak.service was touched:\n%s", starts)
	}
	if g.run("nodecast-agent status >/dev/null; "+invocation+"nodecast-agent") != agent {
		t.Error("the agent did not live through it")
	}
}
