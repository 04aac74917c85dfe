package job

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/mount/control"
)

// place is a job's working directory, and what is to be linked there.
type place struct {
	Dir string
	// Kept is set if the directory is the user's. Holder is then for its Link.
	Kept   *workdir.Kept
	Holder string
	Lease  control.Lease
}

// makePlace makes the working directory, unless it is the user's and exists.
func (j *Job) makePlace() (place, error) {
	if j.WorkDir == "" {
		dir, err := makeFreshDir()
		return place{Dir: dir}, err
	}
	dir, err := makeKeptDir(j.WorkDir)
	if err != nil {
		return place{}, fmt.Errorf("--workdir: %w", err)
	}
	return place{Dir: dir, Kept: &workdir.Kept{Dir: dir}}, nil
}

// remove spares the user's own directory.
func (p place) remove() error {
	if p.Kept != nil {
		return nil
	}
	return workdir.Remove(p.Dir)
}

// sharesLinks reports whether the job has links in a directory that other runs may use.
func (p place) sharesLinks() bool { return p.Kept != nil && len(p.Lease.Resources) > 0 }

// makeFreshDir returns the path as /proc will show it, since the mount may look for the job there.
func makeFreshDir() (string, error) {
	dir, err := resolve(os.TempDir())
	if err == nil {
		dir, err = os.MkdirTemp(dir, workdir.RunPrefix)
	}
	if err != nil {
		return "", fmt.Errorf("make a working directory under $TMPDIR: %w", err)
	}
	return dir, nil
}

func makeKeptDir(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	return resolve(dir)
}

func resolve(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// describe tells the mount of the working directory.
func (p place) describe(req *control.LeaseRequest) {
	if p.Kept == nil {
		req.WorkDir = p.Dir // never the user's own, where a shell would pass for a process of the job
	} else if req.App == "" {
		// A node's runs in that directory share their links, and so the layers that those lead to.
		req.App = "workdir-" + p.Kept.ID()
	}
}

// enter makes the links, and sets the directory and environment that the command inherits.
func (p place) enter() error {
	classPath, err := p.link()
	if err != nil {
		return err
	}
	if len(classPath) > 0 {
		if inherited := os.Getenv("CLASSPATH"); inherited != "" {
			classPath = append(classPath, inherited)
		}
		err = os.Setenv("CLASSPATH", strings.Join(classPath, ":"))
	}
	return errors.Join(err, os.Chdir(p.Dir), os.Setenv("PWD", p.Dir), os.Setenv(control.LeaseEnv, p.Lease.ID))
}

func (p place) link() (classPath []string, err error) {
	if p.Kept != nil {
		return p.Kept.Link(p.Holder, p.Lease.Resources)
	}
	return workdir.Link(p.Dir, p.Lease.Resources)
}
