//go:build e2e

package schedulers

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

// No slurmd runs, so the nodes are cloud nodes, which take jobs while powered down. n2 is the site's first choice.
const slurmConfig = `
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation=%[1]s
SlurmctldPidFile=%[1]s/pid
SlurmdTimeout=0
SelectType=select/linear
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SuspendProgram=/bin/true
ResumeProgram=/bin/true
SuspendTime=3600
ResumeTimeout=3600
PrivateData=cloud
MailProg=/bin/true
NodeName=DEFAULT State=CLOUD Weight=20
NodeName=n1 NodeAddr=127.0.0.1 Port=17001
NodeName=n2 NodeAddr=127.0.0.1 Port=17002 Weight=10
NodeName=n[3-5] NodeAddr=127.0.0.1 Port=[17003-17005]
PartitionName=all Nodes=n[1-5] Default=YES
PartitionName=some Nodes=n[1-2] Hidden=YES
`

func TestSlurm(t *testing.T) {
	f, nodecast := startFleet(t), harness.Binary(t, "nodecast")
	t.Setenv("SLURM_CONF", harness.WriteFile(t, f.path("slurm.conf"), fmt.Sprintf(slurmConfig, t.TempDir())))
	start := func() *harness.Process {
		p := harness.Start(t, nil, harness.Need(t, "slurmctld"), "-D")
		awaitOutput(t, "UP", "scontrol", "ping")
		return p
	}
	scontrol := func(args ...string) { harness.Run(t, "scontrol", args...) }
	show := []string{"-h", "-N", "-p", "all", "-O", "Weight:/,Extra:/,Comment:/,Reason:12", "-n"}
	check := func(what, node, want string) {
		t.Helper()
		expect(t, what, harness.Run(t, "sinfo", append(show, node)...), want)
	}
	drained := func(what, want string) {
		t.Helper()
		expect(t, what, harness.Run(t, "sinfo", "-h", "-p", "all", "-t", "drain", "-N", "-o", "%N"), want)
	}
	choice := func() string {
		job := strings.TrimSpace(harness.Run(t, "sbatch", "--parsable", "--output", "/dev/null", "--wrap", "true"))
		where := []string{"-h", "-j", job, "-o", "%N"}
		awaitOutput(t, "n", "squeue", where...)
		return strings.TrimSpace(harness.Run(t, "squeue", where...))
	}
	once := func(flags ...string) string {
		return harness.Run(t, nodecast, f.reconcile("slurm", append(flags, "--once")...)...)
	}
	const untouched, marked = "10/(null)/(null)/none", "1000010/nodecast:10+1000000/(null)/nodecast: pa"

	controller := start()
	if out := once("--dry-run"); !strings.Contains(out, "n2,drain,no,yes") || !strings.Contains(out, "n2,weight,10,1000010") {
		t.Fatalf("the dry run printed:\n%s", out)
	}
	check("after a dry run", "n2", untouched)
	once("--drain=false")
	if choice() == "n2" {
		t.Fatal("Slurm still chooses the risky node")
	}
	harness.Run(t, nodecast, "slurm", "remove")
	expect(t, "the site's own choice", choice(), "n2")
	scontrol("update", "NodeName=n4", "State=DRAIN", "Reason=bad\nfan")
	once()
	check("after a second pass", "n2", marked)
	drained("drained", "n2 n4")
	expect(t, "a third pass", once(), "node,what,from,to,reason")

	running := harness.Start(t, nil, nodecast, f.reconcile("slurm", "--interval", "1s")...)
	scontrol("reconfigure")
	awaitOutput(t, marked, "sinfo", append(show, "n2")...)
	harness.Must(t, controller.Stop(syscall.SIGTERM))
	start()
	awaitOutput(t, marked, "sinfo", append(show, "n2")...)
	scontrol("update", "NodeName=n2", "Weight=50")
	awaitOutput(t, "1000050/nodecast:50+1000000", "sinfo", append(show, "n2")...)
	harness.Must(t, running.Stop(syscall.SIGTERM))

	scontrol("update", "NodeName=n4", "State=DRAIN", "Reason=bad fan")
	drained("before removing", "n2 n4")
	harness.Run(t, nodecast, "slurm", "remove")
	check("after removing", "n2", "50/(null)/(null)/none")
	drained("after removing", "n4")

	scontrol("update", "NodeName=n2", "Extra=site", "State=DRAIN", "Reason=repair")
	once()
	check("with the site's own drain and note", "n2", "1000050/site/nodecast:50+1000000/repair")
	harness.Must(t, f.Stop(syscall.SIGTERM))
	harness.Run(t, nodecast, "slurm", "remove")
	check("after removing, with the aggregator down", "n2", "50/site/(null)/repair")
	drained("at the end", "n2 n4")
}
