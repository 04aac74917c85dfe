package localcopy

import (
	"context"
	"errors"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// DamagedFile is the fault of a file on disk that is missing, short or unreadable.
type DamagedFile struct {
	error
	File filetree.ID
	// repairs is how often the file had been repaired before the read.
	repairs int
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
	damaged, repairs := c.damageOf(e.Inode)
	if damaged {
		return DamagedFile{disk.Fault(errors.New("it is damaged on disk")), e.Inode, repairs}
	}
	if err := c.parent.Files.ReadAt(c.Folder, lay.Index, e.Inode, p, offset); err != nil {
		return DamagedFile{err, e.Inode, repairs}
	}
	if c.State() == Discarded {
		return ErrDiscarded
	}
	return nil
}
