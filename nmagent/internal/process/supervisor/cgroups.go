package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Cgroups are a container's own, which the agent has made. Nil means that it has none.
type Cgroups struct {
	// Dirs has one directory for each hierarchy.
	Dirs    []string `json:"dirs"`
	Unified bool     `json:"unified,omitempty"`
	// OwnParent says that the parents go with their last child, so that an agent which is
	// killed leaves none behind.
	OwnParent bool `json:"own_parent,omitempty"`
}

// join arranges that this thread's next child is born inside. Moving a process afterwards would
// let it run outside first, and would hold up every fork on the machine for an RCU grace period.
func (c *Cgroups) join(attr *syscall.SysProcAttr) (err error) {
	if c == nil {
		return nil
	}
	if c.Unified {
		attr.UseCgroupFD = true
		if attr.CgroupFD, err = syscall.Open(c.Dirs[0], syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0); err != nil {
			return fmt.Errorf("open the cgroup %s: %w", c.Dirs[0], err)
		}
		return nil
	}
	// Version 1 can move a single thread. It charges memory by a process's first thread, which stays outside,
	// so the supervisor's own memory does not count against the container.
	for _, dir := range c.Dirs {
		if err := os.WriteFile(filepath.Join(dir, "tasks"), []byte("0"), 0); err != nil {
			return err
		}
	}
	return nil
}

// Try reports whether a child can be born inside. In version 2 a cgroup that could be made may still not be
// joined so: that takes Linux 5.7, and the right to write the cgroup above both it and the caller's.
func (c *Cgroups) Try() error {
	if !c.Unified {
		return nil
	}
	attr := &syscall.SysProcAttr{}
	if err := c.join(attr); err != nil {
		return err
	}
	defer syscall.Close(attr.CgroupFD)
	// The exec is meant to fail. ENOTDIR shows that the child was created in the cgroup, and got that far.
	if _, err := syscall.ForkExec("/dev/null/nothing", []string{name}, &syscall.ProcAttr{Sys: attr}); !errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("start a process in the cgroup %s, which takes Linux 5.7: %w", c.Dirs[0], err)
	}
	return nil
}

// Remove removes the cgroups, which fails while a process is in them.
func (c *Cgroups) Remove() error {
	if c == nil {
		return nil
	}
	var failures []error
	for _, dir := range c.Dirs {
		if err := syscall.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, fmt.Errorf("remove the cgroup %s: %w", dir, err))
		} else if c.OwnParent {
			_ = syscall.Rmdir(filepath.Dir(dir)) // busy while other containers run
		}
	}
	return errors.Join(failures...)
}
