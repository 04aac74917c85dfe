package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

var errPackOvertaken = errors.New("another start pack has been published meanwhile")

// publishPack puts these ranges of an item beside its archive.
func (c *Cache) publishPack(ctx context.Context, it *item, who Identity, rec *recording, ranges []startpack.Range) (none resource.Pack, err error) {
	src, err := c.open(it.location(), who)
	if err != nil {
		return none, err
	}
	target, automatic := packPath(it.Source.Path), rec.lease == ""
	unopposed := func() error {
		if !automatic {
			return nil
		}
		now, err := src.Stat(ctx, target)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err == nil && (rec.replaces == nil || now.Version() != rec.replaces.Version()) {
			return errPackOvertaken
		}
		return err
	}
	// The archive may have been deleted, or closed to others, since it was leased.
	file, err := src.Stat(ctx, it.Source.Path)
	if errors.Is(err, fs.ErrNotExist) && automatic {
		return none, nil
	} else if err != nil {
		return none, err
	}
	if err := errors.Join(src.CheckRead(ctx, it.Source), unopposed()); err != nil {
		return none, err
	}
	if file.Version() != it.Version {
		return none, errors.New("the archive has changed since it was leased")
	}
	h, frames, err := c.makePack(ctx, it, ranges, automatic)
	if err != nil {
		return none, err
	}
	defer frames.Close()
	if err := c.publishAs(ctx, src, file, target, io.MultiReader(bytes.NewReader(h.Encoded()), frames), unopposed); err != nil {
		return none, err
	}
	c.packsPublished.Add(1)
	c.log.Info("start pack published", "url", it.URL, "user", who.User, "files", len(h.Files), "bytes", h.Size(), "packed_bytes", h.PackedSize())
	return resource.Pack{URL: src.urlOf(target), Files: len(h.Files), Bytes: h.Size(), PackedBytes: h.PackedSize()}, nil
}

// makePack returns a pack's header, and its frames in a file without a name.
func (c *Cache) makePack(ctx context.Context, it *item, ranges []startpack.Range, automatic bool) (_ *startpack.Header, _ *os.File, err error) {
	c.packing.Lock()
	defer c.packing.Unlock()
	rep := it.replica.Load()
	lay, err := rep.load(&it.manifest)
	if err != nil {
		return nil, nil, err
	}
	h := &startpack.Header{Source: it.Version, Automatic: automatic}
	var entries []Entry
	places := map[uint32]uint32{}
	for _, r := range ranges {
		place, known := places[r.File]
		if !known {
			place = uint32(len(entries))
			places[r.File], entries = place, append(entries, lay.Entry(EntryID(r.File)))
			h.Files = append(h.Files, startpack.File{Path: lay.Path(EntryID(r.File)), Size: entries[place].Size})
		}
		h.Ranges = append(h.Ranges, startpack.Range{File: place, Offset: r.Offset, Length: r.Length})
	}
	frames, err := rep.copy.Scratch()
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			_ = frames.Close()
		}
	}()
	// What this disk has damaged must not reach every other node.
	c.checkPack(it, rep, lay)
	used := map[int]bool{}
	err = h.Pack(frames, func(place uint32, p []byte, offset int64) error {
		e := entries[place]
		first, end := lay.Covering(e.Inode, offset, int64(len(p)))
		if first >= end {
			clear(p) // a hole
			return nil
		}
		if c.readPacked(it, rep, lay, e, p, offset, first, end) {
			return context.Cause(ctx)
		}
		for n := first; n < end; n++ {
			used[n] = true
		}
		if err := c.ensure(ctx, it, rep, lay, first, end); err != nil {
			return err
		}
		return errors.Join(context.Cause(ctx), c.files.readAt(rep, lay, e, p, offset))
	})
	if err != nil {
		return nil, nil, err
	}
	repairs := rep.repairs.Load()
	found, err := rep.findDamageIn(ctx, lay, func(n int) bool { return used[n] })
	switch {
	case err != nil:
		return nil, nil, err
	case len(found.files) > 0 || repairs > 0 || it.broken.Load() != nil:
		return nil, nil, fmt.Errorf("%s has been damaged", rep.copy.Path())
	}
	_, err = frames.Seek(0, io.SeekStart)
	return h, frames, err
}
