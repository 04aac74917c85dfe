package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// Seal turns a copy whose content has all been written into the final tree: it adds the entries
// that have no content, and sets times, modes and the owner. It may be repeated.
func (f *Folder) Seal(ix *archive.Index, owner cacheapi.Owner) error {
	return f.disk.step("seal", f.dir, func() error { return f.seal(ix, owner) })
}

func (f *Folder) seal(ix *archive.Index, owner cacheapi.Owner) error {
	hadACLs := f.private() && hasACL(f.Path())
	sealers := make([]*sealer, min(writerCount(), 1+ix.Len()/sealStride))
	for n := range sealers {
		w, err := f.Writer()
		if err != nil {
			return err
		}
		sealers[n] = &sealer{Writer: w, ix: ix, owner: owner, hadACLs: hadACLs}
		defer sealers[n].close()
	}
	// Symlinks come after all that could be written through them, and a directory's time and mode
	// after the last change to it.
	steps := []sealStep{(*sealer).file, (*sealer).symlink, (*sealer).hardLink, (*sealer).directory}
	if owner.UID != cacheapi.MountOwner().UID {
		steps = append(steps, (*sealer).giveBelowTop)
	}
	order := appendByDirectory([]filetree.ID{0}, ix, 0)
	for _, step := range steps {
		var group errgroup.Group
		var taken atomic.Int64
		for _, s := range sealers {
			group.Go(func() error { return s.run(step, order, &taken) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	if err := sealers[0].giveEntry(0, ix.Entry(0)); err != nil { // last, so that its owner vouches for all the others'
		return err
	}
	_, mode := f.modes()
	return chmodUnlessRoot(sealers[0].dirs[0], ".", mode)
}

// appendByDirectory adds all that is below dir, depth first. In the index's own order, which is breadth first,
// each entry of a deep tree would have its whole path opened anew.
func appendByDirectory(order []filetree.ID, ix *archive.Index, dir filetree.ID) []filetree.ID {
	e := ix.Entry(dir)
	for child := range filetree.ID(e.Children) {
		order = append(order, e.FirstChild+child)
	}
	for child := range filetree.ID(e.Children) {
		order = appendByDirectory(order, ix, e.FirstChild+child)
	}
	return order
}

// sealStride is how many entries a sealer takes at a time.
const sealStride = 512

// sealer finishes entries, for one goroutine.
type sealer struct {
	*Writer
	ix      *archive.Index
	owner   cacheapi.Owner
	hadACLs bool
	// handle is the directory dir, for the calls that os.Root lacks or makes two of.
	dir    *os.Root
	handle *os.File
}

type sealStep func(*sealer, filetree.ID, filetree.Entry) error

func (s *sealer) close() {
	_ = s.handle.Close() // it may be nil
	s.Close()
}

func (s *sealer) run(step sealStep, order []filetree.ID, taken *atomic.Int64) error {
	for {
		end := int(taken.Add(sealStride))
		if end-sealStride >= s.ix.Len() {
			return nil
		}
		for _, id := range order[end-sealStride : min(end, len(order))] {
			if err := step(s, id, s.ix.Entry(id)); err != nil {
				return fmt.Errorf("finish %q: %w", path.Join(s.folder.Path(), s.ix.Path(id)), err)
			}
		}
	}
}

// enter makes dir the directory that holds an entry, and returns the entry's name there.
func (s *sealer) enter(id filetree.ID) (string, error) {
	dir, name, err := s.parent(s.ix.Path(id))
	if err != nil || dir == s.dir {
		return name, err
	}
	handle, err := dir.OpenFile(".", os.O_RDONLY|unix.O_NONBLOCK, 0) // see Writer.Open
	if err == nil {
		_ = s.handle.Close()
		s.dir, s.handle = dir, handle
	}
	return name, err
}

func (s *sealer) setTime(name string, e filetree.Entry) error {
	at := unix.Timespec{Sec: e.ModTime.Unix(), Nsec: int64(e.ModTime.Nanosecond())}
	err := unix.UtimesNanoAt(int(s.handle.Fd()), name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
	return os.NewSyscallError("utimensat", err)
}

func (s *sealer) file(id filetree.ID, e filetree.Entry) error {
	if e.Kind == filetree.Symlink || e.Inode != id {
		return nil
	}
	name, err := s.enter(id)
	if err != nil {
		return err
	}
	if e.Kind == filetree.Directory {
		return s.mkdir(s.dir, name)
	}
	var stat unix.Stat_t
	if err := unix.Fstatat(int(s.handle.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil || stat.Size != e.Size {
		if err := s.addFinalHole(s.ix, id, stat.Size); err != nil {
			return err
		}
	}
	mode, _ := s.folder.modes()
	return errors.Join(s.setTime(name, e), chmodUnlessRoot(s.dir, name, mode))
}

// addFinalHole makes an empty file, or lengthens one whose rest is known to hold no data.
func (w *Writer) addFinalHole(ix *archive.Index, id filetree.ID, written int64) error {
	size := ix.Entry(id).Size
	if first, end := ix.Covering(id, min(written, size), max(size-written, 0)); first < end {
		return errors.New("the file has lost bytes on disk")
	}
	f, err := w.Open(ix.Path(id))
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(size), f.Close())
}

func (s *sealer) symlink(id filetree.ID, e filetree.Entry) error {
	if e.Kind != filetree.Symlink || e.Inode != id {
		return nil
	}
	name, err := s.enter(id)
	if err != nil {
		return err
	}
	if err := ignoreExist(s.dir.Symlink(e.Target, name)); err != nil {
		return err
	}
	return s.setTime(name, e)
}

func (s *sealer) hardLink(id filetree.ID, e filetree.Entry) error {
	if e.Inode != id {
		return ignoreExist(s.Link(s.ix.Path(e.Inode), s.ix.Path(id)))
	}
	return nil
}

func (s *sealer) directory(id filetree.ID, e filetree.Entry) error {
	if e.Kind != filetree.Directory {
		return nil
	}
	name, err := s.enter(id)
	if err != nil {
		return err
	}
	_, mode := s.folder.modes()
	return errors.Join(s.setTime(name, e), chmodUnlessRoot(s.dir, name, mode))
}

// chmodUnlessRoot takes away the write permission that an ordinary owner needed. Root needed none.
func chmodUnlessRoot(dir *os.Root, name string, mode fs.FileMode) error {
	if os.Geteuid() == 0 {
		return nil
	}
	return dir.Chmod(name, mode)
}

// Replace swaps one file of a sealed copy for what write produces. Jobs may be reading the copy
// directly, so each name changes in one step. Call Seal afterwards.
// An error of write comes back as it is.
func (f *Folder) Replace(ix *archive.Index, file filetree.ID, write func(*os.File) error) (writeErr error) {
	defer f.replaced.Add(1)
	err := f.disk.step("replace", f.dir, func() error {
		return f.replace(ix, file, func(fresh *os.File) error {
			writeErr = write(fresh)
			return writeErr
		})
	})
	return cmp.Or(writeErr, err)
}

func (f *Folder) replace(ix *archive.Index, file filetree.ID, write func(*os.File) error) error {
	w, err := f.Writer()
	if err != nil {
		return err
	}
	defer w.Close()
	top := w.dirs[0]
	if err := chmodUnlessRoot(top, ".", 0o700); err != nil {
		return err
	}
	fresh, link := ".repair", ".repair-link"
	if f.name == fresh || f.name == link {
		fresh, link = ".mend", ".mend-link"
	}
	_ = top.Remove(fresh) // a crash may have left these
	_ = top.Remove(link)
	mode, _ := f.modes()
	if f.private() && !f.IsClosedToOthers() {
		mode |= 0o050 // the mask of the ACL that admits its reader
	}
	opened, err := top.OpenFile(fresh, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer func() { _ = top.Remove(fresh) }()
	e := ix.Entry(file)
	if err := errors.Join(opened.Truncate(e.Size), write(opened), opened.Sync(), opened.Close()); err != nil {
		return err
	}
	for id, left := file, e.Links; left > 0 && int(id) < ix.Len(); id++ {
		if ix.Entry(id).Inode != file {
			continue
		}
		left--
		dir, _, err := w.parent(ix.Path(id))
		if err != nil {
			return err
		}
		err = errors.Join(chmodUnlessRoot(dir, ".", 0o700), top.Link(fresh, link), top.Rename(link, path.Join(f.name, ix.Path(id))))
		if err != nil {
			return err
		}
	}
	return nil
}
