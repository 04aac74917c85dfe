package process

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	fs1 "github.com/opencontainers/cgroups/fs"
	"github.com/opencontainers/cgroups/fs2"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/nmagent/internal/process/supervisor"
)

const (
	memory = "memory"
	cpu    = "cpu"

	sharesPerVCore = 1024
	maxShares      = 262144
	weightPerVCore = 100 // cgroups v2 has weights in place of shares
	maxWeight      = 10000
	cpuPeriod      = 100_000 // µs
	minQuota       = 1000    // µs

	// daemonLeaf is where the agent moves in version 2, whose inner cgroups may hold no process.
	daemonLeaf = "yarnfs-daemons"
)

// hierarchy makes containers' cgroups.
type hierarchy struct {
	config
	unified    bool
	nodeVCores int
	parents    map[string]string // by controller; only those that work
}

// findCgroups tries each wanted controller, and says why any of them cannot be used.
func findCgroups(c config, stateDir string, nodeVCores int) (*hierarchy, error) {
	h := &hierarchy{c, cgroups.IsCgroup2UnifiedMode(), max(nodeVCores, 1), map[string]string{}}
	// Agents that share a cgroup, as those of `dev` do, each have a parent of their own.
	own := fmt.Sprintf("yarnfs-%.6x", sha256.Sum256([]byte(stateDir)))
	var failures []error
	for controller, wanted := range map[string]bool{memory: c.memoryCgroup, cpu: c.cpuCgroup} {
		if !wanted {
			continue
		}
		parent, err := h.locate(controller, own)
		if err == nil {
			trial := *h
			trial.parents = map[string]string{controller: parent}
			var made *supervisor.Cgroups
			if made, err = trial.create(own+"-trial", 1<<30, 1); err == nil {
				err = errors.Join(made.Try(), made.Remove())
			}
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", controller, err))
			continue
		}
		h.parents[controller] = parent
	}
	return h, errors.Join(failures...)
}

// locate returns the parent of the containers' cgroups.
func (h *hierarchy) locate(controller, own string) (string, error) {
	var base string
	var err error
	switch {
	case h.hierarchy != "" && h.unified:
		base, own = fs2.UnifiedMountpoint, h.hierarchy
	case h.hierarchy != "":
		own = h.hierarchy
		base, err = cgroups.FindCgroupMountpoint("", controller)
	case h.unified:
		base, err = vacateOwnCgroup()
	default:
		base, err = cgroups.GetOwnCgroupPath(controller)
	}
	if err != nil {
		return "", err
	}
	parent := filepath.Join(base, own)
	if h.unified && (h.hierarchy == "" || !offers(parent, controller)) {
		err = enable(filepath.Dir(parent), controller)
	}
	return parent, err
}

// vacateOwnCgroup returns the version 2 cgroup that was delegated to the agent.
func vacateOwnCgroup() (string, error) {
	paths, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	own := filepath.Join(fs2.UnifiedMountpoint, paths[""])
	if filepath.Base(own) == daemonLeaf {
		return filepath.Dir(own), nil
	}
	if !cgroups.PathExists(filepath.Join(own, "cgroup.type")) { // the root, which may hold processes
		return own, nil
	}
	if pids, err := cgroups.GetPids(own); err != nil {
		return "", err
	} else if len(pids) > 1 {
		return "", fmt.Errorf("the agent shares the cgroup %s with other processes: give it one of its own (in systemd, Delegate=yes and DelegateSubgroup=%s), or set %s", own, daemonLeaf, keyHierarchy)
	}
	leaf := filepath.Join(own, daemonLeaf)
	if err := os.MkdirAll(leaf, 0o755); err != nil {
		return "", err
	}
	return own, cgroups.WriteCgroupProc(leaf, os.Getpid())
}

func offers(dir, controller string) bool {
	list, _ := cgroups.ReadFile(dir, "cgroup.controllers")
	return slices.Contains(strings.Fields(list), controller)
}

func enable(dir, controller string) error {
	if !offers(dir, controller) {
		return fmt.Errorf("the cgroup %s has no such controller", dir)
	}
	return cgroups.WriteFile(dir, "cgroup.subtree_control", "+"+controller)
}

