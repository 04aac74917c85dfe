package disk

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// Audit compares a sealed tree with its index, in all but the files' content. It removes the entries that
// do not belong, corrects modes, and returns the paths of all that was amiss. Seal then adds what is
// missing, apart from files with content.
func (f *Folder) Audit(ix *archive.Index) (amiss []string, err error) {
	err = f.disk.step("audit", f.dir, func() error {
		around, err := f.disk.root.OpenRoot(f.dir)
		if err != nil {
			return err
		}
		defer around.Close()
		a := &auditor{folder: f, ix: ix, inodes: map[filetree.ID]fs.FileInfo{}}
		err = a.entry(around, f.name, 0)
		amiss = a.amiss
		return err
	})
	return amiss, err
}

type auditor struct {
	folder *Folder
	ix     *archive.Index
	inodes map[filetree.ID]fs.FileInfo // of the files that have several names
	amiss  []string
}

// note opens the directory for whatever puts the entry right.
func (a *auditor) note(dir *os.Root, name string) error {
	a.amiss = append(a.amiss, name)
	return chmodUnlessRoot(dir, ".", 0o700)
}

func (a *auditor) entry(dir *os.Root, name string, id filetree.ID) error {
	e := a.ix.Entry(id)
	info, err := dir.Lstat(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err != nil || !a.isSameKind(dir, name, e, info) {
		return errors.Join(a.note(dir, a.ix.Path(id)), dir.RemoveAll(name))
	}
	mode, dirMode := a.folder.modes()
	if e.Kind == filetree.Directory {
		mode = dirMode
	}
	if perm := info.Mode().Perm(); e.Kind != filetree.Symlink && (perm&mode != mode || perm&0o222 != mode&0o222) {
		err = errors.Join(a.note(dir, a.ix.Path(id)), dir.Chmod(name, mode))
	} else if isStorable(e.ModTime) && info.ModTime().Unix() != e.ModTime.Unix() {
		err = a.note(dir, a.ix.Path(id))
	}
	if err != nil || e.Kind != filetree.Directory {
		return err
	}
	return a.directory(dir, name, id)
}

// isStorable is false for a time that a file system may change to the nearest that it can hold.
func isStorable(t time.Time) bool { return t.Unix() >= 0 && t.Unix() <= math.MaxInt32 }

func (a *auditor) isSameKind(dir *os.Root, name string, e filetree.Entry, info fs.FileInfo) bool {
	if e.Kind == filetree.Directory {
		return info.IsDir()
	}
	if first, seen := a.inodes[e.Inode]; seen {
		return os.SameFile(first, info)
	}
	same := info.Mode().IsRegular() && info.Size() == e.Size && (!a.ix.IsSparse(e.Inode) || a.hasCleanHoles(dir, name, e))
	if e.Kind == filetree.Symlink {
		target, _ := dir.Readlink(name)
		same = target == e.Target
	}
	if same && e.Links > 1 {
		a.inodes[e.Inode] = info
	}
	return same
}

// hasCleanHoles reports whether a sparse file has only zeros outside its pieces, which no checksum would show.
func (a *auditor) hasCleanHoles(dir *os.Root, name string, e filetree.Entry) bool {
	f, err := dir.OpenFile(name, os.O_RDONLY|noWaiting, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	var checked int64
	for p := range a.ix.FilePieces(e.Inode) {
		if !isZeros(f, checked, p.Offset) {
			return false
		}
		checked = p.Offset + p.Length
	}
	return isZeros(f, checked, e.Size)
}

// isZeros reads only the blocks that the file has.
func isZeros(f *os.File, from, to int64) bool {
	var block, zeros [BlockBytes]byte
	for from < to {
		data, err := f.Seek(from, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || data >= to {
			return true
		}
		n, readErr := f.ReadAt(block[:min(BlockBytes, to-data)], data)
		if err != nil || readErr != nil || !bytes.Equal(block[:n], zeros[:n]) {
			return false
		}
		from = data + int64(n)
	}
	return true
}

func (a *auditor) directory(parent *os.Root, name string, id filetree.ID) error {
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	listing, err := dir.OpenFile(".", os.O_RDONLY|unix.O_NONBLOCK, 0) // see Writer.Open
	if err != nil {
		return err
	}
	names, err := listing.Readdirnames(0)
	err = errors.Join(err, listing.Close())
	for _, name := range names {
		if _, belongs := a.ix.Lookup(id, name); !belongs && err == nil {
			err = errors.Join(a.note(dir, path.Join(a.ix.Path(id), name)), dir.RemoveAll(name))
		}
	}
	e := a.ix.Entry(id)
	for child := e.FirstChild; err == nil && child < e.FirstChild+filetree.ID(e.Children); child++ {
		err = a.entry(dir, a.ix.Entry(child).Name, child)
	}
	return err
}
