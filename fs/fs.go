// Package fs is the cache's tree as the kernel sees it: node ids, attributes and errno values.
//
// It keeps nothing that the kernel relies on. There are no open files and no lookup counts, and a
// node id follows from the cache alone, so that a new server can answer any request of an old one.
//
// It is a part of the yarnfs binary, and no public API.
package fs

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	// Nothing changes within a resource. Above them, a short timeout spares us notifications.
	forever      = time.Duration(math.MaxInt64)
	upperTimeout = time.Second

	blockSize  = 4096
	maxNameLen = 255
)

// ErrHandOver is the status that tells the request loop to leave the request for the next server.
const ErrHandOver = fuse.Status(syscall.ERESTART)

// Cache is what the tree is made of. Its errors are those of package cacheapi.
type Cache interface {
	// Listing finds one resource, and Listings all of them. ListedAt changes whenever those have.
	Listing(id uint64) (cacheapi.Listing, error)
	Listings() []cacheapi.Listing
	ListedAt() time.Time
	Tree(id uint64) (filetree.Tree, error)
	// ReadAt is short only at the file's end.
	ReadAt(id uint64, file filetree.ID, p []byte, offset int64) (int, error)
	ResidentBytes() int64
}

// FS implements go-fuse's raw API. Operations that it lacks get ENOSYS, which the kernel remembers.
// IOCTL is an exception. So one request remains when all else is cached: Python sends an IOCTL for each module
// that it opens.
type FS struct {
	fuse.RawFileSystem
	cache Cache
	owner fuse.Owner // the server's user
	// skipOpenDir is set where the kernel can do without OPENDIR (Linux 5.1).
	skipOpenDir bool

	building sync.Mutex
	upper    atomic.Pointer[upperTree]
}

// New serves c to a kernel that offered these flags in INIT.
func New(c Cache, kernelFlags uint64) *FS {
	return &FS{RawFileSystem: fuse.NewDefaultRawFileSystem(), cache: c, owner: *fuse.CurrentOwner(),
		skipOpenDir: kernelFlags&fuse.CAP_NO_OPENDIR_SUPPORT != 0}
}

func (f *FS) String() string { return "yarnfs" }

// toStatus is the one place where errors become errno values. The cache has logged their cause.
func toStatus(err error) fuse.Status {
	switch {
	case err == nil:
		return fuse.OK
	case errors.Is(err, cacheapi.ErrClosed):
		return ErrHandOver
	case errors.Is(err, cacheapi.ErrNotFound):
		return fuse.Status(syscall.ESTALE)
	}
	return fuse.EIO
}

// Open gives ENOSYS, so that the kernel opens files by itself and keeps their pages.
func (f *FS) Open(<-chan struct{}, *fuse.OpenIn, *fuse.OpenOut) fuse.Status { return fuse.ENOSYS }

// OpenDir does the same where the kernel allows it.
func (f *FS) OpenDir(<-chan struct{}, *fuse.OpenIn, *fuse.OpenOut) fuse.Status {
	if f.skipOpenDir {
		return fuse.ENOSYS
	}
	return fuse.OK
}

// Flush gives ENOSYS, so that close needs no request.
func (f *FS) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

// ListXAttr gives none, as for a file that was just unpacked. Getting one stays unsupported, since the
// kernel would then ask at each exec, and a layer at each lookup.
func (f *FS) ListXAttr(<-chan struct{}, *fuse.InHeader, []byte) (uint32, fuse.Status) {
	return 0, fuse.OK
}

// Lookup finds a name in a directory.
func (f *FS) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	dir, err := f.node(in.NodeId)
	if err != nil {
		return toStatus(err)
	}
	if len(name) > maxNameLen {
		return fuse.Status(syscall.ENAMETOOLONG)
	}
	child, err := dir.lookup(name)
	switch {
	case err != nil:
		return toStatus(err)
	case child != nil:
		describe(dir, child, out)
	case dir.timeout() == forever:
		out.SetEntryTimeout(forever) // node id 0: a miss that the kernel may remember
	default:
		return fuse.ENOENT
	}
	return fuse.OK
}

func describe(dir, child node, out *fuse.EntryOut) {
	child.attr(&out.Attr)
	out.NodeId = out.Ino
	out.SetEntryTimeout(dir.timeout())
	out.SetAttrTimeout(child.timeout())
}

// GetAttr describes a node.
func (f *FS) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	n, err := f.node(in.NodeId)
	if err == nil {
		n.attr(&out.Attr)
		out.SetTimeout(n.timeout())
	}
	return toStatus(err)
}

// Readlink returns a symlink's target.
func (f *FS) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	n, err := f.node(in.NodeId)
	if err != nil {
		return nil, toStatus(err)
	}
	if m, ok := n.(member); ok && m.entry.Kind == filetree.Symlink {
		return []byte(m.entry.Target), fuse.OK
	}
	return nil, fuse.EINVAL
}

// Read replies in full or not at all: the kernel takes a short reply for the end of the file.
func (f *FS) Read(_ <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	id, entry, isMember := splitID(in.NodeId)
	if !isMember {
		return nil, fuse.EISDIR
	}
	n, err := f.cache.ReadAt(id, entry, buf, int64(in.Offset))
	if err != nil {
		return nil, toStatus(err)
	}
	return fuse.ReadResultData(buf[:n]), fuse.OK
}

// ReadDir lists a directory.
func (f *FS) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return f.list(in, func(e fuse.DirEntry, _, _ node) bool { return out.AddDirEntry(e) })
}

// ReadDirPlus lists a directory with attributes, which saves a LOOKUP for each name.
func (f *FS) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return f.list(in, func(e fuse.DirEntry, dir, child node) bool {
		entry := out.AddDirLookupEntry(e)
		if entry != nil && child != nil {
			describe(dir, child, entry)
		}
		return entry != nil
	})
}

// list passes entries to add until that is full. The child of "." and ".." is nil.
func (f *FS) list(in *fuse.ReadIn, add func(e fuse.DirEntry, dir, child node) bool) fuse.Status {
	dir, err := f.node(in.NodeId)
	if err != nil {
		return toStatus(err)
	}
	dots := [dotEntries]fuse.DirEntry{
		{Name: ".", Mode: syscall.S_IFDIR, Ino: in.NodeId, Off: 1},
		{Name: "..", Mode: syscall.S_IFDIR, Ino: dir.parentID(), Off: 2},
	}
	for _, e := range dots[min(in.Offset, dotEntries):] {
		if !add(e, dir, nil) {
			return fuse.OK
		}
	}
	return toStatus(dir.children(max(in.Offset, dotEntries), func(name string, offset uint64, child node) bool {
		var a fuse.Attr
		child.attr(&a)
		return add(fuse.DirEntry{Name: name, Mode: a.Mode, Ino: a.Ino, Off: offset}, dir, child)
	}))
}

// StatFs shows the resident bytes as a full, read-only file system.
func (f *FS) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fuse.StatfsOut{Bsize: blockSize, Frsize: blockSize, NameLen: maxNameLen,
		Blocks: uint64(f.cache.ResidentBytes()+blockSize-1) / blockSize}
	return fuse.OK
}
