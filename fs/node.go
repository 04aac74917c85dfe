package fs

import (
	"fmt"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// A node id is one of these. The kernel keeps ids across an upgrade, so the scheme cannot change.
//
//	1                                   the root
//	upperBit | hash of the path         any other directory above the resources
//	resource id << entryBits            the resource's own folder
//	resource id << entryBits | entry+1  a member; hard links share the first one's
const (
	entryBits = 27
	upperBit  = 1 << 62

	dotEntries = 2 // "." and ".." take the first offsets of a listing
)

const _ = uint(1<<entryBits - 1 - filetree.MaxEntries) // fails to compile unless every entry fits

// NodeID returns the kernel's id of a resource's entry.
func NodeID(resource uint64, entry filetree.ID) uint64 { return folderID(resource) | uint64(entry+1) }

func folderID(resource uint64) uint64 { return resource << entryBits }

func isUpper(id uint64) bool { return id == fuse.FUSE_ROOT_ID || id&upperBit != 0 }

func splitID(id uint64) (resource uint64, entry filetree.ID, isMember bool) {
	low := id & (1<<entryBits - 1)
	return id >> entryBits, filetree.ID(low - 1), low != 0 && !isUpper(id)
}

type node interface {
	attr(out *fuse.Attr)
	// timeout is how long the kernel may keep the node's attributes, and the names in it.
	timeout() time.Duration
	parentID() uint64
	// lookup gives nil for a name that is not there.
	lookup(name string) (node, error)
	// children yields those that follow an offset, each with its own, until yield gives false.
	children(after uint64, yield func(name string, offset uint64, child node) bool) error
}

func (f *FS) node(id uint64) (node, error) {
	if isUpper(id) {
		if dir := f.upperTree().dirs[id]; dir != nil {
			return dir, nil
		}
		return nil, fmt.Errorf("directory %#x: %w", id, cacheapi.ErrNotFound)
	}
	resource, entry, isMember := splitID(id)
	listing, err := f.cache.Listing(resource)
	if err != nil {
		return nil, err
	}
	dir := &folder{fs: f, Listing: listing}
	if !isMember {
		return dir, nil
	}
	return dir.member(entry)
}

// folder is the directory named after a resource's id, which holds only the resource.
type folder struct {
	fs *FS
	cacheapi.Listing
}

// attrOf sets what all nodes of a resource share: YARN's modes, whatever the archive says.
func (d *folder) attrOf(out *fuse.Attr, id uint64, kind uint32, size int64, links uint32, modTime time.Time) {
	owner, perm := fuse.Owner{Uid: d.Owner.UID, Gid: d.Owner.GID}, uint32(0o555)
	if kind == syscall.S_IFDIR {
		perm = 0o755
	}
	if d.Private {
		perm &= 0o700
	}
	if kind == syscall.S_IFLNK {
		perm = 0o777
	}
	setAttr(out, id, kind|perm, owner, size, links, modTime)
}

func setAttr(out *fuse.Attr, id uint64, mode uint32, owner fuse.Owner, size int64, links uint32, modTime time.Time) {
	if mode&syscall.S_IFMT == syscall.S_IFDIR {
		size = blockSize
	}
	// Blocks must cover the whole size, or cp and tar take the file for holes.
	*out = fuse.Attr{Ino: id, Mode: mode, Owner: owner, Nlink: links, Size: uint64(size), Blocks: uint64(size+511) / 512}
	out.SetTimes(&modTime, &modTime, &modTime)
}

func (d *folder) attr(out *fuse.Attr) {
	// A link count of 1 says that the number of subdirectories is unknown.
	d.attrOf(out, folderID(d.ID), syscall.S_IFDIR, 0, 1, d.ModTime)
}

func (d *folder) timeout() time.Duration { return forever }
func (d *folder) parentID() uint64       { return upperID(d.Scope) }

func (d *folder) member(id filetree.ID) (node, error) {
	tree, err := d.fs.cache.Tree(d.ID)
	if err != nil {
		return nil, err
	}
	if int(id) >= tree.Len() {
		return nil, fmt.Errorf("entry %d: %w", id, cacheapi.ErrNotFound)
	}
	return member{d, tree, tree.Entry(id)}, nil
}

func (d *folder) lookup(name string) (node, error) {
	if name != d.Name {
		return nil, nil
	}
	return d.member(0)
}

func (d *folder) children(after uint64, yield func(string, uint64, node) bool) error {
	if after > dotEntries {
		return nil
	}
	top, err := d.member(0)
	if err == nil {
		yield(d.Name, dotEntries+1, top)
	}
	return err
}

// member is a file, directory or symlink of a resource.
type member struct {
	in    *folder
	tree  filetree.Tree
	entry filetree.Entry
}

func (m member) attr(out *fuse.Attr) {
	kind := uint32(syscall.S_IFREG)
	switch m.entry.Kind {
	case filetree.Directory:
		kind = syscall.S_IFDIR
	case filetree.Symlink:
		kind = syscall.S_IFLNK
	}
	m.in.attrOf(out, NodeID(m.in.ID, m.entry.Inode), kind, m.entry.Size, m.entry.Links, m.entry.ModTime)
}

func (m member) timeout() time.Duration { return forever }

func (m member) parentID() uint64 {
	if m.entry.Inode == 0 {
		return folderID(m.in.ID)
	}
	return NodeID(m.in.ID, m.entry.Parent)
}

func (m member) lookup(name string) (node, error) {
	if id, ok := m.tree.Lookup(m.entry.Inode, name); ok {
		return member{m.in, m.tree, m.tree.Entry(id)}, nil
	}
	return nil, nil
}

func (m member) children(after uint64, yield func(string, uint64, node) bool) error {
	for i := after - dotEntries; i < uint64(m.entry.Children); i++ {
		e := m.tree.Entry(m.entry.FirstChild + filetree.ID(i))
		if !yield(e.Name, dotEntries+i+1, member{m.in, m.tree, e}) {
			break
		}
	}
	return nil
}
