package probe

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/shirou/gopsutil/v3/common"
)

// Roots are where the host's files are found.
type Roots struct {
	Proc, Sys, Etc, Dev string
	Root                string // what mount points are relative to
}

func rootsFrom(getenv func(string) string) Roots {
	at := func(key common.EnvKeyType, usual string) string {
		return filepath.Clean(cmp.Or(getenv(string(key)), usual))
	}
	return Roots{
		Proc: at(common.HostProcEnvKey, "/proc"), Sys: at(common.HostSysEnvKey, "/sys"),
		Etc: at(common.HostEtcEnvKey, "/etc"), Dev: at(common.HostDevEnvKey, "/dev"), Root: at(common.HostRootEnvKey, "/"),
	}
}

// RootsFromEnv follows HOST_PROC, HOST_SYS, HOST_ETC, HOST_DEV and HOST_ROOT, as gopsutil does.
func RootsFromEnv() Roots { return rootsFrom(os.Getenv) }

// RootsUnder are the roots of a host whose whole tree is in dir.
func RootsUnder(dir string) Roots {
	return Roots{Proc: dir + "/proc", Sys: dir + "/sys", Etc: dir + "/etc", Dev: dir + "/dev", Root: dir}
}

// Redirected reports whether any root is not this host's own.
func (r Roots) Redirected() bool { return r != rootsFrom(func(string) string { return "" }) }

// context points gopsutil at the roots.
func (r Roots) context(ctx context.Context) context.Context {
	return context.WithValue(ctx, common.EnvKey, common.EnvMap{
		common.HostProcEnvKey: r.Proc, common.HostSysEnvKey: r.Sys, common.HostEtcEnvKey: r.Etc,
	})
}

// ObserveOnly says why what is read here is no ground for acting on the host
// that the agent runs on. It is empty where it is.
func (r Roots) ObserveOnly() string {
	switch {
	case r.Redirected():
		return "the host's files are redirected by HOST_PROC or its like"
	case r.inContainer():
		return "the agent runs in a container"
	}
	return ""
}

// hostPIDNamespace is the kernel's fixed name for the first PID namespace (PROC_PID_INIT_INO).
const hostPIDNamespace = "pid:[4026531836]"

func (r Roots) inContainer() bool {
	if ns, err := os.Readlink(r.Proc + "/self/ns/pid"); err == nil && ns != hostPIDNamespace {
		return true
	}
	// A container may share the host's PID namespace.
	for _, mark := range []string{"run/systemd/container", "run/.containerenv", ".dockerenv", "run/secrets/kubernetes.io"} {
		if _, err := os.Stat(filepath.Join(r.Root, mark)); err == nil {
			return true
		}
	}
	mounts, err := os.ReadFile(r.Proc + "/self/mountinfo")
	return err == nil && bytes.Contains(mounts, []byte(" /proc/meminfo ")) // lxcfs
}
