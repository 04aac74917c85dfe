package cache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// damagedFile is a backing file that is missing, short or unreadable.
type damagedFile struct {
	file  EntryID
	known bool // it was in replica.damaged already, and may have been repaired since
	error
}

func (d damagedFile) Unwrap() error { return d.error }

// recoverFrom answers a fault of rep's disk with the least that cures it: making room, fetching one
// file again, or a new copy.
func (c *Cache) recoverFrom(it *item, rep *replica, fault error, attempt int) error {
	if rep.retired.Load() || it.replica.Load() != rep {
		return c.replace(it, rep, fault)
	}
	if disk.IsExhaustion(fault) {
		c.files.closeAll() // the server's trouble, and no reason to give up a copy
		return sleep(it.ctx, commitInterval)
	}
	c.checkVolume(rep.volume)
	if !rep.intact() && !rep.sealed.Load() || !rep.volume.serves(rep.copy.Disk()) {
		return c.replace(it, rep, fault)
	}
	if disk.IsFull(fault) {
		return c.recoverFromFull(it, rep, fault, attempt)
	}
	if damaged := (damagedFile{}); rep.sealed.Load() && errors.As(fault, &damaged) {
		if !damaged.known {
			rep.damaged.Store(damaged.file, true)
		}
		if err := c.repairFiles(it.ctx, it, rep, []EntryID{damaged.file}); !isDiskError(err) {
			return err
		}
	}
	return c.replace(it, rep, fault)
}

// recoverFromFull evicts if that leaves room for all that rep lacks, and otherwise moves it. With
// nowhere to go it evicts what there is, since the job may need only a part.
func (c *Cache) recoverFromFull(it *item, rep *replica, fault error, attempt int) error {
	lacks := it.Size + int64(it.Entries)*entryOverhead
	if !rep.sealed.Load() { // a repair writes beside what is there
		lacks -= rep.resident.Load()
	}
	// Free space that does not help means a quota, or a lack of inodes.
	if attempt < maxRecoveries/2 && c.makeRoom(rep, lacks, false) >= lacks {
		return nil
	}
	err := c.replace(it, rep, fault)
	// Another reader may have made room, and have used it for the same chunks.
	if errors.Is(err, ErrNoRoom) && attempt < maxRecoveries-1 && (c.makeRoom(rep, lacks, true) > 0 || attempt == 0) {
		return nil
	}
	return err
}

// makeRoom tries to have bytes free on a replica's disk, and returns how many are.
func (c *Cache) makeRoom(rep *replica, bytes int64, partly bool) (free int64) {
	c.placing.Lock() // so that another's eviction is seen whole
	defer c.placing.Unlock()
	d := rep.copy.Disk()
	if free, _, _ = d.Space(); free < bytes {
		c.freeSpace(rep.volume, d, bytes-free, partly)
		free, _, _ = d.Space()
	}
	return free
}

// replace gives an item a new, empty replica, on another disk if one will take it. Its id and node
// ids stay, so jobs that read it through the mount only wait.
func (c *Cache) replace(it *item, old *replica, cause error) error {
	it.mending.Lock()
	defer it.mending.Unlock()
	if it.replica.Load() != old {
		return nil
	}
	b, err := c.build(it, nil, old)
	if err == nil {
		err = c.install(it, b)
	}
	if err != nil {
		return fmt.Errorf("%v, and no new copy could be made: %w", cause, err) //nolint:errorlint // the cause must not pass for the error's kind
	}
	c.log.Warn("a resource is fetched again", "id", it.ID, "url", it.URL, "cause", cause)
	if old.sealed.Load() {
		old.retired.Store(true) // jobs may be linked to it; discardStrays removes it after them
	} else {
		c.discardReplica(old)
	}
	c.mu.Lock()
	c.adjustFill(it)
	c.mu.Unlock()
	c.Flush()
	return nil
}

// repairFiles fetches files of a sealed replica again, if they are still marked as damaged.
func (c *Cache) repairFiles(ctx context.Context, it *item, rep *replica, files []EntryID) error {
	it.mending.Lock()
	defer it.mending.Unlock()
	lay, err := rep.load(&it.manifest)
	if err != nil {
		return err
	}
	if files = slices.DeleteFunc(files, func(file EntryID) bool { return !rep.isDamaged(file) }); len(files) == 0 {
		return nil
	}
	release, err := c.acquire(ctx, it, 1, forJob)
	if err != nil {
		return err
	}
	defer release()
	// A reboot before the next sync could bring the damaged files back.
	if err := writeMark(rep.copy, c.opts.bootID); err != nil {
		return err
	}
	rep.sealedAt.Store(time.Now().UnixNano())
	var repaired []EntryID
	defer func() { c.reseal(it, rep, lay, repaired) }()
	for _, file := range files {
		c.log.Warn("a damaged file is fetched again", "id", it.ID, "url", it.URL, "file", lay.Path(file))
		err := c.withSource(ctx, it, func(src *meteredFS) (fetchErr error) {
			err := rep.copy.Replace(lay.Index, file, func(f *os.File) error {
				fetchErr = rep.extractFile(ctx, src, lay, file, f)
				return fetchErr
			})
			if fetchErr != nil {
				return fetchErr
			}
			return onDisk(err)
		})
		if err != nil {
			return err
		}
		rep.repairs.Add(1)
		repaired = append(repaired, file)
	}
	return nil
}

// reseal ends a repair. It needs item.mending.
func (c *Cache) reseal(it *item, rep *replica, lay *layout, repaired []EntryID) {
	// Another file that is missing fails this. It is mended when it is read through the mount or
	// verified, but a job that was linked to the tree would go without it.
	if err := rep.copy.Seal(lay.Index); err != nil && len(repaired) > 0 {
		c.log.Warn("a repaired resource has more damage", "id", it.ID, "error", err)
		c.mu.Lock()
		c.withdraw(it)
		c.mu.Unlock()
	}
	for _, file := range repaired {
		rep.damaged.Delete(file)
	}
	c.recordFaults(it, rep)
}

// extractFile writes one file's bytes to f, and the checksums of its chunks beside the copy.
func (r *replica) extractFile(ctx context.Context, src *meteredFS, lay *layout, file EntryID, f *os.File) error {
	first, end := lay.Covering(file, 0, lay.Entry(file).Size)
	if first >= end {
		return nil
	}
	in, out := r.input(src, lay), &fileSink{file: file, to: f}
	err := lay.Extract(ctx, in, first, end, out)
	if errors.Is(err, archive.ErrWindow) {
		err = lay.Extract(ctx, in, 0, end, out)
	}
	if err != nil {
		return err
	}
	out.sums = slices.DeleteFunc(out.sums, func(s chunkSum) bool { return lay.Chunk(s.chunk).HasSum })
	return r.storeSums(ctx, src, lay, out.sums, func(int) {})
}

type fileSink struct {
	file EntryID
	to   *os.File
	sums []chunkSum
}

func (s *fileSink) Write(_ int, file EntryID, offset int64, p []byte) (err error) {
	if file == s.file {
		_, err = s.to.WriteAt(p, offset)
	}
	return onDisk(err)
}

func (s *fileSink) Done(chunk int, sum uint32) error {
	s.sums = append(s.sums, chunkSum{chunk, sum})
	return nil
}
