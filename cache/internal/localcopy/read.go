package localcopy

import (
	"context"
	"errors"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// DamagedFile is the fault of a file on disk that is missing, short or unreadable.
type DamagedFile struct {
	error
	File filetree.ID
	// Known says that the file was marked as damaged already. It may have been repaired since.
	Known bool
}

func (d DamagedFile) Unwrap() error { return d.error }

// ReadAt fills p from a regular file, fetching what is missing. The range must lie within the file.
func (c *Copy) ReadAt(lay *Layout, e filetree.Entry, p []byte, offset int64) error {
	if !c.State().IsSealed() {
		c.readAhead(lay, e, offset, int64(len(p)))
	}
	return c.ReadExactly(c.parent.Life, lay, e, p, offset)
}

// ReadExactly is ReadAt without read-ahead.
func (c *Copy) ReadExactly(ctx context.Context, lay *Layout, e filetree.Entry, p []byte, offset int64) error {
	if !c.State().IsSealed() {
		if err := c.Ensure(ctx, lay, lay.Run(e.Inode, offset, int64(len(p)))); err != nil {
			return err
		}
		if err := c.CheckSplit(ctx, lay, e.Inode); err != nil {
			return err
		}
	}
	if _, damaged := c.damaged.Load(e.Inode); damaged {
		return DamagedFile{disk.Fault(errors.New("it is damaged on disk")), e.Inode, true}
	}
	if err := c.parent.Files.ReadAt(c.Folder, lay.Index, e.Inode, p, offset); err != nil {
		return DamagedFile{err, e.Inode, false}
	}
	if c.State() == Discarded {
		return ErrDiscarded
	}
	return nil
}

// CheckSplit must pass before any read of a file is answered. It is about split members: large stored
// zip members, which are served by range though their one CRC covers all of their chunks.
//
// That CRC is checked as soon as a job may have been given every chunk. So the read that would complete
// a bad member fails, as does each read of it from then on.
func (c *Copy) CheckSplit(ctx context.Context, lay *Layout, file filetree.ID) error {
	if !lay.IsSplit(file) {
		return nil
	}
	if result, checked := c.splits.Load(file); checked {
		err, _ := result.(error)
		return err
	}
	run := lay.FileRun(file)
	if !c.Chunks.AllServed(lay.Index, run) {
		return nil
	}
	if err := c.Ensure(ctx, lay, run); err != nil {
		return err
	}
	sum, err := c.sums(lay, run)
	if err != nil {
		return err
	}
	mismatch := lay.CheckSplit(file, sum)
	if mismatch != nil {
		// Before the archive is blamed, make sure that our own record of the checksums is right.
		found, err := c.FindDamage(ctx, lay, run)
		if err != nil {
			return err
		}
		if len(found.Files) > 0 {
			return disk.Fault(errors.New("the copy, or the record of its checksums, is damaged"))
		}
	}
	if _, raced := c.splits.LoadOrStore(file, mismatch); !raced && mismatch != nil {
		c.noteCorruption(mismatch, file)
	}
	return mismatch
}

// MarkServed notes the chunks of split members that a job may have read from elsewhere than this copy.
func (c *Copy) MarkServed(lay *Layout, served func(chunk int) bool) {
	for file := range lay.SplitMembers() {
		run := lay.FileRun(file)
		for n := run.First; n < run.End; n++ {
			if served(n) {
				c.Chunks.MarkServed(lay.Index, n)
			}
		}
	}
}

// recallServed finds the chunks that an earlier server has served. It may have died before it stored its
// progress, but it wrote each chunk's checksum before it served the chunk.
func (c *Copy) recallServed(lay *Layout) {
	if c.State().IsSealed() {
		return
	}
	if sum, err := c.sums(lay, lay.All()); err == nil {
		c.MarkServed(lay, func(n int) bool { return sum(n) != 0 })
	}
}

// inheritServed takes over what a job may have read from the copy that this one replaces. If that
// was lost with its record, the job may have read anything.
func (c *Copy) inheritServed(lay *Layout, old *Copy) {
	c.MarkServed(lay, func(n int) bool {
		return old == nil || old.Chunks.AllServed(lay.Index, chunks.Run{First: n, End: n + 1})
	})
}
