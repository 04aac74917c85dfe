package cache

import (
	"context"
	"hash/crc32"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// Verify reads a resource's resident bytes back from the disk, and fetches the damaged ones again.
func (c *Cache) Verify(ctx context.Context, id uint64) (resource.Verification, error) {
	view, err := c.View(id)
	if err != nil {
		return resource.Verification{}, err
	}
	it := view.item
	result := resource.Verification{ID: id, URL: it.URL}
	suspect := map[EntryID]string{}
	err = c.withReplica(it, func(rep *replica, lay *layout) error {
		damage, err := rep.findDamage(ctx, lay)
		if err != nil {
			return err
		}
		result.CheckedBytes = max(result.CheckedBytes, damage.checkedBytes)
		for _, file := range slices.AppendSeq(c.checkPack(it, rep, lay), maps.Keys(damage.files)) {
			suspect[file] = path.Join(it.Name, lay.Path(file))
		}
		return c.mend(ctx, it, rep, lay, damage)
	})
	result.Damaged = slices.Sorted(maps.Values(suspect))
	if err != nil {
		result.Error = err.Error()
		// No later job may get the damaged copy.
		if len(suspect) > 0 {
			c.mu.Lock()
			gone := c.retire(it)
			c.mu.Unlock()
			c.discard(gone)
		}
	}
	if len(suspect) > 0 && c.opts.Repaired != nil {
		c.opts.Repaired(id, slices.Sorted(maps.Keys(suspect)))
	}
	return result, nil
}

type damage struct {
	checkedBytes int64
	chunks       []int
	files        map[EntryID]bool
	unreadable   error
}

func (c *Cache) mend(ctx context.Context, it *item, rep *replica, lay *layout, d *damage) error {
	if len(d.files) == 0 {
		return nil
	}
	it.mending.Lock() // the replica must not be sealed between the look and the change
	sealed := rep.sealed.Load()
	rep.mu.Lock()
	for _, n := range d.chunks {
		rep.set(lay.Index, n, false)
	}
	rep.mu.Unlock()
	if sealed {
		for file := range d.files {
			rep.damaged.Store(file, true)
		}
	}
	c.recordFaults(it, rep)
	it.mending.Unlock()
	if sealed {
		return c.repairFiles(ctx, it, rep, slices.Sorted(maps.Keys(d.files)))
	}
	if d.unreadable != nil {
		return diskError{d.unreadable}
	}
	for _, n := range d.chunks {
		if err := c.ensure(ctx, it, rep, lay, n, n+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) findDamage(ctx context.Context, lay *layout) (*damage, error) {
	return r.findDamageIn(ctx, lay, func(int) bool { return true })
}

func (r *replica) findDamageIn(ctx context.Context, lay *layout, chosen func(chunk int) bool) (*damage, error) {
	// The sums are read after the look at what is here, so that each such chunk's is among them.
	here := make([]bool, lay.Chunks())
	for n := range here {
		here[n] = chosen(n) && r.count(lay.Index, n, n+1) == 1
	}
	want, buffer := r.sums(lay), make([]byte, 256*kib)
	d := &damage{files: map[EntryID]bool{}}
	for n := range here {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if !here[n] {
			continue
		}
		var sum uint32
		readable := true
		for p := range lay.Pieces(n) {
			crc, err := r.sumPiece(lay, p, buffer)
			if disk.IsExhaustion(err) {
				return nil, diskError{err}
			}
			if sum += crc; err != nil {
				d.unreadable, readable = err, false
			}
		}
		d.checkedBytes += lay.Chunk(n).Size
		if sum == want(n) && readable {
			continue
		}
		d.chunks = append(d.chunks, n)
		for p := range lay.Pieces(n) {
			d.files[p.File] = true
		}
	}
	if r.retired.Load() {
		return nil, errRetired
	}
	return d, nil
}

func (r *replica) sumPiece(lay *layout, p archive.Piece, buffer []byte) (uint32, error) {
	f, err := r.copy.Open(lay.Path(p.File))
	if err != nil {
		return 0, err
	}
	defer f.Close()
	if err := checkLength(f, lay.Entry(p.File).Size); err != nil {
		return 0, err
	}
	crc := crc32.NewIEEE()
	_, err = io.CopyBuffer(crc, io.NewSectionReader(f, p.Offset, p.Length), buffer)
	return crc.Sum32(), err
}
