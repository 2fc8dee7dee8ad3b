//go:build e2e

package guest

import (
	"strings"
	"testing"
)

// The hook writes where the agent's sandbox cannot, and shows what it was given.
const hook = `["/bin/sh", "-c", 'echo "$NODECAST_PHASE $NODECAST_REMEDY $NODECAST_CULPRIT $0" >>/root/hooks', "$HOME%h"]`

func TestARebootHasAPermitIsPlannedAndIsNotRepeated(t *testing.T) {
	g := boot(t, newJob(t).packages("v1.0.0", "nodecast nodecast-agent", "deb").hogs(1, 1024).dir, 640)
	g.run("dpkg -i /job/v1.0.0/*.deb")
	g.configure("reboot = true", `cooldown = "0s"`, "before = "+hook, "after = "+hook)
	g.run(`nodecast-agent join "$(nodecast token)"`)
	g.until("nodecast rank | grep -q guest")
	g.run("systemd-run -u backup systemd-inhibit --who=backup --what=shutdown sleep infinity")
	g.run("nodecast pause --reason freeze; systemctl enable --now /job/leak.service")
	g.logs(`shutdown is inhibited by "backup"`)
	g.run("systemctl stop backup")
	g.logs("the fleet is paused: freeze")
	g.expect("test ! -e /root/hooks; nodecast permits", "waiting")
	boot := g.run("cat /proc/sys/kernel/random/boot_id")
	g.run("nodecast resume")

	g.awaitBoot()
	if g.run("cat /proc/sys/kernel/random/boot_id") == boot {
		t.Fatal("it did not reboot")
	}
	g.until("nodecast actions | grep -q helped")
	// The leak is back, and only the limit on reboots stands in the way of another.
	g.logs("the last reboot was less than 24h")
	g.expect("systemctl stop leak; cat /root/hooks", "before reboot leak.service $HOME%h\nafter reboot leak.service $HOME%h")
	g.expect("nodecast permits; nodecast actions; journalctl --list-boots", "0 of the fleet's")
	started := g.run("nodecast actions --format csv | grep ,started,reboot,")
	if cells := strings.Split(started, ","); strings.Contains(started, "\n") || cells[6] == "" {
		t.Errorf("want one reboot, with a permit:\n%s", started)
	}
	if failures := g.run("nodecast failures --format csv 2>/dev/null"); strings.Contains(failures, "guest") {
		t.Errorf("the reboot was taken for a failure:\n%s", failures)
	}
}
