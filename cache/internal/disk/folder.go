package disk

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Meta is the suffix of a file that lies beside a copy's folder, for the server alone.
type Meta string

// What is kept beside a copy.
const (
	Manifest Meta = ".json"     // the resource's identity
	Index    Meta = ".index"    // an archive's index, or a directory's listing
	Windows  Meta = ".windows"  // the whole index, with gzip windows, where this node made it
	Sums     Meta = ".sums"     // checksums of the chunks that the index has none for
	Pack     Meta = ".pack"     // the start pack, unpacked, until the copy is whole
	Complete Meta = ".complete" // present once the copy is whole
)

const (
	unfinishedSuffix = ".tmp"
	accessACL        = "system.posix_acl_access"
	defaultACL       = "system.posix_acl_default"
)

var everyMeta = []Meta{Manifest, Complete, Index, Windows, Sums, Pack}

// Folder is the files of one copy: the directory <scope>/<id>, which holds the final tree as <name>,
// and the Meta files beside it.
type Folder struct {
	disk *Disk
	dir  string
	name string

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

// modes returns the final permissions. In a private copy the group bits are the ACL's mask.
func (f *Folder) modes() (file, dir fs.FileMode) {
	switch root := os.Geteuid() == 0; {
	case !f.private() && root:
		return 0o555, 0o755
	case !f.private():
		return 0o555, 0o555 // the job runs as the owner, and no read-only bind mount holds it back
	case root:
		return 0o550, 0o750
	}
	return 0o500, 0o500
}

// Create makes the copy's folder. A private one is opened to reader alone, where the file system has
// POSIX ACLs, and otherwise to nobody.
func (f *Folder) Create(reader uint32) error {
	return f.disk.step("create", f.dir, func() error { return f.create(reader) })
}

func (f *Folder) create(reader uint32) error {
	if err := f.makeFolder(); err != nil || !f.private() || int(reader) == os.Geteuid() {
		return err
	}
	dir, err := f.disk.root.Open(f.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	for _, name := range []string{accessACL, defaultACL} {
		if err := unix.Fsetxattr(int(dir.Fd()), name, readerACL(reader), 0); errors.Is(err, unix.ENOTSUP) {
			return nil
		} else if err != nil {
			return &fs.PathError{Op: "set the ACL of", Path: f.dir, Err: err}
		}
	}
	return nil
}

func (f *Folder) makeFolder() error {
	_, mode := f.modes()
	if f.private() {
		mode = 0 // not even the group, which a set-group-id local dir chooses
	}
	f.disk.scopes.Lock()
	defer f.disk.scopes.Unlock()
	if err := f.disk.root.MkdirAll(path.Dir(f.dir), 0o711); err != nil {
		return err
	}
	return f.disk.root.Mkdir(f.dir, mode|0o700)
}

// Readable reports whether the copy's reader, uid, could use it straight from the disk.
func (f *Folder) Readable(uid uint32) bool {
	if f.private() && int(uid) != os.Geteuid() {
		if _, err := unix.Getxattr(filepath.Join(f.disk.path, f.dir), accessACL, nil); err != nil || os.Geteuid() != 0 {
			return false
		}
	}
	return f.disk.reachable(uid)
}

// readerACL encodes user::rwx,user:uid:r-x,group::---,mask::r-x,other::--- as linux/posix_acl_xattr.h does.
func readerACL(uid uint32) []byte {
	const version, noID = 2, ^uint32(0)
	const owner, user, group, mask, other = 0x01, 0x02, 0x04, 0x10, 0x20
	type entry struct {
		Tag, Perm uint16
		ID        uint32
	}
	entries := []entry{{owner, 7, noID}, {user, 5, uid}, {group, 0, noID}, {mask, 5, noID}, {other, 0, noID}}
	acl, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian, entries)
	return acl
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
	opened, err := f.disk.root.Open(path.Join(f.dir, f.name, file))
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
		opened, err = f.disk.root.OpenFile(f.dir+string(m), flag, 0o600)
		return err
	})
	return opened, err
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

// MetaSize returns the size of a file beside the copy, or 0.
func (f *Folder) MetaSize(m Meta) int64 {
	info, err := f.disk.root.Stat(f.dir + string(m))
	if err != nil {
		return 0
	}
	return info.Size()
}

// RemoveMeta deletes a file beside the copy.
func (f *Folder) RemoveMeta(m Meta) error { return f.disk.root.Remove(f.dir + string(m)) }

// WriteMeta replaces a file beside the copy in one step. An error of write comes back as it is.
func (f *Folder) WriteMeta(m Meta, write func(io.Writer) error) error {
	opened, err := f.OpenMeta(m+unfinishedSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	name := f.dir + string(m)
	if err := cmp.Or(write(markingWriter{opened}), Fault(opened.Close())); err != nil {
		_ = f.disk.root.Remove(name + unfinishedSuffix)
		return err
	}
	return f.disk.step("write "+string(m), f.dir, func() error { return f.disk.root.Rename(name+unfinishedSuffix, name) })
}
