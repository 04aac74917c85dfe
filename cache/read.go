package cache

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// The tree of a resource. Entry 0 is its top, and the numbering depends on the tree alone.
type (
	// EntryID numbers the entries of one resource.
	EntryID = filetree.ID
	// Entry is a file, directory or symlink.
	Entry = filetree.Entry
)

// The kinds of Entry, beside regular files.
const (
	Directory = filetree.Directory
	Symlink   = filetree.Symlink
)

// MaxEntries bounds the entries of any resource.
const MaxEntries = filetree.MaxEntries

// maxRecoveries bounds how often one operation mends or moves a copy before it fails.
const maxRecoveries = 4

// Listing is a resource's place in the tree above resources.
type Listing struct {
	ID    uint64
	Scope string // the folder that holds the resource's own, such as usercache/alice/filecache
	Name  string
	// Reader alone may enter a private resource.
	Private bool
	Reader  uint32
	ModTime time.Time
}

func (it *item) listing() Listing {
	return Listing{ID: it.ID, Scope: it.folder, Name: it.Name, Private: it.Visibility != resource.Public, Reader: it.Reader, ModTime: it.Source.ModTime}
}

// CatalogTime changes whenever the result of Catalog does.
func (c *Cache) CatalogTime() time.Time { return time.Unix(0, c.catalogTime.Load()) }

// touchCatalog needs Cache.mu.
func (c *Cache) touchCatalog() {
	c.catalogTime.Store(max(c.catalogTime.Load()+1, time.Now().UnixNano()))
}

// Catalog lists the resources that can be read, in no order.
func (c *Cache) Catalog() []Listing {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make([]Listing, 0, len(c.items))
	for _, it := range c.items {
		if it.replica.Load() != nil {
			all = append(all, it.listing())
		}
	}
	return all
}

// View is a resource as the mount reads it.
type View struct {
	cache *Cache
	item  *item
}

// View finds a resource. It gives ErrNotFound once that has left the cache.
func (c *Cache) View(id uint64) (View, error) {
	c.mu.Lock()
	it := c.items[id]
	c.mu.Unlock()
	if it == nil || it.replica.Load() == nil {
		return View{}, fmt.Errorf("resource %d: %w", id, ErrNotFound)
	}
	it.lastRead.Store(time.Now().UnixNano())
	return View{c, it}, nil
}

// Listing returns the resource's place and owner.
func (v View) Listing() Listing { return v.item.listing() }

// Tree is the names and attributes within a resource.
type Tree interface {
	Len() int
	Entry(id EntryID) Entry
	Lookup(dir EntryID, name string) (EntryID, bool)
}

// Tree fetches nothing, unless the resource's disk has been lost.
func (v View) Tree() (Tree, error) {
	var tree *archive.Index
	err := v.cache.withReplica(v.item, func(_ *replica, lay *layout) error {
		tree = lay.Index
		return nil
	})
	return tree, v.cache.readFailed(v.item, "", err)
}

// ReadAt fills p from a regular file, fetching what is missing. It is short only at the file's end.
func (v View) ReadAt(file EntryID, p []byte, offset int64) (n int, err error) {
	c, it := v.cache, v.item
	var name string
	err = c.withReplica(it, func(rep *replica, lay *layout) (err error) {
		if int(file) >= lay.Len() || lay.Entry(file).Kind != filetree.Regular {
			return fmt.Errorf("entry %d: %w", file, ErrNotFound)
		}
		if n, err = c.read(it, rep, lay, lay.Entry(file), p, offset); err != nil {
			name = lay.Path(file)
		}
		return err
	})
	return n, c.readFailed(it, name, err)
}

func (c *Cache) read(it *item, rep *replica, lay *layout, e Entry, p []byte, offset int64) (int, error) {
	if broken := it.broken.Load(); broken != nil {
		return 0, *broken
	}
	p = p[:max(0, min(int64(len(p)), e.Size-offset))]
	first, end := lay.Covering(e.Inode, offset, int64(len(p)))
	if len(p) == 0 || first >= end {
		clear(p) // a hole
		return len(p), nil
	}
	if rec := it.recording.Load(); rec != nil {
		rec.note(e, offset, len(p))
	}
	if !rep.sealed.Load() {
		if c.readPacked(it, rep, lay, e, p, offset, first, end) {
			it.packedReads.Add(int64(len(p)))
			c.packedReads.Add(int64(len(p)))
			return len(p), nil
		}
		c.readAhead(it, rep, lay, e, offset, int64(len(p)))
		if err := c.ensure(it.ctx, it, rep, lay, first, end); err != nil {
			return 0, err
		}
	}
	if rep.isDamaged(e.Inode) {
		return 0, diskError{damagedFile{e.Inode, true, errors.New("it is damaged on disk")}}
	}
	if err := c.files.readAt(rep, lay, e, p, offset); err != nil {
		return 0, diskError{damagedFile{e.Inode, false, err}}
	}
	if rep.retired.Load() {
		return 0, errRetired
	}
	return len(p), nil
}

// withReplica runs op, and again on a mended or moved copy if the one on disk lets it down.
func (c *Cache) withReplica(it *item, op func(*replica, *layout) error) error {
	for attempt := 0; ; attempt++ {
		rep := it.replica.Load()
		lay, err := rep.load(&it.manifest)
		if err == nil {
			err = op(rep, lay)
		}
		if err != nil && it.ctx.Err() != nil {
			return context.Cause(it.ctx)
		}
		if !isDiskError(err) || attempt == maxRecoveries {
			return err
		}
		if err := c.recoverFrom(it, rep, err, attempt); err != nil {
			return err
		}
	}
}
