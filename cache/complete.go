package cache

import (
	"errors"
	"io"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
)

const (
	// durableMark replaces the boot id in a copy's completion mark once its disk has been synced.
	durableMark = "durable"
	// durableDelay lets the kernel write most of a copy by itself, and one sync serve many copies.
	durableDelay      = 30 * time.Second
	idleCheckInterval = 5 * time.Second
	// layoutIdleTime is how long the index of an item that nobody leases or reads stays in memory.
	layoutIdleTime = 10 * time.Second
)

func (c *Cache) sealInBackground(it *item, rep *replica, lay *layout) {
	if err := c.seal(it, rep, lay); err != nil && !errors.Is(err, errRetired) {
		c.log.Warn("a fetched resource could not be completed", "id", it.ID, "url", it.URL, "error", err)
	}
}

// seal completes a replica that has every chunk.
func (c *Cache) seal(it *item, rep *replica, lay *layout) error {
	it.mending.Lock()
	defer it.mending.Unlock()
	switch {
	case rep.retired.Load():
		return errRetired
	case rep.sealed.Load():
		return nil
	case rep.resident.Load() != lay.Size():
		return diskError{errors.New("damage was found while it was being completed")}
	}
	for file := range lay.SplitMembers() {
		if err := lay.CheckSplit(file, rep.sums(lay)); err != nil {
			return c.condemn(it, rep, lay, err)
		}
	}
	defer c.markDirty(it)
	return c.sealReplica(rep, lay)
}

// condemn fails an item whose whole does not match the archive's checksum, unless it is our own
// record of the chunks' checksums that is at fault. It needs item.mending.
func (c *Cache) condemn(it *item, rep *replica, lay *layout, mismatch error) error {
	found, err := rep.findDamage(it.ctx, lay)
	if err != nil {
		return err
	}
	if len(found.files) > 0 {
		return diskError{errors.New("the copy, or the record of its checksums, is damaged")}
	}
	it.broken.Store(&mismatch)
	c.mu.Lock()
	it.lastError = mismatch.Error()
	c.withdraw(it)
	c.mu.Unlock()
	c.recordFaults(it, rep)
	return mismatch
}

// sealReplica needs item.mending.
func (c *Cache) sealReplica(rep *replica, lay *layout) error {
	rep.closePack(true)
	if err := rep.copy.Seal(lay.Index); err != nil {
		return diskError{err}
	}
	if err := writeMark(rep.copy, c.opts.bootID); err != nil {
		return err
	}
	rep.markSealed(lay.Size(), false)
	return nil
}

func (r *replica) markSealed(size int64, durable bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !durable {
		r.sealedAt.Store(time.Now().UnixNano())
	}
	r.resident.Store(size)
	r.sealed.Store(true)
	r.have, r.ahead = nil, nil
}

func writeMark(copied *disk.Copy, mark string) error {
	return onDisk(copied.WriteMeta(disk.Complete, func(w io.Writer) error {
		_, err := io.WriteString(w, mark)
		return err
	}))
}

// tendIdle frees the indexes and packs that are not in use, ends the recordings of jobs that have
// started, and makes settled copies durable.
func (c *Cache) tendIdle() {
	var idle []*replica
	c.mu.Lock()
	for _, it := range c.items {
		rep := it.replica.Load()
		if rep != nil && len(it.leases) == 0 && time.Since(time.Unix(0, it.lastRead.Load())) > layoutIdleTime {
			if rep.layout.Store(nil); rep.pack.Load() != nil {
				idle = append(idle, rep)
			}
		}
		if rec := it.recording.Load(); rec != nil && rec.startOver() {
			c.endRecording(it, c.publisherOf(it))
		}
	}
	c.mu.Unlock()
	for _, rep := range idle {
		rep.closePack(false)
	}
	c.makeDurable(durableDelay)
}

// makeDurable syncs the disks that hold copies sealed at least age ago, and then marks those.
func (c *Cache) makeDurable(age time.Duration) {
	type sealedCopy struct {
		it  *item
		rep *replica
		at  int64
	}
	byDisk := map[*disk.Disk][]sealedCopy{}
	c.mu.Lock()
	for _, it := range c.items {
		if rep := it.replica.Load(); it.complete() && !it.doomed && !rep.unsynced.Load() {
			if at := rep.sealedAt.Load(); at != 0 && time.Since(time.Unix(0, at)) >= age {
				byDisk[rep.copy.Disk()] = append(byDisk[rep.copy.Disk()], sealedCopy{it, rep, at})
			}
		}
	}
	c.mu.Unlock()
	for d, copies := range byDisk {
		if !copies[0].rep.volume.serves(d) {
			continue
		}
		if err := d.Sync(); err != nil {
			// The kernel reports a lost write once, so a later sync that succeeds would prove nothing.
			c.log.Warn("sync failed; these resources will not outlast a reboot", "dir", d.Path(), "error", err)
			for _, s := range copies {
				s.rep.unsynced.Store(true)
			}
		}
		for _, s := range copies {
			if !s.rep.unsynced.Load() && s.it.mending.TryLock() {
				if !s.rep.retired.Load() && s.rep.sealedAt.Load() == s.at && writeMark(s.rep.copy, durableMark) == nil {
					s.rep.sealedAt.Store(0)
				}
				s.it.mending.Unlock()
			}
		}
	}
}
