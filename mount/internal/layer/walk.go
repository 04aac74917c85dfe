package layer

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the directories that a walk holds open. It is above that of any resource.
const maxDepth = 1024

// dir is an open directory among a job's changes. The job may have put a link anywhere there, also to the
// mount, which the server must never wait for. So nothing is reached by a path, and no link is followed.
type dir struct{ *os.File }

func openUpper(f folder) (dir, error) { return openDir(unix.AT_FDCWD, f.upper()) }

func openDir(parent int, name string) (dir, error) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return dir{}, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return dir{os.NewFile(uintptr(fd), name)}, nil
}

// within calls use with a directory below d, if the names lead to one.
func (d dir) within(use func(dir), names ...string) {
	if len(names) == 0 {
		use(d)
		return
	}
	if child, err := openDir(int(d.Fd()), names[0]); err == nil {
		defer child.Close()
		child.within(use, names[1:]...)
	}
}

type entry struct {
	name string
	unix.Stat_t
}

func (e entry) is(kind uint32) bool { return e.Mode&unix.S_IFMT == kind }

// entries leaves out what cannot be read, or has just been deleted.
func (d dir) entries() (all []entry) {
	names, _ := d.Readdirnames(0)
	for _, name := range names {
		e := entry{name: name}
		if unix.Fstatat(int(d.Fd()), name, &e.Stat_t, unix.AT_SYMLINK_NOFOLLOW) == nil {
			all = append(all, e)
		}
	}
	return all
}

// marked asks for one of overlayfs's own attributes. All that it has copied up from below has an origin.
func (d dir) marked(name, mark string) bool {
	namespace := "trusted"
	if os.Geteuid() != 0 {
		namespace = "user"
	}
	_, err := unix.Lgetxattr(fmt.Sprintf("/proc/self/fd/%d/%s", d.Fd(), name), namespace+".overlay."+mark, nil)
	return err == nil
}

// usage adds up blocks as `du` does, so a file with several names counts once.
type usage struct {
	bytes  int64
	linked map[uint64]bool // by inode number
}

// diskUsage measures folders of one disk.
func diskUsage(folders ...folder) int64 {
	u := usage{linked: map[uint64]bool{}}
	for _, f := range folders {
		top, err := openDir(unix.AT_FDCWD, f.path())
		if err != nil {
			continue
		}
		var own entry
		if unix.Fstat(int(top.Fd()), &own.Stat_t) == nil {
			u.add(own)
		}
		u.addBelow(top, maxDepth)
		_ = top.Close()
	}
	return u.bytes
}

func (u *usage) add(e entry) {
	if e.Nlink > 1 && !e.is(unix.S_IFDIR) {
		if u.linked[e.Ino] {
			return
		}
		u.linked[e.Ino] = true
	}
	u.bytes += e.Blocks * 512
}

func (u *usage) addBelow(d dir, depth int) {
	for _, e := range d.entries() {
		u.add(e)
		if e.is(unix.S_IFDIR) && depth > 0 {
			d.within(func(child dir) { u.addBelow(child, depth-1) }, e.name)
		}
	}
}
