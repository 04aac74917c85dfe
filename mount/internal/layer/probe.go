package layer

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/overlay"
	"github.com/yarnfs/yarnfs/mount/control"
)

// failureMemory spares each lease a trial that has just failed. Its cause may pass.
const failureMemory = time.Minute

// trials knows which disks can keep a layer's changes.
type trials struct {
	anyWorks atomic.Bool

	mu     sync.Mutex // held across a trial
	byDisk map[string]trial
	ended  bool // with the mount, so that none leaves a mount point behind
}

type trial struct {
	at  time.Time
	err error
}

// Problem says why the server cannot mount layers, or is nil.
func (s *Set) Problem() (err error) {
	if os.Geteuid() != 0 {
		return errors.New("only a mount that root runs makes them")
	}
	if s.trials.anyWorks.Load() {
		return nil
	}
	for _, localDir := range s.cache.DirsWithRoom() {
		if err = s.try(localDir); err == nil {
			break
		}
	}
	return err
}

// try mounts a layer with nothing in it, unless the result is known.
func (p *place) try(localDir string) error {
	t := &p.trials
	t.mu.Lock()
	defer t.mu.Unlock()
	if last, tried := t.byDisk[localDir]; t.ended || os.Geteuid() != 0 || tried && (last.err == nil || time.Since(last.at) < failureMemory) {
		return last.err
	}
	l := &layer{Scope: cacheapi.Scope(resource.Public, "", ""), LowerDir: localDir}
	err := p.createIn(localDir, l)
	if err == nil {
		err = p.makeTarget(l)
	}
	if err == nil {
		err = mountOnce(p.describe(l))
	}
	err = errors.Join(err, p.unmount(l))
	p.cache.DiscardLayer(l.LocalDir, l.Name)
	if errors.Is(err, unix.ENOSPC) {
		return nil // that says nothing of the disk, so each lease tries for itself
	}
	if err != nil && t.byDisk[localDir].err == nil {
		p.log.Warn("a disk takes no writable layer", "dir", localDir, "error", err)
	}
	t.byDisk[localDir] = trial{time.Now(), err}
	if err == nil {
		t.anyWorks.Store(true)
	}
	return err
}

func (t *trials) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
}

// Try mounts a layer whose changes would lie in a local dir, and unmounts it at once. It needs no mount.
func Try(localDir string) error {
	dir, err := os.MkdirTemp(localDir, ".yarnfs-trial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l := control.Layer{
		Target: filepath.Join(dir, "target"), Upper: filepath.Join(dir, upperDir), Work: filepath.Join(dir, workDir),
		Lowers: []string{filepath.Join(dir, "lower")},
	}
	for _, name := range []string{l.Target, l.Upper, l.Work, l.Lowers[0]} {
		if err := os.Mkdir(name, 0o700); err != nil {
			return err
		}
	}
	if err := overlay.Mount(l); err != nil {
		return err
	}
	return overlay.Detach(l.Target)
}