// of names a container's cgroups, or returns nil if no controller works.
func (h *hierarchy) of(id string) *supervisor.Cgroups {
	if len(h.parents) == 0 {
		return nil
	}
	c := &supervisor.Cgroups{Unified: h.unified, OwnParent: h.hierarchy == ""}
	for _, parent := range h.parents {
		c.Dirs = append(c.Dirs, filepath.Join(parent, id))
	}
	slices.Sort(c.Dirs)
	c.Dirs = slices.Compact(c.Dirs)
	return c
}

// events returns the file that counts a container's out-of-memory kills, if there is one.
func (h *hierarchy) events(id string) string {
	parent, ok := h.parents[memory]
	if !ok {
		return ""
	}
	return supervisor.KillCountFile(filepath.Join(parent, id), h.unified)
}

func (h *hierarchy) create(id string, bytes int64, vcores int) (*supervisor.Cgroups, error) {
	made := h.of(id)
	_ = made.Remove() // a leftover of this name would still count its earlier out-of-memory kills
	for controller, parent := range h.parents {
		dir := filepath.Join(parent, id)
		err := makeCgroup(dir)
		if err == nil && h.unified {
			err = enable(parent, controller)
		}
		if err == nil && controller == cpu && h.cpuPercent < 100 {
			err = h.set(cpu, parent, h.cpuQuota(h.nodeVCores))
		}
		if err == nil {
			err = h.set(controller, dir, h.limits(controller, bytes, vcores))
		}
		if err != nil {
			_ = made.Remove()
			return nil, err
		}
	}
	return made, nil
}

// makeCgroup races with supervisors, which remove the parent whenever it is empty.
func makeCgroup(dir string) (err error) {
	for range 100 {
		err = os.MkdirAll(dir, 0o755)
		// ENODEV: the parent is being removed. EEXIST: it was there, and gone when looked at.
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENODEV) && !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return err
}

func (h *hierarchy) limits(controller string, bytes int64, vcores int) *cgroups.Resources {
	if controller == memory {
		r := &cgroups.Resources{Memory: bytes, MemorySwappiness: &h.swappiness}
		if h.unified && h.swappiness == 0 {
			r.MemorySwap = bytes // memory and swap together
		}
		return r
	}
	r := &cgroups.Resources{}
	if h.strictCPU && vcores < h.nodeVCores {
		r = h.cpuQuota(vcores)
	}
	r.CpuShares = uint64(min(max(vcores, 1)*sharesPerVCore, maxShares))
	// On a large node a vcore weighs less, so that the largest container is still within the kernel's range.
	weight := min(weightPerVCore, max(maxWeight/max(h.nodeVCores, 1), 1))
	r.CpuWeight = uint64(min(max(vcores, 1)*weight, maxWeight))
	return r
}

// cpuQuota is the part of the containers' processors that so many vcores stand for.
func (h *hierarchy) cpuQuota(vcores int) *cgroups.Resources {
	quota := int64(runtime.NumCPU()) * cpuPeriod * h.cpuPercent / 100 * int64(vcores) / int64(h.nodeVCores)
	return &cgroups.Resources{CpuPeriod: cpuPeriod, CpuQuota: max(quota, minQuota)}
}

func (h *hierarchy) set(controller, dir string, r *cgroups.Resources) error {
	switch {
	case h.unified:
		m, err := fs2.NewManager(&cgroups.Cgroup{}, dir)
		if err != nil {
			return err
		}
		return m.Set(r)
	case controller == memory:
		return new(fs1.MemoryGroup).Set(dir, r)
	}
	return new(fs1.CpuGroup).Set(dir, r)
}

// emptyAndRemove clears the cgroups that a supervisor could not.
func emptyAndRemove(c *supervisor.Cgroups, limit time.Duration) error {
	for deadline := time.Now().Add(limit); c.Remove() != nil; time.Sleep(20 * time.Millisecond) {
		var failures []error
		for _, dir := range c.Dirs {
			pids, _ := cgroups.GetAllPids(dir)
			for _, pid := range pids {
				if pid > 0 { // 0 stands for a process of another pid namespace
					_ = unix.Kill(pid, unix.SIGKILL)
				}
			}
			if len(pids) == 0 {
				failures = append(failures, cgroups.RemovePath(dir)) // with any that the job made below
			}
		}
		if time.Now().After(deadline) {
			return errors.Join(append(failures, c.Remove())...)
		}
	}
	return nil
}
