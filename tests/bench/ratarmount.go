package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const ratarmountVersion = "1.3.0"

var (
	ratarmountPackages = []string{"ratarmount==" + ratarmountVersion, "ratarmountcore==0.11.1", "rapidgzip==0.15.2", "mfusepy==3.1.1"}
	// These are faster than its defaults: close checkpoints, and a kernel that caches all it may.
	ratarmountFlags = []string{
		"--use-backend", "rapidgzip", "--gzip-seek-point-spacing", "1", "--parallelization", "0", "--no-file-versions",
		"--fuse", "kernel_cache,entry_timeout=3600,attr_timeout=3600,negative_timeout=3600",
	}
)

// ratarmountCommand installs ratarmount and indexes the archive, once, and returns a command that
// lacks only the mount point.
func (s *scope) ratarmountCommand(archive string) ([]string, error) {
	venv, err := cacheDir("ratarmount-" + ratarmountVersion)
	if err == nil {
		_, err = keep(venv, func(partial string) error {
			return errors.Join(s.run("python3", "-m", "venv", partial),
				s.run(slices.Concat([]string{partial + "/bin/python", "-m", "pip", "install", "-q"}, ratarmountPackages)...))
		})
	}
	if err != nil {
		return nil, err
	}
	// The script's first line names the folder as it was before keep renamed it.
	command := slices.Concat([]string{venv + "/bin/python", venv + "/bin/ratarmount"}, ratarmountFlags)
	index, err := keep(archive+"."+filepath.Base(venv)+".sqlite", func(partial string) error {
		return s.run(slices.Concat(command, []string{"--no-mount", "--index-minimum-file-count", "0", "--index-file", partial, archive})...)
	})
	s.note(aboutRatarmount, ratarmountVersion)
	return append(command, "--foreground", "--no-recreate-index", "--index-file", index, archive), err
}

// underRatarmount mounts at link, runs work and unmounts. The time leaves out the unmounting.
func (s *scope) underRatarmount(command []string, work func() error) (usage, error) {
	mountpoint := filepath.Join(s.dir, link)
	var outside, inside syscall.Stat_t
	if err := errors.Join(os.Mkdir(mountpoint, 0o755), syscall.Stat(mountpoint, &outside)); err != nil {
		return usage{}, err
	}
	var elapsed time.Duration
	u, err := meter{}.measure(func() (err error) {
		start, ended := time.Now(), make(chan error, 1)
		go func() { ended <- s.run(append(slices.Clone(command), mountpoint)...) }()
		for syscall.Stat(mountpoint, &inside) != nil || inside.Dev == outside.Dev {
			select {
			case err := <-ended:
				return errors.Join(errors.New("ratarmount ended early"), err)
			case <-time.After(2 * time.Millisecond):
			}
		}
		err = work()
		elapsed = time.Since(start)
		if unmountErr := exec.Command("fusermount3", "-uz", mountpoint).Run(); unmountErr != nil {
			return errors.Join(err, unmountErr)
		}
		<-ended // it fails if the unmounting cuts off a last request, which says nothing of the job
		return err
	})
	u.time = elapsed.Seconds()
	return u, err
}
