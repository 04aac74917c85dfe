package item

import (
	"context"
	"fmt"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// idleTime is how long the layout and the start pack of an item that nobody holds or reads stay in memory.
const idleTime = 10 * time.Second

// Layout returns the item's copy as it is, which may be nil or discarded, and its layout or else a fault.
func (it *Item) Layout() (*localcopy.Copy, *localcopy.Layout, error) {
	it.lastRead.Store(time.Now().UnixNano())
	c := it.current.Load()
	if c == nil {
		return nil, nil, localcopy.ErrDiscarded
	}
	lay, err := c.Layout()
	return c, lay, err
}

type operation func(*localcopy.Copy, *localcopy.Layout) error

// withCopy runs op, and runs it again on a mended or new copy if the disk lets it down. It gives a fault
// if no disk would do.
func (it *Item) withCopy(op operation) error {
	for attempt := 0; ; attempt++ {
		c, lay, err := it.Layout()
		if err == nil {
			err = op(c, lay)
		}
		if err != nil && it.parent.Life.Err() != nil {
			return context.Cause(it.parent.Life)
		}
		if !disk.IsFault(err) || attempt == maxRecoveries {
			return err
		}
		if err := it.recoverFrom(c, err, attempt); err != nil {
			return err
		}
	}
}

// Tree fetches nothing, unless the copy has been lost.
func (it *Item) Tree() (filetree.Tree, error) {
	lay, err := it.anyLayout()
	if err != nil {
		return nil, err
	}
	return lay.Index, nil
}

// anyLayout works without a disk too.
func (it *Item) anyLayout() (lay *localcopy.Layout, err error) {
	keep := func(_ *localcopy.Copy, found *localcopy.Layout) error {
		lay = found
		return nil
	}
	err = it.serve(func(*localcopy.Copy, *localcopy.Layout) bool { return true }, keep, keep)
	return lay, err
}

// LacksSpecials reports whether the archive has devices or FIFOs, which `tar` would make and the tree is without.
func (it *Item) LacksSpecials() (bool, error) {
	if !it.Spec().Format().NeedsPass() { // only a tar can have any
		return false, nil
	}
	if known := it.lacksSpecials.Load(); known != nil {
		return *known, nil
	}
	lay, err := it.anyLayout()
	if err != nil {
		return false, err
	}
	it.lacksSpecials.Store(new(lay.LacksSpecials()))
	return lay.LacksSpecials(), nil
}

// ReadAt fills p from a regular file, fetching what is missing. It is short only at the file's end. With
// an error comes the file's path, if that is known.
func (it *Item) ReadAt(file filetree.ID, p []byte, offset int64) (n int, path string, err error) {
	with := func(read func(*localcopy.Copy, *localcopy.Layout, filetree.Entry, []byte, int64) error) operation {
		return func(c *localcopy.Copy, lay *localcopy.Layout) error {
			if int(file) >= lay.Len() || lay.Entry(file).Kind != filetree.Regular {
				return fmt.Errorf("entry %d: %w", file, cacheapi.ErrNotFound)
			}
			e := lay.Entry(file)
			n = int(max(0, min(int64(len(p)), e.Size-offset)))
			err := read(c, lay, e, p[:n], offset)
			if err != nil {
				n, path = 0, lay.Path(file)
			}
			return err
		}
	}
	isStored := func(c *localcopy.Copy, lay *localcopy.Layout) bool {
		return int(file) < lay.Len() && lay.Entry(file).Kind == filetree.Regular && c.Has(lay, lay.Entry(file).Inode, offset, int64(len(p)))
	}
	err = it.serve(isStored, with(it.read), with((*localcopy.Copy).ReadUnstored))
	return n, path, err
}

func (it *Item) read(c *localcopy.Copy, lay *localcopy.Layout, e filetree.Entry, p []byte, offset int64) error {
	if lay.Run(e.Inode, offset, int64(len(p))).Empty() {
		clear(p) // a hole
		return nil
	}
	reading := it.runAhead(c, lay, e, offset, int64(len(p)))
	if it.Pack.ReadAt(c, lay, e, p, offset) {
		return c.CheckSplit(it.parent.Life, lay, e.Inode)
	}
	return c.ReadAt(lay, e, p, offset, reading)
}

func (it *Item) isIdle() bool { return time.Since(time.Unix(0, it.lastRead.Load())) > idleTime }

// Tend frees the memory of an item that is idle, and ends the recording of a job that has started. It waits
// for no disk.
func (it *Item) Tend(held bool) {
	it.Pack.Tend()
	if !it.isIdle() {
		return
	}
	it.detour.Store(nil)
	it.ahead.Store(nil)
	c := it.Copy()
	if c == nil {
		return
	}
	c.DropSegments()
	if !held {
		c.DropLayout()
		it.Pack.Close()
	}
}
