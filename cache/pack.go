package cache

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

// localPack is a start pack, unpacked into one file beside a partial copy: its header, a byte for each
// frame that is set once the frame is written, and its content from the next page on. Its bytes never
// enter the copy, so they and the chunks cannot spoil one another.
type localPack struct {
	*startpack.Header
	ranges  []startpack.Range // by Inode
	places  startpack.Map
	file    *os.File
	content *io.SectionReader
	landed  []chan struct{} // each is closed once its frame is in the file
	loading *packDownload   // nil once it has been reopened: no more frames will come
	unwatch func() bool
}

// packState is a replica's hold on its start pack. replica.loading orders its changes.
type packState struct {
	pack      atomic.Pointer[localPack] // nil while the item is idle
	packBytes atomic.Int64              // the size of disk.Pack; 0 without one
}

// bindPack finds a pack's files in the tree.
func bindPack(h *startpack.Header, lay *layout) (*localPack, error) {
	inodes := make([]EntryID, len(h.Files))
	for i, f := range h.Files {
		at, ok := lay.find(f.Path)
		if e := lay.Entry(at); !ok || e.Kind != filetree.Regular || e.Size != f.Size {
			return nil, fmt.Errorf("%w: the archive has no file %.200q of %d bytes", startpack.ErrCorrupt, f.Path, f.Size)
		}
		inodes[i] = lay.Entry(at).Inode
	}
	p := &localPack{Header: h, ranges: slices.Clone(h.Ranges), landed: make([]chan struct{}, h.Frames())}
	for i, r := range p.ranges {
		p.ranges[i].File = uint32(inodes[r.File])
	}
	for n := range p.landed {
		p.landed[n] = make(chan struct{})
	}
	p.places = startpack.NewMap(p.ranges)
	return p, nil
}

func (p *localPack) flagsAt() int64 { return int64(len(p.Encoded())) }

func (p *localPack) contentAt() int64 { return (p.flagsAt() + int64(p.Frames()) + 4095) &^ 4095 }

func (p *localPack) fileSize() int64 { return p.contentAt() + p.Size() }

// attach makes p the replica's pack, held in f until the item leaves or is idle.
func (r *replica) attach(it *item, p *localPack, f *os.File) {
	p.file, p.content = f, io.NewSectionReader(f, p.contentAt(), p.Size())
	p.unwatch = context.AfterFunc(it.ctx, func() { _ = f.Close() })
	r.packBytes.Store(p.fileSize())
	r.pack.Store(p)
}

// createPack is for a replica that is not yet installed.
func (r *replica) createPack(it *item, p *localPack) error {
	f, err := r.copy.OpenMeta(disk.Pack, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	_, err = f.Write(p.Encoded())
	if err = errors.Join(err, f.Truncate(p.fileSize())); err != nil {
		return errors.Join(err, f.Close(), r.copy.RemoveMeta(disk.Pack))
	}
	r.attach(it, p, f)
	return nil
}

func (p *localPack) store(frame int, content []byte) error {
	if _, err := p.file.WriteAt(content, p.contentAt()+int64(frame)*startpack.FrameSize); err != nil {
		return err
	}
	if _, err := p.file.WriteAt([]byte{1}, p.flagsAt()+int64(frame)); err != nil {
		return err
	}
	close(p.landed[frame])
	return nil
}

func (p *localPack) has(frame int) bool { return isClosed(p.landed[frame]) }

// restorePack notes the pack that an earlier server left beside a partial copy.
func (r *replica) restorePack() {
	if !r.sealed.Load() {
		r.packBytes.Store(r.copy.MetaSize(disk.Pack))
	}
}

// openPack returns the replica's pack, or nil. One that cannot be read back is deleted.
func (c *Cache) openPack(it *item, rep *replica, lay *layout) *localPack {
	if p := rep.pack.Load(); p != nil || rep.packBytes.Load() == 0 {
		return p
	}
	var err error
	rep.loading.Lock()
	if rep.pack.Load() == nil && rep.packBytes.Load() > 0 {
		err = rep.reopenPack(it, lay)
	}
	rep.loading.Unlock()
	if err != nil {
		c.abandonPack(it, rep, err)
	}
	return rep.pack.Load()
}

func (r *replica) reopenPack(it *item, lay *layout) (err error) {
	f, err := r.copy.OpenMeta(disk.Pack, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = f.Close()
		}
	}()
	in := bufio.NewReader(f)
	h, err := startpack.ReadHeader(in, it.Version)
	if err != nil {
		return err
	}
	p, err := bindPack(h, lay)
	if err != nil {
		return err
	}
	flags := make([]byte, h.Frames())
	_, err = io.ReadFull(in, flags)
	if err = errors.Join(err, checkLength(f, p.fileSize())); err != nil {
		return err
	}
	if r.retired.Load() { // the file may be its successor's
		return errRetired
	}
	for n, flag := range flags {
		if flag == 1 {
			close(p.landed[n])
		}
	}
	r.attach(it, p, f)
	return nil
}

