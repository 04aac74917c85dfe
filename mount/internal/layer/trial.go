package layer

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/overlay"
	"github.com/yarnfs/yarnfs/mount/control"
)

// failureMemory spares each lease a trial that has just failed. Its cause may pass.
const failureMemory = time.Minute

// trial says whether a disk can keep a layer's changes.
type trial struct {
	at  time.Time
	err error
}

// Problem says why the server cannot mount layers, or is nil.
func (s *Set) Problem() (err error) {
	if os.Geteuid() != 0 {
		return errors.New("only a mount that root runs makes them")
	}
	if s.anyWorks.Load() {
		return nil
	}
	for _, localDir := range s.cache.DirsWithRoom() {
		if err = s.try(localDir); err == nil || errors.Is(err, diskhealth.ErrHung) {
			return nil // a lease waits for a disk that hangs, if no other will do
		}
	}
	return err
}

// try mounts a layer with nothing in it, unless the result is known.
func (p *place) try(localDir string) error {
	d := p.disk(localDir)
	if last := d.trial.Load(); last.holds() {
		return last.err
	}
	return d.alone(func() error {
		last := d.trial.Load()
		if last.holds() {
			return last.err
		}
		if p.closed.Load() || os.Geteuid() != 0 {
			return nil
		}
		err := p.mountEmptyLayer(localDir)
		if errors.Is(err, unix.ENOSPC) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, diskhealth.ErrHung) {
			return nil // a disk that is full, hangs or has just been wiped may yet do, so each lease tries for itself
		}
		if err == nil {
			p.anyWorks.Store(true)
		} else if last == nil {
			p.log.Warn("a disk takes no writable layer", "dir", localDir, "error", err)
		}
		d.trial.Store(&trial{time.Now(), err})
		return err
	})
}

func (t *trial) holds() bool { return t != nil && (t.err == nil || time.Since(t.at) < failureMemory) }

func (p *place) mountEmptyLayer(localDir string) error {
	l := &layer{Scope: cacheapi.Scope(resource.Public, "", ""), LowerDir: localDir}
	l.folder = folder{LocalDir: localDir, Name: l.newName()}
	defer p.discard(l.folder)
	err := p.layOut(l, time.Now())
	if err == nil {
		err = p.makeTarget(l)
	}
	if err == nil {
		err = mountOnce(p.describe(l))
	}
	return errors.Join(err, p.unmount(l))
}

// endTrials waits for those that are under way, but for one on a disk that hangs.
func (p *place) endTrials() {
	p.closed.Store(true)
	for _, d := range p.disks {
		_ = d.alone(func() error { return nil })
	}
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
