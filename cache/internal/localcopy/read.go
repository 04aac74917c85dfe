package localcopy

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// DamagedFile is the fault of a file on disk that is missing, unreadable or wrong.
type DamagedFile struct {
	error
	File filetree.ID
}

func (d DamagedFile) Unwrap() error { return d.error }

var readBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Has reports whether a range of a file is on disk, as far as is known.
func (c *Copy) Has(lay *Layout, file filetree.ID, offset, length int64) bool {
	counts := c.Chunks.Count(lay.Index, lay.Run(file, offset, length))
	return counts.Missing+counts.Corrupt == 0
}

// Reading says what is known of a read.
type Reading int

const (
	// Ordinary reads are watched, to fetch ahead of them.
	Ordinary Reading = iota
	// Starting reads are those of a job that is loading its programs. They are watched too.
	Starting
	// Expected reads were foreseen for such a job, and so say nothing new.
	Expected
)

// purposeOf chooses memory only for a job in a hurry, and only if the fill will keep the bytes on the node.
func (c *Copy) purposeOf(reading Reading) chunks.Purpose {
	if (reading != Ordinary || c.Swept()) && c.parent.Leases.Demand(c.parent.Spec.ID).WillFill {
		return chunks.Inflate
	}
	return chunks.Store
}

// ReadAt fills p from a regular file, fetching what is missing. The range must lie within the file.
func (c *Copy) ReadAt(lay *Layout, e filetree.Entry, p []byte, offset int64, reading Reading) error {
	ctx := c.parent.Life
	if c.State().IsSealed() {
		return c.ReadExactly(ctx, lay, e, p, offset)
	}
	purpose := chunks.Store
	if lay.Format() != archive.Plain {
		purpose = c.purposeOf(reading)
	}
	if reading != Expected {
		c.readAhead(lay, e, offset, int64(len(p)), purpose)
	}
	if purpose == chunks.Store || lay.IsSplit(e.Inode) || c.Has(lay, e.Inode, offset, int64(len(p))) {
		began := time.Now()
		defer func() { c.ahead.noteWait(e.Inode, time.Since(began)) }()
		return c.ReadExactly(ctx, lay, e, p, offset)
	}
	if err := c.ensure(ctx, lay, lay.Run(e.Inode, offset, int64(len(p))), purpose); err != nil {
		return err
	}
	return c.readInflated(ctx, lay, e, p, offset)
}

// ReadExactly is ReadAt from the files, and without read-ahead.
func (c *Copy) ReadExactly(ctx context.Context, lay *Layout, e filetree.Entry, p []byte, offset int64) error {
	if !c.State().IsSealed() {
		if err := c.Ensure(ctx, lay, lay.Run(e.Inode, offset, int64(len(p)))); err != nil {
			return err
		}
		if err := c.CheckSplit(ctx, lay, e.Inode); err != nil {
			return err
		}
	}
	if c.IsDamaged(e.Inode) {
		return DamagedFile{disk.Fault(errors.New("it is damaged on disk")), e.Inode}
	}
	err := c.readChecked(ctx, lay, e, region{offset, p})
	switch {
	case c.State() == Discarded:
		return ErrDiscarded
	case disk.IsFault(err) && !disk.IsHung(err):
		return DamagedFile{err, e.Inode}
	}
	return err
}

// readChecked reads whole blocks. Only a read that has to wait for the disk pays for the volume's gate.
func (c *Copy) readChecked(ctx context.Context, lay *Layout, e filetree.Entry, wanted region) error {
	files := c.parent.Files
	start := wanted.offset / blockBytes * blockBytes
	length := int(min((wanted.end()+blockBytes-1)/blockBytes*blockBytes, e.Size) - start)
	inPlace := length == len(wanted.bytes)
	if inPlace && files.ReadCached(c.Folder, lay.Index, e.Inode, wanted.bytes, start) {
		return c.checkBlocks(ctx, lay, e.Inode, wanted, wanted)
	}
	buffer := readBuffers.Get().(*[]byte)
	*buffer = slices.Grow((*buffer)[:0], length)[:length]
	read := region{start, *buffer}
	if inPlace || !files.ReadCached(c.Folder, lay.Index, e.Inode, read.bytes, start) {
		err := c.Space.Volume.Look(func() error { return files.ReadAt(c.Folder, lay.Index, e.Inode, read.bytes, start) })
		if err != nil {
			return err // without the buffer, which a read that hangs may still fill
		}
	}
	defer readBuffers.Put(buffer)
	if err := c.checkBlocks(ctx, lay, e.Inode, read, wanted); err != nil {
		return err
	}
	copy(wanted.bytes, read.part(wanted.offset, wanted.end()))
	return nil
}
