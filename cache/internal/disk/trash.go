package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
)

// Discard moves the copy to the trash, under a name that says when, so that deletion needs no other
// record to resume after a crash.
func (f *Folder) Discard() error {
	return f.disk.step("discard", f.dir, func() error { return f.discard(f.dir) })
}

// Clear is Discard, but leaves the folder of a tree that lies aside: jobs may be linked into that.
func (f *Folder) Clear() error {
	if !f.aside {
		return f.Discard()
	}
	return f.disk.step("discard", f.dir, func() error { return f.discard(path.Join(f.dir, f.name)) })
}

// Disown deletes the files beside the folder. The manifest goes first: without it, what stays here is never
// taken for a resource.
func (f *Folder) Disown() error {
	for _, m := range f.metas() {
		if err := ignoreMissing(f.RemoveMeta(m)); err != nil {
			return err
		}
		_ = f.RemoveMeta(m + unfinishedSuffix)
	}
	return nil
}

func (f *Folder) discard(top string) error {
	if err := f.Disown(); err != nil {
		return err
	}
	root := f.disk.root
	if os.Geteuid() != 0 {
		_ = root.Chmod(f.dir, 0o700)
		_ = root.Chmod(top, 0o700) // moving a directory writes its ".."
	}
	err := root.Rename(top, fmt.Sprintf("%s/%d-%s", trashDir, time.Now().UnixNano(), path.Base(f.dir)))
	if IsFull(err) || errors.Is(err, fs.ErrNotExist) { // the trash itself may have been deleted
		err = f.disk.removeTree(top)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.disk.removeEmptyScope(path.Dir(f.dir))
	return nil
}

// removeEmptyScope removes the folders of a user or an application, as far as they are empty.
func (d *Disk) removeEmptyScope(scope string) {
	d.scopes.Lock()
	defer d.scopes.Unlock()
	for dir := scope; strings.Contains(dir, "/"); dir = path.Dir(dir) {
		if d.root.Remove(dir) != nil {
			return
		}
	}
}

// metas returns the files that may lie beside the folder. A layer's has none.
func (f *Folder) metas() []Meta {
	if path.Dir(f.dir) == cacheapi.LayersDir {
		return nil
	}
	return everyMeta
}

// EmptyTrash deletes what was discarded at least delay ago, and returns how many copies remain.
func (d *Disk) EmptyTrash(ctx context.Context, delay time.Duration) (int, error) {
	names, err := d.names(trashDir)
	left := len(names)
	for _, name := range names {
		stamp, _, _ := strings.Cut(name, "-")
		discarded, _ := strconv.ParseInt(stamp, 10, 64)
		if ctx.Err() != nil || delay > 0 && time.Since(time.Unix(0, discarded)) < delay {
			continue
		}
		if removeErr := d.removeTree(path.Join(trashDir, name)); removeErr != nil {
			err = removeErr
		} else {
			left--
		}
	}
	return left, err
}

func (d *Disk) removeTree(dir string) error {
	if os.Geteuid() != 0 {
		d.unseal(dir)
	}
	return d.root.RemoveAll(dir)
}

// unseal gives the owner back the right to change the directories of a tree.
func (d *Disk) unseal(dir string) {
	if d.root.Chmod(dir, 0o700) != nil {
		return
	}
	f, err := d.root.Open(dir)
	if err != nil {
		return
	}
	children, _ := f.ReadDir(0)
	_ = f.Close()
	for _, child := range children {
		if child.IsDir() {
			d.unseal(path.Join(dir, child.Name()))
		}
	}
}