// closePack frees the pack's memory and descriptor. With remove, its file goes too.
func (r *replica) closePack(remove bool) {
	r.loading.Lock()
	defer r.loading.Unlock()
	if p := r.pack.Swap(nil); p != nil {
		if p.loading != nil {
			p.loading.cancel(errPackUnneeded)
		}
		p.unwatch()
		_ = p.file.Close()
	}
	if remove && r.packBytes.Swap(0) > 0 && !r.retired.Load() {
		_ = r.copy.RemoveMeta(disk.Pack) // if it stays, it goes with the copy
	}
}

// abandonPack gives up a pack that the disk has let down.
func (c *Cache) abandonPack(it *item, rep *replica, cause error) {
	if disk.IsExhaustion(cause) || errors.Is(cause, os.ErrClosed) || rep.retired.Load() {
		return // no fault of the file's
	}
	c.ignorePack(it, fmt.Errorf("its copy on disk: %w", cause))
	rep.closePack(true)
}

// readPacked fills p from the start pack, if that has all of it and the chunks [first, end) are not here.
func (c *Cache) readPacked(it *item, rep *replica, lay *layout, e Entry, p []byte, offset int64, first, end int) bool {
	if rep.packBytes.Load() == 0 || rep.count(lay.Index, first, end) == end-first {
		return false
	}
	pack := c.openPack(it, rep, lay)
	if pack == nil {
		return false
	}
	spans := pack.places.Find(startpack.Range{File: uint32(e.Inode), Offset: offset, Length: int64(len(p))})
	for _, s := range spans {
		for n := s.At / startpack.FrameSize; n*startpack.FrameSize < s.At+s.Length; n++ {
			if !pack.has(int(n)) && (pack.loading == nil || !pack.loading.await(it, pack.landed[n])) {
				return false
			}
		}
		if _, err := pack.content.ReadAt(p[:s.Length], s.At); err != nil {
			c.abandonPack(it, rep, err)
			return false
		}
		p = p[s.Length:]
	}
	if spans == nil {
		return false
	}
	it.lastDemand.Store(time.Now().UnixNano()) // the job is still starting, so the fill must wait
	return true
}

// checkPack reads the pack back, and abandons it if it is damaged. It then returns the pack's files.
func (c *Cache) checkPack(it *item, rep *replica, lay *layout) (suspect []EntryID) {
	p := c.openPack(it, rep, lay)
	if p == nil {
		return nil
	}
	for n := range p.landed {
		if p.has(n) && !p.Intact(p.content, n) && rep.pack.Load() == p && it.ctx.Err() == nil {
			c.abandonPack(it, rep, startpack.ErrCorrupt)
			for file := range p.places {
				suspect = append(suspect, EntryID(file))
			}
			break
		}
	}
	return suspect
}
