package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/remote"
)

// maxSymlinks is the kernel's own limit for one path.
const maxSymlinks = 40

// place is a name in an open directory. The name need not exist.
type place struct {
	dir  int
	name string
	path string // absolute, without symlinks
}

func (p place) close() { _ = unix.Close(p.dir) }

// info describes the name itself, and does not follow a symlink.
func (p place) info() (remote.Info, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(p.dir, p.name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return remote.Info{}, err
	}
	return localInfo(p.path, &stat)
}

func (p place) open(flags int, perm fs.FileMode) (*os.File, error) {
	fd, err := unix.Openat(p.dir, p.name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, uint32(perm.Perm()))
	if err != nil {
		return nil, err
	}
	if err := refuseKernelFiles(fd); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), p.path), nil
}

// resolve walks a path one name at a time, and reads each symlink itself. The kernel would follow
// the links in /proc past closed directories, and would enter our own mount before we could object.
func (l *localFS) resolve(name string, followLast bool) (place, error) {
	if !path.IsAbs(name) {
		return place{}, remote.ErrNotAbsolute
	}
	refused, err := l.mounts.refused()
	if err != nil {
		return place{}, err
	}
	w := walk{dir: unix.AT_FDCWD, refused: refused}
	last, err := w.follow(name, followLast)
	if err != nil {
		w.leave()
		return place{}, err
	}
	return place{dir: w.dir, name: last, path: path.Join(w.path, last)}, nil
}

type walk struct {
	dir     int
	path    string
	refused map[string]string
}

// follow goes to the directory that holds the path's last name, and returns that name.
func (w *walk) follow(name string, followLast bool) (string, error) {
	ahead, links := splitPath(name), 0
	for len(ahead) > 0 {
		next := ahead[0]
		ahead = ahead[1:]
		if next != "/" && next != ".." {
			if kind, ok := w.refused[path.Join(w.path, next)]; ok {
				return "", fmt.Errorf("%s is a mount of type %s, which is %w as a source", path.Join(w.path, next), kind, remote.ErrUnsupported)
			}
			if len(ahead) == 0 && !followLast {
				return next, nil
			}
			target, err := readLink(w.dir, next)
			switch {
			case err != nil:
				return "", err
			case target == "" && len(ahead) == 0:
				return next, nil
			case target != "":
				links++
				if links > maxSymlinks {
					return "", unix.ELOOP
				}
				ahead = append(splitPath(target), ahead...)
				continue
			}
		}
		if err := w.enter(next); err != nil {
			return "", err
		}
	}
	return ".", nil
}

// splitPath gives "/" as the first name of an absolute path. It keeps "..", which may follow a link.
func splitPath(name string) []string {
	names := slices.DeleteFunc(strings.Split(name, "/"), func(part string) bool { return part == "" || part == "." })
	if path.IsAbs(name) {
		return append([]string{"/"}, names...)
	}
	return names
}

// readLink gives "" for what is not a symlink.
func readLink(dir int, name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, target[:])
	if errors.Is(err, unix.EINVAL) && !strings.Contains(name, "\x00") {
		return "", nil
	}
	return string(target[:max(n, 0)]), err
}

func (w *walk) enter(name string) error {
	fd, err := unix.Openat(w.dir, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOTDIR) {
		return fmt.Errorf("%w (%s is not a directory)", fs.ErrNotExist, path.Join(w.path, name))
	}
	if err != nil {
		return err
	}
	w.leave()
	w.dir = fd
	if name == "/" {
		w.path = "/"
	} else {
		w.path = path.Join(w.path, name)
	}
	return nil
}

func (w *walk) leave() {
	if w.dir != unix.AT_FDCWD {
		_ = unix.Close(w.dir)
	}
}

// refuseKernelFiles checks the opened file too. The check by path misses a mount below a directory that is
// renamed during the walk.
func refuseKernelFiles(fd int) error {
	var stat unix.Statfs_t
	if err := unix.Fstatfs(fd, &stat); err != nil {
		return err
	}
	if stat.Type == unix.PROC_SUPER_MAGIC || stat.Type == unix.SYSFS_MAGIC {
		return fmt.Errorf("the kernel's own files are %w as a source", remote.ErrUnsupported)
	}
	return nil
}
