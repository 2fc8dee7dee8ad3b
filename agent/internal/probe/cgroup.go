package probe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodecast/nodecast/agent/internal/finding"
)

const (
	// maxCgroups and maxCgroupDepth bound one scan. A full Kubernetes node has
	// about a thousand cgroups, five deep.
	maxCgroups     = 8192
	maxCgroupDepth = 8
	// containerIDLength is the length of a runtime's ID, and shortID how much of it `docker ps` shows.
	containerIDLength, shortID = 64, 12
)

// Group is the cgroup of a systemd unit or a container.
type Group struct {
	Kind finding.CulpritKind
	Name string
	Path string // below the cgroup root
	// Held is its anonymous, shared and swapped memory in bytes. Page cache is left out: it can be reclaimed.
	Held float64
	// Instance changes when a unit with a memory limit is restarted.
	Instance uint64
}

// cgroups scans all groups in a thorough sample, and otherwise only the units with a memory limit.
type cgroups struct {
	roots   Roots
	files   *reader
	root    string
	v1      bool
	limited []Group
	budget  int
	err     error
}

func (c *cgroups) read(ctx context.Context, s *Sample) error {
	if !isThorough(ctx) {
		for _, g := range c.limited {
			_, _ = c.measure(&g, s) // the unit has stopped, or the next scan will say what is wrong
		}
		return c.err
	}
	c.findRoot()
	c.limited, c.budget = c.limited[:0], maxCgroups
	if c.err = c.scan("", 0, s); c.err == nil && len(s.Groups) == 0 {
		c.err = fmt.Errorf("a unit or container with memory accounting in %s: %w", c.root, fs.ErrNotExist)
	}
	// A partial scan would make the groups that it missed look new, and so guilty, next time.
	s.Scanned = c.err == nil || errors.Is(c.err, fs.ErrNotExist)
	return c.err
}

func (c *cgroups) findRoot() {
	c.root = c.roots.Sys + "/fs/cgroup"
	_, err := os.Stat(c.root + "/memory/memory.stat")
	if c.v1 = err == nil; c.v1 {
		c.root += "/memory"
	}
}

