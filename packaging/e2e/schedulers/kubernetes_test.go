//go:build e2e

package schedulers

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nodecast/nodecast/packaging/e2e/harness"
)

const (
	tokens     = "admin,admin,1,system:masters\nscheduler,system:kube-scheduler,2\n"
	kubeconfig = `{"apiVersion":"v1","kind":"Config","current-context":"c","contexts":[{"name":"c","context":{"cluster":"c","user":"u"}}],
"clusters":[{"name":"c","cluster":{"server":"https://127.0.0.1:6443","certificate-authority":%q}}],"users":[{"name":"u","user":{"token":%q}}]}`
	nodeObject = `{"apiVersion":"v1","kind":"Node","metadata":{"name":%q,"labels":{"kubernetes.io/hostname":%[1]q}},"spec":{"taints":[%s]},
"status":{"allocatable":{"cpu":"%d","memory":"%[3]dGi","pods":"100"},"conditions":[{"type":"Ready","status":"True"}]}}`
	podObject = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"%s-%d","labels":{"batch":%[1]q}},"spec":{"terminationGracePeriodSeconds":0,
"nodeSelector":{%[3]s},"containers":[{"name":"c","image":"none","resources":{"requests":{"cpu":"1","memory":"1Gi"}}}]}}`
	marks = `jsonpath={range .items[*]}{.metadata.name}={.metadata.labels.nodecast/risk}[{.spec.taints[*].key}] {end}`
)

// cluster is a control plane without kubelets. n2 is much the largest node, and so the scheduler's own choice.
type cluster struct{ *fleet }

func startCluster(t *testing.T) cluster {
	c := cluster{&fleet{}}
	dir := t.TempDir()
	harness.Start(t, nil, harness.Need(t, "etcd"), "--data-dir", dir+"/etcd", "--unsafe-no-fsync")
	harness.Run(t, harness.Need(t, "openssl"), "genrsa", "-out", dir+"/accounts.key", "2048")
	harness.Start(t, nil, harness.Need(t, "kube-apiserver"), "--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1", "--advertise-address="+remote,
		"--cert-dir="+dir, "--authorization-mode=RBAC", "--token-auth-file="+harness.WriteFile(t, dir+"/tokens", tokens), "--service-cluster-ip-range=10.0.0.0/24",
		"--service-account-issuer=test", "--service-account-key-file="+dir+"/accounts.key", "--service-account-signing-key-file="+dir+"/accounts.key",
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition") // both need controllers
	c.fleet = startFleet(t)
	harness.Must(t, os.Symlink(dir+"/apiserver.crt", c.path("apiserver.crt")))
	t.Setenv("KUBECONFIG", c.credentials(t, "admin", "admin"))
	t.Setenv("KUBECACHEDIR", t.TempDir())
	awaitOutput(t, "ok", harness.Need(t, "kubectl"), "get", "--raw", "/readyz")
	kubectl(t, "apply", "-f", shipped("kubernetes/reconciler-rbac.yaml"), "-f", shipped("kubernetes/drain-rbac.yaml"), "-f", shipped("kubernetes/reconciler.yaml"))
	c.create(t, fmt.Sprintf(nodeObject, "n1", "", 40)+fmt.Sprintf(nodeObject, "n2", "", 1000)+fmt.Sprintf(nodeObject, "stranger", "", 40))
	return c
}

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return harness.Run(t, "kubectl", args...)
}

func (c cluster) credentials(t *testing.T, name, token string) string {
	return harness.WriteFile(t, c.path(name+".conf"), fmt.Sprintf(kubeconfig, c.path("apiserver.crt"), strings.TrimSpace(token)))
}

func (c cluster) account(t *testing.T, name string) string {
	return c.credentials(t, name, kubectl(t, "create", "token", "-n", "kube-system", name))
}

func (c cluster) create(t *testing.T, objects string) {
	kubectl(t, "create", "--validate=false", "-f", harness.WriteFile(t, c.path("objects.json"), objects))
}

// startScheduler runs kube-scheduler on the shipped configuration, with some text replaced.
func (c cluster) startScheduler(t *testing.T, pairs ...string) *harness.Process {
	config := adapt(t, "kubernetes/scheduler.yaml", append(pairs, "/etc/kubernetes/scheduler.conf", c.credentials(t, "scheduler", "scheduler"),
		"/etc/kubernetes/nodecast/ca.pem", c.path("state/ca.pem"), "/etc/kubernetes/nodecast", c.dir, "500ms", "20s")...) // the machine may be loaded
	return harness.Start(t, nil, harness.Need(t, "kube-scheduler"), "--secure-port=0", "--leader-elect=false", "--config", harness.WriteFile(t, c.path("scheduler.yaml"), config))
}

// schedule creates four pods, and counts those that are bound to n2.
func (c cluster) schedule(t *testing.T, batch, selector string, wantOnRisky int) {
	t.Helper()
	const pods = 4
	var objects string
	for i := range pods {
		objects += fmt.Sprintf(podObject, batch, i, selector)
	}
	c.create(t, objects)
	var bound []string
	harness.Eventually(t, patience, func() error {
		if bound = strings.Fields(kubectl(t, "get", "pods", "-l", "batch="+batch, "-o", "jsonpath={.items[*].spec.nodeName}")); len(bound) < pods {
			return fmt.Errorf("%s: only %v are bound", batch, bound)
		}
		return nil
	})
	if strings.Count(strings.Join(bound, " "), "n2") != wantOnRisky {
		t.Fatalf("%s: the pods went to %v; want %d on n2", batch, bound, wantOnRisky)
	}
}

func TestKubernetes(t *testing.T) {
	c, nodecast := startCluster(t), harness.Binary(t, "nodecast")
	const onlyRisky = `"kubernetes.io/hostname":"n2"`
	scheduler := c.startScheduler(t)
	c.schedule(t, "prioritized", "", 0)
	for name, form := range map[string]string{"names": "nodeCacheCapable: true", "whole": "nodeCacheCapable: false"} {
		_ = scheduler.Stop(syscall.SIGKILL) // its error is that it was killed
		// Without prioritize, and not ignorable, only a working filter gives these results.
		scheduler = c.startScheduler(t, "#filterVerb", "filterVerb", "prioritizeVerb", "#", "ignorable: true", "", "nodeCacheCapable: true", form)
		c.schedule(t, "filtered-"+name, "", 0)
		c.schedule(t, "last-resort-"+name, onlyRisky, 4)
	}
	_ = scheduler.Stop(syscall.SIGKILL) // likewise
	c.startScheduler(t, "#filterVerb", "filterVerb")

	reconciler := c.account(t, "nodecast-reconciler")
	once := c.reconcile("kubernetes", "--once", "--kubeconfig", reconciler)
	kubectl(t, "taint", "node", "n1", "site=x:PreferNoSchedule")
	kubectl(t, "taint", "node", "n2", "site=x:PreferNoSchedule")
	const unmarked = "n1=[site] n2=[site] stranger=[]"
	if out := harness.Run(t, nodecast, append(slices.Clone(once), "--dry-run")...); !strings.Contains(out, "n2,taint,,avoid") {
		t.Fatalf("the dry run printed:\n%s", out)
	}
	expect(t, "after a dry run", kubectl(t, "get", "nodes", "-o", marks), unmarked)
	harness.Run(t, nodecast, once...)
	expect(t, "after a pass", strings.Replace(kubectl(t, "get", "nodes", "-o", marks), "n1=low", "n1=typical", 1), "n1=typical[site] n2=avoid[site nodecast/risk] stranger=typical[]")
	for _, beyond := range []string{`patch node n1 -p {"spec":{"unschedulable":true}}`, "label node n1 a=b", "taint node n1 nodecast/risk=x:NoExecute", "taint node n1 site-", "get pods"} {
		if _, err := harness.Try("kubectl", append(strings.Fields(beyond), "--kubeconfig", reconciler)...); err == nil || !strings.Contains(strings.ToLower(err.Error()), "forbidden") && !strings.Contains(err.Error(), "denied") {
			t.Errorf("the shipped rights allow %s: %v", beyond, err)
		}
	}

	// With the aggregator down, the taint alone steers; without that, the scheduler has its own way.
	harness.Must(t, c.Stop(syscall.SIGTERM))
	c.schedule(t, "tainted", "", 0)
	harness.Run(t, nodecast, "kubernetes", "remove", "--kubeconfig", reconciler)
	expect(t, "after removing", kubectl(t, "get", "nodes", "-o", marks), unmarked)
	kubectl(t, "taint", "node", "n2", "site-")
	c.schedule(t, "unadvised", "", 4)

	t.Run("drain hook", c.testDrainHook)
}

func (c cluster) testDrainHook(t *testing.T) {
	credentials := c.account(t, "nodecast-drain")
	hook := func(phase string, flags ...string) error {
		_, err := harness.Try("env", append([]string{"NODECAST_PHASE=" + phase, "NODECAST_NODE=N2.example.com", shipped("kubernetes/drain-hook"), credentials}, flags...)...)
		return err
	}
	cordoned := func(what, want string) {
		t.Helper()
		expect(t, what, kubectl(t, "get", "node", "n2", "-o", "jsonpath={.spec.unschedulable}"), want)
	}
	if err := hook("before"); err == nil || !strings.Contains(err.Error(), "--force") {
		t.Fatalf("pods that no controller would replace must veto the remedy: %v", err)
	}
	harness.Must(t, hook("after"))
	cordoned("after a veto", "")

	harness.Must(t, hook("before", "--node", "n2", "--force"))
	cordoned("once drained", "true")
	expect(t, "pods left", kubectl(t, "get", "pods", "--field-selector", "spec.nodeName=n2", "-o", "name"), "")
	kubectl(t, "uncordon", "n2")
	kubectl(t, "cordon", "n2")
	harness.Must(t, hook("after", "--node", "n2"))
	cordoned("with an operator's cordon in place of ours", "true")
}
