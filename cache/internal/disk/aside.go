package disk

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A job that was linked straight to a tree keeps that path. If the tree is lost, the next copy must not be
// built there, since its files start out sparse. It is built aside, under another name in the same folder,
// and a symlink leads from the old path to the mount. What is left of the old tree stays in the folder
// under a third name, since layers may lie on it.

// Aside returns the folder with its tree under another name.
func (f *Folder) Aside() *Folder {
	name := ".aside"
	if f.name == name {
		name = ".beside"
	}
	return &Folder{disk: f.disk, dir: f.dir, name: name, aside: true}
}

// IsAside reports whether the folder came from Aside.
func (f *Folder) IsAside() bool { return f.aside }

// Forward puts a symlink in the tree's place, and reports whether it was not there yet.
func (f *Folder) Forward(target string) (made bool, err error) {
	if now, _ := os.Readlink(f.Path()); now == target {
		return false, nil
	}
	if err := f.Create(false); err != nil {
		return false, err
	}
	dir, err := f.disk.root.Open(f.dir)
	if err != nil {
		return false, Fault(err)
	}
	defer dir.Close()
	return true, Fault(withFD(dir, func(fd int) error {
		former := fmt.Sprint(".former-", time.Now().UnixNano())
		if err := unix.Symlinkat(target, fd, former); err != nil {
			return err
		}
		if unix.Renameat2(fd, former, fd, f.name, unix.RENAME_EXCHANGE) == nil {
			return nil
		}
		_ = unix.Renameat(fd, f.name, fd, former+"-tree") // unless nothing is there
		return unix.Renameat(fd, former, fd, f.name)
	}))
}
