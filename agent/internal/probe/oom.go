package probe

import (
	"context"
	"fmt"
	"io/fs"
	"os"

	"github.com/nodecast/nodecast/common/signal"
)

// oomKills counts kills of both kinds: host-wide, and within a cgroup's limit.
// Where the kernel log cannot be read, it also tells the first kind by no cgroup having met its limit.
type oomKills struct {
	roots Roots
	files *reader
	log   *kernelLog
	kills counter
	// limitsMet is the cgroups' count as of the last kill, if limitsKnown.
	limitsMet   float64
	limitsKnown bool
}

func (o *oomKills) read(_ context.Context, s *Sample) error {
	path := o.roots.Proc + "/vmstat"
	data, err := o.files.read(path)
	if err != nil {
		return err
	}
	total, ok := keyed(data, "oom_kill ")
	if !ok {
		return fmt.Errorf("oom_kill in %s: %w", path, fs.ErrNotExist)
	}
	before := o.kills
	o.kills.set(s, signal.OOMKills, total)
	if o.log.isOpen() || before.known && total <= before.total {
		return nil
	}
	met, known := o.countLimitsMet()
	if before.known && known && o.limitsKnown && met == o.limitsMet {
		s.OOM = fmt.Sprintf("the kernel killed %.0f for lack of memory, and no cgroup was at its limit", total-before.total)
	}
	o.limitsMet, o.limitsKnown = met, known
	return nil
}

// countLimitsMet sums the OOM events of the top cgroups, which include their descendants'. Cgroup v1 has no such count.
func (o *oomKills) countLimitsMet() (sum float64, known bool) {
	root := o.roots.Sys + "/fs/cgroup"
	paths, err := fs.Glob(os.DirFS(root), "*/memory.events")
	if err != nil {
		return 0, false
	}
	for _, path := range paths {
		data, err := o.files.read(root + "/" + path)
		if err != nil {
			return 0, false
		}
		n, _ := keyed(data, "oom ")
		sum += n
	}
	return sum, len(paths) > 0
}
