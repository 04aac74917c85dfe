package localcopy

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"io/fs"
	"maps"
	"slices"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// ErrRefetch is the fault of a partial copy that has forgotten damaged chunks. The same copy can be tried again.
var ErrRefetch = disk.Fault(errors.New("damage was found, and is to be fetched again"))

// Damage is the bytes on disk that differ from what was fetched.
type Damage struct {
	CheckedBytes int64
	Chunks       []int
	// Files has those of the chunks, and for each, whether it is missing, unreadable or of the wrong length.
	Files map[filetree.ID]bool
}

// Pace is called after each chunk that has been read back, and may pause. With one, the disk itself is
// read, and not the kernel's cache of it.
type Pace func(ctx context.Context, bytes int64, files int) error

// FindDamage reads back the chunks of these runs that are present. pace may be nil.
func (c *Copy) FindDamage(ctx context.Context, lay *Layout, pace Pace, runs ...chunks.Run) (*Damage, error) {
	var present []int
	for _, run := range runs {
		for n := run.First; n < run.End; n++ {
			if c.Chunks.Present(lay.Index, n) {
				present = append(present, n)
			}
		}
	}
	slices.Sort(present)
	d, err := volume.Read(ctx, c.Space.Volume, func(ctx context.Context) (*Damage, error) {
		return c.readBack(ctx, lay, pace, slices.Compact(present))
	})
	if c.State() == Discarded {
		return nil, ErrDiscarded
	}
	return d, err
}

func (c *Copy) readBack(ctx context.Context, lay *Layout, pace Pace, present []int) (*Damage, error) {
	// The checksums are read second, so that they include that of each chunk that was seen to be present.
	want, err := c.sums(lay, lay.All())
	if err != nil {
		return nil, err
	}
	reader := c.Folder.Reader(lay.Index, pace != nil)
	defer reader.Close()
	d := &Damage{Files: map[filetree.ID]bool{}}
	for _, n := range present {
		sum, last, err := sumChunk(reader, lay, n, func([]byte) {})
		if ctx.Err() != nil || disk.IsExhaustion(err) {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		d.CheckedBytes += lay.Chunk(n).Size
		if err != nil || sum != want(n) {
			d.Chunks = append(d.Chunks, n)
			for p := range lay.Pieces(n) {
				d.Files[p.File] = d.Files[p.File] || err != nil && p.File == last
			}
		}
		if pace == nil {
			continue
		}
		if err := pace(ctx, lay.Chunk(n).Size, len(slices.Collect(lay.Pieces(n)))); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// sumChunk adds the pieces up as archive.Chunk.Sum does, and shows them to also. It returns the last file that it tried.
func sumChunk(reader *disk.Reader, lay *Layout, n int, also func([]byte)) (sum uint32, last filetree.ID, err error) {
	for piece := range lay.Pieces(n) {
		var crc uint32
		err := reader.Read(piece, func(p []byte) {
			crc = crc32.Update(crc, crc32.IEEETable, p)
			also(p)
		})
		if err != nil {
			return 0, piece.File, err
		}
		sum += crc
	}
	return sum, 0, nil
}

// Distrust keeps damage from being served. A partial copy forgets the chunks, which are then fetched as
// any others. A sealed one marks the files, for Repair.
func (c *Copy) Distrust(lay *Layout, d *Damage) {
	defer c.closeFiles() // one that is open may have been deleted
	if len(d.Files) == 0 {
		return
	}
	files := slices.Sorted(maps.Keys(d.Files))
	if c.State().IsSealed() {
		for _, file := range files {
			c.markDamaged(file)
		}
		return
	}
	c.parent.NoteRepair("damaged files are fetched again", len(files), "first", lay.Path(files[0]))
	_ = c.change(func(context.Context) error { return c.removeUnreadable(lay, d) }) // if they stay, so does the fault
	for _, n := range d.Chunks {
		c.Chunks.Forget(lay.Index, n)
	}
	c.footprint.measured.Store(false)
	c.parent.Item.Changed()
	c.parent.Item.Unsecured()
}

// removeUnreadable makes way for new files.
func (c *Copy) removeUnreadable(lay *Layout, d *Damage) error {
	writer, err := c.Folder.Writer()
	if err != nil {
		return err
	}
	defer writer.Close()
	for file, unreadable := range d.Files {
		if unreadable {
			err = errors.Join(err, writer.Remove(lay.Path(file)))
		}
	}
	return err
}

// RemakeFolder is for a partial copy whose folder has been deleted, though not the files beside it. It
// reports whether that was so. The source copy then saves the item.
func (c *Copy) RemakeFolder() bool {
	return c.State() == Partial && c.Secured() && c.Space.Working() && c.change(func(context.Context) error {
		if !c.Folder.HasMeta(disk.Source) {
			return fs.ErrNotExist
		}
		return c.Folder.Create(c.needsClosing())
	}) == nil
}

// NoteRepair logs and counts a repair of so many files.
func (p *Parent) NoteRepair(what string, files int, details ...any) {
	p.Counters.Repairs.Add(int64(files))
	p.Log.Warn(what, append([]any{"id", p.Spec.ID, "url", p.Spec.URL, "files", files}, details...)...)
}