func (c *cgroups) scan(dir string, depth int, s *Sample) error {
	entries, err := os.ReadDir(c.root + dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if c.budget--; c.budget < 0 {
			return fmt.Errorf("%s has more than %d cgroups", c.root, maxCgroups)
		}
		g := identify(dir, entry.Name())
		var limited bool
		switch {
		case g.Kind != finding.None:
			if limited, err = c.measure(&g, s); err == nil {
				s.Groups = append(s.Groups, g)
			}
		case depth < maxCgroupDepth:
			err = c.scan(g.Path, depth+1, s)
		}
		if limited {
			c.limited = append(c.limited, g)
		}
		// Cgroups come and go during a scan, and some have no memory controller.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENODEV) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

// identify tells a unit or container by its cgroup's name.
func identify(parent, name string) Group {
	g := Group{Path: parent + "/" + name}
	base, isScope := strings.CutSuffix(name, ".scope")
	cut := strings.LastIndexAny(base, "-:") + 1
	runtime, id := strings.TrimRight(base[:cut], "-:"), base[cut:]
	switch {
	case len(id) == containerIDLength && strings.Trim(id, "0123456789abcdef") == "":
		if runtime == "" { // the cgroupfs driver: /docker/ID, or /kubepods/.../ID
			runtime, _, _ = strings.Cut(strings.TrimPrefix(parent, "/"), "/")
		}
		g.Kind, g.Name = finding.Container, runtime[strings.LastIndexByte(runtime, ':')+1:]+":"+id[:shortID]
	case strings.HasPrefix(name, "lxc.payload."):
		g.Kind, g.Name = finding.Container, "lxc:"+strings.TrimPrefix(name, "lxc.payload.")
	case parent == "/lxc" || parent == "/lxc.payload":
		g.Kind, g.Name = finding.Container, "lxc:"+name
	case isScope || strings.HasSuffix(name, ".service"):
		g.Kind, g.Name = finding.Unit, strings.TrimPrefix(name, "_") // systemd's escape for names like "cpu.service"
		if !onlySlices(parent) {                                     // a guest's, and the host may have another of that name
			g.Kind, g.Name = finding.Container, g.Path[1:]
		}
	}
	return g
}

// onlySlices reports whether a cgroup's path is one that the host's systemd would put a unit under.
func onlySlices(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name != "" && !strings.HasSuffix(name, ".slice") {
			return false
		}
	}
	return true
}

// measure reads what a group holds. For a unit with a memory limit, it adds a level to the sample.
func (c *cgroups) measure(g *Group, s *Sample) (limited bool, err error) {
	dir := c.root + g.Path
	data, err := c.files.read(dir + "/memory.stat")
	if err != nil {
		return false, err
	}
	anonKey, sharedKey := "anon ", "shmem "
	if c.v1 {
		anonKey, sharedKey = "total_rss ", "total_shmem "
	}
	anon, ok := keyed(data, anonKey)
	if !ok {
		return false, malformed(dir + "/memory.stat")
	}
	shared, _ := keyed(data, sharedKey)
	swapped, _ := keyed(data, "total_swap ")
	if !c.v1 && s.Memory.SwapTotal > 0 {
		swapped = c.optional(dir+"/memory.swap.current", 0)
	}
	g.Held = anon + shared + swapped
	if g.Kind != finding.Unit || !s.Memory.Valid() {
		return false, nil
	}
	limit, swapLimit := c.limits(dir, s.Memory)
	if limit >= s.Memory.Total { // the host runs out first
		return false, nil
	}
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return false, &fs.PathError{Op: "stat", Path: dir, Err: err}
	}
	g.Instance = stat.Ino
	swapLeft := max(min(swapLimit-swapped, s.Memory.SwapTotal-s.Memory.SwapUsed), 0)
	s.Levels = append(s.Levels, Level{
		Resource: finding.Resource{Kind: finding.UnitMemory, Name: g.Name}, Group: *g,
		Left: max(limit-anon-shared+swapLeft, 0), Capacity: limit + swapLimit,
	})
	return true, nil
}

// limits gives a unit's own limit on memory, and how much swap it may use besides.
func (c *cgroups) limits(dir string, host Memory) (limit, swap float64) {
	none := math.Inf(1)
	name := "/memory.max"
	if c.v1 {
		name = "/memory.limit_in_bytes"
	}
	if limit = c.optional(dir+name, none); limit >= host.Total || host.SwapTotal == 0 {
		return limit, 0
	}
	if c.v1 {
		return limit, min(c.optional(dir+"/memory.memsw.limit_in_bytes", none)-limit, host.SwapTotal)
	}
	return limit, min(c.optional(dir+"/memory.swap.max", none), host.SwapTotal)
}

// optional reads a file that a kernel without swap accounting lacks.
func (c *cgroups) optional(path string, otherwise float64) float64 {
	x, err := c.files.number(path)
	if err != nil {
		return otherwise
	}
	return x
}

// Holds measures what a culprit holds now, in bytes. A unit that has stopped holds nothing.
func Holds(ctx context.Context, r Roots, culprit finding.Culprit) (float64, error) {
	var files reader
	var s Sample
	if err := (&memory{roots: r, files: &files}).read(r.context(ctx), &s); err != nil {
		return 0, err
	}
	if culprit.Kind == finding.Slab {
		return s.Memory.Slab, nil
	}
	if culprit.Cgroup == "" {
		return 0, errors.New("there is no culprit to measure")
	}
	c, g := cgroups{roots: r, files: &files}, Group{Path: culprit.Cgroup}
	c.findRoot()
	if _, err := os.Stat(c.root); err != nil {
		return 0, err
	}
	if _, err := os.Stat(c.root + g.Path); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	_, err := c.measure(&g, &s)
	return g.Held, err
}
