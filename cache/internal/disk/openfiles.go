package disk

import (
	"errors"
	"os"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	maxOpenFiles = 1024
	// closeAge is how many calls of Age a file may go unread. Its pages are dropped at the last two:
	// the first only sends those that are dirty to the disk.
	closeAge = 3
	// minDropBytes is the least file whose pages are worth dropping, at the price of a write of its own.
	minDropBytes = 256 << 10
	// A file this large is dropped behind its reader, this far back, each time that moves a step on.
	dropBehindBytes, dropStep = 256 << 20, 16 << 20
)

// OpenFiles keeps the files of copies, and their directories, open while they are being read. It is
// safe for concurrent use.
type OpenFiles struct {
	table *lru.Cache[fileKey, *openFile]
}

type fileKey struct {
	folder   *Folder
	file     filetree.ID
	replaced int64
}

type openFile struct {
	*os.File
	folder *Folder
	size   int64
	age    atomic.Int32
}

// NewOpenFiles returns an empty table.
func NewOpenFiles() *OpenFiles {
	table, _ := lru.NewWithEvict(maxOpenFiles, closeEvicted) // fails only for a size below 1
	return &OpenFiles{table}
}

// closeEvicted runs while a read waits. Dropping pages may wait for the disk, so that gets a goroutine.
// A small file gets none: waking another thread would cost more than closing it.
func closeEvicted(_ fileKey, f *openFile) {
	if f.size < minDropBytes {
		_ = f.Close()
		return
	}
	go func() {
		f.dropPages(0, f.size)
		_ = f.Close()
	}()
}

// ReadAt fills p from a regular file of a copy.
func (o *OpenFiles) ReadAt(from *Folder, ix *archive.Index, file filetree.ID, p []byte, offset int64) error {
	return from.disk.step("read", from.dir, func() error {
		for {
			f, err := o.get(fileKey{from, file, from.replaced.Load()}, ix, true)
			if err != nil {
				return err
			}
			f.dropBehind(offset, len(p))
			// An os.File may be closed under a read, which then either finishes or has not begun.
			if _, err := f.ReadAt(p, offset); !errors.Is(err, os.ErrClosed) {
				return err
			}
		}
	})
}

// ReadCached is ReadAt as far as that needs no answer from the disk. It reports whether it has filled p.
func (o *OpenFiles) ReadCached(from *Folder, ix *archive.Index, file filetree.ID, p []byte, offset int64) bool {
	f, err := o.get(fileKey{from, file, from.replaced.Load()}, ix, false)
	if err != nil || !ReadCached(f.File, p, offset) {
		return false
	}
	f.dropBehind(offset, len(p))
	return true
}

// ReadCached fills p from the kernel's cache, and reports whether that had all of it.
func ReadCached(file *os.File, p []byte, offset int64) bool {
	var n int
	err := withFD(file, func(fd int) (err error) {
		n, err = unix.Preadv2(fd, [][]byte{p}, offset, unix.RWF_NOWAIT)
		return err
	})
	return err == nil && n == len(p)
}

func (o *OpenFiles) get(k fileKey, ix *archive.Index, wait bool) (*openFile, error) {
	if f, found := o.table.Get(k); found {
		f.age.Store(0)
		return f, nil
	}
	e := ix.Entry(k.file)
	f := &openFile{folder: k.folder, size: e.Size}
	if e.Kind == filetree.Directory {
		f.size = anySize
	}
	err := error(unix.EAGAIN)
	if opened := o.openInParent(k, ix, e, wait); opened != nil {
		f.File, err = checkLength(opened, f.size)
	} else if wait {
		f.File, err = k.folder.Open(ix.Path(k.file), f.size)
	}
	if err != nil {
		return nil, err
	}
	if other, found, _ := o.table.PeekOrAdd(k, f); found {
		_ = f.Close()
		return other, nil
	}
	return f, nil
}

// resolveCached is RESOLVE_CACHED of Linux 5.12, which fails an open that would wait. An older kernel fails them all.
const resolveCached = 0x20

// openInParent takes one system call, where a path takes two for each level. After any failure it
// gives nil, since the directory that is kept open may have been replaced.
func (o *OpenFiles) openInParent(k fileKey, ix *archive.Index, e filetree.Entry, wait bool) (opened *os.File) {
	if k.file == 0 {
		return nil
	}
	dir, err := o.get(fileKey{k.folder, e.Parent, k.replaced}, ix, wait)
	if err != nil {
		return nil
	}
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NOATIME | unix.O_CLOEXEC
	_ = withFD(dir.File, func(parent int) (err error) {
		var fd int
		if wait {
			fd, err = unix.Openat(parent, e.Name, flags, 0)
		} else {
			fd, err = unix.Openat2(parent, e.Name, &unix.OpenHow{Flags: flags, Resolve: resolveCached})
		}
		if err == nil {
			opened = os.NewFile(uintptr(fd), e.Name)
		}
		return err
	})
	return opened
}

// Age closes the files that are no longer read. Call it about once a second. It waits for no disk.
func (o *OpenFiles) Age() {
	for _, k := range o.table.Keys() {
		f, found := o.table.Peek(k)
		if !found {
			continue
		}
		if age := f.age.Add(1); age == closeAge {
			go o.table.Remove(k)
		} else if age == closeAge-1 && f.size >= minDropBytes {
			go f.dropPages(0, f.size)
		}
	}
}

// CloseFolder closes a copy's files, which would otherwise keep their space when it is deleted.
func (o *OpenFiles) CloseFolder(of *Folder) {
	o.closeIf(func(f *openFile) bool { return f.folder == of })
}

// CloseAll closes every file. Later reads open theirs again.
func (o *OpenFiles) CloseAll() { o.closeIf(func(*openFile) bool { return true }) }

func (o *OpenFiles) closeIf(match func(*openFile) bool) {
	for _, k := range o.table.Keys() {
		if f, found := o.table.Peek(k); found && match(f) {
			o.table.Remove(k)
			_ = f.Close()
		}
	}
}

// AllowLinks says that jobs may now read the folder's files straight from the disk.
func (f *Folder) AllowLinks() { f.linked.Store(true) }

// Linked reports whether AllowLinks has been called.
func (f *Folder) Linked() bool { return f.linked.Load() }

func (f *openFile) dropBehind(offset int64, length int) {
	if end := offset + int64(length); f.size >= dropBehindBytes && offset/dropStep != end/dropStep {
		start := max(0, offset-dropBehindBytes)
		go f.dropPages(start, offset-start)
	}
}

// dropPages keeps the kernel from caching a file twice, as the mount serves it and as it is stored.
// The pages stay if jobs read the stored file itself.
func (f *openFile) dropPages(offset, length int64) {
	if f.size >= minDropBytes && !f.folder.linked.Load() {
		_ = withFD(f.File, func(fd int) error { return unix.Fadvise(fd, offset, length, unix.FADV_DONTNEED) })
	}
}
