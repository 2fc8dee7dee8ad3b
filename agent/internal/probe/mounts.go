package probe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v3/disk"

	"github.com/nodecast/nodecast/agent/internal/finding"
	"github.com/nodecast/nodecast/common/signal"
)

// maxMounts bounds the work on hosts with a dataset or volume for each
// container. The mounts in the config, then the shortest paths, are kept.
const maxMounts = 64

var (
	// localTypes leave out network filesystems: a full one would alarm on every client.
	localTypes = []string{"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "jfs", "vfat"}
	// sharedTmpfs are the memory filesystems whose filling breaks the whole host.
	sharedTmpfs = []string{"/run", "/tmp", "/dev/shm"}
	unescape    = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
)

// mounts reads space and inodes. Each mount is a slow source of its own, so a hung one hides no other.
type mounts struct {
	opt     Options
	files   reader
	usage   func(context.Context, string) (*disk.UsageStat, error)
	points  []string
	watched map[string]*slow
	listErr error
}

func newMounts(opt Options) *mounts {
	return &mounts{opt: opt, usage: disk.UsageWithContext, watched: map[string]*slow{}}
}

func (m *mounts) read(ctx context.Context, s *Sample) error {
	if isThorough(ctx) {
		m.listErr = m.list()
	}
	errs := []error{m.listErr}
	for _, point := range m.points {
		if m.watched[point] == nil {
			m.watched[point] = &slow{inner: mount{m, point}}
		}
		if err := m.watched[point].read(ctx, s); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", point, err))
		}
	}
	return errors.Join(errs...)
}

// list finds each writable local filesystem once.
func (m *mounts) list() error {
	data, err := m.files.read(m.opt.Roots.Proc + "/self/mountinfo")
	if err != nil {
		return err
	}
	byDevice := map[string]string{}
	for line := range bytes.Lines(data) {
		head, tail, _ := bytes.Cut(line, []byte(" - "))
		kind := field(tail, 0)
		// The filesystem's own options count: a sandbox makes every mount's read-only.
		if string(kind) != "tmpfs" && !slices.Contains(localTypes, string(kind)) || !bytes.HasPrefix(field(tail, 2), []byte("rw")) {
			continue
		}
		device, point := string(field(head, 2)), unescape.Replace(string(field(head, 4)))
		if string(kind) == "tmpfs" && !slices.Contains(sharedTmpfs, point) {
			continue
		}
		if other, ok := byDevice[device]; !ok || shorter(point, other) < 0 {
			byDevice[device] = point
		}
	}
	m.points = slices.Clone(m.opt.Mounts)
	for _, point := range slices.SortedFunc(maps.Values(byDevice), shorter) {
		if len(m.points) < maxMounts && !slices.Contains(m.points, point) && !m.ignored(point) {
			m.points = append(m.points, point)
		}
	}
	maps.DeleteFunc(m.watched, func(point string, _ *slow) bool { return !slices.Contains(m.points, point) })
	return nil
}

func shorter(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

func (m *mounts) ignored(point string) bool {
	return slices.ContainsFunc(m.opt.IgnoreMounts, func(pattern string) bool {
		match, err := path.Match(pattern, point)
		return err == nil && match
	})
}

type mount struct {
	all   *mounts
	point string
}

func (m mount) read(ctx context.Context, s *Sample) error {
	u, err := m.all.usage(ctx, filepath.Join(m.all.opt.Roots.Root, m.point))
	if err != nil {
		return err
	}
	// Blocks reserved for root are of no use to a service, so they are left out, as df does.
	s.addLevel(signal.SpaceUsed, finding.Resource{Kind: finding.Space, Name: m.point}, float64(u.Used), float64(u.Used)+float64(u.Free))
	if u.InodesFree <= u.InodesTotal {
		s.addLevel(signal.InodesUsed, finding.Resource{Kind: finding.Inodes, Name: m.point}, float64(u.InodesUsed), float64(u.InodesTotal))
	}
	return nil
}
