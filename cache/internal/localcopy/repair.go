package localcopy

import (
	"context"
	"maps"
	"os"
	"slices"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// fewFiles is the most that are repaired one by one, since each takes a fetch and a sync.
const fewFiles = 256

// BadlyDamaged reports whether a new, lazy copy is sooner had than this one is repaired. A tree that jobs use
// is worth the fetching of large files.
func (c *Copy) BadlyDamaged(inUse bool) bool {
	return len(c.DamagedFiles()) > fewFiles || !inUse && c.DamagedBytes() > max(c.Totals.Size/8, chunks.BatchBytes)
}

// Recheck reads files back. It marks those that are damaged, and takes the mark from those that are not, since
// the fault that they had may have passed. It returns the files that are damaged.
func (c *Copy) Recheck(lay *Layout, files ...filetree.ID) ([]filetree.ID, error) {
	runs := make([]chunks.Run, len(files))
	for i, file := range files {
		runs[i] = lay.fileRun(file)
	}
	found, err := c.FindDamage(c.parent.Life, lay, nil, runs...)
	if err != nil {
		return nil, err
	}
	c.Distrust(lay, found)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, file := range files {
		if _, damaged := found.Files[file]; !damaged && c.damaged[file] {
			c.tree.doubted.Store(true)
			delete(c.damaged, file)
		}
	}
	return slices.Sorted(maps.Keys(found.Files)), nil
}

// DamagedBytes returns the size of the files that wait for Repair. Without its index, that is all of the copy.
func (c *Copy) DamagedBytes() (bytes int64) {
	lay, err := c.Layout()
	if err != nil {
		return c.Totals.Size
	}
	for _, file := range c.DamagedFiles() {
		bytes += lay.Entry(file).Size
	}
	return bytes
}

// Repair fetches again those files of a sealed copy that are still marked as damaged. The tree is then
// Doubted, until it has been inspected.
func (c *Copy) Repair(ctx context.Context, lay *Layout, files []filetree.ID) error {
	files = slices.DeleteFunc(files, func(file filetree.ID) bool { return !c.IsDamaged(file) })
	if len(files) == 0 {
		return nil
	}
	leave, err := c.enterQueue(ctx, queue.Demand)
	if err != nil {
		return err
	}
	defer leave()
	room := disk.FileRoom(1) // for the mark
	for _, file := range files {
		room = room.Plus(disk.FileRoom(lay.Entry(file).Size))
	}
	c.tree.doubted.Store(true)
	return c.Space.Spend(ctx, room, func(ctx context.Context) error { return c.repair(ctx, lay, files) })
}

func (c *Copy) repair(ctx context.Context, lay *Layout, files []filetree.ID) (err error) {
	// A reboot before the next sync could bring the damaged files back, so the copy is no longer durable.
	if err := c.writeMark(c.parent.BootID); err != nil {
		return err
	}
	owner := c.treeOwner()
	var repaired []filetree.ID
	for _, file := range files {
		err = c.Folder.Replace(lay.Index, file, func(fresh *os.File) error {
			return c.extract(ctx, lay, fileRepair{runTarget(lay.fileRun(file)), c, lay, file, fresh})
		})
		if err != nil {
			break
		}
		c.parent.NoteRepair("a damaged file has been fetched again", 1, "file", lay.Path(file))
		repaired = append(repaired, file)
	}
	_ = c.Folder.Seal(lay.Index, owner) // it fails if there is more damage, which Inspect will find
	c.become(Sealed)
	c.footprint.measured.Store(false)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, file := range repaired {
		delete(c.damaged, file)
	}
	return err
}

// fileRepair is the target that writes one file anew.
type fileRepair struct {
	runTarget
	copy  *Copy
	lay   *Layout
	id    filetree.ID
	fresh *os.File
}

func (r fileRepair) Write(_ int, file filetree.ID, offset int64, p []byte) (err error) {
	if file == r.id {
		_, err = r.fresh.WriteAt(p, offset)
	}
	return err
}

func (r fileRepair) Arrived(chunk int, sum uint32) error { return r.copy.storeSum(r.lay, chunk, sum) }
