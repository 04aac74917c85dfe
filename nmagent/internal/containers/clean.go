package containers

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/nmagent/internal/sandbox"
)

// Deletion never waits for the store, since it may be what makes room for the store. And what lies on a
// hung disk is left until that answers, without holding up the other disks. A deletion may end late, since
// this agent uses none of those folders again.

// clean removes what an ended container has left, but for the files that it keeps.
func (c *Container) clean() {
	t := c.table
	forgotten := c.forgetCommand()
	err := c.prune()
	c.app.cleaning.Done()
	if errors.Is(err, diskhealth.ErrHung) {
		err = diskhealth.Insist(t.life, c.prune)
	}
	c.warn("cannot remove a container's working directory", err)
	for !forgotten && background.Sleep(t.life, time.Second) == nil {
		forgotten = c.forgetCommand()
	}
	if t.life.Err() == nil {
		c.update(func(r *Record) { r.Cleaned = true })
	}
}

// forgetCommand reports false while the container's end cannot be stored, or the state dir hangs.
func (c *Container) forgetCommand() bool {
	t := c.table
	if t.life.Err() != nil || t.syncOrFail() != nil {
		return false
	}
	err := t.opts.Health.StateGate().Do(func() error { return t.opts.Executor.Forget(string(c.rec.ID)) })
	c.warn("cannot remove the record of a container's processes", err)
	return !errors.Is(err, diskhealth.ErrHung)
}

func (c *Container) prune() error {
	t, r := c.table, c.Record()
	if t.life.Err() != nil || t.opts.deleteDelay == diskhealth.NeverDelete || r.LocalDir == "" || !t.awaitDeletion(r.EndedAt) {
		return nil
	}
	return t.opts.Health.Gate(r.LocalDir).DoLong(func() error { return r.workDir().Prune(r.Launch.Keep) })
}

// removeFolders deletes the application's folder on each of these local dirs, and returns those that hang.
func (a *application) removeFolders(localDirs []string) (hung []string) {
	a.cleaning.Wait()
	failures := make([]error, len(localDirs))
	var all sync.WaitGroup
	for i, dir := range localDirs {
		all.Go(func() { failures[i] = a.removeFolder(dir) })
	}
	all.Wait()
	for i, err := range failures {
		if errors.Is(err, diskhealth.ErrHung) {
			hung = append(hung, localDirs[i])
		} else {
			a.table.warn("cannot remove an application's folder", err, "app", a.rec.ID)
		}
	}
	return hung
}

func (a *application) removeFolder(localDir string) error {
	folder := sandbox.AppDir(localDir, a.rec.User, a.rec.ID)
	return a.table.opts.Health.Gate(localDir).DoLong(func() error { return workdir.Remove(folder) })
}

// removeOnceBack is for the dirs that removeFolders has returned. It fails only if ctx ends.
func (a *application) removeOnceBack(ctx context.Context, hung []string) error {
	return diskhealth.Insist(ctx, func() error {
		hung = a.removeFolders(hung)
		if len(hung) > 0 {
			return diskhealth.ErrHung
		}
		return nil
	})
}
