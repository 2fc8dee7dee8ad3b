//go:build e2e

package guest

import (
	"testing"
)

const (
	both    = "nodecast nodecast-agent"
	running = "systemctl is-active nodecast; systemctl is-active nodecast-agent"
	// stopped fails if a program runs, or its unit or files remain.
	stopped = "if pgrep nodecast || ls /usr/bin/nodecast* 2>/dev/null || systemctl cat nodecast nodecast-agent 2>/dev/null; then false; fi"
)

func TestPackages(t *testing.T) {
	g := boot(t, newJob(t).packages("v1.0.0", both, "deb rpm tar.gz").packages("v1.1.0", both, "deb rpm").dir, 768)
	step := func(name string, test func()) {
		if !t.Run(name, func(sub *testing.T) { g.t = sub; defer func() { g.t = t }(); test() }) {
			t.FailNow()
		}
	}
	step("install", func() {
		g.run("cd /job/v1.0.0; sha256sum --check SHA256SUMS; dpkg -i *.deb; " + running)
		g.run("cd /usr/share; ls man/man1/nodecast-permits.1.gz bash-completion/completions/nodecast-agent; test -x nodecast-agent/kubernetes-drain-hook")
		g.expect("ps -o user= -C nodecast; systemctl is-enabled "+both, "nodecast\nenabled\nenabled")
		g.expect("systemd-analyze verify nodecast.service nodecast-agent.service --man=no; " +
			"systemd-analyze security --threshold=16 nodecast | tail -1; systemd-analyze security --threshold=40 nodecast-agent | tail -1")
		g.expect("nodecast-agent check")
	})
	step("syscalls are counted", func() {
		const metrics = `bash -c 'exec 3<>/dev/tcp/127.0.0.1/7473; printf "GET /metrics HTTP/1.0\r\n\r\n" >&3; cat <&3'`
		g.configure("[metrics]", `listen = "127.0.0.1:7473"`)
		g.until(metrics + ` | grep '^nodecast.*syscalls.* [1-9]'`)
		g.expect(metrics + " | grep syscalls")
	})
	step("a bad reload keeps the old configuration", func() {
		before := g.run(invocation + both)
		g.configure(`unit = ["web"]`)
		g.logs("did you mean")
		g.run("cp /etc/nodecast/nodecast.toml /root; echo 'leese = 1' >>/etc/nodecast/nodecast.toml; systemctl reload nodecast")
		g.until("journalctl -u nodecast | grep -q 'did you mean'")
		g.run("cat /root/nodecast.toml >/etc/nodecast/nodecast.toml; echo '# ours' >>/etc/nodecast/nodecast.toml")
		g.configure(`units = ["web"]`)
		if g.run(invocation+both) != before {
			g.t.Error("a service was restarted")
		}
	})
	step("both feed the watchdog", func() {
		for _, unit := range []string{"nodecast", "nodecast-agent"} {
			fed := "systemctl show --value -p WatchdogTimestampMonotonic " + unit
			g.until(`[ "$(` + fed + `)" != ` + g.run(fed) + ` ]`)
		}
		g.expect("systemctl show --value -p NRestarts "+both, "0\n\n0")
	})
	step("upgrade", func() {
		g.run(`nodecast-agent join "$(nodecast token)"; nodecast pause --reason kept; nodecast-agent pause --reason kept`)
		before := g.run("sha256sum /etc/nodecast/*")
		g.run("dpkg -i /job/v1.1.0/*.deb; " + running)
		g.expect("for unit in "+both+"; do /proc/$(systemctl show --value -p MainPID $unit)/exe version; done", "nodecast v1.1.0\nnodecast-agent v1.1.0")
		g.expect("sha256sum /etc/nodecast/*; nodecast permits; nodecast-agent status", before, ": kept. To grant", "paused on this host: kept")
		g.until("nodecast rank | grep -q guest")
	})
	step("removal", func() {
		g.run("dpkg -r " + both + "; " + stopped + "; ls /etc/nodecast/agent.toml /var/lib/nodecast-agent/control /var/lib/nodecast/ca.pem")
		g.expect("dpkg -i /job/v1.1.0/*.deb >/dev/null; "+running+"; nodecast permits", "kept")
		g.run("dpkg -P " + both + "; " + stopped)
		if left := g.run("find /etc /usr /var/lib -xdev -name '*nodecast*'"); left != "" {
			g.t.Errorf("a purge left:\n%s", left)
		}
	})
	step("rpm", func() {
		const rpm = "rpm --force-debian --nodeps "
		g.run(rpm + "-i /job/v1.0.0/*.rpm; " + running + "; echo '# ours' >>/etc/nodecast/agent.toml")
		g.expect(rpm+"-U /job/v1.1.0/*.rpm; "+running+"; nodecast version; tail -1 /etc/nodecast/agent.toml", "v1.1.0", "# ours")
		g.run(rpm + "-e " + both + "; " + stopped + "; ls /etc/nodecast/agent.toml.rpmsave /var/lib/nodecast/ca.pem")
	})
	step("tarball", func() {
		g.run(`for file in /job/v1.0.0/*.tar.gz; do tar -xzf $file -C /usr/local --strip-components=1 --no-overwrite-dir --keep-directory-symlink; done
			/usr/local/share/nodecast/add-user.sh; systemctl daemon-reload; systemctl enable --now ` + both)
		g.expect(running+"; nodecast version; nodecast-agent version; nodecast-agent check", "nodecast v1.0.0\nnodecast-agent v1.0.0")
	})
}
