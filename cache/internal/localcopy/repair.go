package localcopy

import (
	"cmp"
	"context"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// Damage is the bytes on disk that differ from what was fetched.
type Damage struct {
	CheckedBytes int64
	Chunks       []int
	Files        map[filetree.ID]bool
	// Unreadable is the last error in reading a file back.
	Unreadable error
}

// FindDamage reads back the chunks of these runs that are present.
func (c *Copy) FindDamage(ctx context.Context, lay *Layout, runs ...chunks.Run) (*Damage, error) {
	present := make([]bool, lay.Chunks())
	for _, run := range runs {
		for n := run.First; n < run.End; n++ {
			present[n] = c.Chunks.Present(lay.Index, n)
		}
	}
	// The checksums are read second, so that they include that of each chunk that was seen to be present.
	want, err := c.sums(lay, lay.All())
	if err != nil {
		return nil, err
	}
	d, buffer := &Damage{Files: map[filetree.ID]bool{}}, make([]byte, 256<<10)
	for n := range present {
		if !present[n] {
			continue
		}
		sum, err := c.sumChunk(lay, n, buffer)
		if ctx.Err() != nil || disk.IsExhaustion(err) {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		d.CheckedBytes += lay.Chunk(n).Size
		if err == nil && sum == want(n) {
			continue
		}
		d.Unreadable = cmp.Or(err, d.Unreadable)
		d.Chunks = append(d.Chunks, n)
		for p := range lay.Pieces(n) {
			d.Files[p.File] = true
		}
	}
	if c.State() == Discarded {
		return nil, ErrDiscarded
	}
	return d, nil
}

// sumChunk adds the pieces up as archive.Chunk.Sum does.
func (c *Copy) sumChunk(lay *Layout, n int, buffer []byte) (sum uint32, err error) {
	for p := range lay.Pieces(n) {
		f, err := c.Folder.Open(lay.Path(p.File), lay.Entry(p.File).Size)
		if err != nil {
			return 0, err
		}
		crc := crc32.NewIEEE()
		_, err = io.CopyBuffer(crc, io.NewSectionReader(f, p.Offset, p.Length), buffer)
		_ = f.Close()
		if err != nil {
			return 0, disk.Fault(err)
		}
		sum += crc.Sum32()
	}
	return sum, nil
}

// Distrust keeps damage from being served. A partial copy forgets the chunks, which are then fetched as
// any others. A sealed one marks the files, for Repair.
func (c *Copy) Distrust(lay *Layout, d *Damage) {
	for _, n := range d.Chunks {
		c.Chunks.Forget(lay.Index, n)
	}
	if c.State().IsSealed() {
		for file := range d.Files {
			c.MarkDamaged(file)
		}
	}
}

// Repair fetches again those files of a sealed copy that are still marked as damaged.
func (c *Copy) Repair(ctx context.Context, lay *Layout, files []filetree.ID) (err error) {
	files = slices.DeleteFunc(files, func(file filetree.ID) bool {
		damaged, _ := c.damageOf(file)
		return !damaged
	})
	if len(files) == 0 {
		return nil
	}
	p := c.parent
	leave, err := c.enterQueue(ctx, queue.Demand)
	if err != nil {
		return err
	}
	defer leave()
	// A reboot before the next sync could bring the damaged files back, so the copy is no longer durable.
	if err := c.writeMark(p.BootID); err != nil {
		return err
	}
	owner := c.treeOwner()
	var repaired []filetree.ID
	for _, file := range files {
		p.Log.Warn("a damaged file is fetched again", "id", p.Spec.ID, "url", p.Spec.URL, "file", lay.Path(file))
		err = c.Folder.Replace(lay.Index, file, func(fresh *os.File) error {
			return c.extract(ctx, lay, fileRepair{file, lay.FileRun(file), fresh})
		})
		if err != nil {
			break
		}
		repaired = append(repaired, file)
	}
	// Sealing fails if another file is missing. That one is mended when it is read through the mount, but
	// a job that was linked to the tree would go without it.
	if sealErr := c.Folder.Seal(lay.Index, owner); sealErr != nil && len(repaired) > 0 {
		p.Log.Warn("a repaired resource has more damage", "id", p.Spec.ID, "error", sealErr)
		p.Owner.Retire()
	}
	c.become(Sealed)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, file := range repaired {
		delete(c.damaged, file)
		c.repairs[file]++
	}
	return err
}

// fileRepair is the target that writes one file anew.
type fileRepair struct {
	id    filetree.ID
	run   chunks.Run
	fresh *os.File
}

func (r fileRepair) Run() chunks.Run  { return r.run }
func (r fileRepair) Wants(n int) bool { return n >= r.run.First }
func (fileRepair) ClaimRest()         {}
func (fileRepair) Arrived(int)        {}

func (r fileRepair) Write(file filetree.ID, offset int64, p []byte) (err error) {
	if file == r.id {
		_, err = r.fresh.WriteAt(p, offset)
	}
	return err
}
