package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Meta is the suffix of a file that lies beside a copy's folder, for the server alone.
type Meta string

// What is kept beside a copy.
const (
	Manifest Meta = ".json"     // the resource's identity
	Index    Meta = ".index"    // an archive's index, or a directory's listing
	Windows  Meta = ".windows"  // the whole index, with gzip windows
	Source   Meta = ".source"   // the source copy, until the tree is durable
	Sums     Meta = ".sums"     // checksums of the chunks that the index has none for
	Pack     Meta = ".pack"     // the start pack, unpacked, until the copy is whole
	Complete Meta = ".complete" // present once the copy is whole
)

const unfinishedSuffix = ".tmp"

// noWaiting keeps a read from changing the time of access, which waits for the journal. For O_NONBLOCK see Writer.Open.
const noWaiting = unix.O_NOATIME | unix.O_NONBLOCK

var everyMeta = []Meta{Manifest, Complete, Index, Windows, Source, Sums, Pack}

// Folder is the files of one copy: the directory <scope>/<id>, which holds the final tree as <name>,
// and the Meta files beside it.
type Folder struct {
	disk  *Disk
	dir   string
	name  string
	aside bool

	replaced atomic.Int64 // counts the calls of Replace, which tells a repaired file from the old one
	linked   atomic.Bool  // jobs may read it straight from the disk
}

// Folder names a folder, which need not exist.
func (d *Disk) Folder(dir, name string) *Folder { return &Folder{disk: d, dir: dir, name: name} }

// Disk returns the disk that the copy is on.
func (f *Folder) Disk() *Disk { return f.disk }

// Path returns the absolute path of the resource's top.
func (f *Folder) Path() string { return filepath.Join(f.disk.path, f.dir, f.name) }

func (f *Folder) private() bool { return strings.HasPrefix(f.dir, "usercache/") }

// modes returns the final permissions. Under root they are YARN's.
func (f *Folder) modes() (file, dir fs.FileMode) {
	file, dir = 0o555, 0o755
	if os.Geteuid() != 0 {
		dir = 0o555 // the job runs as the owner, and no read-only bind mount holds it back
	}
	if f.private() {
		return file & 0o700, dir & 0o700
	}
	return file, dir
}

// Create makes the copy's folder, unless it is there. A private one is always closed.
func (f *Folder) Create(closed bool) error {
	mode := fs.FileMode(0o755)
	if closed || f.private() {
		mode = 0o700
	}
	return f.disk.step("create", f.dir, func() error {
		f.disk.scopes.Lock()
		defer f.disk.scopes.Unlock()
		if err := f.disk.root.MkdirAll(path.Dir(f.dir), 0o711); err != nil {
			return err
		}
		err := f.disk.root.Mkdir(f.dir, mode)
		if errors.Is(err, fs.ErrExist) {
			return chmodUnlessRoot(f.disk.root, f.dir, mode)
		}
		return err
	})
}

// Exists reports whether the copy's folder, or with top the resource in it, is still at its path.
func (f *Folder) Exists(top bool) bool {
	name := filepath.Join(f.disk.path, f.dir)
	if top {
		name = f.Path()
	}
	_, err := os.Lstat(name)
	return err == nil
}

// Open opens a file of the tree for reading, and checks its length. The empty path is the top.
func (f *Folder) Open(file string, size int64) (*os.File, error) {
	opened, err := f.disk.root.OpenFile(path.Join(f.dir, f.name, file), os.O_RDONLY|noWaiting, 0)
	if err != nil {
		return nil, Fault(err)
	}
	return checkLength(opened, size)
}

// anySize is that of a directory.
const anySize = -1

// checkLength closes a file that does not have this size.
func checkLength(file *os.File, size int64) (*os.File, error) {
	info, err := file.Stat()
	if err == nil && size != anySize && info.Size() != size {
		err = fmt.Errorf("%s has %d bytes, and should have %d", file.Name(), info.Size(), size)
	}
	if err != nil {
		return nil, Fault(errors.Join(err, file.Close()))
	}
	return file, nil
}

// OpenMeta opens a file beside the copy.
func (f *Folder) OpenMeta(m Meta, flag int) (opened *os.File, err error) {
	err = f.disk.step("open "+string(m), f.dir, func() error {
		opened, err = f.disk.root.OpenFile(f.dir+string(m), flag|noWaiting, 0o600)
		return err
	})
	return opened, err
}

// AllocateMeta makes a new file of zeros beside the copy. Where the file system can, its room is allocated.
func (f *Folder) AllocateMeta(m Meta, size int64) error {
	_ = f.RemoveMeta(m) // there may be none
	opened, err := f.OpenMeta(m, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	defer opened.Close()
	err = f.disk.step("allocate "+string(m), f.dir, func() error {
		err := withFD(opened, func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
		if errors.Is(err, unix.EOPNOTSUPP) {
			return opened.Truncate(size)
		}
		return err
	})
	if err != nil {
		_ = f.RemoveMeta(m)
	}
	return err
}

// Scratch makes a file without a name on the copy's disk.
func (f *Folder) Scratch() (*os.File, error) {
	name := f.dir + string(Pack) + unfinishedSuffix // which Discard removes, should we crash here
	opened, err := f.disk.root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	_ = f.disk.root.Remove(name)
	return opened, err
}

// ReadMeta reads a whole file beside the copy.
func (f *Folder) ReadMeta(m Meta) ([]byte, error) { return f.disk.root.ReadFile(f.dir + string(m)) }

// HasMeta takes one system call, where opening a file takes several.
func (f *Folder) HasMeta(m Meta) bool {
	return unix.Access(filepath.Join(f.disk.path, f.dir+string(m)), unix.F_OK) == nil
}

// MetaSize returns the size of a file beside the copy, or 0.
func (f *Folder) MetaSize(m Meta) int64 {
	info, err := f.disk.root.Stat(f.dir + string(m))
	if err != nil {
		return 0
	}
	return info.Size()
}

// MetaTime returns the modification time of a file beside the copy, or the zero time.
func (f *Folder) MetaTime(m Meta) time.Time {
	info, err := os.Lstat(filepath.Join(f.disk.path, f.dir+string(m)))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// SetMetaTime sets what MetaTime returns. It needs no room.
func (f *Folder) SetMetaTime(m Meta, t time.Time) error {
	return Fault(f.disk.root.Chtimes(f.dir+string(m), t, t))
}

// RemoveMeta deletes a file beside the copy.
func (f *Folder) RemoveMeta(m Meta) error { return f.disk.root.Remove(f.dir + string(m)) }

// WriteMeta replaces a file beside the copy in one step. An error of write comes back as it is.
func (f *Folder) WriteMeta(m Meta, write func(io.Writer) error) error {
	return f.WriteMetaAt(m, time.Time{}, write)
}

// WriteMetaAt also sets what MetaTime returns, unless t is zero.
func (f *Folder) WriteMetaAt(m Meta, t time.Time, write func(io.Writer) error) error {
	opened, err := f.OpenMeta(m+unfinishedSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	name := f.dir + string(m)
	err = cmp.Or(write(markingWriter{opened}), Fault(opened.Close()))
	if err == nil && !t.IsZero() {
		err = f.SetMetaTime(m+unfinishedSuffix, t)
	}
	if err != nil {
		_ = f.disk.root.Remove(name + unfinishedSuffix)
		return err
	}
	return f.disk.step("write "+string(m), f.dir, func() error { return f.disk.root.Rename(name+unfinishedSuffix, name) })
}
